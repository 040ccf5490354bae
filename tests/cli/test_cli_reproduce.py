import dataclasses
from functools import partial

import numpy as np
import pytest
import xarray as xr

import lintrans as lt
from lintrans import studies
from lintrans.cli import main
from lintrans.cli.agreement import table_faults
from lintrans.studies import running
from lintrans.studies.definition import Experiment, Study
from lintrans.studies.tables import without_history
from lintrans.sweeps.plumbing import execution

REPRODUCE = ["reproduce", "--workers", "1", "--quiet"]


def toy_study(init_std=0.05, optimizer=lt.adam, factor=1.0):
    options = {"lrs": [0.03], "seeds": range(4), "steps": 10, "batch_size": 32, "eval_samples": 500}
    experiment = Experiment(lt.sweep, lt.Regression(init_std=init_std), {"A": optimizer}, **options)
    return Study(
        1,
        "A toy?",
        lambda: {"only": experiment},
        lambda results: {"runs": factor * without_history(results["only"])},
    )


@pytest.fixture
def catalogue(tmp_path, monkeypatch):
    """One toy study with shipped results. A test changes the study that today's code defines."""
    defined = {"toy": toy_study()}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(studies, "names", lambda: list(defined))
    monkeypatch.setattr(studies, "definition_of", defined.get)
    monkeypatch.setattr(studies, "RESULTS", tmp_path / "shipped")
    running.run(defined["toy"], studies.RESULTS / "toy", tmp_path / "theirs", 1, False)
    shipped = {path: path.read_bytes() for path in (studies.RESULTS / "toy").iterdir()}
    yield defined
    assert {path: path.read_bytes() for path in shipped} == shipped


def test_it_remakes_a_study_in_the_users_folder_and_resumes(
    catalogue, capsys, monkeypatch, tmp_path
):
    assert main([*REPRODUCE, "toy"]) == 0
    assert "toy: identical" in capsys.readouterr().out
    assert studies.load("toy", "reproduced")["runs"].sizes["seed"] == 4

    next((tmp_path / "reproduced" / "runs").iterdir()).unlink()
    jobs, run_group = [], execution.run_group
    monkeypatch.setattr(execution, "run_group", lambda new: jobs.extend(new) or run_group(new))
    assert main(REPRODUCE) == 0
    assert len(jobs) == 1


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ({"init_std": 0.050001}, 0, "agrees, though not to the digit"),
        ({"optimizer": partial(lt.adam, eps=1.0)}, 1, "A's first losses"),
        ({"factor": 5.0}, 1, "values of typical_loss are apart"),
    ],
)
def test_other_digits_agree_and_other_results_do_not(change, status, message, catalogue, capsys):
    catalogue["toy"] = toy_study(**change)
    assert main([*REPRODUCE, "toy"]) == status
    assert message in capsys.readouterr().out


def test_one_study_that_cannot_run_does_not_stop_the_rest(catalogue, capsys, tmp_path):
    def needs_an_extra():
        raise ModuleNotFoundError("No module named 'extra'")

    catalogue["second"] = catalogue["toy"]
    running.run(catalogue["second"], studies.RESULTS / "second", tmp_path / "theirs", 1, False)
    catalogue["toy"] = dataclasses.replace(catalogue["toy"], experiments=needs_an_extra)
    assert main(REPRODUCE) == 1
    printed = capsys.readouterr()
    assert "second: identical" in printed.out
    assert "toy: ModuleNotFoundError" in printed.err


def test_it_never_writes_over_the_shipped_results(catalogue, capsys):
    assert main([*REPRODUCE, "--out", "shipped"]) == 1
    assert "shipped results" in capsys.readouterr().err


def test_list_gives_the_recorded_time(capsys):
    assert main(["reproduce", "--list", "leaderboard"]) == 0
    row = capsys.readouterr().out.splitlines()[1].split()
    minutes = studies.record("leaderboard")["cpu_seconds"] / 60
    assert row[:3] == ["leaderboard", "15", f"{minutes:.1f}"]


def test_tables_are_compared_as_distributions_over_seeds():
    rng = np.random.default_rng(0)

    def tables(scale=1.0, cases=12, name="loss"):
        values = scale * rng.lognormal(sigma=0.3, size=(cases, 6))
        values[0] = np.inf
        return {"runs": xr.Dataset({name: (("case", "seed"), values)})}

    assert not any(table_faults(tables(), tables()) for _ in range(20))
    for wrong in (tables(4), tables(np.nan), tables(cases=11), tables(name="other"), {}):
        assert table_faults(wrong, tables())
