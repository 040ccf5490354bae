"""SGD, Adam and normalised descent, each tuned over its learning rate, clip and momentum."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
import xarray as xr

from lintrans import studies
from lintrans.gradients import assign, flatten, trainable
from lintrans.optimizers import NormalizedDescent, Schedule, adam, sgd
from lintrans.problems import Problem, Regression
from lintrans.settings import setting
from lintrans.statistics import interval, speed_up_by_seed
from lintrans.studies.definition import Experiment, Study
from lintrans.studies.interventions import MatrixAdam
from lintrans.studies.retuning import SEEDS, TUNING_SEEDS
from lintrans.studies.scoring import Claim, Evidence, above, below
from lintrans.studies.tables import stack
from lintrans.sweeps import Comparison, compare, sweep
from lintrans.sweeps.tuning import best_so_far, clipped_share, luck
from lintrans.theory.expected import expected_loss
from lintrans.training import Run

OPTIMIZERS = {"SGD": sgd, "Adam": adam, "Normalised": NormalizedDescent}
BY_MATRIX = "Adam by matrix"  # it asks what is left of the lead, so it runs only where some is
CLIPS, MOMENTA, BETAS = (1e-6, 1.0), [0.7, 0.9, 0.97], [(0.9, 0.99), (0.9, 0.9), (0.97, 0.9)]
SPACES: dict[str, dict[str, Any]] = {
    "SGD": {"lr*clip": (1e-3, 1.0), "clip": CLIPS, "momentum": MOMENTA},
    "Adam": {"lr": (3e-4, 0.3), "clip": CLIPS, "betas": BETAS, "eps": [1e-12]},
    "Normalised": {"lr": (1e-3, 1.0), "momentum": MOMENTA, "clip": [None]},
}
SPACES[BY_MATRIX] = SPACES["Adam"]
TRIALS = 20
PROBLEMS = {
    **{f"Setting {number}": setting(number).problem for number in (1, 2, 3)},
    **{f"{layers} layers": Regression(layers) for layers in (2, 4, 6, 8)},
    "noisy labels": Regression(layers=4, noise=0.5),
}
SHORT, USUAL, LONGEST = (100, 300, 1000), 1000, 10_000
LONGER = ("Setting 1", "4 layers", "8 layers")  # for cost, the other cases stop at USUAL
SEARCHES = [
    *(("decay", case, steps) for case in PROBLEMS for steps in SHORT),
    *(("decay", case, steps) for case in LONGER for steps in (3000, LONGEST)),
    *(("decay", case, 30) for case in ("2 layers", "noisy labels")),  # at their floors by step 100
    *(("constant", case, USUAL) for case in PROBLEMS),
    ("constant", "8 layers", LONGEST),
]
REPEATED = ("4 layers", "8 layers")
MATRIX_CASES = ("Setting 1", "Setting 2", "Setting 3", "4 layers")
EXPECTED = ("Setting 1", "Setting 2", "Setting 3")
# Good recipes from exploratory runs, which a search must match: the clip, both learning rates, eps.
KNOWN = {
    ("decay", "4 layers"): (3e-3, 30, 0.02, 1e-8),
    ("decay", "8 layers"): (3e-5, 600, 0.006, 1e-12),
    ("constant", "8 layers"): (3e-5, 300, 0.003, 1e-12),
}
TOY = {
    "SEARCHES": [
        *(("decay", "Setting 1", n) for n in (300, USUAL)),
        ("constant", "4 layers", USUAL),
    ],
    "REPEATED": ("4 layers",),
    "MATRIX_CASES": ("Setting 1",),
    "EXPECTED": ("Setting 1",),
}


def final_weights(problem: Problem, run: Run) -> xr.Dataset:
    return xr.Dataset({"weights": ("weight", flatten(trainable(run.model)).numpy())})


def _options(schedule: str, steps: int) -> dict[str, Any]:
    return {
        "steps": steps,
        "schedule": Schedule(steps, steps // 20) if schedule == "decay" else None,
        "nonfinite": "skip",
        "seeds": SEEDS,
        "measure": final_weights,
    }


def _search(
    schedule: str, case: str, steps: int, search_seed: int = 0, entrants: Any = OPTIMIZERS
) -> Experiment:
    """The longest runs leave out normalised descent, which SGD's tightest clips imitate."""
    names = [name for name in entrants if steps < LONGEST or name != "Normalised"]
    return Experiment(
        compare,
        PROBLEMS[case],
        {name: entrants[name] for name in names},
        spaces={name: SPACES[name] for name in names},
        trials=TRIALS,
        tuning_seeds=TUNING_SEEDS,
        search_seed=search_seed,
        **_options(schedule, steps),
    )


