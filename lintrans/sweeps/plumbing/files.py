"""Files that a kill cannot leave half written, and tables as netCDF-3 with a checksum."""

import hashlib
import io
import os
import uuid
import warnings
from pathlib import Path

import xarray as xr

from lintrans._version import __version__
from lintrans.sweeps.plumbing.netcdf import from_plain, to_plain

FORMAT_VERSION = 1
BLANK_CHECKSUM = "0" * 64


class DamagedFile(ValueError):
    pass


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


def check_writable(folder: Path, argument: str) -> None:
    probe = folder / f".probe-{uuid.uuid4().hex}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(probe, b"probe")
        probe.unlink()
    except OSError as error:
        cause = "it is not a folder" if os.path.isfile(folder) else error.strerror
        raise ValueError(f"{argument} {str(folder)!r} cannot be written: {cause}") from None


def write_table(path: Path, table: xr.Dataset) -> None:
    """The checksum is the SHA-256 of the file with the checksum itself set to zeros."""
    marked = to_plain(table).assign_attrs(format_version=FORMAT_VERSION, checksum=BLANK_CHECKSUM)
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
            table = xr.load_dataset(io.BytesIO(content), engine="scipy", decode_times=False)
        found = int(table.attrs["format_version"])
    except Exception as error:  # a parser can fail in any way on broken bytes
        raise DamagedFile(f"{path} is damaged: it cannot be read as a lintrans result") from error
    if found > FORMAT_VERSION:
        raise ValueError(f"{newer} (version {found}); upgrade lintrans or use another folder")
    checksum = str(table.attrs.pop("checksum", None))
    blanked = content.replace(checksum.encode(), BLANK_CHECKSUM.encode(), 1)
    if hashlib.sha256(blanked).hexdigest() != checksum:
        raise DamagedFile(f"{path} is damaged: its checksum does not match")
    return from_plain(table)
