"""Finished runs on disk: one netCDF file each, named after everything that decides its numbers."""

import json
import os
import platform
import warnings
from functools import cache
from importlib.metadata import version
from pathlib import Path

import xarray as xr

from lintrans._version import __version__
from lintrans.sweeps.plumbing.files import DamagedFile, read_table, write_table
from lintrans.sweeps.plumbing.jobs import Job, counting_divergence

Folder = str | os.PathLike[str]


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "numba", "scipy", "xarray")}
    return {"lintrans": __version__, "python": platform.python_version(), **libraries}


class Store:
    def __init__(self, folder: Folder) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise TypeError(f"store must be the path of a folder, not {folder!r}")
        self.folder = Path(folder).expanduser()
        self._warned = False

    def get(self, key: str) -> xr.Dataset | None:
        path = self.folder / f"{key}.nc"
        if not os.path.isfile(path):  # which, unlike Path.is_file, never raises
            return None
        try:
            run = read_table(path)
            if run.attrs.get("key") != key:
                raise DamagedFile(f"{path} is damaged: it holds another run")
        except DamagedFile as error:
            warnings.warn(f"{error}. Computing it again.", stacklevel=2)
            return None
        return run

    def put(self, key: str, job: Job, run: xr.Dataset, seconds: float) -> None:
        record = run.assign_attrs(
            key=key,
            optimizer=job.labels["optimizer"],
            lr=job.lr,
            seed=job.seed,
            settings=json.dumps(job.settings()),
            versions=json.dumps(versions()),
            cpu_seconds=seconds,
        )
        try:
            write_table(self.folder / f"{key}.nc", record)
        except Exception as error:  # a failed write must not cost the caller a finished run
            if not self._warned:
                message = f"store {str(self.folder)!r} could not keep a run: {error}."
                warnings.warn(f"{message} The sweep goes on, and will return it.", stacklevel=2)
            self._warned = True


def load_runs(store: Folder) -> list[xr.Dataset]:
    """Every run in a store, without the code that made it, and without running any.

    Each Dataset's ``attrs`` hold its ``optimizer``, ``lr`` and ``seed``, and its ``settings`` and
    ``versions`` as JSON. Damaged files are left out with a warning.
    """
    folder = Store(store).folder
    if not folder.is_dir():
        raise ValueError(f"store {str(folder)!r} is not a folder")
    tables = []
    for path in sorted(folder.glob("*.nc")):
        try:
            tables.append(read_table(path))
        except DamagedFile as error:
            warnings.warn(f"{error}. Leaving it out.", stacklevel=2)
    # Other tables may share the folder, and a file may hold NaN after a divergence.
    runs = [counting_divergence(table) for table in tables if "key" in table.attrs]
    return sorted(runs, key=lambda run: [run.attrs[name] for name in ("optimizer", "lr", "seed")])
