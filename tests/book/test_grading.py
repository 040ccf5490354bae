"""Grading a small class. The toy chapter imports nothing heavy, so that kernels start quickly."""

import csv
import os
import shutil
import zipfile

import jupytext
import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from tools import editions
from tools.grading.__main__ import as_text, main
from tools.grading.marking import attempted
from tools.grading.reading import read_cells, read_key
from tools.grading.submissions import students
from tools.grading.words import PROMPT_AFTER_CODE, words
from tools.notebooks import chapters, read, tagged

CHAPTER = """\
# %% [markdown]
# # A toy

# %% tags=["parameters"]
FACTOR = 2

# %%
import os
from contextlib import nullcontext as check
def close(answer, expected):
    assert answer == expected, "Look again."
found = [2]
found.append(3)
"""
EXERCISE = """
# %% [markdown]
# ### Exercise {number}
#
# How does it [grow](../book/notation.md)?
#
# Linearly.
# Faster.

# %% tags=["starter"]
def {name}(x):
    "Only the starter says this."
    raise NotImplementedError

# %% tags=["solution"]
def {name}(x):
    "Linearly."
    return {body}

# %% tags=["check"]
with check("Exercise {number}"):
    side = 3
    close({name}(side), {value})
"""
TEXT = (
    CHAPTER
    + EXERCISE.format(number=1, name="scaled", body="FACTOR * x", value="3 * FACTOR")
    + EXERCISE.format(number=2, name="square", body="x * x", value=9)
    + "\n# %% [markdown]\n# ## What to remember\n"
)
TOY = jupytext.reads(TEXT, fmt="py:percent")
BLANK = "raise NotImplementedError"
SCALED, SQUARE = "def scaled(x):\n    return FACTOR * x", "def square(x):\n    return x * x"
SECOND_CHECK = tagged(TOY, "check")[1].source


def solved(first="return FACTOR * x", second="return x**2", checks=None):
    """The student's edition: cells 4 to 7 are Exercise 1's question, starter, check and words."""
    notebook = editions.student(TOY)
    for cell, body in zip(tagged(notebook, "starter"), (first, second), strict=True):
        cell.source = cell.source.replace(BLANK, body)
    for cell in tagged(notebook, "check"):
        cell.source = cell.source if checks is None else checks
    return notebook


def adding(notebook, place, source, new=new_code_cell):
    notebook.cells.insert(place, new(source))
    return notebook


def editing(notebook, old, new):
    next(cell for cell in notebook.cells if old in cell.source)["source"] += new
    return notebook


def without_checks(notebook):
    notebook.cells = [cell for cell in notebook.cells if cell not in tagged(notebook, "check")]
    return notebook


