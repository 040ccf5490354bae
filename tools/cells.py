"""The tags that a chapter's cells may have, and how its cells make up exercises."""

import ast
import copy
import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from nbformat import NotebookNode

from tools.grading import names
from tools.grading.reading import HEADING, ROLES, first_line, numbering_faults
from tools.notebooks import read, tags

TAGS = ROLES | {
    "parameters",
    "hide-input",
    "remove-cell",
    "details",
    "exact",
    "nbval-ignore-output",
}


@dataclass
class Exercise:
    number: int
    cells: list[NotebookNode]

    def tagged(self, tag: str) -> list[NotebookNode]:
        return [cell for cell in self.cells if tag in tags(cell)]

    def source(self, tag: str) -> str:
        return "\n\n".join(cell.source for cell in self.tagged(tag) if cell.cell_type == "code")

    def code(self, tag: str) -> ast.Module:
        return names.parse(self.source(tag))

    def blanks(self) -> set[str]:
        """The names that a student must define: the solution sets them again."""
        starter = [s for s in self.code("starter").body if not isinstance(s, names.IMPORTS)]
        return names.sets(ast.Module(starter, [])) & names.sets(self.code("solution"))


def sections(cells: Iterable[NotebookNode]) -> list[Exercise]:
    """The cells in runs, one for each exercise. What lies between exercises has the number 0."""
    found = [Exercise(0, [])]
    for cell in cells:
        for piece in _split(cell):
            start = piece.source if piece.cell_type == "markdown" else ""
            if heading := HEADING.match(start):
                found.append(Exercise(int(heading[1]), []))
            elif start.startswith("## ") and found[-1].number:
                found.append(Exercise(0, []))
            found[-1].cells.append(piece)
    return found


def _split(cell: NotebookNode) -> list[NotebookNode]:
    """A Markdown cell, cut where an exercise starts or ends."""
    if cell.cell_type != "markdown" or "### Exercise" not in cell.source:
        return [cell]
    pieces = []
    for text in re.split(r"\n+(?=### Exercise \d|## )", cell.source):
        pieces.append(copy.deepcopy(cell))
        pieces[-1].source = text
    return pieces


def named(cell: NotebookNode) -> str:
    return f"cell `{first_line(cell.source)[:50]}`"


def faults(notebook: NotebookNode) -> Iterator[str]:
    """Faults that would send a solution to students, lose a check, or leave a cell unreadable."""
    unreadable = [fault for cell in notebook.cells for fault in _cell_faults(cell)]
    yield from unreadable or (x for each in sections(notebook.cells) for x in _role_faults(each))
    yield from numbering_faults(c.source for c in notebook.cells if c.cell_type == "markdown")


def _cell_faults(cell: NotebookNode) -> Iterator[str]:
    stray = [key for key in cell.metadata if key not in ("tags", "jupyter")]
    if any(not key.startswith("lines_to") for key in stray) or isinstance(tags(cell), str):
        yield f'{named(cell)}: write its tags as tags=["one", "another"], and nothing else'
        return
    for tag in tags(cell):
        if tag not in TAGS and not re.fullmatch(r"(fig|shows)-[\w.-]+", tag):
            [nearest] = difflib.get_close_matches(tag.lower(), TAGS, n=1, cutoff=0)
            yield f"{named(cell)} has the unknown tag {tag!r}: is it {nearest!r}?"
    try:
        names.parse(cell.source if cell.cell_type == "code" else "")
    except SyntaxError as error:
        yield f"{named(cell)} is not Python: {error.msg}, on its line {error.lineno}"


def _role_faults(exercise: Exercise) -> Iterator[str]:
    code = [cell for cell in exercise.cells if cell.cell_type == "code"]
    roles = "".join(f"{tag} " for cell in code for tag in tags(cell) if tag in ROLES)
    if not exercise.number:
        if "starter" in roles or "check" in roles or any("with check(" in c.source for c in code):
            yield "a starter or a check must stand under a heading '### Exercise N'"
    elif untagged := [cell for cell in exercise.cells[1:] if not ROLES & set(tags(cell))]:
        yield (
            f"Exercise {exercise.number}: {named(untagged[0])} would go to students. Tag each "
            "cell after the question 'starter', 'solution' or 'check'"
        )
    elif not re.fullmatch(r"(solution )*((starter )+(solution )+(check )*(solution )*)?", roles):
        yield f"Exercise {exercise.number} needs code tagged 'starter', 'solution', then 'check'"


def refuse_faults(scripts: Iterable[Path]) -> None:
    if found := [f"{script.name}: {fault}" for script in scripts for fault in faults(read(script))]:
        raise SystemExit("\n".join(found))
