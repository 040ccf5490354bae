"""Is Adam's lead tuning?

SGD, Adam and normalised descent are each tuned over their learning rate, clip and momentum
together, on eight tasks and for runs of several lengths. In the tables NaN marks what was not run.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import lintrans as lt
from lintrans.statistics import interval, speed_up_by_seed
from lintrans.studies import Claim, Evidence, Lab, Tables, above, below, stack
from lintrans.sweeps.tuning import best_so_far, clipped_share, luck

CHAPTER = 12
BY_MATRIX = "Adam by matrix"  # it asks what is left of the lead, so it runs only where some is
OPTIMIZERS: dict[str, Any] = {
    "SGD": lt.sgd,
    "Adam": lt.adam,
    "Normalised": lt.NormalizedDescent,
    BY_MATRIX: partial(lt.SharedAdam, share="matrix"),
}
CLIPS, MOMENTA, BETAS = (1e-6, 1.0), [0.7, 0.9, 0.97], [(0.9, 0.99), (0.9, 0.9), (0.97, 0.9)]
SPACES: dict[str, dict[str, Any]] = {
    "SGD": {"lr*clip": (1e-3, 1.0), "clip": CLIPS, "momentum": MOMENTA},
    "Adam": {"lr": (3e-4, 0.3), "clip": CLIPS, "betas": BETAS, "eps": [1e-12]},
    "Normalised": {"lr": (1e-3, 1.0), "momentum": MOMENTA, "clip": [None]},
}
SPACES[BY_MATRIX] = SPACES["Adam"]
SETTINGS = {f"Setting {number}": lt.setting(number).problem for number in (1, 2, 3)}
PROBLEMS = {
    **SETTINGS,
    **{f"{layers} layers": lt.Regression(layers) for layers in (2, 4, 6, 8)},
    "noisy labels": lt.Regression(layers=4, noise=0.5),
}
MATRIX_CASES = (*SETTINGS, "4 layers")
SHORT, USUAL, LONGEST = (100, 300, 1000), 1000, 10_000
LONGER = ("Setting 1", "4 layers", "8 layers")  # for cost, the other cases stop at USUAL
SEARCHES = [
    *(("decay", case, steps) for case in PROBLEMS for steps in SHORT),
    *(("decay", case, steps) for case in LONGER for steps in (3000, LONGEST)),
    *(("decay", case, 30) for case in ("2 layers", "noisy labels")),  # at their floors by step 100
    *(("constant", case, USUAL) for case in PROBLEMS),
    ("constant", "8 layers", LONGEST),
]
# Good recipes from exploratory runs, which a search must match: the clip, both learning rates, eps.
KNOWN = {
    ("decay", "4 layers"): (3e-3, 30, 0.02, 1e-8),
    ("decay", "8 layers"): (3e-5, 600, 0.006, 1e-12),
    ("constant", "8 layers"): (3e-5, 300, 0.003, 1e-12),
}


def final_weights(problem: lt.Problem, run: lt.Run) -> xr.Dataset:
    weights = parameters_to_vector(run.model.parameters()).detach()
    return xr.Dataset({"weights": ("weight", weights.numpy())})


def recipe(schedule: str, steps: int) -> dict[str, Any]:
    return {
        "steps": steps,
        "schedule": lt.Schedule(steps, steps // 20) if schedule == "decay" else None,
        "nonfinite": "skip",
        "seeds": range(10),
        "measure": final_weights,
    }


def scores(runs: xr.Dataset) -> xr.Dataset:
    """`training_loss` is the median batch loss over the last twentieth of a run."""
    diverged = runs["diverged_at"].notnull()
    late = runs["loss"].tail(step=max(1, runs.sizes["step"] // 20)).fillna(np.inf).median("step")
    kept = runs[["typical_loss", "mean_loss", "skipped"]]
    kept = kept.assign(diverged=diverged, training_loss=late.where(~diverged, np.inf))
    return kept.reset_coords(drop=True).drop_attrs()


def summary(result: lt.Comparison) -> xr.Dataset:
    """The scores, what the search chose, and how it went. Adam's first beta is its momentum."""
    chosen = result.chosen.values()
    columns = {
        "lr": [each["lr"] for each in chosen],
        "clip": [each["clip"] or np.inf for each in chosen],
        "momentum": [each["betas"][0] if "betas" in each else each["momentum"] for each in chosen],
        "beta2": [each["betas"][1] if "betas" in each else np.nan for each in chosen],
        "at_edge": result.runs["edges"].values != "",
    }
    kept = scores(result.runs).assign({k: ("optimizer", v) for k, v in columns.items()})
    clipped = clipped_share(result.runs, kept["clip"]).reset_coords(drop=True)
    kept = kept.assign(clipped_share=clipped, best_so_far=best_so_far(result.tuning))
    return kept.assign(luck(result.tuning))


