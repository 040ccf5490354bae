"""Run a student's notebook from the top with the instructor's checks put in, under nbgrader.

Each statement runs as a cell of its own, so that one which fails takes no other with it.
"""

import os
import re
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from subprocess import DEVNULL
from typing import NamedTuple

from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat.v4 import new_code_cell, new_notebook
from nbgrader.preprocessors import Execute
from nbgrader.utils import determine_grade

from . import names
from .reading import Cell, Check, Key, Statement, first_line, statements

CHAPTER_TIMEOUT = 300  # seconds for one of the chapter's own statements
_DOCSTRING = r'    """(?:(?!""")[\s\S])*"""\n'
_BLANK = re.compile(rf"def .*\n({_DOCSTRING})?    (raise NotImplementedError.*|pass|\.\.\.)")
_GRADED = {"nbgrader": {"grade": True, "solution": False, "points": 1, "grade_id": "check"}}


class Step(NamedTuple):
    source: str
    cell: int = 0  # which of the student's cells, or 0 for the chapter's code
    check: int = 0  # which exercise, if it is a check


class Setting(NamedTuple):
    folders: list[Path]  # the notebook runs in the first, and can import from all
    timeout: int


@dataclass
class Marks:
    passed: set[int] = field(default_factory=set)
    hints: dict[int, str] = field(default_factory=dict)  # for each check that failed
    troubles: dict[int, str] = field(default_factory=dict)  # the first in each cell


def written(key: Key, cells: list[Cell]) -> list[Statement]:
    """What is neither the chapter's, nor a check, nor a starter left blank."""
    given = {x.text for x in [*key.chapter, *statements(c for c in key.cells if "check" in c.tags)]}
    return [x for x in statements(cells) if not (x.text in given or _BLANK.fullmatch(x.text))]


def attempted(key: Key, cells: list[Cell]) -> set[int]:
    own = written(key, cells)
    return {n for n, check in key.checks.items() if any(_may_set(x, check.answers) for x in own)}


def mark(key: Key, cells: list[Cell], setting: Setting) -> Marks:
    """After a step hangs or stops Python, a new kernel starts from the top without it."""
    marks, steps = Marks(), _steps(key, cells)
    while left := [i for i, x in enumerate(steps) if x.check and x.check not in marks.passed]:
        ahead, kept, has_failed = iter(steps[: left[-1] + 1]), [], False
        with _kernel(setting.folders) as kernel:
            for step in ahead:
                is_own = step.cell or step.check
                kernel.timeout = max(setting.timeout, 0 if is_own else CHAPTER_TIMEOUT)
                try:
                    _record(step, fault := _execute(kernel, step.source), marks)
                except CellTimeoutError:
                    _record(step, f"still running after {kernel.timeout} s.", marks)
                    break
                except DeadKernelError:
                    _record(step, "it stopped Python.", marks)
                    kept += [step] if has_failed else []  # a wrong answer above may be to blame
                    break
                if step.check and fault:
                    has_failed = True
                else:
                    kept.append(step)
                if marks.passed == set(key.checks):
                    break
        steps = [*kept, *ahead]
    return marks


def _steps(key: Key, cells: list[Cell]) -> list[Step]:
    """The chapter's imports and whatever was deleted of it, and then the student's notebook."""
    code, own = statements(cells), written(key, cells)
    given, present = {each.text for each in key.chapter}, {each.text for each in code}
    missing = [x for x in key.chapter if x.text not in present or isinstance(x.node, names.IMPORTS)]
    places = {number: _places(check, code, own) for number, check in key.checks.items()}
    found = []
    for each in [*missing, *code]:
        if each.text in given:
            found.append(Step(each.text))
        elif each in own or (_BLANK.fullmatch(each.text) and not _is_answered_above(each, own)):
            found.append(Step(each.text, each.cell))
        found += [
            Step(check.source, check=n) for n, check in key.checks.items() if each in places[n]
        ]
    return found


def _is_answered_above(starter: Statement, own: list[Statement]) -> bool:
    return any(_may_set(each, starter.sets) for each in own if each.cell <= starter.cell)


def _places(check: Check, code: list[Statement], own: list[Statement]) -> list[Statement]:
    """A check runs where the student's copy stands.

    If none follows the answer, it runs after the answer's cell, and again at the end of that
    exercise or before its inputs change.
    """
    copies = [each for each in code if first_line(each.text) == check.opening]
    answers = [each for each in own if _may_set(each, check.answers)]
    last, *after = code[code.index(answers[-1]) if answers else -1 :]
    if copies and (not answers or copies[-1] in after):
        return copies
    cell = [last, *(each for each in after if each.cell == last.cell)]
    rest = takewhile(
        lambda x: x.exercise == last.exercise and (x.is_definition or not x.sets & check.given),
        after,
    )
    return [*copies, cell[-1], [last, *rest][-1]]


def _may_set(statement: Statement, wanted: Set[str]) -> bool:
    is_unknown = "*" in statement.sets or "run_line_magic('run'" in statement.text
    return is_unknown or bool(statement.sets & wanted)


def _record(step: Step, fault: str, marks: Marks) -> None:
    if step.check and not fault:
        marks.passed.add(step.check)
        marks.hints.pop(step.check, None)
    elif step.check and step.check not in marks.passed:
        marks.hints[step.check] = fault
    elif step.cell and fault:
        marks.troubles.setdefault(step.cell, fault)


@contextmanager
def _kernel(folders: list[Path]) -> Iterator[Execute]:
    kernel = Execute(
        kernel_name="python3",
        interrupt_on_timeout=False,  # an answer can catch an interrupt
        shutdown_kernel="immediate",
        timeout=CHAPTER_TIMEOUT,
        startup_timeout=CHAPTER_TIMEOUT,
        extra_arguments=["--HistoryManager.enabled=False", "--IPKernelApp.capture_fd_output=False"],
    )
    kernel.nb, kernel.log.disabled = new_notebook(cells=[new_code_cell()]), True
    one_core = {"OMP_NUM_THREADS": "1", "LOKY_MAX_CPU_COUNT": "1"}  # as others run beside it
    environment = {**os.environ, "MPLBACKEND": "agg", **one_core}
    with kernel.setup_kernel(cwd=folders[0], env=environment, stdout=DEVNULL, stderr=DEVNULL):
        file, paths = str(Path(__file__).with_name("kernel.py")), list(map(str, folders))
        start = f"__import__('runpy').run_path({file!r})['prepare'](get_ipython(), {paths})"
        if fault := _execute(kernel, start):
            raise SystemExit(f"The kernel could not be prepared: {fault}")
        yield kernel


def _execute(kernel: Execute, source: str) -> str:
    """What went wrong, or ""."""
    cell = kernel.execute_cell(new_code_cell(source, metadata=_GRADED), 0, store_history=False)
    cell.outputs = [output for output in cell.outputs if output.output_type == "error"]
    points, _ = determine_grade(cell)
    if points:
        return ""
    name, message = cell.outputs[0].ename, cell.outputs[0].evalue[:1000]
    error = f"{name}: {message}" if message else f"{name}."
    hint = message.partition(": ")[2] if message.startswith("Exercise") else ""
    return " ".join((hint or error).removeprefix("not yet. ").split())[:300]