def save(path, notebook, days_old=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(nbformat.writes(notebook), encoding="utf-8-sig")
    os.utime(path, (path.stat().st_mtime - 86400 * days_old,) * 2)
    return path


@pytest.fixture
def grade(tmp_path):
    def run(notebooks, key=None):
        for name, notebook in notebooks.items():
            save(tmp_path / "in" / name / "toy.ipynb", notebook)
        save(tmp_path / "key.ipynb", key or editions.instructor(TOY))
        out = tmp_path / "grades.csv"
        main([f"{tmp_path}/key.ipynb", f"{tmp_path}/in", f"--out={out}", "--timeout=2"])
        with out.open(encoding="utf-8-sig", newline="") as file:
            return {row["student"]: row for row in csv.DictReader(file)}

    return run


def marks(rows):
    return {name: row["exercise 1"] + row["exercise 2"] for name, row in rows.items()}


@pytest.mark.slow
def test_right_answers_get_their_points_wherever_they_stand(tmp_path, grade):
    helper = "return helper(x)\ndef helper(x): return {}"
    same_name = helper.format("FACTOR * x"), helper.format("x * x")
    notebooks = {
        "one name for two helpers": solved(*same_name),
        "and no checks": without_checks(solved(*same_name)),
        "own parameter": editing(solved("return 7 * x"), "FACTOR = 2", "+ 5"),
        "spoilt afterwards": adding(solved(), 7, "def scaled(x): return 0"),
        "above the starter": adding(solved(BLANK), 4, SCALED),
        "below the check": adding(solved("return 0"), 7, SCALED),
        "own close": solved("return close(x)\ndef close(x): return FACTOR * x"),
        "own module": adding(solved(BLANK), 4, "%%capture\nfrom mine import *"),
        "answers alone": new_notebook(cells=[new_code_cell(f"{SCALED}\n{SQUARE}")]),
        "noisy": solved("print('x' * 10**8); display(x); os.write(1, b'x'); return FACTOR * x"),
        "in a check's cell": solved(second="return x**power", checks=f"power = 2\n{SECOND_CHECK}"),
        "profiled": adding(solved(BLANK), 4, f"%%prun -q\n{SCALED}"),
        "other folder": adding(adding(solved(BLANK), 4, "from mine import *"), 4, "cd src"),
    }
    for folder in (tmp_path / "in" / "own module", tmp_path / "in" / "other folder" / "src"):
        folder.mkdir(parents=True)
        (folder / "mine.py").write_text("scaled = lambda x: x + x")
    assert marks(grade(notebooks)) == dict.fromkeys(notebooks, "11")
    assert sorted(os.listdir(tmp_path / "in" / "own module")) == ["mine.py", "toy.ipynb"]


@pytest.mark.slow
def test_each_fault_costs_only_its_own_exercise(grade):
    stubborn = "while True:\n        try:\n            while True: pass\n        except: pass"
    causes = {
        "return 1 / 0": "ZeroDivisionError",
        "return (": "not Python",
        "while True: print('x' * 1000)": "still running after 2 s",
        stubborn: "still running after 2 s",
        "exit()": "SystemExit",
        "import ctypes; ctypes.string_at(0)": "stopped Python",
        "os._exit(0)\nscaled(1)": "stopped Python",
        "return input()": "StdinNotImplementedError",
    }
    second = "return times(x, x)"  # the faulty cell goes on to define it
    rows = grade(
        {
            f"s{n}": solved(f"{first}\ndef times(a, b): return a * b", second)
            for n, first in enumerate(causes)
        }
    )
    assert set(marks(rows).values()) == {"01"}
    for row, cause in zip(rows.values(), causes.values(), strict=True):
        assert cause in row["notes"]
        assert (row["total"], row["out of"]) == ("1", "2")


@pytest.mark.slow
def test_a_check_that_is_edited_or_deleted_gains_nothing(grade):
    rows = grade(
        {
            "emptied": solved("return 0", checks="pass"),
            "rigged": solved("return 0", checks="FACTOR = 0"),
            "weakened": solved("return 0", checks='with check("Exercise 1"):\n    pass'),
            "deleted": adding(without_checks(solved("return 0")), 99, "FACTOR = 0"),
            "disarmed": adding(solved("return 0"), 4, "close = print"),
        }
    )
    assert set(marks(rows).values()) == {"01"}
    assert all("Exercise 1: AssertionError: Look again." in row["notes"] for row in rows.values())


@pytest.mark.slow
def test_the_marks_are_what_the_students_own_run_would_show(grade):
    rows = grade(
        {
            "last result": solved(second="return x ** found[-1]"),
            "first result": solved(second="return x ** found[0]"),
            "overwritten": adding(
                solved(second="return found(x)"), 2, "def found(x): return x * x"
            ),
            "check's name": solved("return FACTOR * side"),
            "after a hang": adding(solved(second="return side * side"), 7, "while True: pass"),
        }
    )
    assert marks(rows) == dict.fromkeys(rows, "11") | {"last result": "10", "overwritten": "10"}


@pytest.mark.slow
def test_a_student_is_marked_on_their_own_files_however_they_are_packed(tmp_path, grade, capsys):
    folder, notebook = (
        tmp_path / "in",
        adding(solved(BLANK), 4, "pass\nimport mine; scaled = mine.f"),
    )
    save(folder / "loose.ipynb", notebook)
    (folder / "mine.py").write_text("f = lambda x: x + x")
    with zipfile.ZipFile(folder / "windows.zip", "w") as archive:
        archive.writestr("week\\toy.ipynb", nbformat.writes(notebook))
        archive.write(folder / "mine.py", "week\\mine.py")
    save(folder / "li.wei", solved())
    save(folder / "li.na", solved("return 0"))
    save(folder / "venv" / "lib" / "example.ipynb", solved())
    (folder / "venv" / "pyvenv.cfg").touch()

    rows = grade({"venv": solved(second="return 0")})
    assert marks(rows) == {
        "loose": "01",
        "windows": "11",
        "li.wei": "11",
        "li.na": "01",
        "venv": "10",
    }
    assert "No module named 'mine'" in rows["loose"]["notes"]
    assert "No row for mine.py" in capsys.readouterr().out


def test_whatever_gets_no_row_is_named(tmp_path, capsys):
    for name in (".ann.ipynb", "bo.py", "cy.ipynb.json", "cy.PDF", "lib"):
        (tmp_path / name).touch()
    assert list(students(tmp_path)) == ["bo", "cy", "lib"]
    assert "No row for .ann.ipynb" in capsys.readouterr().out


@pytest.mark.slow
def test_the_best_file_is_marked_and_the_row_names_the_others(tmp_path, grade):
    folder = tmp_path / "in"
    draft = editing(solved("return 0"), PROMPT_AFTER_CODE, " An early thought.")
    save(folder / "Zoë" / "draft.ipynb", draft)
    save(folder / "Zoë" / "week 3" / "final (1).ipynb.json", solved(), days_old=2)
    (folder / "Zoë" / "essay.pdf").write_bytes(b"%PDF")
    save(tmp_path / "packed" / "inner" / "mine.ipynb", solved())
    shutil.make_archive(folder / "j.doe", "zip", tmp_path / "packed")
    save(folder / "j.doe.ipynb", solved(BLANK, BLANK))
    save(folder / "007.ipynb", solved(BLANK, BLANK))
    (folder / "damaged.ipynb").write_text('{"cells": [')
    (folder / "damaged.zip").write_text("PK")
    (folder / ".DS_Store").touch()

    rows = grade({})
    assert marks(rows) == {"Zoë": "11", "j.doe": "11", "'007": "00", "damaged": "00"}
    assert rows["Zoë"]["file"] == "Zoë/week 3/final (1).ipynb.json"
    others = "Also marked: Zoë/draft.ipynb, 1 of 2. Also handed in: Zoë/essay.pdf."
    assert rows["Zoë"]["notes"] == others
    assert rows["Zoë"]["exercise 1 in words"] == "[In Zoë/draft.ipynb:]\nAn early thought."
    assert rows["j.doe"]["file"] == "j.doe.zip/inner/mine.ipynb"
    assert "j.doe.ipynb, 0 of 2" in rows["j.doe"]["notes"]
    assert "damaged.ipynb, damaged.zip" in rows["damaged"]["notes"]
    assert rows["'007"]["notes"] == "The notebook holds no answers."


def inside_the_prompt(notebook):
    notebook.cells[7].source = PROMPT_AFTER_CODE.replace("double-click", "Linearly. double-click")
    return notebook


@pytest.mark.parametrize(
    ("notebook", "number"),
    [
        (editing(solved(), PROMPT_AFTER_CODE, "\n\nLinearly."), 1),
        (inside_the_prompt(solved()), 1),
        (editing(solved(), "### Exercise 2", " Linearly."), 2),
        (adding(solved(), 5, "## Mine\n\nLinearly.", new_markdown_cell), 1),
        (adding(solved(), 5, "growth = Linearly.value"), 1),
        (adding(solved(), 5, "It grows. Linearly."), 1),
        (solved("return FACTOR * x  # Linearly."), 1),
        (solved(second='"""It grows.\n    Linearly."""\n    return x * x'), 2),
        (editing(solved(), 'check("Exercise 2")', "\n# Linearly."), 2),
        (solved("return FACTOR * x\ngrowth = Linearly.value"), 1),
        (solved("return FACTOR * x\ngrowth = 'Linearly.'"), 1),
        (adding(solved(), 99, "Linearly.", new_markdown_cell), 0),
    ],
)
def test_whatever_a_student_wrote_is_found_and_nothing_else(tmp_path, notebook, number):
    key = read_key(save(tmp_path / "key.ipynb", editions.instructor(TOY, {"notation": "x.html"})))
    found = words(key, read_cells(save(tmp_path / "own.ipynb", notebook), key.sections))
    assert list(found) == [number]
    assert found[number].count("Linearly.") == 1
    assert "starter" not in found[number]


@pytest.mark.parametrize("text", ["=1+1", " @a", "- one\n- two", "007", "1e5", "1/2"])
def test_text_stays_text_in_a_spreadsheet(text):
    assert as_text(text) == f"'{text}"


def test_a_text_too_long_for_a_spreadsheet_says_that_it_was_cut():
    assert len(cut := as_text("a" * 40_000)) < 32_767
    assert cut.endswith("in the student's file.]")


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        (editions.student(TOY), "name the instructor's notebook"),
        (jupytext.reads(TEXT.replace("Exercise 2", "Exercise 1"), "py:percent"), "the number 1"),
        pytest.param(
            jupytext.reads(TEXT.replace("x * x", "x + x"), "py:percent"),
            "fail their checks.\nExercise 2",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_faulty_key_is_refused_before_any_mark_is_written(tmp_path, grade, key, cause):
    with pytest.raises(SystemExit, match=cause):
        grade({"a": solved()}, key)
    assert not (tmp_path / "grades.csv").exists()


def test_marks_are_never_overwritten(tmp_path, grade, capsys):
    (tmp_path / "grades.csv").touch()
    with pytest.raises(SystemExit):
        grade({"a": solved()})
    assert "may hold your own marks" in capsys.readouterr().err


@pytest.mark.parametrize("script", chapters(), ids=lambda path: path.stem)
def test_every_chapter_is_a_key_and_its_blank_editions_hold_nothing(script, tmp_path):
    notebook = read(script.with_suffix(".ipynb"))
    for instructors in (notebook, editions.instructor(notebook, {"notation": "x.html"})):
        key = read_key(save(tmp_path / "key.ipynb", instructors))
        assert len(key.checks) == len(tagged(notebook, "check"))
        for edition in (editions.student, editions.download):
            cells = read_cells(save(tmp_path / "blank.ipynb", edition(notebook)), key.sections)
            assert not attempted(key, cells)
            assert words(key, cells) == {}
