"""What a report must know about a comparison that its runs do not record."""

import inspect
import numbers
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from lintrans.optimizers import OptimizerFactory, Schedule, sgd
from lintrans.problems import Problem
from lintrans.sweeps.design import label
from lintrans.sweeps.joint import Joint
from lintrans.sweeps.plumbing import Job, describe, run_group
from lintrans.sweeps.search import Strategy
from lintrans.training.recipe import Recipe


class Context:
    """Plain data, so that a result can be pickled. `reported` is one of the fresh runs."""

    def __init__(self, strategy: Strategy, reported: Job, tuning: xr.Dataset) -> None:
        design = strategy.design
        chosen = {name: strategy.chosen(name) for name in design.names}
        self.is_joint, self.searched = isinstance(strategy, Joint), strategy.searched
        self.edges = {name: strategy.edges(name) for name in chosen}
        self.definitions = {n: _definition(design.optimizers[n], chosen[n]) for n in chosen}
        self.options = {  # for training, where not tuned
            key: value if isinstance(value, Schedule) else describe(value)
            for key, value in vars(Recipe(**design.options)).items()
            if not all(key in tuned for tuned in chosen.values())
        }
        self.loss_unit = loss_unit(design.problem)
        self.untrained = _untrained(reported, tuning)


def loss_unit(problem: Problem) -> str | None:
    unit = getattr(problem, "loss_unit", None)
    if unit is not None and not isinstance(unit, str):
        raise TypeError(f'a problem\'s loss_unit must be text, such as "nats", not {unit!r}')
    return unit or None


def defaults_of(factory: OptimizerFactory) -> dict[str, Any]:
    """Each argument's default, or `inspect.Parameter.empty`."""
    try:
        return {key: p.default for key, p in inspect.signature(factory).parameters.items()}
    except (TypeError, ValueError):  # compiled code may have no signature
        return {}


def _definition(factory: OptimizerFactory, tuned: Collection[str]) -> str:
    """Its name, with the numbers that it has by default and the keywords that it was given."""
    given = factory.keywords if isinstance(factory, partial) else {}
    defaults = defaults_of(factory)
    shown = {k: v for k, v in defaults.items() if isinstance(v, numbers.Real | tuple) and v}
    keywords = [
        f"{key} as tuned" if key in tuned else f"{key}={label(value)}"
        for key, value in (shown | given).items()
        if key != "lr"
    ]
    inner = factory.func if isinstance(factory, partial) else factory
    package = str(getattr(inner, "__module__", "_")).partition(".")[0]
    prefix = {"torch": "torch.optim."}.get(package, "" if package[:1] == "_" else f"{package}.")
    name = getattr(inner, "__name__", type(inner).__name__)
    return prefix + name + (f"({', '.join(keywords)})" if keywords else "")


def _untrained(job: Job, tuning: xr.Dataset) -> xr.Dataset | None:
    """One step too small to move a weight, scored on the examples that the trials were."""
    finished = (tuning["score"] < np.inf).any(tuning["score"].dims[:-1])
    recipe = replace(job.recipe, steps=1, snapshots=(), schedule=None)
    still = replace(job, optimizer=sgd, lr=1e-30, recipe=recipe, measure=None)
    scores = []
    for seed in finished["seed"].values[finished.values].tolist():
        (run,), _ = run_group([replace(still, seed=seed)])
        if isinstance(run, xr.Dataset) and np.isfinite(run["mean_loss"]):
            scores.append(run[["typical_loss", "mean_loss"]].expand_dims(seed=[seed]))
    return xr.concat(scores, "seed") if scores else None
