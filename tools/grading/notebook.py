"""A notebook as the grader sees it: cells, each in its exercise, and their statements."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from . import names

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


def read_cells(path: Path, sections: Collection[str] | None = None) -> list[Cell]:
    """Prose is cut at its headings. An exercise ends at one of ``sections``, or else at any ``##``.

    A notebook need not be valid, only legible. A script is one cell.
    """
    if path.suffix == ".py":
        stored = [{"cell_type": "code", "source": path.read_text(encoding="utf-8-sig")}]
    else:
        stored = json.loads(path.read_bytes())["cells"]
    cells, number = [], 0
    for place, each in enumerate(stored, 1):
        source, tags = "".join(each.get("source", "")), dict(each.get("metadata", {})).get("tags")
        if each["cell_type"] == "code":
            cells.append(Cell(source, number, True, list(tags or [])))
            _parse(cells[-1], place)
            continue
        for text in re.split(r"\n(?=### Exercise \d|## )", source):
            if heading := HEADING.match(text):
                number = int(heading[1])
            elif text.startswith("## ") and (sections is None or first_line(text) in sections):
                number = 0
            cells.append(Cell(text, number, False, list(tags or [])))
    return cells


def _parse(cell: Cell, place: int) -> None:
    """A cell that is not Python still gives those of its imports and definitions that are."""

    def add(source: str) -> None:
        for node in names.parse(source).body:
            text, sets = ast.unparse(node), names.sets(node)
            cell.statements.append(Statement(text, sets, node, place, cell.exercise))

    try:
        add(cell.source)
    except (SyntaxError, ValueError, RecursionError) as error:
        cell.fault = f"Cell {place} is not Python: {getattr(error, 'msg', error)}."
        for piece in re.split(r"\n(?=(?:def|class|import|from) )", cell.source):
            with suppress(SyntaxError, ValueError, RecursionError):
                add(piece)


def statements(cells: Iterable[Cell]) -> list[Statement]:
    return [statement for cell in cells for statement in cell.statements]


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0].strip()


def numbering_faults(prose: Iterable[str]) -> Iterator[str]:
    counts = Counter(int(number) for text in prose for number in HEADING.findall(text))
    for number, count in counts.items():
        if count > 1:
            yield f"{count} exercises have the number {number}: give each its own"
