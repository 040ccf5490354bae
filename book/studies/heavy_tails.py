"""What do heavy-tailed covariates change?

Covariates on a sphere are set against Gamma ones, and then comes a ladder of tail weights at one
variance. The Gamma runs' losses are in the study `adam_vs_sgd`, so here they stop once measured.
"""

from collections.abc import Callable
from functools import partial

import torch
import xarray as xr

import lintrans as lt
from lintrans import studies
from lintrans.statistics import Interval, paired_ratio
from lintrans.studies import Claim, Lab, Tables, above, gap_by_seed, speed_ups, stack, within

CHAPTER = 7
OPTIMIZERS: dict[str, Callable] = {"SGD": lt.sgd, "Adam": lt.adam}
RATES = ("published", "tuned")
PROBE_STEPS = [750, 1250]
LADDER = {
    "sphere": lt.Regression(covariates="sphere"),
    "shape 2.5": lt.Regression(variance=0.2),  # the same law as Gamma of shape 2.5, and quicker
    "shape 0.5": lt.Regression(covariates="gamma", gamma_shape=0.5),
    "shape 0.1": lt.Regression(covariates="gamma"),
    "Setting 1": lt.Regression(),  # shape 2.5 at five times the variance
}


def initial_noise(problem: lt.Problem, run: lt.Run, batch_size: int, draws: int) -> xr.Dataset:
    """The gradient noise at step 0, with its norms as multiples of their median."""
    seed = int(torch.randint(2**31, ()))  # the run's own, so that intervals cover these batches
    model = run.model_at(0)
    noise = lt.gradient_noise(problem, model, batch_size=batch_size, draws=draws, seed=seed)
    for name in ("norm", "null_norm"):
        noise[name] = (noise[name] / noise[name].median()).astype("float32")
    return noise.drop_dims("matrix")


def conditioning(problem: lt.Problem, run: lt.Run, batch_size: int) -> xr.Dataset:
    seed = int(torch.randint(2**31, ()))
    return lt.conditioning_along(problem, run, batch_size=batch_size, seed=seed)


def summary(runs: xr.Dataset) -> xr.Dataset:
    kept = studies.with_whole_run(runs, bins=60)
    return kept.assign(loss=kept["loss"].astype("float32"))


def run(lab: Lab) -> Tables:
    batch, draws = lab.size("measured batch", 1000, toy=16), lab.size("draws", 1000, toy=100)
    measure = partial(conditioning, batch_size=batch)
    shared = {"seeds": range(10), "snapshots": PROBE_STEPS, "measure": measure}
    search = {"tuning_seeds": [1000], "refine": 0, "widen": 2}

    paper = lt.setting("sphere")
    recipe = {**shared, "steps": paper.steps, "clip": paper.clip, "eval_samples": 100_000}
    published = lab.sweep("sphere, published", paper.problem, OPTIMIZERS, paper.lrs, **recipe)
    grids = {"SGD": [0.3, 1.0, 3.0, 10.0], "Adam": [0.003, 0.01, 0.03, 0.1]}
    tuned = lab.compare(
        "sphere, tuned", paper.problem, OPTIMIZERS, lrs=grids, searches=1, **search, **recipe
    )

    paper, gamma = lt.setting(3), {}
    known = studies.load("adam_vs_sgd")["runs"]["lr"].sel(setting=3)
    recipe = {**shared, "steps": PROBE_STEPS[-1], "clip": paper.clip}
    for rates in RATES:
        lrs = {name: known.sel(rates=rates, optimizer=name).item() for name in OPTIMIZERS}
        runs = lab.sweep(f"Gamma, {rates}", paper.problem, OPTIMIZERS, lrs, **recipe)
        gamma[rates] = runs.drop_dims("step")

    ladder, tuning, noise = {}, {}, {}
    grids = {"SGD": [0.03, 0.1, 0.3, 1.0, 3.0], "Adam": [0.003, 0.01, 0.03, 0.1, 0.3]}
    recipe["snapshots"] = PROBE_STEPS[-1:]
    for law, problem in LADDER.items():
        result = lab.compare(
            f"ladder, {law}", problem, OPTIMIZERS, lrs=grids, searches=1, **search, **recipe
        )
        ladder[law] = summary(result.runs).squeeze("snapshot", drop=True)
        tuning[law] = result.tuning
        runs = lab.sweep(
            f"noise at initialisation, {law}",
            problem,
            {"SGD": lt.sgd},
            paper.lrs,
            seeds=range(10),
            steps=1,
            snapshots=[0],
            measure=partial(initial_noise, batch_size=batch, draws=draws),
        )
        noise[law] = runs.drop_dims("step").squeeze(drop=True)
    return {
        "sphere": stack({"published": summary(published), "tuned": summary(tuned.runs)}, "rates"),
        "sphere_tuning": tuned.tuning,
        "gamma": stack(gamma, "rates"),
        "ladder": stack(ladder, "law"),
        "ladder_tuning": stack(tuning, "law"),
        "noise": stack(noise, "law"),
    }


