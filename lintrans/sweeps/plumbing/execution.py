"""Runs a list of jobs: from the store where it can, and otherwise on workers."""

from contextlib import closing
from contextvars import ContextVar
from functools import partial

import xarray as xr
from tqdm import tqdm

from lintrans import _checks
from lintrans._progress import progress_bar
from lintrans.sweeps.plumbing.files import check_writable
from lintrans.sweeps.plumbing.identity import Identities
from lintrans.sweeps.plumbing.inputs import watching
from lintrans.sweeps.plumbing.jobs import Failure, Job, Outcome, check_starts, run_group
from lintrans.sweeps.plumbing.replay import Replay, with_evidence
from lintrans.sweeps.plumbing.store import Folder, Store
from lintrans.sweeps.plumbing.workers import Workers

# Set to a list, this collects the CPU seconds of every run, stored or new.
cpu_seconds: ContextVar[list[float] | None] = ContextVar("cpu_seconds", default=None)
# A caller of several comparisons sets this to one bar, which then counts all their runs.
shared_bar: ContextVar[tqdm | None] = ContextVar("shared_bar", default=None)
CHECK = "check"  # the label of runs that only test something, and belong to no budget


def _count(runs: int, seconds: float, label: str) -> None:
    if (ledger := cpu_seconds.get()) is not None:
        ledger.append(seconds)
    if (bar := shared_bar.get()) is not None and label != CHECK:
        bar.update(runs)


def _as_returned(outcome: Outcome) -> Outcome:
    """Without the attributes that only the store needs."""
    if isinstance(outcome, Failure):
        return outcome
    return outcome.drop_attrs(deep=False).assign_attrs(form=outcome.attrs["form"])


class Executor:
    """Serves one call of `sweep` or `compare`, which may hand it several rounds of jobs."""

    def __init__(self, store: Folder | None, workers: int | None, progress: bool) -> None:
        self._workers = None if workers is None else _checks.integer("workers", workers)
        self._store, self._progress = None if store is None else Store(store), progress
        self._identities = Identities()
        self._replay = Replay(self._identities, self._workers)
        self._is_first_round, self._has_worked = True, False

    def __call__(self, jobs: list[Job], label: str) -> list[Outcome]:
        """Each job's run, or its failure. `label` goes on the progress bar."""
        outcomes: dict[int, Outcome] = {**self._reuse(jobs, label)}
        if pending := {index: job for index, job in enumerate(jobs) if index not in outcomes}:
            self._refuse_what_cannot_work(jobs)
            # A sweep of one run gains nothing from a worker, and has no other run to protect.
            is_lone_run = self._is_first_round and len(jobs) == 1
            workers = Workers(self._workers, self._identities, is_lone_run)
            outcomes |= self._compute(pending, workers, label)
        self._is_first_round = False
        return [_as_returned(outcomes[index]) for index in range(len(jobs))]

    def _reuse(self, jobs: list[Job], label: str) -> dict[int, xr.Dataset]:
        """The stored runs that today's code would make again, by position in `jobs`."""
        if self._store is None:
            return {}
        found = {i: self._store.get(self._identities.key(job)) for i, job in enumerate(jobs)}
        runs = self._replay.confirmed(jobs, {i: run for i, run in found.items() if run is not None})
        _count(len(runs), sum(float(run.attrs["cpu_seconds"]) for run in runs.values()), label)
        return runs

    def _refuse_what_cannot_work(self, jobs: list[Job]) -> None:
        if self._is_first_round and self._store:
            with watching() as inputs:
                check_starts(jobs)
            self._replay.note(inputs)
        elif self._is_first_round:  # later rounds may go past the rates that an optimizer accepts
            check_starts(jobs)
        if self._store and not self._has_worked:  # a disk that fills later must not stop the work
            check_writable(self._store.folder, "store")
        self._has_worked = True

    def _compute(self, jobs: dict[int, Job], workers: Workers, label: str) -> dict[int, Outcome]:
        outcomes: dict[int, Outcome] = {}
        task = partial(with_evidence, run_group) if self._store else run_group
        with (
            progress_bar(len(jobs), label, "run", self._progress) as bar,
            closing(workers.run(task, jobs)) as finished,
        ):
            for runs, seconds in finished:
                for index, run in runs.items():
                    if self._store and isinstance(run, xr.Dataset):
                        key, signed = self._identities.key(jobs[index]), self._replay.signed(run)
                        self._store.put(key, jobs[index], signed, seconds / len(runs))
                outcomes |= runs
                _count(len(runs), seconds, label)
                bar.update(len(runs))
        return outcomes
