"""One run of a sweep: what defines it, and how a worker turns it into a Dataset."""

import math
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch.utils._pytree import tree_map_only

from lintrans._random import isolated, stream
from lintrans.evaluation import GROUP_SIZE, Score, evaluate_together
from lintrans.optimizers import OptimizerFactory
from lintrans.problems import Problem, sampler
from lintrans.sweeps.plumbing.isolation import FAILURES, own_copy, run_conditions
from lintrans.training import Run
from lintrans.training.loop import Trainer, initial_model, run_together
from lintrans.training.recipe import Recipe

Measure = Callable[[Any, Run], Any]  # (problem, run) -> Dataset, or a mapping that makes one
HISTORY = ("loss", "grad_norm")
SCORES = {"mean_loss": "mean", "typical_loss": "median", "worst_share": "worst_share"}
WORST = {"mean_loss": math.inf, "typical_loss": math.inf, "worst_share": 1.0}  # as for an overflow


def describe(value: Any) -> Any:
    """Plain data or a short text, the same in every process."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple | range | np.ndarray):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, partial):
        options = [f"{key}={describe(item)}" for key, item in value.keywords.items()]
        arguments = ", ".join([*(str(describe(item)) for item in value.args), *options])
        return f"{describe(value.func)}({arguments})"
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    text = repr(value)
    return type(value).__qualname__ if " at 0x" in text or len(text) > 500 else text


@dataclass(frozen=True)
class Job:
    problem: Problem
    optimizer: OptimizerFactory
    lr: float
    seed: int
    recipe: Recipe
    eval_samples: int
    measure: Measure | None
    labels: dict[str, Any]  # the optimizer's name and the axes' values; no effect on the result

    def __str__(self) -> str:
        labels = {**self.labels, "lr": self.lr, "seed": self.seed}
        return ", ".join(f"{name}={value!r}" for name, value in labels.items())

    @property
    def parts(self) -> tuple[Any, ...]:
        """All that can hold the user's code or state."""
        return self.problem, self.optimizer, self.recipe, self.measure

    def own_copy(self) -> "Job":
        problem, optimizer, recipe, measure = own_copy(self.parts)
        return replace(self, problem=problem, optimizer=optimizer, recipe=recipe, measure=measure)

    def start(self) -> Trainer:
        return Trainer(self.problem, self.optimizer, self.lr, self.seed, self.recipe)

    def settings(self) -> dict[str, Any]:
        parts = ("problem", "optimizer", "lr", "seed", "eval_samples", "measure", "labels")
        recipe = {field.name: getattr(self.recipe, field.name) for field in fields(Recipe)}
        return describe({name: getattr(self, name) for name in parts} | recipe)


@dataclass(frozen=True)
class Failure:
    """An exception as text, since not every exception survives the trip from a worker."""

    run: str
    cause: str
    traceback: str
    unmeasured: xr.Dataset | None = None  # the finished run, if only its `measure` failed

    @classmethod
    def of(cls, job: Job, error: BaseException, unmeasured: xr.Dataset | None = None) -> "Failure":
        report = traceback.TracebackException.from_exception(error)
        return cls(
            str(job), f"{type(error).__name__}: {report}", "".join(report.format()), unmeasured
        )


Outcome = xr.Dataset | Failure
Task = Callable[[list[Job]], tuple[list[Outcome], float]]  # also gives the CPU seconds


def _refusal(job: Job) -> TypeError | ValueError | None:
    try:
        job.own_copy().start()
    except (TypeError, ValueError) as error:
        return error
    except FAILURES:  # not a bad argument: the run itself will report it
        pass
    return None


def _draw_held_out(job: Job) -> None:
    try:
        model = initial_model(job.problem, job.seed, job.recipe)
    except FAILURES:  # the run itself will report it
        return
    with isolated(job.seed):
        sample = sampler(job.problem, model, held_out=True)
        sample(min(GROUP_SIZE, job.eval_samples), stream(job.seed, "evaluation"))


def check_starts(jobs: list[Job]) -> None:
    """Refuse a problem with no held-out data, or an optimizer that starts at no learning rate.

    Only the variants at the lowest learning rate are tried: all those of a grid, one of a search.
    This also compiles, once.
    """
    by_name: dict[str, dict[float, list[Job]]] = defaultdict(lambda: defaultdict(list))
    for job in jobs:
        by_name[job.labels["optimizer"]][job.lr].append(job)
    with run_conditions():
        for job in {id(job.problem): job for job in jobs}.values():
            if hasattr(job.problem, "held_out"):
                _draw_held_out(job.own_copy())
        for by_rate in by_name.values():
            lowest, *others = sorted(by_rate)
            for job in {tuple(map(id, job.parts)): job for job in by_rate[lowest]}.values():
                if (error := _refusal(job)) and all(_refusal(replace(job, lr=lr)) for lr in others):
                    kind = TypeError if isinstance(error, TypeError) else ValueError
                    raise kind(f"the run with {job} cannot start: {error}") from error


def _scores(jobs: list[Job], runs: list[Run]) -> list[dict[int, Score]]:
    """Each run's held-out scores by step: at its snapshots, and at the end if it got there."""
    models: dict[tuple[int, int], torch.nn.Module] = {}
    for index, (job, run) in enumerate(zip(jobs, runs, strict=True)):
        models |= {(index, step): run.model_at(step) for step in run.snapshots}
        if run.diverged_at is None:
            models[index, job.recipe.steps] = run.model
    by_run: list[dict[int, Score]] = [{} for _ in runs]
    if models:
        job = jobs[0]
        arguments = job.problem, [*models.values()], job.eval_samples, job.seed
        scores = evaluate_together(*arguments, shortcuts=job.recipe.shortcuts)
        for (index, step), score in zip(models, scores, strict=True):
            by_run[index][step] = score
    return by_run


