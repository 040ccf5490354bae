"""A study's script stands alone, and its results keep."""

import ast
import shutil

import numpy as np
import pytest
import xarray as xr

import lintrans as lt
from lintrans import studies
from tools import surface
from tools.notebooks import ROOT

SCRIPTS = sorted((ROOT / "book" / "studies").glob("*.py"))
DOCUMENTED = set(surface.documented())


def undocumented(source):
    """The package's names that a script uses and the API page lacks, and any sibling's."""
    tree, addresses = ast.parse(source), {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            addresses |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            home = "." * node.level + (node.module or "")
            addresses |= {a.asname or a.name: f"{home}.{a.name}" for a in node.names}
    modules = {address.rpartition(".")[0] for address in DOCUMENTED}
    used = set(addresses.values())
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and addresses.get(ast.unparse(node.value)) in modules:
            used.add(f"{addresses[ast.unparse(node.value)]}.{node.attr}")
    ours = {"", "lintrans", "book", "tools", *(script.stem for script in SCRIPTS)}
    return {name for name in used if name.split(".")[0] in ours} - DOCUMENTED - modules


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_script_uses_only_documented_names(script):
    assert undocumented(script.read_bytes()) == set()


@pytest.mark.parametrize(
    "source",
    [
        "from lintrans._random import stream",
        "from lintrans.gradients import flatten",
        "import lintrans as lt; lt.sweeps.design",
        "from lintrans import studies; studies.RESULTS",
        "from depth import OPTIMIZERS",
        "from . import depth",
    ],
)
def test_that_check_can_fail(source):
    assert len(undocumented(source)) == 1


def test_every_shipped_study_has_its_script_and_they_stay_small():
    assert set(studies.names()) <= {script.stem for script in SCRIPTS}
    assert all(table.data_vars for name in studies.names() for table in studies.load(name).values())
    assert sum(path.stat().st_size for path in studies.RESULTS.rglob("*.*")) < 8e6


@pytest.mark.parametrize(
    ("folder", "seconds"),
    [("first_edition/mlp_task", 1196), ("second_edition/what_it_learns", 156)],
)
def test_an_earlier_editions_results_open_whole_under_any_name(folder, seconds, tmp_path):
    kept = shutil.copytree(ROOT / "tests" / "data" / "studies" / folder, tmp_path / "dropped")
    assert studies.record("dropped", tmp_path)["cpu_seconds"] == seconds
    plainly = xr.load_dataset(kept / "runs.nc", engine="scipy")
    xr.testing.assert_equal(studies.load("dropped", tmp_path)["runs"], plainly)
    with pytest.raises(ValueError, match="must be one of 'dropped'"):
        studies.load("depth", tmp_path)


def test_a_lab_makes_the_users_own_call_and_records_it(tmp_path):
    lab, optimizers = studies.Lab(workers=1), {"Adam": lt.adam}
    options = {"seeds": [3], "steps": 12, "batch_size": 16, "eval_samples": 100}
    runs = lab.sweep("only", lt.Regression(), optimizers, [0.01], **options)
    assert runs.equals(lt.sweep(lt.Regression(), optimizers, [0.01], **options))
    with pytest.raises(ValueError, match="'only'"):
        lab.sweep("only", lt.Regression(), optimizers, [0.1])
    assert lab.size("draws", 1000, toy=10) == 1000
    lab.save({"runs": runs}, tmp_path / "mine")
    record = studies.record("mine", tmp_path)
    settings = record["experiments"]["only"]["settings"]
    assert (settings["steps"], settings["clip"], record["sizes"]) == (12, 1.0, {"draws": 1000})


def test_saving_replaces_a_studys_tables_only_once_all_are_written(tmp_path):
    squares = xr.Dataset({"square": ("n", np.arange(3) ** 2.0)})
    studies.Lab().save({"old": squares}, tmp_path / "mine")
    for wrong in (squares, {"old": -squares, "no/such/folder": squares}):
        with pytest.raises((TypeError, OSError)):
            studies.Lab().save(wrong, tmp_path / "mine")
        assert studies.load("mine", tmp_path)["old"].equals(squares)
    studies.Lab().save({"new": squares}, tmp_path / "mine")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["mine", "new.nc", "record.json"]
