"""Fits a stranger's optimizer to a task with a few short runs, or says why it cannot run."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from torch import nn

from lintrans.benchmarking.baselines import BETAS, Together, split
from lintrans.benchmarking.protocol import Task, default_space
from lintrans.gradients import trainable
from lintrans.optimizers import OptimizerFactory, adam
from lintrans.sweeps.design import TRAINING_OPTIONS, Design
from lintrans.sweeps.plumbing import CHECK, Executor, Failure, Job
from lintrans.sweeps.space import STEP, Space
from lintrans.training.calling import RATE_NAMES, build_optimizer

SHORT_STEPS = 25
TINY = 1e-6  # of the lowest learning rate: a run that diverges there would at any
LONG_MEMORY = 0.99  # an average that decays more slowly is still starting when a run ends
OPEN_TO_CHANGE = ("clip", "schedule")  # the rest of the recipe defines the task


@dataclass(frozen=True)
class Entry:
    """An optimizer as it enters one task."""

    optimizer: OptimizerFactory
    space: Mapping[str, Any]
    create_graph: bool = False
    notes: tuple[str, ...] = ()

    def arguments(self, task: Task) -> dict[str, Any]:
        """The task's arguments of `compare`, less those that the space sets."""
        searched = [key for key in OPEN_TO_CHANGE if key in self.space]
        kept = {key: value for key, value in task.arguments.items() if key not in searched}
        return kept | {"create_graph": self.create_graph}

    def but(self, note: str, **changes: Any) -> "Entry":
        return replace(self, notes=(*self.notes, note), **changes)


def _is_long_memory(value: Any) -> bool:
    return isinstance(value, float) and LONG_MEMORY < value < 1


def _long_memories(optimizer: OptimizerFactory) -> dict[str, float]:
    try:
        accepted = inspect.signature(optimizer).parameters.values()
    except (TypeError, ValueError):
        return {}
    return {p.name: p.default for p in accepted if _is_long_memory(p.default)}


def offer(optimizer: OptimizerFactory, given: Mapping[str, Any], create_graph: bool) -> Entry:
    """In the default space, with the given settings added or in place of its own.

    At its usual second beta of 0.999, Adam itself would come near the bottom of the board.
    """
    space = default_space(optimizer) | dict(given)
    if STEP in given and "lr" not in given:
        del space["lr"]
    notes = [
        f"Its {name}={value} was not tuned. If that sets an average, it is slow for runs this "
        f"short: the baselines use {BETAS[1]}. Put it in a space."
        for name, value in _long_memories(optimizer).items()
        if name not in space
    ]
    choices = [] if "betas" in given else space.get("betas", [])
    if slow := [betas[1] for betas in choices if len(betas) > 1 and _is_long_memory(betas[1])]:
        space["betas"] = [(betas[0], BETAS[1], *betas[2:]) for betas in choices]
        notes.append(
            f"Its second beta was the baselines' {BETAS[1]}, since {slow[0]} is too slow for runs "
            "this short. To choose for yourself, put betas in a space."
        )
    return Entry(optimizer, space, create_graph, tuple(notes))


def _on_matrices(factory: OptimizerFactory, model: nn.Module, lr: float, **keywords: Any) -> Any:
    hidden, rest = split(model)
    own = build_optimizer(partial(factory, **keywords), nn.ParameterList(hidden), lr)
    return Together(own, adam(rest, lr, BETAS)) if rest else own


def _without_rate(factory: OptimizerFactory, model: nn.Module, lr: float, **keywords: Any) -> Any:
    accepted = list(inspect.signature(factory).parameters)
    weights = [] if accepted[:1] == ["model"] else [trainable(model)]
    return factory(*weights, **({"model": model} if "model" in accepted else {}), **keywords)


def _names_no_rate(optimizer: OptimizerFactory) -> bool:
    try:
        accepted = inspect.signature(optimizer).parameters.values()
    except (TypeError, ValueError):
        return False
    return not any(p.name in RATE_NAMES or p.kind is p.VAR_KEYWORD for p in accepted)