def counting_divergence(run: xr.Dataset) -> xr.Dataset:
    """The worst values from a divergence on, since xarray's reductions would skip NaN."""
    if run["diverged_at"].isnull():
        return run
    history = {name: run[name].where(run["step"] < run["diverged_at"], np.inf) for name in HISTORY}
    lost = WORST | {f"{name}_at": value for name, value in WORST.items()}
    return run.assign(
        history | {name: run[name].fillna(lost[name]) for name in lost if name in run}
    )


def _to_dataset(job: Job, run: Run, scores: dict[int, Score]) -> Outcome:
    steps, snapshots = job.recipe.steps, list(job.recipe.snapshots)
    missing = (0, steps - run.history.sizes["step"])
    variables: dict[str, Any] = {
        name: ("step", np.pad(run.history[name].values, missing, constant_values=np.nan))
        for name in HISTORY
    }
    diverged_at = run.diverged_at
    # A run that may skip a batch that overflows may meet a held-out example that does.
    judged = "median" if job.recipe.nonfinite == "skip" else "mean"
    if diverged_at is None and not math.isfinite(getattr(scores[steps], judged)):
        diverged_at, scores = steps, {step: scores[step] for step in scores.keys() - {steps}}
    variables["diverged_at"] = np.nan if diverged_at is None else float(diverged_at)
    variables["skipped"] = run.skipped
    coords = {"step": np.arange(steps)}
    for name, attribute in SCORES.items():
        values = [getattr(scores.get(step), attribute, np.nan) for step in [*snapshots, steps]]
        variables[name] = values[-1]
        if snapshots:
            variables[f"{name}_at"] = ("snapshot", values[:-1])
            coords["snapshot"] = np.array(snapshots)
    dataset = counting_divergence(xr.Dataset(variables, coords, {"form": run.form}))
    if job.measure is None:
        return dataset
    try:
        with isolated(job.seed, "measure"):
            return _joined(job, dataset, job.measure(job.problem, run))
    except FAILURES as error:
        return Failure.of(job, error, unmeasured=dataset)


def _as_array(tensor: torch.Tensor) -> np.ndarray:
    is_narrow = tensor.is_floating_point() and tensor.itemsize < 4 and tensor.dtype != torch.half
    return (tensor.float() if is_narrow else tensor).numpy(force=True)  # NumPy has no bfloat16


def _joined(job: Job, dataset: xr.Dataset, measured: xr.Dataset | Mapping[str, Any]) -> xr.Dataset:
    if not isinstance(measured, xr.Dataset):
        measured = xr.Dataset(tree_map_only(torch.Tensor, _as_array, dict(measured or {})))
    for name, values in measured.items():
        if values.dtype == object and {Fraction, Decimal} & {*map(type, values.values.flat)}:
            measured = measured.assign({name: values.astype(float)})
    # Such as the `step` that stays on run.history["loss"][-1]
    measured = measured.drop_vars({*dataset.dims} & {*measured.coords} - {*measured.dims})
    taken = {*dataset.data_vars, "optimizer", "lr", "seed", "trial", "run", *job.labels}
    taken |= {*dataset.dims} - {*measured.dims}
    if clash := taken & {*measured.variables, *measured.dims}:
        raise ValueError(f"measure returned {sorted(clash)}, which a sweep uses itself")
    merged = xr.merge([dataset, measured], join="outer", compat="no_conflicts")
    return merged.drop_attrs(deep=False).assign_attrs(dataset.attrs)


def _outcomes(jobs: list[Job]) -> list[Outcome]:
    """A run's own exception is its outcome. One that could be any run's is raised."""
    jobs = [job.own_copy() for job in jobs]
    outcomes: dict[int, Outcome] = {}

    @contextmanager
    def at_the_risk_of(index: int) -> Iterator[None]:
        try:
            yield
        except FAILURES as error:
            outcomes[index] = Failure.of(jobs[index], error)

    trainers, runs = {}, {}
    for index, job in enumerate(jobs):
        with at_the_risk_of(index):
            trainers[index] = job.start()
    if trainers:
        run_together(jobs[0].problem, [*trainers.values()], jobs[0].seed)
    for index, trainer in trainers.items():
        with at_the_risk_of(index):
            runs[index] = trainer.finish()
    scores = _scores([jobs[index] for index in runs], [*runs.values()])
    for (index, run), score in zip(runs.items(), scores, strict=True):
        with at_the_risk_of(index):
            outcomes[index] = _to_dataset(jobs[index], run, score)
    return [outcomes[index] for index in range(len(jobs))]


def run_group(jobs: list[Job]) -> tuple[list[Outcome], float]:
    """Run jobs that share a problem, a seed and their batches. Also gives the CPU seconds."""
    started = time.process_time()
    with run_conditions():
        try:
            outcomes = _outcomes(jobs)
        except FAILURES as error:
            outcomes = [Failure.of(jobs[0], error)]
    if len(outcomes) < len(jobs):  # running them apart shows whose fault it was
        outcomes = [run_group([job])[0][0] for job in jobs]
    return outcomes, time.process_time() - started
