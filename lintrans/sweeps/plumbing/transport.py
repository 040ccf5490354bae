"""Sends jobs to workers together with the user's code, as it is now in this process.

A worker may lack the user's modules, or hold an older version of them from an earlier sweep.
"""

import functools
import io
import os
import pickle
import site
import sys
import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from importlib.metadata import distributions
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import cloudpickle
import torch

from lintrans.sweeps.plumbing.fingerprint import Fingerprint, hooks_of
from lintrans.sweeps.plumbing.isolation import register_hooks
from lintrans.sweeps.plumbing.jobs import Job, Outcome, Task

Finished = tuple[dict[int, Outcome], float]  # by position in the list of jobs, and CPU seconds
_CACHED_FUNCTION = type(functools.cache(print))
# A Dask worker may have several threads, but a run seeds the generators of the whole process.
_ONE_AT_A_TIME = threading.Lock()


@functools.cache
def _recorded_files(folder: Path) -> set[Path]:
    """What an installer put in a folder, as `pip install --target` does."""
    installed = [found for found in distributions(path=[str(folder)]) if found.read_text("RECORD")]
    return {folder / file for found in installed for file in found.files or ()}


@functools.cache
def _is_installed(name: str, file: str) -> bool:
    """By where Python keeps its packages, and never by the name of a folder."""
    path = Path(file).resolve()
    depth = name.count(".") + (path.name == "__init__.py")
    root = path.parents[min(depth, len(path.parents) - 1)]  # the entry of sys.path
    sites = {*site.getsitepackages(), site.getusersitepackages()} - set(site.PREFIXES)
    return root in {Path(folder).resolve() for folder in sites} or path in _recorded_files(root)


def _own(names: Iterable[str]) -> dict[str, ModuleType]:
    """Those modules that are the user's own source, and not an installed package."""
    found = {}
    for name in names:
        if name in sys.modules and name.partition(".")[0] not in ("lintrans", "__main__"):
            file = getattr(sys.modules[name], "__file__", None) or ""
            if file.endswith(".py") and not _is_installed(name, file):
                found[name] = sys.modules[name]
    return found


def _cached(function: Callable[..., object], options: dict[str, Any]) -> Callable[..., object]:
    return functools.lru_cache(**options)(function)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is _CACHED_FUNCTION:  # left alone, it would go by name
            home = value.__module__
            if home not in sys.modules or home == "__main__" or _own([home]):
                return _cached, (value.__wrapped__, value.cache_parameters())
        if type(value) is functools.cached_property:  # in Python 3.11 it holds a lock
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        if isinstance(value, torch.Tensor) and any(hooks := hooks_of(value)):  # it would lose them
            return *value.__reduce_ex__(4), hooks, None, None, register_hooks
        return super().reducer_override(value)


class Parcel(NamedTuple):
    task: Task
    jobs: dict[int, Job]
    imported: dict[str, ModuleType]  # for import statements inside the user's functions
    default_dtype: torch.dtype


class Surroundings(NamedTuple):
    """The caller's, for workers on its machine, which may have started before it changed them."""

    folder: str
    variables: dict[str, str]
    import_path: list[str]


def pack(task: Task, jobs: dict[int, Job], prints: Collection[Fingerprint]) -> bytes:
    imported = _own({name for found in prints for name in found.imported})
    modules = _own({name for found in prints for name in found.modules}) | imported
    added = [modules[name] for name in {*modules} - cloudpickle.list_registry_pickle_by_value()]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        # Unlike a plain pickle, this keeps the memory that tensors share.
        pickling = SimpleNamespace(Pickler=_Pickler, __name__=__name__)
        parcel = Parcel(task, jobs, imported, torch.get_default_dtype())
        torch.save(parcel, buffer := io.BytesIO(), pickling, pickle.HIGHEST_PROTOCOL)
        return buffer.getvalue()
    except (TypeError, RuntimeError, pickle.PicklingError) as error:
        message = f"the problem or an optimizer cannot be sent to workers ({error})"
        raise TypeError(f"{message}; pass workers=1") from None
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


def run_here(task: Task, jobs: dict[int, Job]) -> Finished:
    outcomes, seconds = task([*jobs.values()])
    return dict(zip(jobs, outcomes, strict=True)), seconds


def run_packed(payload: bytes, surroundings: Surroundings | None) -> Finished:
    with _ONE_AT_A_TIME, ExitStack() as undo:
        if surroundings:
            threads = {name: n for name, n in os.environ.items() if name.endswith("_THREADS")}
            undo.enter_context(patch.dict(os.environ, surroundings.variables | threads, clear=True))
            os.chdir(surroundings.folder)
            sys.path[:] = surroundings.import_path
        before = dict(sys.modules)
        parcel: Parcel = torch.load(io.BytesIO(payload), weights_only=False)
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(parcel.default_dtype)
        sys.modules.update(parcel.imported)
        try:
            return run_here(parcel.task, parcel.jobs)
        finally:  # the user may edit these modules before the next task
            for name in {*parcel.imported, *_own(sys.modules.keys() - before)}:
                sys.modules.pop(name, None)
            sys.modules.update({name: before[name] for name in parcel.imported if name in before})
