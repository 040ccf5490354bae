"""Sends jobs to workers together with the user's code, as it is now in this process.

A worker may lack the user's modules, or hold an older version of them from an earlier sweep.
"""

import functools
import io
import pickle
import site
import sys
import threading
from collections.abc import Callable, Collection, Iterable
from importlib.metadata import distributions
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import torch
import xarray as xr

from lintrans.sweeps.plumbing.fingerprint import Fingerprint
from lintrans.sweeps.plumbing.jobs import Failure, Job

Task = Callable[[list[Job]], tuple[list[xr.Dataset | Failure], float]]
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


def _cached(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Left alone, a function under `functools.cache` would go by name."""
        if type(value) is _CACHED_FUNCTION:
            home = value.__module__
            if home not in sys.modules or home == "__main__" or _own([home]):
                return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def pack(task: Task, jobs: list[Job], prints: Collection[Fingerprint]) -> bytes:
    imported = _own({name for found in prints for name in found.imported})
    modules = _own({name for found in prints for name in found.modules}) | imported
    added = [modules[name] for name in {*modules} - cloudpickle.list_registry_pickle_by_value()]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        buffer = io.BytesIO()
        _Pickler(buffer).dump((task, jobs, imported, torch.get_default_dtype()))
        return buffer.getvalue()
    except (TypeError, pickle.PicklingError) as error:
        message = f"the problem or an optimizer cannot be sent to workers ({error})"
        raise TypeError(f"{message}; pass workers=1") from None
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


def run_packed(label: Any, payload: bytes) -> tuple[Any, list[xr.Dataset | Failure], float]:
    with _ONE_AT_A_TIME:
        task, jobs, imported, dtype = pickle.loads(payload)
        replaced = {name: sys.modules[name] for name in imported if name in sys.modules}
        usual_dtype = torch.get_default_dtype()
        sys.modules.update(imported)  # for import statements inside the user's functions
        torch.set_default_dtype(dtype)
        try:
            return label, *task(jobs)
        finally:
            torch.set_default_dtype(usual_dtype)
            for name in imported:
                sys.modules.pop(name, None)
            sys.modules.update(replaced)
