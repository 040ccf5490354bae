"""Where runs are made: in this process, on joblib's workers or on a Dask cluster.

A run that kills its worker takes others with it. All that were lost are tried again, further
apart each time, until a death can be the fault of one run alone.
"""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, suppress
from functools import partial
from typing import Any

import joblib
import xarray as xr
from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from lintrans.sweeps.plumbing.grouping import Group, groups_of
from lintrans.sweeps.plumbing.identity import Identities
from lintrans.sweeps.plumbing.jobs import Failure, Job
from lintrans.sweeps.plumbing.transport import Task, pack, run_packed

Finished = Generator[tuple[Group, list[xr.Dataset | Failure], float], None, None]
Packer = Callable[[Group], bytes]
Attempt = Callable[[list[Group], Packer], Finished]  # it leaves out groups whose worker died
DIED = "WorkerDied: its process ended abruptly, as after a crash or when memory runs out"


def _on_joblib(count: int, groups: list[Group], packed: Packer) -> Finished:
    """Its workers stay warm from one sweep to the next, but one death ends them all."""
    parallel = joblib.Parallel(count, batch_size=1, return_as="generator_unordered")
    with suppress(TerminatedWorkerError):
        yield from parallel(joblib.delayed(run_packed)(group, packed(group)) for group in groups)


def _on_own_processes(count: int, groups: list[Group], packed: Packer) -> Finished:
    """Each worker is a pool of its own, so that it dies alone."""
    waiting, pools = deque(groups), []
    idle: list[ProcessPoolExecutor] = []
    running: dict[Future[Any], ProcessPoolExecutor] = {}
    try:
        while waiting or running:
            while waiting and len(running) < count:
                if not idle:
                    pools.append(ProcessPoolExecutor(1))
                    idle.append(pools[-1])
                group, pool = waiting.popleft(), idle.pop()
                running[pool.submit(run_packed, group, packed(group))] = pool
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                pool = running.pop(future)
                with suppress(TerminatedWorkerError):
                    yield future.result()
                    idle.append(pool)
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _on_dask(backend: Any, at_once: int, groups: list[Group], packed: Packer) -> Finished:
    """Through the client, since joblib would wait for ever on a task that Dask has given up."""
    from distributed import KilledWorker, as_completed

    waiting, running = deque(groups), as_completed(loop=backend.client.loop)
    options = {"pure": False, **backend.submit_kwargs}
    try:
        while waiting or not running.is_empty():
            while waiting and running.count() < at_once:
                group = waiting.popleft()
                running.add(backend.client.submit(run_packed, group, packed(group), **options))
            with suppress(KilledWorker):
                yield next(running).result()
    finally:
        backend.client.cancel(list(running.futures))


class Workers:
    def __init__(self, wanted: int | None, identities: Identities, is_lone_run: bool) -> None:
        backend, _ = joblib.parallel.get_active_backend()
        self._identities = identities
        self._count = wanted or max(1, joblib.effective_n_jobs(-1))
        self._attempts: list[Attempt] = []
        if "dask" in type(backend).__name__.lower() and wanted != 1:
            sizes = 2 * self._count, 2 * self._count, 1
            self._attempts = [partial(_on_dask, backend, at_once) for at_once in sizes]
        elif getattr(backend, "uses_threads", False):
            self._count = 1  # threads would share the global generators that each run seeds
        elif self._count > 1 and (wanted or not is_lone_run):
            self._attempts = [partial(on, self._count) for on in (_on_joblib, _on_own_processes)]

    def run(self, task: Task, jobs: dict[int, Job]) -> Finished:
        """Each group, with what `task` makes of its jobs, as it finishes."""
        groups = groups_of(jobs, self._count)
        if not self._attempts:
            for group in groups:
                yield group, *task([jobs[index] for index in group])
            return

        def packed(group: Group) -> bytes:
            share = [jobs[index] for index in group]
            return pack(task, share, self._identities.readable(share))

        packed(list(jobs))  # refuses what cannot be sent, before any work
        left = set(jobs)
        for attempt in self._attempts:
            with closing(attempt(groups, packed)) as finished:
                for group, outcomes, seconds in finished:
                    left -= set(group)
                    yield group, outcomes, seconds
            groups = [[index] for index in sorted(left)]
        for index in sorted(left):
            yield [index], [Failure(str(jobs[index]), DIED, traceback="")], 0.0