def across_lengths(losses: xr.DataArray, untrained: float) -> xr.DataArray:
    """The final losses of separately tuned runs, as one curve that is straight on log-log axes.

    It starts untrained just before the shortest run, which is thus the earliest arrival.
    """
    lengths = losses["steps"].values
    between = np.geomspace(lengths[0], lengths[-1], 40).clip(lengths[0], lengths[-1])
    logs = xr.apply_ufunc(np.log, losses.clip(max=untrained)).assign_coords(steps=np.log(lengths))
    curve = xr.apply_ufunc(np.exp, logs.interp(steps=np.log(between))).assign_coords(steps=between)
    start = xr.full_like(curve.isel(steps=[0]), untrained).assign_coords(steps=[lengths[0] - 1])
    return xr.concat([start, curve], "steps").rename(steps="step")


def speed_ups(schedule: str, losses: xr.DataArray, by_length: dict[int, xr.Dataset]) -> Any:
    """Adam's over each optimizer. A decayed run's own curve falls when its schedule says so."""
    curves = {"training_speed_up": losses}
    if schedule == "decay":
        ends = stack(by_length, "steps").sortby("steps").sel(optimizer=losses["optimizer"].values)
        untrained = float(losses.isel(step=0).max())
        curves = {
            "speed_up": across_lengths(ends["typical_loss"], untrained),
            "training_speed_up": across_lengths(ends["training_loss"], untrained),
        }
    return {name: speed_up_by_seed(c, c.sel(optimizer="Adam")) for name, c in curves.items()}


def expected_losses(problem: lt.Regression, runs: xr.Dataset) -> xr.Dataset:
    model, found = problem.init(torch.Generator()), []
    for weights in runs["weights"].values.reshape(-1, runs.sizes["weight"]):
        vector_to_parameters(torch.tensor(weights), model.parameters())
        found.append(lt.expected_loss(problem, model, samples=10_000))
    like = scores(runs)["typical_loss"]
    columns = {
        name: like.copy(data=np.reshape([getattr(each, name) for each in found], like.shape))
        for name in ("log10", "reliable")
    }
    return xr.Dataset(columns).astype(float)


def joined(parts: list[xr.Dataset]) -> xr.Dataset:
    return xr.merge([part.astype(float) for part in parts], join="outer", compat="no_conflicts")


