"""Bring each chapter's script and notebook into step, without losing an edit.

File times are never trusted. The notebook records a digest of the cells as they were when the two
last agreed, so the side that differs from it is the one that was edited.
"""

import argparse
import os
import shutil
import sys
import time
from pathlib import Path

import jupytext
import nbformat
from nbformat import NotebookNode

from tools.notebooks import BUILD, chapters, digest, has_run, read, tags

BACKUPS = BUILD / "replaced"
METADATA = {
    "jupytext": {
        "cell_metadata_filter": "tags,-all",
        "formats": "ipynb,py:percent",
        "notebook_metadata_filter": "-jupytext.text_representation.jupytext_version",
    },
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
}


class ConflictError(Exception):
    """Both files of a pair were edited."""


def edited(script: Path) -> str | None:
    """Which side is ahead: "py", "ipynb", "both", or None if they are in step."""
    paired = script.with_suffix(".ipynb")
    if not paired.exists():
        return "py"
    if not script.exists():
        return "ipynb"
    notebook = read(paired)
    in_script, in_notebook = digest(read(script)), digest(notebook)
    if in_script == in_notebook:
        return None
    return {in_notebook: "py", in_script: "ipynb"}.get(notebook.metadata.get("synced"), "both")


def write_notebook(notebook: NotebookNode, path: Path) -> None:
    """Write a notebook with stable cell ids, folded as on the site, and marked as in step."""
    stamps = {"code_run": notebook.metadata.get("code_run", ""), "synced": digest(notebook)}
    notebook.metadata = nbformat.from_dict(
        METADATA | stamps | {"language_info": {"name": "python"}}
    )
    notebook.nbformat_minor = 5
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        # Jupytext will not open a pair that differs even in the blank lines that ruff leaves.
        spacing = {key: n for key, n in cell.metadata.items() if key.startswith("lines_to")}
        cell.metadata = nbformat.from_dict(spacing | ({"tags": tags(cell)} if tags(cell) else {}))
        if {"hide-input", "remove-cell", "solution"} & set(tags(cell)):
            cell.metadata["jupyter"] = {"source_hidden": True}
    partial = path.with_name(f".{path.name}.partial")
    nbformat.write(notebook, partial)
    partial.replace(path)
    _let_script_lead(path.with_suffix(".py"))


def _let_script_lead(script: Path) -> None:
    """Jupytext compares a pair's text only when the notebook is the newer file."""
    if script.exists():
        os.utime(script)


def write_script(notebook: NotebookNode, path: Path) -> None:
    paired = nbformat.from_dict({**notebook, "metadata": METADATA})
    path.write_text(jupytext.writes(paired, fmt="py:percent"), encoding="utf-8", newline="\n")


def sync(script: Path, keep: str | None = None, backups: Path = BACKUPS) -> str | None:
    """Bring one pair into step and say what was done. ``keep`` settles a conflict."""
    paired = script.with_suffix(".ipynb")
    side = edited(script)
    if side is None:
        notebook = read(paired)
        if notebook.metadata.get("synced") != digest(notebook):  # JupyterLab saved both
            write_notebook(notebook, paired)
        _let_script_lead(script)
        return None
    note = ""
    if side == "both":
        if keep is None:
            raise ConflictError(
                f"{script.stem}: the .py and the .ipynb differ and both were edited, so neither "
                f"was changed. Compare them with `jupytext --diff {script} {paired}`, then run "
                "`make sync KEEP=py` or `make sync KEEP=ipynb`."
            )
        side, loser = keep, paired if keep == "py" else script
        backups.mkdir(parents=True, exist_ok=True)
        copy = shutil.copy(loser, backups / f"{loser.stem}-{time.time_ns()}{loser.suffix}")
        note = f" The file it replaced is kept as {copy}."

    source, follower = (script, paired) if side == "py" else (paired, script)
    notebook = read(source)
    old = read(follower) if follower.exists() else notebook
    if paired.exists():
        _keep_outputs(notebook, read(paired), unchanged={cell.source for cell in old.cells})
    if side == "ipynb":
        write_script(notebook, script)
    write_notebook(notebook, paired)
    if not has_run(notebook):
        note += f" Its code changed: run `make chapter CHAPTERS={script.stem}` for new outputs."
    return f"{follower.name} now follows {source.name}.{note}"


def _keep_outputs(notebook: NotebookNode, saved: NotebookNode, unchanged: set[str]) -> None:
    notebook.metadata["code_run"] = saved.metadata.get("code_run", "")
    ran = [cell for cell in saved.cells if cell.cell_type == "code" and cell.source in unchanged]
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.update(outputs=[], execution_count=None)
        if same := [other for other in ran if other.source == cell.source]:
            cell.update(outputs=same[0].outputs, execution_count=same[0].execution_count)
            ran.remove(same[0])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.sync", description=__doc__)
    parser.add_argument("chapters", nargs="*", help="numbers, names or paths (default: all)")
    parser.add_argument("--keep", choices=["py", "ipynb"], help="which wins if both were edited")
    parser.add_argument("--check", action="store_true", help="change nothing; fail if out of step")
    arguments = parser.parse_args()
    failed = False
    for script in chapters(arguments.chapters):
        if arguments.check:
            if edited(script):
                print(f"{script.stem}: out of step. Run `make sync`.", file=sys.stderr)
                failed = True
            continue
        try:
            print(sync(script, arguments.keep) or f"{script.stem}: in step.")
        except ConflictError as error:
            print(error, file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
