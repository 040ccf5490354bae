"""What the instructor's notebook says: the chapter's own code, and each exercise's check."""

import ast
from dataclasses import dataclass
from pathlib import Path

from . import names
from .notebook import (
    UNREADABLE,
    Cell,
    Statement,
    first_line,
    numbering_faults,
    read_cells,
    statements,
)

_EXERCISE_TAGS = {"starter", "solution", "check"}


@dataclass
class Check:
    source: str
    answers: set[str]  # the names that it takes from the student
    opening: str  # the first line of its last statement, by which a student's copy is known


@dataclass
class Key:
    cells: list[Cell]
    chapter: list[Statement]
    setup: set[str]  # the chapter's statements that run no experiment
    checks: dict[int, Check]

    @property
    def exercises(self) -> list[int]:
        return list(dict.fromkeys(cell.exercise for cell in self.cells if cell.exercise))

    @property
    def sections(self) -> set[str]:
        return {first_line(cell.source) for cell in self.cells if not cell.is_code}


def read_key(path: Path) -> Key:
    try:
        cells = read_cells(path)
    except UNREADABLE as error:
        raise SystemExit(f"{path} cannot be read as a notebook: {error}") from None
    faults = [cell.fault for cell in cells if cell.fault]
    if faults := [*faults, *numbering_faults(cell.source for cell in cells if not cell.is_code)]:
        raise SystemExit("\n".join(f"{path}: {fault}" for fault in faults))

    chapter = statements(cell for cell in cells if not _EXERCISE_TAGS & set(cell.tags))
    setup = {each.text for each in statements(c for c in cells if "parameters" in c.tags)}
    setup |= {x.text for x in chapter if x.is_definition or x.text.startswith("torch.manual_seed(")}
    numbers = dict.fromkeys(
        cell.exercise for cell in cells if "check" in cell.tags and cell.statements
    )
    checks = {n: _check([c for c in cells if c.exercise == n], chapter) for n in numbers}
    if not checks or not all(check.answers for check in checks.values()):
        raise SystemExit(f"{path} lacks checks or their solutions: name the instructor's notebook.")
    return Key(cells, chapter, setup, checks)


def _check(exercise: list[Cell], chapter: list[Statement]) -> Check:
    own = statements(cell for cell in exercise if "check" in cell.tags)
    solution = statements(cell for cell in exercise if "solution" in cell.tags)
    solved = {n for each in solution if not isinstance(each.node, names.IMPORTS) for n in each.sets}
    # These go first, so that a student's own `check` or `close` does not stand in for the book's.
    helpers = [each for each in chapter if each.sets & {"check", "close"} and each.is_definition]
    return Check(
        "\n".join(each.text for each in [*helpers, *own]),
        solved & names.reads(ast.Module([each.node for each in own], [])),
        first_line(own[-1].text),
    )
