"""The benchmark's tasks, recipe, budget and score.

They were chosen on some of the baselines, before any other was run. To change them is to spend the
test on the others.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from lintrans.benchmarking.tokens import RareTokens
from lintrans.optimizers import OptimizerFactory, Schedule
from lintrans.problems import Problem, Regression
from lintrans.statistics import Interval, paired_ratio
from lintrans.sweeps import Comparison
from lintrans.sweeps.reporting.context import defaults_of

REFERENCE = "Adam"
TRIALS, TUNING_SEEDS, SEEDS = 16, (1000, 1001), range(10)
LEARNING_RATES = (0.001, 1.0)
MOMENTA = [0.8, 0.9, 0.95]
CURVE_POINTS = 50


@dataclass(frozen=True)
class Task:
    """``compare(problem, optimizers, spaces=..., **arguments)`` is the protocol on one task."""

    problem: Problem
    arguments: Mapping[str, Any]


def task(problem: Problem, steps: int, batch_size: int, **changes: Any) -> Task:
    """A problem under the language models' recipe: warm-up, cosine decay and a clip at 1."""
    recipe = {"steps": steps, "batch_size": batch_size}  # the clip is the default
    budget = {"trials": TRIALS, "tuning_seeds": TUNING_SEEDS, "seeds": SEEDS, "searches": 1}
    score = {"criterion": "typical", "eval_samples": 10_000}
    schedule = Schedule(steps, warmup=steps // 10)
    return Task(problem, {**recipe, "schedule": schedule, **budget, **score, **changes})


TASKS = {
    "regression": task(Regression(layers=4), steps=600, batch_size=256),
    # Its loss varies little from seed to seed, so one seed is enough to tune on.
    "tokens": task(RareTokens(), 300, 256, tuning_seeds=TUNING_SEEDS[:1], criterion="mean"),
}
SPEED_TASK = "regression"  # the one whose training curves give the speed-up


def default_space(optimizer: OptimizerFactory) -> dict[str, Any]:
    """The learning rate, and the momentum if the optimizer has one, as for the baselines.

    That is the first of ``betas``, or else a ``momentum`` that is on by default.
    """
    betas, momentum = map(defaults_of(optimizer).get, ("betas", "momentum"))
    if isinstance(betas, tuple | list) and betas:
        return {"lr": LEARNING_RATES, "betas": [(first, *betas[1:]) for first in MOMENTA]}
    if isinstance(momentum, float) and momentum >= 0.5:
        return {"lr": LEARNING_RATES, "momentum": MOMENTA}
    return {"lr": LEARNING_RATES}


def _runs(result: Comparison) -> xr.Dataset:
    runs = result.runs.reset_coords(drop=True)
    width = max(1, runs.sizes["step"] // CURVE_POINTS)
    bins = runs["loss"].fillna(np.inf).coarsen(step=width, boundary="trim")
    chosen = [result.chosen[name] for name in runs["optimizer"].values]
    others = [", ".join(f"{k}={v}" for k, v in found.items() if k != "lr") for found in chosen]
    return xr.Dataset(
        {
            "score": runs[f"{result.criterion}_loss"],
            "loss": bins.reduce(np.median).astype(np.float32),
            "lr": ("optimizer", [found["lr"] for found in chosen]),
            "settings": ("optimizer", others),
            "edges": ("optimizer", result.runs["edges"].values),
        }
    )


def _geometric_mean(values: xr.DataArray, dim: str) -> xr.DataArray:
    return xr.apply_ufunc(np.exp, xr.apply_ufunc(np.log, values).mean(dim, skipna=False))


def _tuning(result: Comparison) -> xr.Dataset:
    score = _geometric_mean(result.tuning["score"], "seed")
    trials = {"score": score, "lr": result.tuning["lr"]}
    return xr.Dataset({name: values.reset_coords(drop=True) for name, values in trials.items()})


def tables(results: Mapping[str, Comparison]) -> dict[str, xr.Dataset]:
    """What is kept of each task's comparison. An infinite score means a divergence.

    ``"runs"`` holds the final held-out ``score`` over task, optimizer and seed, and the chosen
    ``lr``, other ``settings`` and ``edges`` over task and optimizer. Its ``loss`` is the binned
    training curve on `SPEED_TASK`, or else on the first task. ``"tuning"`` holds the ``lr`` and
    ``score`` of every trial.
    """
    runs = {name: _runs(result) for name, result in results.items()}
    curves = runs.get(SPEED_TASK, next(iter(runs.values())))["loss"]
    tasks = xr.DataArray(list(results), dims="task", name="task")
    scores = xr.concat([found.drop_dims("step") for found in runs.values()], tasks, join="outer")
    tuning = xr.concat([_tuning(result) for result in results.values()], tasks, join="outer")
    return {"runs": scores.assign(loss=curves), "tuning": tuning}


def scores(runs: xr.Dataset) -> xr.DataArray:
    """The score over optimizer and seed: the geometric mean of the tasks' losses."""
    return _geometric_mean(runs["score"], "task")


def verdict(first: ArrayLike, second: ArrayLike) -> Interval:
    """One optimizer's scores over another's, seed by seed. Below 1, the first is better.

    The benchmark calls a pair only if the interval excludes 1.
    """
    return paired_ratio(first, second)
