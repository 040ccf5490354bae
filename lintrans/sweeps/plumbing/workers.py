"""Where runs are made: in this process, on joblib's workers or on a Dask cluster.

A run that kills its worker takes others with it. All that were lost are tried again, further
apart each time, until a death can be the fault of one run alone.
"""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, suppress
from functools import cache, partial
from itertools import islice
from multiprocessing import connection
from multiprocessing.connection import Connection
from typing import Any

import joblib
from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from lintrans.sweeps.plumbing.grouping import Group, groups_of
from lintrans.sweeps.plumbing.identity import Identities
from lintrans.sweeps.plumbing.jobs import Failure, Job, Task
from lintrans.sweeps.plumbing.transport import Finished, Surroundings, pack, run_here, run_packed

Results = Generator[Finished, None, None]
Payloads = Iterator[bytes]
Attempt = Callable[[Payloads], Results]  # it leaves out those whose worker died
DIED = "WorkerDied: its process ended abruptly, as after a crash or when memory runs out"


def _end_with(caller: Connection) -> None:
    """Starts a worker. Nothing is ever sent, so the pipe stirs only when the caller has died."""

    def watch() -> None:
        connection.wait([caller])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@cache
def _lifeline() -> tuple[Connection, Connection]:
    return connection.Pipe(duplex=False)


def _on_joblib(count: int, is_local: bool, payloads: Payloads) -> Results:
    """Its workers stay warm from one sweep to the next, but one death ends them all."""
    start = {"initializer": _end_with, "initargs": _lifeline()[:1]} if is_local else {}
    here = Surroundings(os.getcwd(), dict(os.environ), sys.path) if is_local else None
    parallel = joblib.Parallel(count, batch_size=1, return_as="generator_unordered", **start)
    with suppress(TerminatedWorkerError):
        yield from parallel(joblib.delayed(run_packed)(payload, here) for payload in payloads)


def _on_own_processes(count: int, payloads: Payloads) -> Results:
    """Each worker is a pool of its own, so that it dies alone."""
    idle: list[ProcessPoolExecutor] = []
    running: dict[Future[Finished], ProcessPoolExecutor] = {}
    with ExitStack() as pools:
        while True:
            for payload in islice(payloads, count - len(running)):
                if not idle:
                    idle.append(
                        ProcessPoolExecutor(1, initializer=_end_with, initargs=_lifeline()[:1])
                    )
                    pools.callback(idle[0].shutdown, kill_workers=True)
                pool = idle.pop()
                running[pool.submit(run_packed, payload, None)] = pool
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                pool = running.pop(future)
                with suppress(TerminatedWorkerError):
                    yield future.result()
                    idle.append(pool)


def _on_dask(backend: Any, at_once: int, payloads: Payloads) -> Results:
    """Through the client, since joblib would wait for ever on a task that Dask has given up."""
    from distributed import KilledWorker, as_completed

    running = as_completed(loop=backend.client.loop)
    options = {"pure": False, **backend.submit_kwargs}
    try:
        while True:
            for payload in islice(payloads, at_once - running.count()):
                running.add(backend.client.submit(run_packed, payload, None, **options))
            if running.is_empty():
                return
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
            warm = partial(
                _on_joblib, self._count, isinstance(backend, joblib.parallel.LokyBackend)
            )
            self._attempts = [warm, partial(_on_own_processes, self._count)]

    def run(self, task: Task, jobs: dict[int, Job]) -> Results:
        """What `task` makes of each group of jobs, as it finishes."""
        groups = groups_of(jobs, self._count)
        if not self._attempts:
            yield from (run_here(task, group) for group in groups)
            return

        def packed(group: Group) -> bytes:
            return pack(task, group, self._identities.readable([*group.values()]))

        packed(jobs)  # refuses what cannot be sent, before any work
        left = dict(jobs)
        for attempt in self._attempts:
            with warnings.catch_warnings(), closing(attempt(map(packed, groups))) as finished:
                # Between runs, loky replaces a worker that has grown or stood idle. None is lost.
                warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
                for outcomes, seconds in finished:
                    for index in outcomes:
                        del left[index]
                    yield outcomes, seconds
            groups = [{index: job} for index, job in left.items()]
        for index, job in left.items():
            yield {index: Failure(str(job), DIED, traceback="")}, 0.0
