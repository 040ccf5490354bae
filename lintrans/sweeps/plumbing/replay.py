"""Before stored runs are used again, a check that today's code still gives their numbers.

A fingerprint cannot see every edit, so a few of the runs are started again. Runs that one call
stored were made by the same code, and stand or fall together. Those of another call are judged
apart, since an interrupt may have left a store with only some of its runs renewed.
"""

import dataclasses
import json
import platform
import uuid
import warnings
from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np
import torch
import xarray as xr
from llvmlite import binding

from lintrans.evaluation import evaluate_together
from lintrans.sweeps.plumbing.identity import Identities
from lintrans.sweeps.plumbing.isolation import FAILURES, run_conditions
from lintrans.sweeps.plumbing.jobs import Failure, Job, run_group
from lintrans.sweeps.plumbing.store import versions
from lintrans.training.loop import initial_model

OPENING_STEPS = 20
HELD_OUT_SAMPLES, SCHEDULE_POINTS = 50, 33
TOLERANCE_ELSEWHERE = 1e-3  # relative; on the machine that made a run, every digit must agree


@cache
def _machine() -> str:
    """What decides how this process rounds."""
    processor = platform.system(), platform.machine(), binding.get_host_cpu_name()
    libraries = versions()["numpy"], versions()["numba"]
    return " ".join([*processor, torch.backends.cpu.get_cpu_capability(), *libraries])


def _initial_score(job: Job) -> list[float]:
    """The opening steps never call the code that scores a run."""
    try:
        job = job.own_copy()
        model = initial_model(job.problem, job.seed, job.recipe)
        (score,) = evaluate_together(
            job.problem, [model], HELD_OUT_SAMPLES, job.seed, shortcuts=job.recipe.shortcuts
        )
    except FAILURES:  # the run may still have its result, if it diverged and was never scored
        return []
    return [score.mean, score.median]


def _schedule_factors(job: Job) -> list[float]:
    """Nor do they reach the end of the schedule."""
    if job.recipe.schedule is None:
        return []
    recipe = job.own_copy().recipe
    steps = np.linspace(0, recipe.steps - 1, SCHEDULE_POINTS).astype(int).tolist()
    try:
        return [recipe.rate_factor(step) for step in steps]
    except FAILURES:  # at a step that a diverged run never reached
        return []


def with_evidence(
    jobs: list[Job], outcomes: list[xr.Dataset | Failure]
) -> list[xr.Dataset | Failure]:
    """A group's outcomes, with what a replay will need besides their first steps."""
    with run_conditions():
        score = _initial_score(jobs[0])  # a group has one problem and seed
        return [
            run.assign_attrs(machine=_machine(), probe=json.dumps(score + _schedule_factors(job)))
            if isinstance(run, xr.Dataset)
            else run
            for job, run in zip(jobs, outcomes, strict=True)
        ]


def _numbers(run: xr.Dataset, is_whole: bool) -> np.ndarray:
    opening = [run[name].values[:OPENING_STEPS] for name in ("loss", "grad_norm")]
    ending = [run["mean_loss"].item()] if is_whole else []
    return np.concatenate([*opening, ending, json.loads(run.attrs["probe"])])


def _replays(job: Job, stored: xr.Dataset) -> bool:
    short = dataclasses.replace(job, measure=None)
    is_whole = job.recipe.steps <= OPENING_STEPS
    if not is_whole:
        early = [step for step in job.recipe.snapshots if step <= OPENING_STEPS]
        recipe = dataclasses.replace(job.recipe, steps=OPENING_STEPS, snapshots=early)
        short = dataclasses.replace(short, recipe=recipe, eval_samples=HELD_OUT_SAMPLES)
    (again,) = with_evidence([job], run_group([short])[0])
    if isinstance(again, Failure):
        return False
    is_exact = stored.attrs["machine"] == _machine() and job.recipe.device == "cpu"
    new, old = _numbers(again, is_whole), _numbers(stored, is_whole)
    tolerance = 0 if is_exact else TOLERANCE_ELSEWHERE
    return new.shape == old.shape and np.allclose(new, old, tolerance, atol=0, equal_nan=True)


def _most_telling(jobs: list[Job], runs: dict[int, xr.Dataset]) -> set[int]:
    """The run that moves fastest of those that last longest, and the first run to diverge."""
    lasted = {i: float(np.nan_to_num(run["diverged_at"], nan=np.inf)) for i, run in runs.items()}
    longest = max(runs, key=lambda index: (lasted[index], jobs[index].lr))
    shortest = min(runs, key=lambda index: lasted[index])
    return {longest, shortest} if lasted[shortest] < OPENING_STEPS else {longest}


class Replay:
    """Serves one call of `sweep` or `compare`, which signs the runs that it stores with `call`."""

    def __init__(self, identities: Identities) -> None:
        self.call = uuid.uuid4().hex
        self._identities = identities
        self._stale: set[tuple[Any, ...]] = set()  # a later round must not trust them either

    def confirmed(self, jobs: list[Job], stored: dict[int, xr.Dataset]) -> dict[int, xr.Dataset]:
        """Those of the stored runs, by position in `jobs`, that can be used."""
        lots: dict[tuple[Any, ...], dict[int, xr.Dataset]] = defaultdict(dict)
        for index, run in stored.items():
            problem = self._identities.of(jobs[index].problem).digest
            lots[jobs[index].labels["optimizer"], problem, run.attrs["call"]][index] = run
        for lot, runs in lots.items():
            name, _, call = lot
            if call == self.call or lot in self._stale:
                continue
            if not all(_replays(jobs[index], runs[index]) for index in _most_telling(jobs, runs)):
                self._stale.add(lot)
                warnings.warn(
                    f"stored runs of {name!r} do not replay: the code or its data has changed, or "
                    "it draws numbers that the seed does not fix. Computing them again.",
                    stacklevel=2,
                )
        return {i: run for lot in lots.keys() - self._stale for i, run in lots[lot].items()}
