"""Build the site, the PDF or the course zip."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat

from tools import cells, course, editions, sync
from tools.notebooks import BUILD, CHAPTERS, ROOT, chapters, execute_all, has_run, read


def jupyter_book(*options: str, outputs: Path = CHAPTERS, strict: bool = True) -> int:
    """Run Sphinx, which runs no chapter: it shows the notebooks in the folder ``outputs``."""
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build"]
    flags = ["--all", *(["-W", "--keep-going", "-n"] if strict else [])]
    environment = {**os.environ, "LINTRANS_OUTPUTS": str(outputs)}
    output = subprocess.DEVNULL if "-q" in options else None  # warnings go to stderr
    command += [str(ROOT), *flags, *options]
    return subprocess.run(command, env=environment, stdout=output).returncode


def run_chapters(scripts: list[Path], folder: Path) -> Path:
    """Write every notebook to the folder: these with new outputs, the rest with saved ones."""
    notebooks = {script.stem: read(script.with_suffix(".ipynb")) for script in chapters()}
    execute_all({script.stem: notebooks[script.stem] for script in scripts}, CHAPTERS)
    folder.mkdir(parents=True, exist_ok=True)
    for name, notebook in notebooks.items():
        nbformat.write(notebook, folder / f"{name}.ipynb")
    return folder


def html(scripts: list[Path], *, stored: bool) -> int:
    outputs = CHAPTERS if stored else run_chapters(scripts, BUILD / "ran")
    shutil.rmtree(BUILD / "html", ignore_errors=True)  # or a removed page would stay published
    return jupyter_book(outputs=outputs)


def pdf() -> int:
    if missing := [tool for tool in ("xelatex", "latexmk") if not shutil.which(tool)]:
        raise SystemExit(f"The PDF needs {' and '.join(missing)}: see book/contributing.md.")
    folder = BUILD / "print"
    shutil.rmtree(folder, ignore_errors=True)
    if jupyter_book("--builder", "latex", "--path-output", str(folder)):
        return 1
    latex = folder / "_build" / "latex"
    latexmk = ["latexmk", "-norc", "-xelatex", "-quiet", "-halt-on-error", "lintrans.tex"]
    failed = subprocess.run(latexmk, cwd=latex, stdin=subprocess.DEVNULL).returncode
    log = (latex / "lintrans.log").read_text(encoding="utf-8", errors="replace")
    if failed:
        raise SystemExit(log[max(log.find("\n!"), 0) :][:1500])
    for line in sorted({x for x in log.splitlines() if x.startswith("Missing character")}):
        print(line)
    print("The PDF is", shutil.copy(latex / "lintrans.pdf", BUILD))
    return 0


def write_course(scripts: list[Path], *, stored: bool) -> int:
    chosen = {script.stem: read(script.with_suffix(".ipynb")) for script in scripts}
    if not stored:
        unready = {n: x for n, x in chosen.items() if not (has_run(x) and course.has_vectors(x))}
        execute_all(unready, CHAPTERS)
    course.write(chosen, BUILD / course.NAME)
    print("The course is", BUILD / course.NAME)
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.book", description=__doc__)
    parser.add_argument("product", choices=["html", "pdf", "course"])
    parser.add_argument("chapters", nargs="*", help="those to run, or to put in the course")
    parser.add_argument(
        "--stored", action="store_true", help="run nothing: use the notebooks' outputs, as pdf does"
    )
    arguments = parser.parse_intermixed_args()
    if arguments.chapters and arguments.product == "pdf":
        parser.error("chapters cannot be chosen for the PDF")
    editions.repository()
    scripts = chapters(arguments.chapters)
    shown = scripts if arguments.product == "course" else chapters()
    if stale := [script.stem for script in shown if sync.edited(script)]:
        raise SystemExit(f"Out of step with their scripts: {', '.join(stale)}. Run `make sync`.")
    cells.refuse_faults(shown)
    to_run = [] if arguments.stored or arguments.product == "pdf" else scripts
    saved = [script.with_suffix(".ipynb") for script in shown if script not in to_run]
    if old := " ".join(path.stem for path in saved if not has_run(read(path))):
        raise SystemExit(f'Code has changed since it was run. Run `make chapter CHAPTERS="{old}"`.')
    if arguments.product == "course":
        return write_course(scripts, stored=arguments.stored)
    return pdf() if arguments.product == "pdf" else html(scripts, stored=arguments.stored)


if __name__ == "__main__":
    sys.exit(main())
