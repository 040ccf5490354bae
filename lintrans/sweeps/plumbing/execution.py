"""Runs a list of jobs: from the store where it can, and otherwise on workers."""

import dataclasses
from contextlib import closing
from contextvars import ContextVar
from typing import Any

import xarray as xr

from lintrans import _checks
from lintrans._progress import progress_bar
from lintrans.sweeps.plumbing.identity import Identities
from lintrans.sweeps.plumbing.jobs import Failure, Job, check_starts, run_group
from lintrans.sweeps.plumbing.replay import Replay, with_evidence
from lintrans.sweeps.plumbing.store import Store, check_writable
from lintrans.sweeps.plumbing.workers import Workers

# A study sets this to a list, which then collects the CPU seconds of every run, stored or new.
cpu_seconds: ContextVar[list[float] | None] = ContextVar("cpu_seconds", default=None)
# A caller of several comparisons sets this to one bar, which then counts all their runs.
shared_bar: ContextVar[Any] = ContextVar("shared_bar", default=None)
CHECK = "check"  # the label of runs that only test something, and belong to no budget


def _run_for_store(jobs: list[Job]) -> tuple[list[xr.Dataset | Failure], float]:
    outcomes, seconds = run_group(jobs)
    return with_evidence(jobs, outcomes), seconds


def _charge(seconds: float) -> None:
    if (ledger := cpu_seconds.get()) is not None:
        ledger.append(seconds)


def _count(runs: int, label: str) -> None:
    if (bar := shared_bar.get()) is not None and label != CHECK:
        bar.update(runs)


def _as_returned(outcome: xr.Dataset | Failure) -> xr.Dataset | Failure:
    """Without the attributes that only the store needs."""
    if isinstance(outcome, Failure):
        return outcome
    return outcome.drop_attrs(deep=False).assign_attrs(form=outcome.attrs["form"])


@dataclasses.dataclass
class Executor:
    """Serves one call of `sweep` or `compare`, which may hand it several rounds of jobs."""

    store: Any = None
    workers: int | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        if self.workers is not None:
            _checks.integer("workers", self.workers)
        self._store = None if self.store is None else Store(self.store)
        self._identities = Identities()
        self._replay = Replay(self._identities)
        self._is_first_round, self._has_worked = True, False

    def __call__(self, jobs: list[Job], label: str) -> list[xr.Dataset | Failure]:
        """Each job's run, or its failure. `label` goes on the progress bar."""
        outcomes: dict[int, xr.Dataset | Failure] = {**self._reuse(jobs)}
        _count(len(outcomes), label)
        if pending := {index: job for index, job in enumerate(jobs) if index not in outcomes}:
            self._refuse_what_cannot_work(jobs)
            # A sweep of one run gains nothing from a worker, and has no other run to protect.
            is_lone_run = self._is_first_round and len(jobs) == 1
            workers = Workers(self.workers, self._identities, is_lone_run)
            outcomes |= self._compute(pending, workers, label)
        self._is_first_round = False
        return [_as_returned(outcomes[index]) for index in range(len(jobs))]

    def _reuse(self, jobs: list[Job]) -> dict[int, xr.Dataset]:
        """The stored runs that today's code would make again, by position in `jobs`."""
        if self._store is None:
            return {}
        found = {i: self._store.get(self._identities.key(job)) for i, job in enumerate(jobs)}
        stored = {index: run for index, run in found.items() if run is not None}
        runs = self._replay.confirmed(jobs, stored)
        for run in runs.values():
            _charge(float(run.attrs["cpu_seconds"]))
        return runs

    def _refuse_what_cannot_work(self, jobs: list[Job]) -> None:
        if self._is_first_round:  # later rounds may go past the rates that an optimizer accepts
            check_starts(jobs)
        if self._store and not self._has_worked:  # a disk that fills later must not stop the work
            check_writable(self._store.folder, "store")
        self._has_worked = True

    def _compute(
        self, jobs: dict[int, Job], workers: Workers, label: str
    ) -> dict[int, xr.Dataset | Failure]:
        outcomes = {}
        with (
            progress_bar(len(jobs), label, "run", self.progress) as bar,
            closing(workers.run(_run_for_store if self._store else run_group, jobs)) as finished,
        ):
            for group, results, seconds in finished:
                for index, outcome in zip(group, results, strict=True):
                    outcomes[index] = outcome
                    self._keep(jobs[index], outcome, seconds / len(group))
                _charge(seconds)
                _count(len(group), label)
                bar.update(len(group))
        return outcomes

    def _keep(self, job: Job, outcome: xr.Dataset | Failure, seconds: float) -> None:
        if self._store and isinstance(outcome, xr.Dataset):
            signed = outcome.assign_attrs(call=self._replay.call)
            self._store.put(self._identities.key(job), signed, job.settings(), seconds)
