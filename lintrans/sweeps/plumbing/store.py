"""Finished runs on disk: one netCDF file each, named after everything that decides its numbers."""

import hashlib
import io
import json
import os
import platform
import uuid
import warnings
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import xarray as xr

from lintrans._version import __version__

FORMAT_VERSION = 1
BLANK_CHECKSUM = "0" * 64


class DamagedFile(ValueError):
    pass


@cache
def versions() -> dict[str, str]:
    found = {"lintrans": __version__, "python": platform.python_version()}
    for package in ("torch", "numpy", "numba", "scipy", "xarray"):
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            found[package] = "unknown"
    return found


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one, whatever happens to this process or the disk."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def write_table(path: Path, dataset: xr.Dataset) -> None:
    """The checksum is the SHA-256 of the file with the checksum itself set to zeros."""
    marked = dataset.assign_attrs(format_version=FORMAT_VERSION, checksum=BLANK_CHECKSUM)
    content = bytes(marked.to_netcdf(engine="scipy"))
    checksum = hashlib.sha256(content).hexdigest()
    write_atomically(path, content.replace(BLANK_CHECKSUM.encode(), checksum.encode(), 1))


def read_table(path: Path) -> xr.Dataset:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise DamagedFile(f"{path} cannot be read: {error.strerror}") from None
    newer = f"{path} is in a newer format than lintrans {__version__} reads"
    if content.startswith(b"\x89HDF"):
        raise ValueError(f"{newer} (netCDF-4); upgrade lintrans or use another folder")
    try:
        with warnings.catch_warnings(action="ignore"):
            dataset = xr.load_dataset(io.BytesIO(content), engine="scipy", decode_times=False)
        found = int(dataset.attrs["format_version"])
    except Exception as error:  # a parser can fail in any way on broken bytes
        raise DamagedFile(f"{path} is damaged: it cannot be read as a lintrans result") from error
    if found > FORMAT_VERSION:
        raise ValueError(f"{newer} (version {found}); upgrade lintrans or use another folder")
    checksum = str(dataset.attrs.pop("checksum", None))
    blanked = content.replace(checksum.encode(), BLANK_CHECKSUM.encode(), 1)
    if hashlib.sha256(blanked).hexdigest() != checksum:
        raise DamagedFile(f"{path} is damaged: its checksum does not match")

    # netCDF-3 has neither 64-bit integers nor a string type.
    restored: dict[str, Any] = {"i": "int64", "O": str}
    changed = {
        name: variable.astype(restored[variable.dtype.kind])
        for name, variable in dataset.variables.items()
        if variable.dtype.kind in restored
    }
    return dataset.assign(changed).drop_encoding()


def check_writable(folder: Path, argument: str) -> None:
    probe = folder / f".probe-{uuid.uuid4().hex}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(probe, b"probe")
        probe.unlink()
    except OSError as error:
        cause = "it is not a folder" if os.path.isfile(folder) else error.strerror
        raise ValueError(f"{argument} {str(folder)!r} cannot be written: {cause}") from None


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise TypeError(f"store must be the path of a folder, not {folder!r}")
        self.folder = Path(folder).expanduser()
        self._warned = False

    def get(self, key: str) -> xr.Dataset | None:
        path = self.folder / f"{key}.nc"
        if not os.path.isfile(path):  # which, unlike Path.is_file, never raises
            return None
        try:
            dataset = read_table(path)
            if dataset.attrs.get("key") != key:
                raise DamagedFile(f"{path} is damaged: it holds another run")
        except DamagedFile as error:
            warnings.warn(f"{error}. Computing it again.", stacklevel=2)
            return None
        return dataset

    def put(self, key: str, dataset: xr.Dataset, settings: dict[str, Any], seconds: float) -> None:
        """A failed write must not cost the caller a finished run, so it only warns."""
        record = dataset.assign_attrs(
            key=key,
            optimizer=settings["labels"]["optimizer"],
            lr=settings["lr"],
            seed=settings["seed"],
            settings=json.dumps(settings),
            versions=json.dumps(versions()),
            cpu_seconds=seconds,
        )
        try:
            write_table(self.folder / f"{key}.nc", record)
        except (OSError, ValueError, TypeError) as error:
            if not self._warned:
                message = f"store {str(self.folder)!r} could not keep a run: {error}."
                warnings.warn(f"{message} The sweep goes on, and will return it.", stacklevel=2)
            self._warned = True


def load_runs(store: str | os.PathLike[str]) -> list[xr.Dataset]:
    """Every run in a store, without the code that made it, and without running any.

    Each Dataset's ``attrs`` hold its ``optimizer``, ``lr`` and ``seed``, and its ``settings`` and
    ``versions`` as JSON. Damaged files are left out with a warning.
    """
    folder = Store(store).folder
    if not folder.is_dir():
        raise ValueError(f"store {str(folder)!r} is not a folder")
    runs = []
    for path in sorted(folder.glob("*.nc")):
        try:
            runs.append(read_table(path))
        except DamagedFile as error:
            warnings.warn(f"{error}. Leaving it out.", stacklevel=2)
    runs = [run for run in runs if "key" in run.attrs]  # not a table that shares the folder
    return sorted(runs, key=lambda run: [run.attrs[name] for name in ("optimizer", "lr", "seed")])
