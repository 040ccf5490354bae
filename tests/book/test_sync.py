import os
import shutil
from pathlib import Path

import nbformat
import pytest
from jupytext import TextFileContentsManager

from tools import sync
from tools.notebooks import chapters, code_digest, digest, has_run, read


@pytest.fixture
def pair(tmp_path):
    script = tmp_path / "01_toy.py"
    script.write_text(
        '# %% [markdown]\n# # Title\n\n# %% tags=["parameters"]\nx = 1\n\n# %%\nx + 1\n'
    )
    sync.sync(script)
    paired = script.with_suffix(".ipynb")
    notebook = read(paired)
    output = nbformat.v4.new_output("stream", text="2")
    notebook.cells[1].update(execution_count=1)
    notebook.cells[2].update(outputs=[output], execution_count=2)
    notebook.metadata["code_run"] = code_digest(notebook)
    nbformat.write(notebook, paired)
    assert sync.edited(script) is None
    return script, paired


def edit(path, old, new):
    """The edited file is made to look the older one, which fools a sync that trusts times."""
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, (0, 0))


@pytest.mark.parametrize("side", [0, 1])
def test_an_edit_on_either_side_reaches_the_other_and_outputs_survive(pair, side):
    edit(pair[side], "x = 1", "x = 7")
    assert sync.edited(pair[0]) == ("py", "ipynb")[side]
    sync.sync(pair[0])
    assert sync.edited(pair[0]) is None
    assert [read(path).cells[1].source for path in pair] == ["x = 7", "x = 7"]
    assert read(pair[1]).cells[2].outputs[0].text == "2"


@pytest.mark.parametrize("sides", [[0], [1], [0, 1]], ids=["py", "ipynb", "both alike"])
def test_an_edit_of_code_outdates_the_outputs_and_one_of_prose_does_not(pair, sides):
    for old, new, is_current in [("Title", "Heading", True), ("x + 1", "x + 5", False)]:
        for side in sides:
            edit(pair[side], old, new)
        sync.sync(pair[0])
        assert has_run(read(pair[1])) == is_current
    assert len(sides) == 2 or read(pair[1]).cells[2].outputs == []


def test_a_deleted_cell_outdates_the_outputs(pair):
    edit(pair[0], '# %% tags=["parameters"]\nx = 1\n\n', "")
    assert "Its code changed" in sync.sync(pair[0])


def test_a_changed_tag_is_an_edit(pair):
    edit(pair[0], "parameters", "solution")
    assert sync.edited(pair[0]) == "py"


@pytest.mark.parametrize(("keep", "kept", "lost"), [("py", 7, 8), ("ipynb", 8, 7)])
def test_edits_on_both_sides_are_refused_and_then_backed_up(pair, tmp_path, keep, kept, lost):
    edit(pair[0], "x = 1", "x = 7")
    edit(pair[1], "x = 1", "x = 8")
    before = [path.read_bytes() for path in pair]
    with pytest.raises(sync.ConflictError):
        sync.sync(pair[0])
    assert [path.read_bytes() for path in pair] == before

    sync.sync(pair[0], keep, tmp_path / "backups")
    assert {read(path).cells[1].source for path in pair} == {f"x = {kept}"}
    [backup] = (tmp_path / "backups").iterdir()
    assert f"x = {lost}" in backup.read_text()


def opened(path):
    manager = TextFileContentsManager(root_dir=str(path.parent))
    manager.notary.db_file, manager.notary.secret = ":memory:", b"test"
    return manager.get(path.name)["content"]


@pytest.mark.parametrize(
    "addition", ["\n\n# %%\ny = 2\n", "\n\n\n", "\n# %%\ndef f(): ...\n# %%\n1\n"]
)
def test_jupyter_opens_a_script_that_was_edited_and_synced(pair, addition):
    script, paired = pair
    edit(script, "x + 1\n", f"x + 1\n{addition}")
    sync.sync(script)
    assert digest(opened(paired)) == digest(read(script))
    assert opened(paired).cells[2].outputs[0].text == "2"


def test_jupyter_opens_a_chapter_whose_notebook_git_wrote_last(tmp_path):
    script = Path(shutil.copy(chapters()[0], tmp_path))
    sync.sync(script)
    os.utime(script, (0, 0))
    assert digest(opened(script.with_suffix(".ipynb"))) == digest(read(script))
