"""Open JupyterLab on your own copies of the chapters, in workbook/, which git ignores.

A copy follows the book until you change it. After that it is never overwritten.
"""

import argparse
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path

import nbformat
from nbformat.sign import NotebookNotary

from tools import cells, editions, handouts, sync
from tools.notebooks import ROOT, chapters, digest, read

FOLDER = ROOT / "workbook"


def refresh(scripts: list[Path], folder: Path) -> Iterator[str]:
    """Write what is missing or outdated, and say what could not be brought up to date."""
    cells.refuse_faults(scripts)
    for script in filter(sync.edited, scripts):
        yield f"{script.stem} is out of step with its script: run `make sync`."
    stored = [script.with_suffix(".ipynb") for script in scripts]
    book = {path.stem: read(path) for path in stored if path.exists()}
    (folder / "pages" / "studies").mkdir(parents=True, exist_ok=True)
    for name, text in handouts.pages(book).items():
        if not name.endswith(".py") or not (folder / name).exists():  # a reader may edit a script
            (folder / name).write_text(text, encoding="utf-8")
    for name, notebook in handouts.notebooks(book, editions.download).items():
        path = folder / name
        notebook.metadata["copied"] = digest(notebook)
        copied, now = _digests(path) if path.exists() else ("", "")
        if copied == notebook.metadata["copied"]:
            continue
        if copied == now:
            nbformat.write(notebook, path)
            NotebookNotary().sign(notebook)  # or the stored sliders would not move
        else:
            yield f"Your {name} is kept, but differs from the book's. Rename it to get a new copy."


def _digests(path: Path) -> tuple[str | None, str]:
    """Of the cells when they were copied, and now."""
    try:
        own = read(path)
        return own.metadata.get("copied"), digest(own)
    except (ValueError, AttributeError, nbformat.ValidationError):
        return None, "damaged"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tools.lab", description=__doc__, epilog="Other options go to JupyterLab."
    )
    parser.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    arguments, options = parser.parse_known_args()
    for note in refresh(chapters(), FOLDER):
        print(note, flush=True)
    if not arguments.copy_only:
        sys.argv[1:] = [str(FOLDER), *options]
        runpy.run_module("jupyterlab", run_name="__main__")


if __name__ == "__main__":
    main()