def run(lab: Lab) -> Tables:
    def search(label: str, case: str, names: list[str], **options: Any) -> lt.Comparison:
        optimizers, spaces = {n: OPTIMIZERS[n] for n in names}, {n: SPACES[n] for n in names}
        options |= {"spaces": spaces, "trials": 20, "tuning_seeds": [1000, 1001]}
        return lab.compare(label, PROBLEMS[case], optimizers, searches=1, **options)

    few = [
        ("decay", "Setting 1", 300),
        ("decay", "Setting 1", 1000),
        ("constant", "4 layers", 1000),
    ]
    three = ["SGD", "Adam", "Normalised"]
    parts, expected = [], {}
    so_far: dict[tuple[str, str], dict[int, xr.Dataset]] = {}
    for schedule, case, steps in sorted(lab.size("searches", SEARCHES, few), key=lambda s: s[2]):
        label, options = f"{case}, {steps} steps, {schedule}", recipe(schedule, steps)
        # The longest runs leave out normalised descent, which SGD's tightest clips imitate.
        results = [search(label, case, three if steps < LONGEST else three[:2], **options)]
        if schedule == "decay" and case in MATRIX_CASES and steps in SHORT:
            results.append(search(f"{label}, by matrix", case, [BY_MATRIX], **options))
        if schedule == "decay" and case in SETTINGS and steps == USUAL:
            expected[case] = expected_losses(PROBLEMS[case], results[0].runs)
        part = xr.concat([summary(result) for result in results], "optimizer")
        by_length = so_far.setdefault((schedule, case), {})
        by_length[steps] = part[["typical_loss", "training_loss"]]
        if steps >= USUAL:
            losses = [result.runs["loss"].reset_coords(drop=True) for result in results]
            part = part.assign(speed_ups(schedule, xr.concat(losses, "optimizer"), by_length))
        parts.append(part.expand_dims(schedule=[schedule], case=[case], steps=[steps]))

    again, known = {}, []
    for case in lab.size("searched again", ["4 layers", "8 layers"], toy=["4 layers"]):
        label, options = f"{case}, searched again", recipe("decay", USUAL)
        again[case] = summary(search(label, case, three, search_seed=1, **options))
    for (schedule, case), (clip, sgd_lr, adam_lr, eps) in KNOWN.items():
        runs = lab.sweep(
            f"{case}, {schedule}, known recipe",
            PROBLEMS[case],
            {"SGD": lt.sgd, "Adam": partial(lt.adam, eps=eps)},
            {"SGD": sgd_lr, "Adam": adam_lr},
            clip=clip,
            **recipe(schedule, LONGEST),
        )
        known.append(scores(runs).expand_dims(schedule=[schedule], case=[case]))
    return {
        "runs": joined(parts),
        "again": stack(again, "case").astype(float),
        "known": joined(known),
        "expected": stack(expected, "case"),
    }


def adam_is_faster(tables: Tables) -> Claim:
    kinds = {
        "decay": ("decaying learning rate", "speed_up"),
        "constant": ("constant learning rate", "training_speed_up"),
    }
    groups: dict[str, list[Evidence]] = {}
    for schedule, case, steps in SEARCHES:
        if steps in (USUAL, LONGEST):
            runs = tables["runs"].sel(schedule=schedule, case=case, steps=steps, optimizer="SGD")
            group, speed_up = kinds[schedule]
            name = f"{case.capitalize()}, {steps:,} steps"
            groups.setdefault(group, []).append(above(name, interval(runs[speed_up])))
    return Claim(
        "12c",
        12,
        "Adam is faster than SGD when both are tuned jointly",
        "The speed-up, as a median over 10 paired seeds, after 20 trials each over the learning "
        "rate, clip and momentum. Under decay it is read from the final typical losses of runs of "
        "several lengths, each tuned anew, and otherwise from the training curves.",
        groups,
        condition="Mostly in Settings 1 to 3 and at 4 and 6 layers. Not at 2 layers, nor with "
        "noisy labels under decay. Mostly undecided at 8 layers. All with block weights, and the "
        "factor changes with the length of the run.",
    )


def one_scale_a_matrix_will_do(tables: Tables) -> Claim:
    ratios = tables["runs"]["speed_up"].sel(schedule="decay", steps=USUAL, optimizer=BY_MATRIX)
    cases = [below(case, interval(ratios.sel(case=case)), 1.5) for case in MATRIX_CASES]
    return Claim(
        "12d",
        12,
        "With block weights and everything tuned, Adam needs only one scale for each matrix",
        "Adam's speed-up over an Adam with one second moment a matrix, found as in 12c.",
        {"decaying learning rate": cases},
        condition="In the four tasks that were tried, all with covariates that have no special "
        "direction, in runs of up to 1000 steps. For full weights, see 12f.",
    )


CLAIMS = [adam_is_faster, one_scale_a_matrix_will_do]
