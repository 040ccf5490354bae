"""Whatever a student wrote for the instructor to read: all that the chapter did not give them."""

import re
from collections import defaultdict

from .reading import Cell, Key

# What a reader's edition adds to a chapter.
PROMPT = "*Your answer: double-click to write it here.*"
PROMPT_AFTER_CODE = "*Your answer to any question above: double-click to write it here.*"
YOUR_CODE = "# Your code"
SETUP = "# The book's setup or self-checks: run, and read on."
DETAILS = "---\n*On a first reading, skip to the next rule.*", "*End of the details.*\n\n---"
SOLUTION = "<details><summary>Solution</summary>\n\n{}\n\n</details>"
GET_PACKAGE = """\
**To run this notebook** you need Python 3.11 or later and the book's package. Its wheel is in
`lintrans-course.zip`, on the site's page for instructors, and in the folder that a course hands
out. Install that file with `pip install lintrans-*.whl`, or run `pip install .` in the book's
source."""
INSTALL = """\
# Installs the book's package where it is missing, as on Colab.
import importlib.util

if importlib.util.find_spec("lintrans") is None:
    %pip install -q "git+{}"
    importlib.invalidate_caches()"""

_ADDED = [PROMPT, PROMPT_AFTER_CODE, YOUR_CODE, SETUP, *DETAILS, GET_PACKAGE, INSTALL]
_REMARK = re.compile(r"""#[^\n]*|('''|\"\"\").*?\1|(['"])[^\n]*?\2""", re.DOTALL)


def words(key: Key, cells: list[Cell]) -> dict[int, str]:
    """By exercise, with 0 for elsewhere. Of a checked answer, only comments and strings."""
    given: dict[int, set[str]] = defaultdict(set)
    for cell in key.cells:
        if "solution" not in cell.tags:
            given[cell.exercise] |= _plain_lines(cell.source)
        if cell.is_code:  # the instructor's edition has moved what the starter gives
            strings = [x for x in _remarks(cell) if "solution" not in cell.tags or x[0] != "#"]
            given[cell.exercise] |= _plain_lines("\n".join(strings))
    added = _plain_lines("\n".join(_ADDED))
    answers = {name for check in key.checks.values() for name in check.answers}

    found: dict[int, list[str]] = defaultdict(list)
    for cell in cells:
        is_answer = not cell.fault and any(each.sets & answers for each in cell.statements)
        text = "\n".join(_remarks(cell)) if is_answer else cell.source
        text = re.sub(SOLUTION.format(".*"), "", text, flags=re.DOTALL)
        lines = text.replace(PROMPT, "").replace(PROMPT_AFTER_CODE, "").splitlines()
        own = [
            _plain(line) not in added and _plain(line) not in given[cell.exercise] for line in lines
        ]
        if any(own):  # a bare `$$` or rule may be theirs too
            kept = [x for x, new in zip(lines, own, strict=True) if new or not re.search(r"\w", x)]
            found[cell.exercise if cell.exercise in key.exercises else 0] += kept
    return {number: "\n".join(lines).strip() for number, lines in found.items()}


def _remarks(cell: Cell) -> list[str]:
    return [remark[0] for remark in _REMARK.finditer(cell.source)]


def _plain_lines(text: str) -> set[str]:
    return {"", *map(_plain, text.splitlines())}


def _plain(line: str) -> str:
    """Without what differs between editions: links, the repository's address and quotes."""
    return re.sub(r"""\]\([^)]*\)|git\+\S*|[][ "']""", "", line.strip())