def _ways(entry: Entry) -> Iterator[Entry]:
    """The optimizer as it is, and then with each allowance that its failure might call for."""
    yield entry
    if _names_no_rate(entry.optimizer) and STEP not in entry.space:
        fixed = entry.but(
            "It takes no learning rate, so none was tuned.",
            optimizer=partial(_without_rate, entry.optimizer),
            space={**entry.space, "lr": [1.0]},
        )
        yield fixed
        yield replace(fixed, space={**fixed.space, "schedule": [None]})
    if not entry.create_graph:
        yield entry.but(
            "It fails without the gradient's graph, so it was given that. The extra cost of "
            "second derivatives is not counted.",
            create_graph=True,
        )
    yield entry.but(
        "It fails when given every weight, so it trained the hidden matrices only, with Adam on "
        "the rest at the same learning rate, as the baseline Muon does.",
        optimizer=partial(_on_matrices, entry.optimizer),
    )


def _short_jobs(name: str, entry: Entry, task: Task) -> list[Job]:
    """At the middle of the space, and at lower learning rates."""
    space, arguments = Space("space", entry.space), entry.arguments(task)
    middle, lowest = space.at(np.full(len(space), 0.5)), space.at(np.zeros(len(space)))["lr"]
    axes = {key: [value] for key, value in middle.items() if key not in ("lr", STEP)}
    options = {key: value for key, value in arguments.items() if key in TRAINING_OPTIONS}
    options["steps"] = min(SHORT_STEPS, options["steps"])
    design = Design(task.problem, {name: entry.optimizer}, axes, 100, options, "space")
    design.check_same_task()
    seed, rates = arguments["tuning_seeds"][0], [middle["lr"], lowest, TINY * lowest]
    return [design.job(name, lr, (0,) * len(axes), seed) for lr in rates]


def _first_to_finish(jobs: list[Job], workers: int | None) -> tuple[Job, xr.Dataset] | None:
    """None if all diverge. Raises if none finishes and one raised."""
    runs = Executor(None, workers, progress=False)(jobs, CHECK)
    for job, run in zip(jobs, runs, strict=True):
        if isinstance(run, xr.Dataset) and run["diverged_at"].isnull():
            return job, run
    for run in runs:
        if isinstance(run, Failure):
            error = ValueError(f"the run with {run.run} raised {run.cause}")
            error.add_note(run.traceback)
            raise error
    return None


def _ignores_schedule(job: Job, run: xr.Dataset, workers: int | None) -> bool:
    if all(job.recipe.rate_factor(step) == 1 for step in range(job.recipe.steps - 1)):
        return False
    constant = replace(job, recipe=replace(job.recipe, schedule=None))
    (again,) = Executor(None, workers, progress=False)([constant], CHECK)
    return isinstance(again, xr.Dataset) and again["loss"].equals(run["loss"])


def fit(name: str, entry: Entry, task: Task, workers: int | None) -> Entry:
    """The first way of running the optimizer that works. If none does, its own error."""
    errors = []
    for way in _ways(entry):
        jobs = _short_jobs(name, way, task)
        try:
            finished = _first_to_finish(jobs, workers)
        except (TypeError, ValueError) as error:
            errors.append(error)
            continue
        if finished is None:
            raise ValueError(
                f"{name} diverges within {jobs[0].recipe.steps} steps, even at a learning rate of "
                f"{jobs[-1].lr:g}. Does it divide by zero? The gradient of one matrix of the "
                "linear Transformer is exactly zero"
            )
        job, run = finished
        if job is not jobs[-1] and _ignores_schedule(job, run, workers):
            return way.but(
                "Its first steps are the same without the schedule, so it may have missed the "
                "baselines' warm-up and decay. Read group['lr'] afresh at each step."
            )
        return way
    raise errors[0]
