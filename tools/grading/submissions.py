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
_OF_A_VENV = ("pyvenv.cfg", "bin", "etc", "include", "lib", "lib64", "scripts", "share")
_BAD_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)
# Any other ending may be part of a student's name.
_ENDING = re.compile(r"(\.(ipynb|json|txt|py|zip|pdf|html|docx?|md|png|jpe?g))+$", re.IGNORECASE)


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
        found[entry.name if entry.is_dir() else _ENDING.sub("", entry.name)].append(entry)
    for name, entries in list(found.items()):
        if all(map(_is_litter, entries)):
            print(f"No row for {entries[0].name}, which is hidden or a system's file.")
        elif all(map(_is_loose_module, entries)):
            print(f"No row for {name}.py, which a notebook imports: put it in its owner's folder.")
        else:
            continue
        del found[name]
    return found


def _is_litter(path: Path) -> bool:
    return path.name.startswith(".") or path.name in _LITTER


def _is_loose_module(path: Path) -> bool:
    name = re.escape(path.stem)
    imports = re.compile(rf"\bfrom {name} import |\bimport {name}\b")
    notebooks = (each for each in path.parent.rglob("*.ipynb") if each.is_file())
    texts = (each.read_text("utf-8", "replace").replace("\\n", "\n") for each in notebooks)
    return path.suffix == ".py" and any(map(imports.search, texts))


def grade(key: Key, entries: list[Path], timeout: int) -> Result:
    """Every notebook of this chapter is run, in a copy of the student's files. The best counts."""
    results, unread = [], []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
        for file in [file for entry in entries for file in _copy(entry, Path(root, entry.name))]:
            name, cells = file.relative_to(root).as_posix(), _read(file, key)
            if not cells:
                unread.append(name)
                continue
            folders = [folder for folder in file.parents if folder.is_relative_to(root)]
            rank = len(attempted(key, cells)), file.suffix != ".py", file.stat().st_mtime
            marks = mark(key, cells, Setting(folders, timeout)) if written(key, cells) else Marks()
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
        skipped = _OF_A_VENV if (source / "pyvenv.cfg").exists() else ()
        kept = [
            x for x in sorted(source.iterdir()) if not (_is_litter(x) or x.name.lower() in skipped)
        ]
        return [file for entry in kept for file in _copy(entry, target / entry.name)]
    if source.suffix.lower() == ".zip":
        with suppress(*_BAD_ZIP), tempfile.TemporaryDirectory() as folder:
            with zipfile.ZipFile(source) as archive:
                for member in archive.infolist():
                    member.filename = member.filename.replace("\\", "/")  # as Windows may write it
                    archive.extract(member, folder)
            return _copy(Path(folder), target)
    with suppress(OSError):  # a broken link, say, which the row then names
        shutil.copy2(source, target)
    return [target]


def _read(file: Path, key: Key) -> list[Cell]:
    """Its cells, if it has this chapter's title, one of its exercises or an answer to one."""
    try:
        cells = read_cells(file, key.sections)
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
