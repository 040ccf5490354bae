"""A chapter as a notebook that stands alone: the instructor's, the student's and the download.

None holds both a starter and a solution that runs, so no solution can replace a reader's answer.
"""

import ast
import copy
import os
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby

from nbformat import NotebookNode, from_dict
from nbformat.v4 import new_code_cell, new_markdown_cell

from tools.cells import Exercise, sections
from tools.grading import names
from tools.notebooks import tags

_GET_PACKAGE = """\
**To run this notebook** you need Python 3.11 or later and the book's package. Its wheel is in
`lintrans-course.zip`, on the site's page for instructors, and in the folder that a course hands
out. Install that file with `pip install lintrans-*.whl`, or run `pip install .` in the book's
source."""
_INSTALL = """\
# Installs the book's package where it is missing, as on Colab.
import importlib.util

if importlib.util.find_spec("lintrans") is None:
    %pip install -q "git+{address}"
    importlib.invalidate_caches()"""


def repository() -> str:
    """The repository's address, or "" while it has none."""
    address = os.environ.get("LINTRANS_REPOSITORY", "").rstrip("/").removesuffix(".git")
    if address and not re.fullmatch(r"https://github\.com/[\w-]+/[\w.-]+", address):
        raise SystemExit(
            f"LINTRANS_REPOSITORY must look like https://github.com/OWNER/NAME, not {address!r}"
        )
    return address


def site() -> str:
    """Where GitHub Pages serves the book, or ""."""
    if not repository():
        return ""
    owner, name = repository().split("/")[-2:]
    host = f"{owner.lower()}.github.io"
    return f"https://{host}" if name.lower() == host else f"https://{host}/{name}"


def install_cell(address: str) -> NotebookNode:
    return new_code_cell(_INSTALL.format(address=address), metadata={"tags": ["hide-input"]})


def instructor(notebook: NotebookNode, links: Mapping[str, str] | None = None) -> NotebookNode:
    """Each solution stands in its starter's place. ``links`` has the addresses of pages nearby."""
    return _edition(notebook, links, _solved)


def student(notebook: NotebookNode, links: Mapping[str, str] | None = None) -> NotebookNode:
    """No solutions, and no sign that the checks have passed."""
    return _edition(notebook, links, _unsolved)


def download(notebook: NotebookNode, links: Mapping[str, str] | None = None) -> NotebookNode:
    """The student's edition, with each solution as folded text."""
    return _edition(notebook, links, lambda each: [*_unsolved(each), *_folded_solution(each)])


def _edition(
    notebook: NotebookNode,
    links: Mapping[str, str] | None,
    arrange: Callable[[Exercise], list[NotebookNode]],
) -> NotebookNode:
    result = copy.deepcopy(notebook)
    for key in ("jupytext", "synced", "code_run", "widgets"):
        result.metadata.pop(key, None)
    cells = [cell for section in sections(result.cells) for cell in arrange(section)]
    if repository():
        cells.insert(1, install_cell(repository()))
    elif links is None:
        cells.insert(1, new_markdown_cell(_GET_PACKAGE))
    result.cells, result.nbformat_minor = list(_with_details_marked(cells)), 5
    for number, cell in enumerate(result.cells):
        # Grading finds an answer by its id, which survives saving.
        cell.id = cell.id if cell.get("id", "").startswith("answer-") else f"cell-{number}"
        cell.metadata = from_dict({"tags": tags(cell)})
        if cell.cell_type == "markdown":
            cell.source = relinked(cell.source, links or {})
            continue
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        if "remove-cell" in tags(cell):  # a folded cell shows its first line
            cell.source = f"# The book's setup or self-checks: run, and read on.\n{cell.source}"
        if {"hide-input", "remove-cell"} & set(tags(cell)):
            cell.metadata["jupyter"] = {"source_hidden": True}
    return result


def relinked(text: str, links: Mapping[str, str], folder: str = "chapters") -> str:
    """Text from ``folder``. A link goes to a file nearby, or else to the site, or else nowhere."""

    def relink(link: re.Match[str]) -> str:
        words, name, anchor = link["words"], link["name"], link["anchor"] or ""
        if name in links:  # only the site gives a chapter's figures their addresses
            return f"[{words}]({links[name]}{'' if link['kind'] == 'ipynb' else anchor})"
        address = f"{site()}/{link['folder'] or folder}/{name}.html{anchor}"
        return f"[{words}]({address})" if site() else words

    words = r"\[(?P<words>[^][]+)\]"
    file = r"((\.\.)?/(?P<folder>book|chapters)/)?(?P<name>\w+)\.(?P<kind>ipynb|md)"
    text = re.sub(rf"{words}\(#fig-[\w-]+\)", r"\g<words>", text)
    return re.sub(rf"{words}\({file}(?P<anchor>#[^)]*)?\)", relink, text)


def _with_details_marked(cells: list[NotebookNode]) -> Iterator[NotebookNode]:
    """Jupyter cannot fold several cells but under a heading, so rules show what may be skipped."""
    for is_details, group in groupby(cells, lambda cell: "details" in tags(cell)):
        if is_details:
            yield new_markdown_cell("---\n*On a first reading, skip to the next rule.*")
        yield from group
        if is_details:
            yield new_markdown_cell("*End of the details.*\n\n---")


def _unsolved(exercise: Exercise) -> list[NotebookNode]:
    cells = [cell for cell in exercise.cells if "solution" not in tags(cell)]
    if not exercise.number:
        return cells
    for cell in [*exercise.tagged("starter"), *exercise.tagged("check")]:
        cell.update(outputs=[], execution_count=None)
    if starters := exercise.tagged("starter"):
        starters[0].id = f"answer-{exercise.number}-code"
    elif any("remove-cell" not in tags(c) and "outputs" in c for c in exercise.tagged("solution")):
        cells.append(new_code_cell("# Your code", id=f"answer-{exercise.number}-code"))
    prompt = "Your answer to any question above" if starters else "Your answer"
    words = f"*{prompt}: double-click to write it here.*"
    return [*cells, new_markdown_cell(words, id=f"answer-{exercise.number}-words")]


def _solved(exercise: Exercise) -> list[NotebookNode]:
    """What a starter gives beside its blanks moves into the solution."""
    solutions = [cell for cell in exercise.tagged("solution") if cell.cell_type == "code"]
    if exercise.tagged("starter"):
        statements = exercise.code("starter").body
        given = [ast.unparse(s) for s in statements if not names.sets(s) & exercise.blanks()]
        solutions[0].source = "\n\n\n".join([*given, solutions[0].source])
    for cell in exercise.tagged("solution"):
        if cell.cell_type == "markdown":
            cell.source = _fold(cell.source)
    return [cell for cell in exercise.cells if "starter" not in tags(cell)]


def _folded_solution(exercise: Exercise) -> list[NotebookNode]:
    parts = []
    for cell in exercise.tagged("solution"):
        if cell.cell_type == "markdown":
            parts.append(cell.source)
        elif "remove-cell" not in tags(cell):
            parts.append(f"```python\n{cell.source}\n```")
            for output in cell.outputs:
                data = output.get("data", {})
                text = output.text if output.get("name") == "stdout" else data.get("text/plain")
                if "text/html" in data or text:
                    parts.append(data.get("text/html") or f"```text\n{text.rstrip()}\n```")
    fold = new_markdown_cell(_fold("\n\n".join(parts)), metadata={"tags": ["solution"]})
    return [fold] if parts else []


def _fold(text: str) -> str:
    return f"<details><summary>Solution</summary>\n\n{text}\n\n</details>"
