"""Whose each file is, which of a student's files are notebooks, and which of those counts."""

import re
import shutil
import tempfile
import zipfile
import zlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path

from .marking import Marks, Setting, attempted, mark, written
from .reading import UNREADABLE, Cell, Key, first_line, read_cells
from .words import words

_LITTER = ("__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini")
_BAD_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)
_LEGIBLE = (".ipynb", ".json", ".txt", ".py", "")  # a browser may add to a name, or cut it


@dataclass
class Result:
    file: str = ""
    passed: set[int] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    words: dict[int, str] = field(default_factory=dict)


def students(folder: Path) -> dict[str, list[Path]]:
    """A file or folder is the work of the student whose name it has."""
    found = defaultdict(list)
    for entry in sorted(folder.iterdir()):
        if not _is_litter(entry):
            stem = re.sub(r"(\.ipynb)?\.\w+$", "", entry.name)
            found[entry.name if entry.is_dir() else stem].append(entry)
    return found


def _is_litter(path: Path) -> bool:
    return path.name.startswith(".") or path.name in _LITTER or (path / "pyvenv.cfg").exists()


def grade(key: Key, entries: list[Path], timeout: int, *, quick_first: bool) -> Result:
    """Every notebook of this chapter is run, in a copy of the student's files. The best counts."""
    results, unread = [], []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
        for file in [file for entry in entries for file in _copy(entry, Path(root, entry.name))]:
            name, cells = file.relative_to(root).as_posix(), _read(file, key)
            if not cells:
                unread.append(name)
                continue
            folders = [folder for folder in file.parents if folder.is_relative_to(root)]
            setting = Setting([*folders, entries[0].parent.resolve()], timeout)
            rank = len(attempted(key, cells)), file.suffix != ".py", file.stat().st_mtime
            is_blank = not written(key, cells)
            marks = Marks() if is_blank else mark(key, cells, setting, quick_first=quick_first)
            result = Result(name, marks.passed, _notes(cells, marks), words(key, cells))
            results.append(((len(marks.passed), *rank), result))
    if not results:
        files = ", ".join(unread) or "the folder is empty"
        return Result(notes=[f"Damaged, or no notebook of this chapter: {files}."])

    best, *others = (result for _, result in sorted(results, key=itemgetter(0), reverse=True))
    for other in others:
        best.notes.append(f"Also marked: {other.file}, {len(other.passed)} of {len(key.checks)}.")
        for number, text in other.words.items():
            if text not in (so_far := best.words.get(number, "")):
                best.words[number] = f"{so_far}\n[In {other.file}:]\n{text}".strip()
    if unread:
        best.notes.append(f"Also handed in: {', '.join(unread)}.")
    return best


def _copy(source: Path, target: Path) -> list[Path]:
    """The files that were copied. A zip becomes a folder; one that will not open stays a file."""
    if source.is_dir():
        target.mkdir(exist_ok=True)
        kept = [entry for entry in sorted(source.iterdir()) if not _is_litter(entry)]
        return [file for entry in kept for file in _copy(entry, target / entry.name)]
    if source.suffix.lower() == ".zip":
        with suppress(*_BAD_ZIP), tempfile.TemporaryDirectory() as folder:
            with zipfile.ZipFile(source) as archive:
                archive.extractall(folder)
            return _copy(Path(folder), target)
    with suppress(OSError):  # a broken link, say, which the row then names
        shutil.copy2(source, target)
    return [target]


def _read(file: Path, key: Key) -> list[Cell]:
    """Its cells, if it has this chapter's title, one of its exercises or an answer to one."""
    try:
        cells = read_cells(file, key.sections) if file.suffix.lower() in _LEGIBLE else []
    except UNREADABLE:
        return []
    headings = {line for line in key.sections if line.startswith(("# ", "### Exercise "))}
    is_chapter = any(first_line(cell.source) in headings for cell in cells)
    return cells if is_chapter or attempted(key, cells) else []


def _notes(cells: list[Cell], marks: Marks) -> list[str]:
    notes = [cell.fault for cell in cells if cell.fault]
    notes += [f"Exercise {number}: {hint}" for number, hint in sorted(marks.hints.items())]
    if marks.hints:
        notes += [f"Cell {place}: {fault}" for place, fault in marks.troubles.items()]
    return notes or ([] if marks.passed else ["The notebook holds no answers."])
