"""A notebook as cells and statements, and the instructor's as a key: its code and its checks."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from . import names

ROLES = {"starter", "solution", "check"}
HELPERS = {"check", "close"}
HEADING = re.compile(r"^### Exercise (\d+)", re.MULTILINE)
UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError)


class Statement(NamedTuple):
    text: str
    sets: set[str]
    node: ast.stmt
    cell: int  # counted from 1
    exercise: int

    @property
    def is_definition(self) -> bool:
        return isinstance(self.node, (*names.IMPORTS, *names.DEFINITIONS))


@dataclass
class Cell:
    source: str
    exercise: int  # 0 outside the exercises
    is_code: bool = False
    tags: list[str] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    fault: str = ""


@dataclass
class Check:
    source: str
    answers: set[str]  # the names that it takes from the student
    given: set[str]  # those that it takes from the chapter
    opening: str  # the first line of its last statement, by which a student's copy is known


@dataclass
class Key:
    cells: list[Cell]
    chapter: list[Statement]
    checks: dict[int, Check]

    @property
    def exercises(self) -> list[int]:
        return list(dict.fromkeys(cell.exercise for cell in self.cells if cell.exercise))

    @property
    def sections(self) -> set[str]:
        return {first_line(cell.source) for cell in self.cells if not cell.is_code}


def read_cells(path: Path, sections: Collection[str] | None = None) -> list[Cell]:
    """Prose is cut at its headings. An exercise ends at one of ``sections``, or else at any ``##``.

    A notebook need not be valid, only legible. A script is one cell.
    """
    stored: list[dict[str, Any]]
    if path.suffix == ".py":
        stored = [{"cell_type": "code", "source": path.read_text(encoding="utf-8-sig")}]
    else:
        stored = json.loads(path.read_bytes())["cells"]
    cells, number = [], 0
    for place, each in enumerate(stored, 1):
        source, metadata = "".join(each.get("source", "")), each.get("metadata", {})
        tags = list(metadata.get("tags") or [])
        if starter := metadata.get("starter"):  # where the instructor's edition keeps it
            cells.append(_code(starter, ["starter"], place, number))
        if each["cell_type"] == "code":
            cells.append(_code(source, tags, place, number))
            continue
        for text in re.split(r"\n(?=### Exercise \d|## )", source):
            if heading := HEADING.match(text):
                number = int(heading[1])
            elif text.startswith("## ") and (sections is None or first_line(text) in sections):
                number = 0
            cells.append(Cell(text, number, False, tags))
    return cells


def _code(source: str, tags: list[str], place: int, exercise: int) -> Cell:
    """A cell that is not Python still gives those of its imports and definitions that are."""
    cell = Cell(source, exercise, True, tags)

    def add(code: str) -> None:
        for node in names.parse(code).body:
            text, sets = ast.unparse(node), names.sets(node)
            cell.statements.append(Statement(text, sets, node, place, exercise))

    try:
        add(source)
    except (SyntaxError, ValueError, RecursionError) as error:
        cell.fault = f"Cell {place} is not Python: {getattr(error, 'msg', error)}."
        is_one_line = "\n" not in source.strip()  # Jupyter takes `cd src` for `%cd src`
        pieces = re.split(r"\n(?=(?:def|class|import|from) )", source)
        for piece in [f"%{source.strip()}"] if is_one_line else pieces:
            with suppress(SyntaxError, ValueError, RecursionError):
                add(piece)
    return cell


def statements(cells: Iterable[Cell]) -> list[Statement]:
    return [statement for cell in cells for statement in cell.statements]


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0].strip()


def numbering_faults(prose: Iterable[str]) -> Iterator[str]:
    counts = Counter(int(number) for text in prose for number in HEADING.findall(text))
    for number, count in counts.items():
        if count > 1:
            yield f"{count} exercises have the number {number}: give each its own"


def read_key(path: Path) -> Key:
    try:
        cells = read_cells(path)
    except UNREADABLE as error:
        raise SystemExit(f"{path} cannot be read as a notebook: {error}") from None
    faults = [cell.fault for cell in cells if cell.fault]
    if faults := [*faults, *numbering_faults(cell.source for cell in cells if not cell.is_code)]:
        raise SystemExit("\n".join(f"{path}: {fault}" for fault in faults))

    chapter = statements(cell for cell in cells if not ROLES & set(cell.tags))
    numbers = dict.fromkeys(
        cell.exercise for cell in cells if "check" in cell.tags and cell.statements
    )
    checks = {n: _check([c for c in cells if c.exercise == n], chapter) for n in numbers}
    if not checks or not all(check.answers for check in checks.values()):
        raise SystemExit(f"{path} lacks checks or their solutions: name the instructor's notebook.")
    return Key(cells, chapter, checks)


def _check(exercise: list[Cell], chapter: list[Statement]) -> Check:
    own = statements(cell for cell in exercise if "check" in cell.tags)
    solution = statements(cell for cell in exercise if "solution" in cell.tags)
    solved = {n for each in solution if not isinstance(each.node, names.IMPORTS) for n in each.sets}
    code = ast.parse("\n".join(each.text for each in own))
    reads = names.reads(code)
    # A check runs among the notebook's names, but with the book's own `check` and `close`.
    helpers = "\n".join(x.text for x in chapter if x.sets & HELPERS and x.is_definition)
    for node in ast.walk(code):
        if isinstance(node, ast.Name) and node.id in HELPERS:
            node.id = f"_book[{node.id!r}]"
    source = f"exec({helpers!r}, _book := globals().copy())\n{ast.unparse(code)}"
    return Check(source, reads & solved, reads - solved, first_line(own[-1].text))
