"""Turn a folder of submitted notebooks into a table of marks, with a point for each check passed.

This runs the students' code with your rights. Use a machine or container with nothing private.
"""

import argparse
import csv
import re
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib

from . import submissions
from .marking import Setting, mark
from .reading import Key, read_key

LONGEST_TEXT = 32_000  # characters; Excel breaks the row at a longer cell
MOST_KERNELS = 4  # each holds PyTorch in memory


def as_text(value: object) -> object:
    """A spreadsheet would run ``=1+1``, turn ``007`` into 7 and ``1/2`` into a date."""
    if not isinstance(value, str):
        return value
    if len(value) > LONGEST_TEXT:
        value = f"{value[:LONGEST_TEXT]} [The rest is in the student's file.]"
    risky = re.match(r"\s*[-=+@]|(0\d+|\d+[eE]\d+|\d{12,}|\d\d?[-/:]\d\d?)$", value)
    return f"'{value}" if risky else value


def rows(notebook: Path, folder: Path, timeout: int) -> Iterator[list[object]]:
    """The header, once the instructor's own solutions have passed, and then a row a student."""
    key = read_key(notebook)
    if not (students := submissions.students(folder)):
        raise SystemExit(f"{folder} holds no submissions.")
    _try_solutions(key, notebook, timeout)
    checked = [f"exercise {number}" for number in key.checks]
    written = [f"exercise {number} in words" for number in key.exercises]
    yield ["student", "total", "out of", *checked, "notes", "file", *written]
    with ThreadPoolExecutor(min(joblib.cpu_count(), MOST_KERNELS)) as pool:
        yield from pool.map(lambda name: _row(key, name, students[name], timeout), students)


def _row(key: Key, student: str, entries: list[Path], timeout: int) -> list[object]:
    result = submissions.grade(key, entries, timeout)
    if elsewhere := result.words.get(0):
        result.notes.append(f"Written outside the exercises: {elsewhere}")
    points = [int(number in result.passed) for number in key.checks]
    words = [result.words.get(number, "") for number in key.exercises]
    print(f"{sum(points)} of {len(points)}  {student!r}\n", end="", flush=True)
    return [student, sum(points), len(points), *points, " ".join(result.notes), result.file, *words]


def _try_solutions(key: Key, notebook: Path, timeout: int) -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        marks = mark(key, key.cells, Setting([Path(folder), notebook.parent.resolve()], timeout))
    if failed := [f"Exercise {number}: {hint}" for number, hint in marks.hints.items()]:
        raise SystemExit("\n".join([f"The solutions in {notebook} fail their checks.", *failed]))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("notebook", type=Path, help="the instructor's copy of the chapter")
    parser.add_argument("submissions", type=Path, help="holds a notebook or a folder a student")
    parser.add_argument("--out", type=Path, default=Path("grades.csv"), help="default: grades.csv")
    parser.add_argument("--timeout", type=int, default=60, help="seconds an exercise (default: 60)")
    arguments = parser.parse_args(argv)
    for folder in (arguments.submissions, arguments.out.parent):
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    if arguments.out.exists():
        parser.error(f"{arguments.out} exists and may hold your own marks: choose another --out")
    if arguments.timeout < 1:
        parser.error("--timeout must be at least 1")

    table = rows(arguments.notebook, arguments.submissions, arguments.timeout)
    header = next(table)
    # Excel needs the byte-order mark to read accents. A row is saved as soon as it is known.
    with arguments.out.open("x", 1, encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(as_text, row) for row in table)
    print("The marks are in", arguments.out)


if __name__ == "__main__":
    main()
