"""What a run reads from outside. Each edit acts at one setting alone, which no replay covers."""

import importlib.util
import json
import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from toys import QUICK, Bowl, Descent

import lintrans as lt

pytestmark = pytest.mark.filterwarnings("error:stored runs")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GAIN", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", False)


def query(statement):
    with closing(sqlite3.connect("gain.db")) as database:
        return database.execute(statement).fetchone()


def write_text(gain):
    Path("gain.txt").write_text(str(gain))


def add_file(gain):
    os.makedirs("shards", exist_ok=True)
    Path("shards", str(gain)).touch()


@cache
def read_once():
    return int(Path("gain.txt").read_text())


def load_config():
    spec = importlib.util.spec_from_file_location("config", "config.py")
    spec.loader.exec_module(config := importlib.util.module_from_spec(spec))
    return config.gain


def write_config(gain):
    Path("config.py").write_text(f"gain = {gain}" + "\n" * gain)  # another size renews the bytecode
    load_config()


SOURCES = {
    "config.py": (write_config, load_config),
    "pathlib": (write_text, lambda: json.loads(Path("gain.txt").read_text())),
    "pandas": (write_text, lambda: pd.read_csv("gain.txt", header=None)[0][0]),
    "remembered": (lambda gain: (write_text(gain), read_once.cache_clear()), read_once),
    "large array": (
        lambda gain: np.save("gain.npy", np.r_[np.zeros(200_000), gain]),
        lambda: np.load("gain.npy", mmap_mode="r")[-1],
    ),
    "torch.load": (lambda gain: torch.save(gain, "gain.pt"), lambda: torch.load("gain.pt")),
    "sqlite": (
        lambda gain: query(f"pragma user_version={gain}"),
        lambda: query("pragma user_version")[0],
    ),
    "variable": (lambda gain: os.environ.update(GAIN=str(gain)), lambda: int(os.getenv("GAIN"))),
    "listing": (add_file, lambda: len([*Path("shards").glob("*")])),
    "flag file": (add_file, lambda: 1 + Path("shards/2").exists()),
}


def sweep(optimizer=Descent, **options):
    options = QUICK | {"clip": None, "store": "runs"} | options
    return lt.sweep(Bowl(), {"mine": optimizer}, [0.01, 0.1], [0], **options).squeeze()


def last_gain(read, **options):
    """What the last step at the lower rate was multiplied by."""

    class Late(Descent):
        steps = 0

        def direction(self, p):
            self.steps += 1
            is_last = (self.steps, self.param_groups[0]["lr"]) == (QUICK["steps"], 0.01)
            return p.grad * (float(read()) if is_last else 1)

    run = sweep(Late, **options).sel(lr=0.01)
    return float(1 - np.sqrt(run["mean_loss"] / run["loss"][-1])) / 0.01


@pytest.mark.parametrize(("write", "read"), SOURCES.values(), ids=SOURCES)
def test_runs_are_kept_until_what_they_read_changes(write, read, computed):
    write(1)
    assert last_gain(read) == last_gain(read) == pytest.approx(1)
    assert len(computed) == 2
    write(2)
    with pytest.warns(UserWarning, match="'mine' may rest on the .* which has changed"):
        assert last_gain(read) == pytest.approx(2)


def test_a_new_variable_counts_for_code_that_copies_the_environment(monkeypatch, computed):
    def read():
        return os.environ.copy().get("NEW_GAIN", 1)

    assert last_gain(read) == last_gain(read) == pytest.approx(1) and len(computed) == 2
    monkeypatch.setenv("NEW_GAIN", "2")
    with pytest.warns(UserWarning, match="may rest on the environment"):
        assert last_gain(read) == pytest.approx(2)


def test_a_file_that_is_remembered_from_before_the_runs_counts():
    def optimizer(params, lr):
        gain = read_once()
        return Descent(params, lr, gain if lr == 0.01 else 1)

    write, _ = SOURCES["remembered"]
    write(1)
    sweep(optimizer)
    write(2)
    with pytest.warns(UserWarning, match="the file gain.txt"):
        assert sweep(optimizer).identical(sweep(optimizer, store=None))


def test_a_file_that_only_the_measure_of_one_run_reads_counts():
    def measure(problem, run):
        is_slow = run.history["loss"][1] > 0.9 * run.history["loss"][0]
        return {"found": int(Path("gain.txt").read_text()) if is_slow else 0}

    write_text(1)
    sweep(measure=measure)
    write_text(2)
    with pytest.warns(UserWarning, match="the file gain.txt"):
        assert sweep(measure=measure)["found"].values.tolist() == [2, 0]


def test_a_file_that_is_edited_during_a_sweep_vouches_for_no_later_run():
    def measure(problem, run):
        found = int(Path("gain.txt").read_text())
        write_text(2)
        return {"found": found}

    write_text(1)
    assert sweep(measure=measure)["found"].values.tolist() == [1, 2]
    write_text(1)
    with pytest.warns(UserWarning, match="the file gain.txt"):
        sweep(measure=measure)


def test_logs_scratch_files_imports_and_other_variables_discard_nothing(monkeypatch, computed):
    monkeypatch.syspath_prepend(Path.cwd())

    def measure(problem, run):
        importlib.util.find_spec("an_optional_package")
        with open("log.txt", "a") as log:
            print(os.getenv("GAIN"), file=log)
        with tempfile.TemporaryDirectory() as folder:
            torch.save(run.model.state_dict(), f"{folder}/weights.pt")
            return {"tensors": len(torch.load(f"{folder}/weights.pt"))}

    sweep(measure=measure)
    write_text(2)
    sweep(measure=measure)
    assert len(computed) == 2


def test_the_store_holds_no_variables_value():
    os.environ["GAIN"] = "1.00000123"
    last_gain(lambda: os.environ["GAIN"])
    ((kind, name, _),) = json.loads(lt.load_runs("runs")[0].inputs)
    assert (kind, name) == ("variable", "GAIN")
    assert not any(b"00000123" in path.read_bytes() for path in Path("runs").iterdir())


@pytest.mark.parametrize("source", ["variable", "pathlib"])
def test_warm_workers_have_the_callers_environment_and_folder(source):
    write, read = SOURCES[source]
    write(1)
    assert last_gain(read, workers=2) == pytest.approx(1)
    write(2)
    with pytest.warns(UserWarning, match="has changed"):
        assert last_gain(read, workers=2) == pytest.approx(2)
