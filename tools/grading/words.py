"""Whatever a student wrote for the instructor to read: all that the chapter did not give them."""

import re
from collections import Counter, defaultdict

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
    """By exercise, with 0 for elsewhere. A line that was given once excuses only one like it."""
    answers = {name for check in key.checks.values() for name in check.answers}
    added = {"", *map(_plain, "\n".join(_ADDED).splitlines())}
    given: Counter[tuple[int, str]] = Counter()
    for cell in key.cells:
        if "solution" not in cell.tags:
            given.update((cell.exercise, _plain(line)) for line in _lines(cell, answers))

    found: dict[int, list[str]] = defaultdict(list)
    for cell in cells:
        kept, has_own = [], False
        for line in _lines(cell, answers):
            given[cell.exercise, _plain(line)] -= 1
            is_own = given[cell.exercise, _plain(line)] < 0 and _plain(line) not in added
            has_own |= is_own
            if is_own or not re.search(r"\w", line):  # a bare `$$` or rule may be theirs too
                kept.append(line)
        if has_own:
            found[cell.exercise if cell.exercise in key.exercises else 0] += kept
    return {number: "\n".join(lines).strip() for number, lines in found.items()}


def _lines(cell: Cell, answers: set[str]) -> list[str]:
    """Of the code of a checked answer and its helpers, only the comments and strings."""
    text = cell.source
    if not cell.fault and any(each.sets & answers for each in cell.statements):
        beside = [x.text for x in cell.statements if not (x.is_definition or x.sets & answers)]
        remarks = [remark[0] for remark in _REMARK.finditer(text)]
        text = "\n".join([*remarks, *(x for x in beside if not _REMARK.search(x))])
    text = re.sub(SOLUTION.format(".*?"), "", text, flags=re.DOTALL)
    return text.replace(PROMPT, "").replace(PROMPT_AFTER_CODE, "").splitlines()


def _plain(line: str) -> str:
    """Without what differs between editions: links, the repository's address and quotes."""
    return re.sub(r"""\]\([^)]*\)|git\+\S*|[][ "']""", "", line.strip())
