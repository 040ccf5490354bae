"""Before stored runs are used again, a check that today's code would still make them.

A run's name covers the code that can be seen. Two checks cover the rest: what the run read must be
unchanged, and one whole run is repeated for each lot. A lot is the runs that one call stored and
that differ in seed and learning rate alone. Another setting may take another path through the code,
and an interrupt may have left another call's runs as they were.
"""

import platform
import uuid
import warnings
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
import xarray as xr
from llvmlite import binding

from lintrans.sweeps.plumbing.identity import Identities
from lintrans.sweeps.plumbing.inputs import UNKNOWN, Inputs, from_json, state_of, to_json, watching
from lintrans.sweeps.plumbing.jobs import HISTORY, Failure, Job, Outcome, Task, run_group
from lintrans.sweeps.plumbing.store import versions
from lintrans.sweeps.plumbing.workers import Workers

# Another processor rounds differently, and training is chaotic, so only the opening can agree.
OPENING_STEPS, OPENING_TOLERANCE = 20, 1e-3
WORTH_WORKERS = 10  # CPU seconds; less is done before they would have started
CHANGED = "may rest on the {} {}, which has changed"
NO_REPLAY = "do not replay: the code or its data has changed, or the seed does not fix its numbers"


class Lot(NamedTuple):
    optimizer: str
    settings: str
    call: str


@cache
def _machine() -> str:
    """What decides how this process rounds."""
    processor = platform.system(), platform.machine(), binding.get_host_cpu_name()
    libraries = versions()["numpy"], versions()["numba"]
    return " ".join([*processor, torch.backends.cpu.get_cpu_capability(), *libraries])


def with_evidence(task: Task, jobs: list[Job]) -> tuple[list[Outcome], float]:
    """What `task` gives, each run saying where it was made and what was read for it."""
    with watching() as inputs:
        outcomes, seconds = task(jobs)
    evidence = {"machine": _machine(), "inputs": to_json(inputs)}
    return [o if isinstance(o, Failure) else o.assign_attrs(evidence) for o in outcomes], seconds


def _agree(job: Job, again: Outcome, stored: xr.Dataset) -> bool:
    if isinstance(again, Failure):
        return False
    if job.recipe.device == "cpu" and again.attrs["machine"] == stored.attrs["machine"]:
        return again.equals(stored)
    new, old = ([r[name][:OPENING_STEPS] for name in HISTORY] for r in (again, stored))
    return np.allclose(new, old, OPENING_TOLERANCE, atol=0, equal_nan=True)


def _lasted(run: xr.Dataset) -> float:
    return float(run["diverged_at"].fillna(run.sizes["step"] + 1))


class Replay:
    """Serves one call of `sweep` or `compare`, whose rounds share what it has learnt."""

    def __init__(self, identities: Identities, workers: int | None) -> None:
        self._identities, self._workers, self._call = identities, workers, uuid.uuid4().hex
        self._inputs: Inputs = {}
        self._stale: set[Lot] = set()
        self._replayed_steps: dict[Lot, float] = {}

    def note(self, inputs: Inputs) -> None:
        """Code may read a file once and remember it, so a run rests on all that came before."""
        for source, state in inputs.items():
            self._inputs[source] = state if self._inputs.get(source, state) == state else UNKNOWN

    def signed(self, run: xr.Dataset) -> xr.Dataset:
        self.note(from_json(run.attrs["inputs"]))
        return run.assign_attrs(call=self._call, inputs=to_json(self._inputs))

    def confirmed(self, jobs: list[Job], stored: dict[int, xr.Dataset]) -> dict[int, xr.Dataset]:
        """Those of the stored runs, by position in `jobs`, that can be used."""
        lot_of = {index: self._lot(jobs[index], run) for index, run in stored.items()}
        lots: dict[Lot, dict[int, xr.Dataset]] = defaultdict(dict)
        state_now = cache(state_of)
        for index, lot in lot_of.items():
            if lot.call != self._call:
                lots[lot][index] = stored[index]
                for source, state in from_json(stored[index].attrs["inputs"]).items():
                    if state_now(source) != state:
                        self._reject(lot, CHANGED.format(*source))

        picked = {i: jobs[i] for lot, runs in lots.items() for i in self._pick(lot, jobs, runs)}
        is_long = sum(stored[index].attrs["cpu_seconds"] for index in picked) > WORTH_WORKERS
        workers = Workers(self._workers if is_long else 1, self._identities, len(picked) == 1)
        with closing(workers.run(partial(with_evidence, run_group), picked)) as finished:
            for outcomes, _ in finished:
                for index, again in outcomes.items():
                    if isinstance(again, xr.Dataset):
                        self.note(from_json(again.attrs["inputs"]))
                    if not _agree(jobs[index], again, stored[index]):
                        self._reject(lot_of[index], NO_REPLAY)
        return {index: run for index, run in stored.items() if lot_of[index] not in self._stale}

    def _pick(self, lot: Lot, jobs: list[Job], runs: dict[int, xr.Dataset]) -> list[int]:
        """The run that moves fastest of those that last longest, and one that diverged at once."""
        if lot in self._stale:
            return []
        order = sorted(runs, key=lambda index: (_lasted(runs[index]), jobs[index].lr))
        picked = [order[0]] if runs[order[0]]["diverged_at"] < OPENING_STEPS else []
        if (steps := _lasted(runs[order[-1]])) > self._replayed_steps.get(lot, -1):
            self._replayed_steps[lot] = steps  # a later round need only go further
            picked.append(order[-1])
        return picked

    def _lot(self, job: Job, run: xr.Dataset) -> Lot:
        settings = self._identities.key(replace(job, lr=0, seed=0))
        return Lot(job.labels["optimizer"], settings, run.attrs["call"])

    def _reject(self, lot: Lot, reason: str) -> None:
        if all(lot.optimizer != stale.optimizer for stale in self._stale):
            message = f"stored runs of {lot.optimizer!r} {reason}. Computing them again."
            warnings.warn(message, stacklevel=2)
        self._stale.add(lot)