def _label(schedule: str, case: str, steps: int) -> str:
    return f"{case}, {steps} steps, {schedule}"


def experiments() -> dict[str, Experiment]:
    planned = {_label(*search): _search(*search) for search in SEARCHES}
    for search in SEARCHES:
        if search[0] == "decay" and search[1] in MATRIX_CASES and search[2] in SHORT:
            entrant = {BY_MATRIX: MatrixAdam}
            planned[f"{_label(*search)}, by matrix"] = _search(*search, entrants=entrant)
    for case in REPEATED:
        planned[f"{case}, searched again"] = _search("decay", case, USUAL, search_seed=1)
    for (schedule, case), (clip, sgd_lr, adam_lr, eps) in KNOWN.items():
        planned[f"{case}, {schedule}, known recipe"] = Experiment(
            sweep,
            PROBLEMS[case],
            {"SGD": sgd, "Adam": partial(adam, eps=eps)},
            lrs={"SGD": sgd_lr, "Adam": adam_lr},
            clip=clip,
            **_options(schedule, LONGEST),
        )
    return planned


def _scores(runs: xr.Dataset) -> xr.Dataset:
    """`training_loss` is the median batch loss over the last twentieth of a run."""
    diverged = runs["diverged_at"].notnull()
    late = runs["loss"].tail(step=max(1, runs.sizes["step"] // 20)).fillna(np.inf).median("step")
    kept = runs[["typical_loss", "mean_loss", "skipped"]]
    kept = kept.assign(diverged=diverged, training_loss=late.where(~diverged, np.inf))
    return kept.reset_coords(drop=True).drop_attrs()


def _reported(result: Comparison) -> xr.Dataset:
    """The scores, what the search chose, and how it went. Adam's first beta is its momentum."""
    chosen = result.chosen.values()
    columns = {
        "lr": [each["lr"] for each in chosen],
        "clip": [each["clip"] or np.inf for each in chosen],
        "momentum": [each["betas"][0] if "betas" in each else each["momentum"] for each in chosen],
        "beta2": [each["betas"][1] if "betas" in each else np.nan for each in chosen],
        "at_edge": result.runs["edges"].values != "",
    }
    kept = _scores(result.runs).assign({k: ("optimizer", v) for k, v in columns.items()})
    clipped = clipped_share(result.runs, kept["clip"]).reset_coords(drop=True)
    kept = kept.assign(clipped_share=clipped, best_so_far=best_so_far(result.tuning))
    return kept.assign(luck(result.tuning))


def _gathered(results: Mapping[str, Any], label: str, keep: Any) -> xr.Dataset:
    """What `keep` takes from a search, and from its companion by matrix if it has one."""
    found = [keep(results[name]) for name in (label, f"{label}, by matrix") if name in results]
    return xr.concat(found, "optimizer")


def _across_lengths(losses: xr.DataArray, untrained: float) -> xr.DataArray:
    """The final losses of separately tuned runs, as one curve that is straight on log-log axes.

    It starts untrained just before the shortest run, which is thus the earliest arrival.
    """
    lengths = losses["steps"].values
    between = np.geomspace(lengths[0], lengths[-1], 40).clip(lengths[0], lengths[-1])
    logs = xr.apply_ufunc(np.log, losses.clip(max=untrained)).assign_coords(steps=np.log(lengths))
    curve = xr.apply_ufunc(np.exp, logs.interp(steps=np.log(between))).assign_coords(steps=between)
    start = xr.full_like(curve.isel(steps=[0]), untrained).assign_coords(steps=[lengths[0] - 1])
    return xr.concat([start, curve], "steps").rename(steps="step")


def _speed_ups(results: Mapping[str, Any], schedule: str, case: str, steps: int) -> dict[str, Any]:
    """Adam's over each optimizer. A decayed run's own curve falls when its schedule says so."""
    label = partial(_label, schedule, case)
    runs = _gathered(results, label(steps), lambda r: r.runs[["loss"]].reset_coords(drop=True))
    curves = {"training_speed_up": runs["loss"]}
    if schedule == "decay":
        lengths = sorted(n for s, c, n in SEARCHES if (s, c) == (schedule, case) and n <= steps)
        scores = {n: _gathered(results, label(n), lambda r: _scores(r.runs)) for n in lengths}
        ends = stack(scores, "steps").sel(optimizer=runs["optimizer"].values)
        untrained = float(runs["loss"].isel(step=0).max())
        curves = {
            "speed_up": _across_lengths(ends["typical_loss"], untrained),
            "training_speed_up": _across_lengths(ends["training_loss"], untrained),
        }
    return {name: speed_up_by_seed(c, c.sel(optimizer="Adam")) for name, c in curves.items()}


def _expected_losses(problem: Regression, runs: xr.Dataset) -> xr.Dataset:
    model, found = problem.init(torch.Generator()), []
    for weights in runs["weights"].values.reshape(-1, runs.sizes["weight"]):
        assign(trainable(model), torch.tensor(weights))
        found.append(expected_loss(problem, model, samples=10_000))
    like = _scores(runs)["typical_loss"]
    columns = {
        name: like.copy(data=np.reshape([getattr(each, name) for each in found], like.shape))
        for name in ("log10", "reliable")
    }
    return xr.Dataset(columns).astype(float)


def summarise(results: Mapping[str, Any]) -> dict[str, xr.Dataset]:
    """NaN marks what was not run."""
    parts = []
    for schedule, case, steps in SEARCHES:
        part = _gathered(results, _label(schedule, case, steps), _reported)
        if steps >= USUAL:
            part = part.assign(_speed_ups(results, schedule, case, steps))
        parts.append(part.expand_dims(schedule=[schedule], case=[case], steps=[steps]))
    again = {case: _reported(results[f"{case}, searched again"]) for case in REPEATED}
    known = [
        _scores(results[f"{case}, {schedule}, known recipe"]).expand_dims(
            schedule=[schedule], case=[case]
        )
        for schedule, case in KNOWN
    ]
    expected = {
        case: _expected_losses(PROBLEMS[case], results[_label("decay", case, USUAL)].runs)
        for case in EXPECTED
    }
    return {
        "runs": _joined(parts),
        "again": stack(again, "case").astype(float),
        "known": _joined(known),
        "expected": stack(expected, "case"),
    }


def _joined(parts: list[xr.Dataset]) -> xr.Dataset:
    return xr.merge([part.astype(float) for part in parts], join="outer", compat="no_conflicts")


STUDY = Study(12, "Is Adam's lead tuning?", experiments, summarise)


def _speed_up(schedule: str, case: str, steps: int) -> Evidence:
    runs = studies.load("joint_tuning")["runs"].sel(schedule=schedule, case=case, steps=steps)
    ratios = runs["speed_up" if schedule == "decay" else "training_speed_up"]
    return above(f"{case.capitalize()}, {steps:,} steps", interval(ratios.sel(optimizer="SGD")))


def _leads() -> dict[str, list[Evidence]]:
    groups = {"decay": "decaying learning rate", "constant": "constant learning rate"}
    found: dict[str, list[Evidence]] = {}
    for schedule, case, steps in SEARCHES:
        if steps in (USUAL, LONGEST):
            found.setdefault(groups[schedule], []).append(_speed_up(schedule, case, steps))
    return found


def _by_matrix() -> dict[str, list[Evidence]]:
    runs = studies.load("joint_tuning")["runs"].sel(schedule="decay", steps=USUAL)
    ratios = runs["speed_up"].sel(optimizer=BY_MATRIX)
    cases = [below(case, interval(ratios.sel(case=case)), 1.5) for case in MATRIX_CASES]
    return {"decaying learning rate": cases}


CLAIMS = [
    Claim(
        "12c",
        12,
        "Adam is faster than SGD when both are tuned jointly",
        "The speed-up, as a median over 10 paired seeds, after 20 trials each over the learning "
        "rate, clip and momentum. Under decay it is read from the final typical losses of runs of "
        "several lengths, each tuned anew, and otherwise from the training curves.",
        _leads,
        condition="Mostly in Settings 1 to 3 and at 4 and 6 layers. Not at 2 layers, nor with "
        "noisy labels under decay. Mostly undecided at 8 layers. All with block weights, and the "
        "factor changes with the length of the run.",
        revised="It replaced two gaps in Setting 1, for which only the learning rate was tuned.",
    ),
    Claim(
        "12d",
        12,
        "With block weights and everything tuned, Adam needs only one scale for each matrix",
        "Adam's speed-up over an Adam with one second moment a matrix, found as in 12c.",
        _by_matrix,
        condition="In the four tasks that were tried, all with covariates that have no special "
        "direction, in runs of up to 1000 steps. It does not carry over to full weights.",
    ),
]