def noise_is_heavier(tables: Tables) -> Claim:
    noise = tables["noise"].sel(law=["shape 0.1", "sphere"])
    names = {"tail_ratio": "as it stands", "tail_excess": "over its Gaussian null"}
    cases = [above(f"Tail ratio, {how}", paired_ratio(*noise[name])) for name, how in names.items()]
    return Claim(
        "C6",
        7,
        "Heavy-tailed (Gamma) covariates give heavier noise than covariates on a sphere",
        "The tail ratio (99th percentile over median of the noise norm, from 1000 draws at "
        "initialisation) with Gamma covariates, over that with sphere covariates. A median over "
        "10 seeds.",
        {"initialisation": cases},
        condition="At initialisation, with covariates of the same variance.",
    )


def conditioning_differs_more(tables: Tables) -> Claim:
    def widening(name: str, rates: str, step: int) -> Interval:
        laws = (tables[law][name].sel(rates=rates, snapshot=step) for law in ("gamma", "sphere"))
        return paired_ratio(*map(gap_by_seed, laws))

    groups = {
        f"{rates} rates": [
            above(f"Step {step}, {weights} weights", widening(name, rates, step))
            for name, weights in {"condition_authors": "all", "condition": "live"}.items()
            for step in PROBE_STEPS
        ]
        for rates in RATES
    }
    return Claim(
        "C7",
        7,
        "Heavy-tailed covariates widen the gap in the robust condition number",
        "R(SGD)/R(Adam) from the Hessian's diagonal with Gamma covariates, over the same with "
        "sphere covariates. A median over 10 seeds. The authors' code uses all weights.",
        groups,
        condition="Holds at the published learning rates, and reverses when they alone are tuned.",
    )


def both_are_slowed(tables: Tables) -> Claim:
    groups = {}
    for rates in RATES:
        gamma = studies.load("adam_vs_sgd")["runs"].sel(setting=3, rates=rates)
        sphere, cases = tables["sphere"].sel(rates=rates), []
        for name in OPTIMIZERS:
            losses = (law["whole_run_loss"].sel(optimizer=name) for law in (gamma, sphere))
            cases.append(above(f"{name} is slower", paired_ratio(*losses)))
        for name, when in [("whole_run_loss", "over the run"), ("typical_loss", "at the end")]:
            gaps = paired_ratio(gap_by_seed(gamma[name]), gap_by_seed(sphere[name]))
            cases.append(within(f"Same gap {when}", gaps, 0.5, 2))
        speed = paired_ratio(speed_ups(gamma["loss"]), speed_ups(sphere["loss"]))
        groups[f"{rates} rates"] = [*cases, within("Same speed-up", speed, 0.5, 2)]
    return Claim(
        "C8",
        7,
        "Heavy-tailed covariates slow both optimizers and leave the relative gap about the same",
        "Gamma over sphere, as a median over 10 seeds: of each optimizer's training loss over the "
        'run, of the gap over the run and at the end, and of Adam\'s speed-up. "About the same" '
        "means within a factor of 2.",
        groups,
        condition="Both optimizers are slowed. Adam's lead stays about the same in steps, and "
        "shrinks as a ratio of losses.",
    )


CLAIMS = [noise_is_heavier, conditioning_differs_more, both_are_slowed]
