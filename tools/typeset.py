"""A chapter as a page of the site or of the PDF: its folds, and the numbers of its figures."""

import copy
import re
from collections import Counter
from dataclasses import dataclass

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from tools.notebooks import displays, prefixed, tags

DETAILS = re.compile(r"\*\*(Details:.*?)\*\*\s*", re.DOTALL)


@dataclass(frozen=True)
class Exhibit:
    """A figure or table, with its address, such as ``fig-race``, and the claims that it shows."""

    address: str
    title: str
    shows: list[str]
    markup: str


def exhibits(notebook: NotebookNode, chapter: int) -> list[Exhibit]:
    """Figures and tables are numbered apart, in the order of the page."""
    found, counts = [], Counter[str]()
    for cell in notebook.cells:
        for address in prefixed(cell, "fig-")[:1]:
            markup = "".join(displays(cell)[:1])
            is_table = "<table" in markup if markup else "plots.table(" in cell.source
            kind = "Table" if is_table else "Figure"
            counts[kind] += 1
            shows = [tag.removeprefix("shows-") for tag in prefixed(cell, "shows-")]
            found.append(Exhibit(address, f"{kind} {chapter}.{counts[kind]}", shows, markup))
    return found


def fold_of(cell: NotebookNode) -> str:
    """A check goes with the solution: beside the starter it would seem to have passed there."""
    if {"solution", "check"} & set(tags(cell)):
        return "solution"
    return "details" if "details" in tags(cell) else ""


def runs(notebook: NotebookNode) -> list[tuple[str, list[NotebookNode]]]:
    """The cells in runs, each with the name of its fold or "". An unseen cell ends no run."""
    found: list[tuple[str, list[NotebookNode]]] = []
    for cell in notebook.cells:
        continues = found and fold_of(cell) == found[-1][0] and not DETAILS.match(cell.source)
        if continues or (found and "remove-cell" in tags(cell)):
            found[-1][1].append(cell)
        else:
            found.append((fold_of(cell), [cell]))
    return found


def page(notebook: NotebookNode, *, folded: bool) -> NotebookNode:
    """Each run of solutions or details goes under one fold, or in print under one label."""
    result = copy.deepcopy(notebook)
    for cell in result.cells:
        cell.metadata.pop("jupyter", None)
        if "check" in tags(cell):
            cell.metadata.tags += ["remove-output", "hide-input"] if folded else ["remove-cell"]
    cells = []
    for fold, run in runs(result):
        if fold and folded:
            run = [new_markdown_cell(_opening(fold, run[0])), *run, new_markdown_cell("</details>")]
        elif fold == "solution":
            run = [new_markdown_cell("**Solution.**"), *run]
        elif fold:
            run = [_latex(r"\begin{details}"), *run, _latex(r"\end{details}")]
        cells += run
    result.cells = cells
    return result


def _opening(fold: str, first: NotebookNode) -> str:
    """The start of a fold. Its title moves here from the first cell."""
    title = fold.capitalize()
    if lead := DETAILS.match(first.source):
        title, first.source = lead[1], first.source[lead.end() :]
    return f'<details class="{fold}"><summary>\n\n{title}\n\n</summary>'


def _latex(command: str) -> NotebookNode:
    return new_markdown_cell(f"```{{raw}} latex\n{command}\n```")
