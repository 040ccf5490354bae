"""Try each exercise's check on its starter, on a constant and on each likely mistake.

A trial cell goes before each check, inside the chapter's own run, and works on copies of the
notebook's names. The check cell itself then shows that the solution passes.
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from tools.cells import Exercise, named, sections
from tools.grading import names
from tools.notebooks import ROOT, tags

WRONG_ANSWERS = ROOT / "tests" / "book" / "wrong_answers"

# Sent as text, because the kernel may have nothing but the wheel.
_TRIAL = """\
def _constant(function, first):
    def answer(*args, **kwargs):
        first[:] = first or [function(*args, **kwargs)]
        return first[0]
    return answer

def _trial(number, check, attempts):
    faults = []
    for kind, code, must_run in attempts:
        names = dict(globals())
        try:
            exec(code, names)
            exec(check, names)
        except Exception as error:
            cause = error.__cause__ or error
            if must_run and not isinstance(cause, AssertionError):
                faults.append(f"Exercise {number}: {kind} meets no hint, but raises {cause!r}")
        else:
            faults.append(f"Exercise {number}: the check passes on {kind}")
    assert not faults, "\\n".join(faults)
"""


def wrong_answers(script: Path) -> list[str]:
    """The `# %%` cells of a chapter's file of wrong answers."""
    path = WRONG_ANSWERS / script.name
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    return re.split(r"^# %%.*$", text, flags=re.MULTILINE)[1:]


def with_trials(notebook: NotebookNode, wrong: list[str]) -> NotebookNode:
    """The notebook with trial cells added. The other code cells are shared, not copied."""
    cells = []
    faults: list[str] = []
    for exercise in sections(notebook.cells):
        if exercise.tagged("check"):
            faults += _naming_faults(exercise, wrong)
        for cell in exercise.cells:
            if "check" in tags(cell):
                attempts = list(_attempts(exercise, wrong))
                check = ast.unparse(names.parse(cell.source))
                call = f"_trial({exercise.number}, {check!r}, {attempts!r})"
                metadata = {"tags": ["trial", "nbval-ignore-output"]}
                cells.append(nbformat.v4.new_code_cell(_TRIAL + call, metadata=metadata))
            cells.append(cell)
    if faults:
        raise ValueError("\n".join(faults))
    result = nbformat.v4.new_notebook(metadata=notebook.metadata)
    result.cells = cells
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    return result


def _naming_faults(exercise: Exercise, wrong: list[str]) -> Iterator[str]:
    starter = ", ".join(sorted(names.sets(exercise.code("starter")))) or "nothing"
    opening = f"Exercise {exercise.number}: its starter defines {starter}"
    if not exercise.blanks():
        yield f"{opening}, which its solution does not: use one name in both"
    elif not list(_mistakes(exercise, wrong)):
        yield f"{opening}, which no wrong answer in tests/book/wrong_answers does"


def _mistakes(exercise: Exercise, wrong: list[str]) -> Iterator[str]:
    """Each wrong definition, with the helpers that stand before it in its cell."""
    blanks = exercise.blanks()
    for cell in wrong:
        helpers: list[ast.stmt] = []
        for statement in ast.parse(cell).body:
            if names.sets(statement) & blanks:
                yield ast.unparse(ast.Module([*helpers, statement], []))
            else:
                helpers.append(statement)


def _attempts(exercise: Exercise, wrong: list[str]) -> Iterator[tuple[str, str, bool]]:
    """What is tried, its code, and whether it must get as far as a hint."""
    starter = ast.unparse(exercise.code("starter"))
    yield "the starter", starter, False
    solution = [s for s in exercise.code("solution").body if isinstance(s, names.DEFINITIONS)]
    solved = "\n".join([starter, *map(ast.unparse, solution)])
    for number, mistake in enumerate(_mistakes(exercise, wrong), 1):
        yield f"wrong answer {number}", f"{solved}\n{mistake}", True
    for function in solution:
        varies = isinstance(function, ast.FunctionDef) and ast.unparse(function.args)
        if varies and (name := function.name) in exercise.blanks():
            kind = f"a constant ({name} always returning its first answer)"
            yield kind, f"{solved}\n{name} = _constant({name}, [])", False


def dependence_faults(notebook: NotebookNode) -> Iterator[str]:
    """Readers' editions run no solution, so only other solutions may use what one sets."""
    unsolved: dict[str, int] = {}
    for exercise in sections(notebook.cells):
        given, blanks = names.sets(exercise.code("starter")), exercise.blanks()
        for cell in exercise.cells:
            code = names.parse(cell.source if cell.cell_type == "code" else "")
            if "solution" in tags(cell):
                unsolved |= dict.fromkeys(names.sets(code), exercise.number)
                continue
            own = given if {"starter", "check"} & set(tags(cell)) else set()
            for name in sorted(names.reads(code) & unsolved.keys() - own):
                yield (
                    f"{named(cell)} uses {name}, which needs the solution of Exercise "
                    f"{unsolved[name]}. Students will not have it"
                )
            for name in names.sets(code) - (blanks if own else set()):
                unsolved.pop(name, None)
