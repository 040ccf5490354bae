"""What noise and curvature do SGD and Adam meet on their way?

Noise, conditioning and smoothness are measured along the first 2000 steps in Settings 1 to 3, at
the published learning rates and at those that the study `adam_vs_sgd` tuned.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import xarray as xr
from scipy.stats import spearmanr

import lintrans as lt
from lintrans import studies
from lintrans.statistics import Interval, interval
from lintrans.studies import Claim, Evidence, Lab, Tables, above, gap, stack
from lintrans.training.run import keeping

CHAPTER = 5
SETTINGS = (1, 2, 3)
OPTIMIZERS: dict[str, Callable] = {"SGD": lt.sgd, "Adam": lt.adam}
RATES = ("published", "tuned")
EVEN_STEPS = list(range(0, 2001, 40))
NOISE = ["noise_median", "tail_ratio", "null_tail_ratio", "tail_excess", "kurtosis"]
NOISE += ["null_kurtosis", "kurtosis_ratio", "tail_index", "null_tail_index", "p_value"]
NOISE += ["nonfinite_draws", "center_norm", "overflowed_draws"]
CONDITIONING = ["condition", "condition_authors", "condition_eigen", "condition_eigen_all"]
CONDITIONING += ["diagonal_max", "diagonal_median", "sharpness", "live_share", "probe_loss"]
SMOOTHNESS = ["smoothness", "secant", "update_norm", "probe_loss", "probe_grad_norm"]


def path_symptoms(
    problem: lt.Problem,
    run: lt.Run,
    noise_at: list[int],
    draws: int,
    conditioning_at: list[int],
    batch_size: int,
) -> xr.Dataset:
    """Smoothness at every snapshot, and the two costly measurements at a few."""
    seed = int(torch.randint(2**31, ()))  # the run's own, so that intervals cover these batches
    parts = [
        lt.noise_along(
            problem, keeping(run, noise_at), batch_size=batch_size, draws=draws, seed=seed
        ),
        lt.conditioning_along(
            problem, keeping(run, conditioning_at), batch_size=batch_size, seed=seed
        ),
        lt.smoothness_along(problem, run, batch_size=batch_size, seed=seed),
    ]
    return xr.merge(parts, join="outer", compat="no_conflicts")


def run(lab: Lab) -> Tables:
    noise_at = lab.size("noise at", [80, 400, 2000], toy=[4])
    conditioning_at = lab.size("conditioning at", [200, 750, 1250, 2000], toy=[6])
    smoothness_at = lab.size("smoothness at", sorted([5, 10, 20, *EVEN_STEPS]), toy=[0, 6])
    measure = partial(
        path_symptoms,
        noise_at=noise_at,
        draws=lab.size("draws", 300, toy=100),
        conditioning_at=conditioning_at,
        batch_size=lab.size("measured batch", 1000, toy=16),
    )
    known = studies.load("adam_vs_sgd")["runs"]["lr"]
    entrants = {f"{name} ({rates})": (name, rates) for rates in RATES for name in OPTIMIZERS}
    by_setting = {}
    for number in SETTINGS:
        lrs = known.sel(setting=number)
        runs = lab.sweep(
            f"setting {number}",
            lt.setting(number).problem,
            {label: OPTIMIZERS[name] for label, (name, _) in entrants.items()},
            {label: lrs.sel(optimizer=n, rates=r).item() for label, (n, r) in entrants.items()},
            seeds=range(10),
            steps=2001,  # step 2000 needs its update
            snapshots=sorted({*noise_at, *conditioning_at, *smoothness_at}),
            eval_samples=1000,
            measure=measure,
        ).drop_dims("step")
        pairs = {r: runs.sel(optimizer=[f"{name} ({r})" for name in OPTIMIZERS]) for r in RATES}
        pairs = {r: pair.assign_coords(optimizer=list(OPTIMIZERS)) for r, pair in pairs.items()}
        by_setting[number] = stack(pairs, "rates")
    runs = stack(by_setting, "setting")
    return {
        "runs": runs[["lr", "diverged_at"]],
        "noise": runs[NOISE].sel(snapshot=noise_at),
        "conditioning": runs[CONDITIONING].sel(snapshot=conditioning_at),
        "smoothness": runs[SMOOTHNESS].sel(snapshot=smoothness_at),
    }


def sgd_is_worse_conditioned(tables: Tables) -> Claim:
    both_steps = tables["conditioning"].sel(snapshot=[750, 1250]).prod("snapshot", skipna=False)
    in_paper = {1: "1.76 and 1.58", 2: "3.14 and 5.98", 3: "9.57 and 6.53"}

    def case(number: int, rates: str, name: str) -> Evidence:
        ours = gap(both_steps[name].sel(setting=number, rates=rates) ** 0.5)
        as_published = (rates, name) == ("published", "condition_authors")
        return above(f"Setting {number}", ours, paper=in_paper[number] if as_published else "")

    groups = {
        f"{rates} rates, {weights} weights": [case(number, rates, name) for number in SETTINGS]
        for rates in RATES
        for name, weights in {"condition_authors": "all", "condition": "live"}.items()
    }
    return Claim(
        "C3",
        5,
        "The robust condition number is larger on SGD's path than on Adam's",
        "R(SGD) / R(Adam) from the Hessian's diagonal on one batch, as the geometric mean of steps "
        "750 and 1250; median over 10 paired seeds. The authors use all weights, even those that "
        "cannot affect the loss. The paper gives a mean over seeds for each of the two steps.",
        groups,
        condition="Holds in Setting 1 at the published learning rates, and in Setting 2 at tuned "
        "ones. Tuning the learning rate reverses it in Settings 1 and 3.",
    )


def smoothness_follows_the_gradient(tables: Tables) -> Claim:
    def correlation(number: int, rates: str) -> Interval:
        runs = tables["smoothness"].sel(optimizer="Adam", setting=number, rates=rates)
        runs = runs.sel(snapshot=EVEN_STEPS).fillna(np.inf)
        pairs = zip(abs(runs["smoothness"]).values, runs["probe_grad_norm"].values, strict=True)
        return interval([spearmanr(*pair).statistic for pair in pairs])

    groups = {
        f"{rates} rates": [above(f"Setting {n}", correlation(n, rates), 0.1) for n in SETTINGS]
        for rates in RATES
    }
    return Claim(
        "C5",
        6,
        "Smoothness grows with the gradient norm",
        "The rank correlation of absolute directional smoothness with the gradient norm, on one "
        "batch, at every 40th of Adam's first 2000 steps; median over 10 seeds. The paper claims "
        "this only in part.",
        groups,
        condition="Along Adam's first 2000 steps, as a moderate rank correlation. That is weaker "
        "than a bound.",
    )


CLAIMS = [sgd_is_worse_conditioned, smoothness_follows_the_gradient]
