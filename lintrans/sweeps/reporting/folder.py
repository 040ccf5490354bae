"""A report's folder, in which no file of the user's own is ever replaced."""

import hashlib
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import xarray as xr

from lintrans.sweeps.plumbing import check_writable, write_atomically, write_table

PAGE, TABLE, SEARCHES = "report.html", "table.csv", "searches.nc"
RECORD = ".lintrans"  # holds MADE if we made the folder, and the checksum of each file written
MADE = "made-by-lintrans"


def _record(folder: Path, entry: str) -> None:
    with (folder / RECORD).open("a") as file:
        print(entry, file=file)


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _checksum(path: Path) -> str:
    return hashlib.sha256(_content(path)).hexdigest()


def claim(out: str | os.PathLike[str], names: Collection[str], argument: str = "out") -> Path:
    """The folder, ready for files of these names. `argument` is what an error calls it."""
    if not isinstance(out, str | os.PathLike):
        raise TypeError(f"{argument} must be the path of a folder, not {out!r}")
    folder = Path(out).expanduser()
    is_new = not os.path.lexists(folder)
    check_writable(folder, argument)
    if is_new:
        _record(folder, MADE)
    record = _content(folder / RECORD).decode(errors="replace").split()
    present = [name for name in names if os.path.lexists(folder / name)]
    # Release 0.1 kept no record, but its page names the package, and it wrote every file but one.
    is_older = not record and b"<dt>lintrans</dt>" in _content(folder / PAGE)
    if MADE in record or (is_older and set(present) == set(names) - {SEARCHES}):
        return folder
    if own := [name for name in present if _checksum(folder / name) not in record]:
        raise ValueError(
            f"{argument} {str(folder)!r} holds your own {', '.join(own)}, which would be replaced. "
            "Choose another folder, or move what is there"
        )
    return folder


def write_all(folder: Path, files: Mapping[str, Callable[[], bytes | xr.Dataset]]) -> None:
    """Make and write each file. One that fails does not cost the others."""
    errors = {}
    for name, make in files.items():
        try:
            if isinstance(content := make(), bytes):
                write_atomically(folder / name, content)
            else:
                write_table(folder / name, content)
            _record(folder, _checksum(folder / name))
        except Exception as error:
            errors[name] = error
    if errors:
        causes = "; ".join(f"{name} ({type(e).__name__}: {e})" for name, e in errors.items())
        message = f"in {str(folder)!r}, every file was written except {causes}"
        raise OSError(message) from next(iter(errors.values()))
