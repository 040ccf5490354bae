"""`lintrans benchmark`, on a small protocol whose baselines are made as the study makes them."""

import csv
import itertools
import os
import re
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import lintrans as lt
from lintrans import studies
from lintrans.benchmarking import protocol
from lintrans.benchmarking.entry import offer
from lintrans.benchmarking.standing import Standing
from lintrans.cli import main
from lintrans.statistics import Interval

MY_FILE = """
import torch

class Mine(torch.optim.SGD):
    def __init__(self, params, lr, beta=0.5):
        super().__init__(params, lr * 1, momentum=beta)

class Divides(torch.optim.SGD):
    def step(self):
        self.param_groups[0]["params"][0].data /= 0

class Raises(torch.optim.SGD):
    def step(self):
        raise KeyError("first line\\nsecond line")

number = 3
"""
TRIALS, SEEDS = 6, 6
AGREEMENT = xr.Dataset(
    {
        "low": ("size", [np.nan, 1, 2]),
        "high": ("size", [np.nan, 2, np.inf]),
        "right": ("size", [0, 5, 11]),
        "total": ("size", [4, 9, 12]),
        "right_unseen": ("size", [0, 2, 7]),
        "total_unseen": ("size", [3, 5, 8]),
    },
    {"size": ["not called", "small", "large"]},
)


class Plane:
    """Least squares, with a hidden matrix and weights that are not matrices."""

    def init(self, generator):
        return torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1))

    def sample(self, size, generator):
        return torch.randn(size, 3, generator=generator)

    def losses(self, model, x):
        return (model(x[:, :2])[:, 0] - 2 * x[:, 0] - 0.05 * x[:, 2]).square()

    def loss(self, model, x):
        return self.losses(model, x).mean()


BUDGET = {"trials": TRIALS, "tuning_seeds": [1000], "seeds": range(SEEDS), "eval_samples": 50}
TASKS = {"plane": protocol.task(Plane(), steps=12, batch_size=16, **BUDGET)}
BASELINES = {"Adam": lt.adam, "SGD": lt.sgd, "Still": lambda params, lr: lt.sgd(params, 1e-9 * lr)}
ALONE = {"workers": 1, "progress": False}


@pytest.fixture(scope="module")
def stored():
    spaces = {name: protocol.default_space(optimizer) for name, optimizer in BASELINES.items()}
    task = TASKS["plane"]
    result = lt.compare(task.problem, BASELINES, spaces=spaces, **task.arguments, **ALONE)
    return protocol.tables({"plane": result}) | {"agreement": AGREEMENT}


@pytest.fixture(autouse=True)
def folder(stored, tmp_path, monkeypatch):
    monkeypatch.setattr(protocol, "TASKS", TASKS)
    monkeypatch.setattr(protocol, "SPEED_TASK", "plane")
    monkeypatch.setattr(studies, "load", lambda name: stored)
    monkeypatch.setattr("lintrans.sweeps.tuning.RESAMPLED_SEARCHES", 10)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    # As Notepad saves it.
    (tmp_path / "my_file.py").write_bytes(MY_FILE.replace("\n", "\r\n").encode("utf-8-sig"))
    return tmp_path


@pytest.fixture
def no_page(monkeypatch):
    monkeypatch.setattr("lintrans.benchmarking.figures.draw", lambda *arguments: [])


def command(*words):
    return main(["benchmark", *words, "--workers", "1"])


def test_a_baseline_gets_its_stored_row_under_a_name_of_its_own():
    result = lt.benchmark(lt.sgd, **ALONE)
    table = result.to_pandas().drop(columns="ties").loc[["SGD", "sgd (yours)"], :"plane_score"]
    assert table.iloc[0].equals(table.iloc[1])
    assert "SGD" in result.ties and "Still" not in result.ties
    assert "budget was the same" in result.budget


def offered(optimizer, **space):
    return offer("mine", optimizer, protocol.task(Plane(), 500, 16), space, False)


def test_a_slow_third_beta_spans_a_tenth_of_the_run():
    def three(params, lr, betas=(0.9, 0.999, 0.9999)): ...

    entry = offered(three)
    assert entry.space["betas"] == [(first, 0.95, 0.98) for first in (0.8, 0.9, 0.95)]
    assert "since 0.9999 is too slow" in entry.notes[1]
    quick = offered(partial(three, betas=[0.98, 0.92, 0.99]))
    assert (quick.space["betas"][0], quick.notes) == ((0.8, 0.92, 0.99), ())


def test_a_weight_decay_that_the_baselines_lack_is_named():
    assert "weight_decay=0.01" in offered(torch.optim.AdamW).notes[0]
    assert "weight_decay" not in str(offered(torch.optim.AdamW, weight_decay=[0.0]).notes)
    assert "weight_decay" not in str(offered(torch.optim.Adam).notes)


def test_a_slow_second_beta_becomes_the_baselines_unless_the_user_sets_it():
    def slow(params, lr, decay=0.999): ...

    entry = offered(torch.optim.Adam)
    assert entry.space == protocol.default_space(partial(lt.adam, betas=(0.9, 0.95)))
    assert "since 0.999 is too slow" in entry.notes[0]
    own = offered(torch.optim.Adam, betas=[(0.9, 0.999)])
    assert (own.space["betas"], own.notes) == ([(0.9, 0.999)], ())
    assert "decay=0.999 was not tuned" in offered(slow).notes[0]
    assert offered(slow, decay=[0.9]).notes == ()


def test_the_command_writes_a_table_and_a_page_in_which_a_name_stays_text(folder, capsys):
    name = '=1+1,"<script>$\\oops$'
    space = "{'beta': [0.3, 0.6], 'lr': (0.01, 0.3)}"
    assert command("my_file.py:Mine", "--name", name, "--space", space, "--trials", "3") == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "differed from the baselines'. Trials: 3, against each baseline's 6" in printed
    assert "Its space was your own" in printed and "beta 0.3 or 0.6" in printed

    with open("benchmark/table.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert next(iter(rows[0])) == "optimizer"
    assert {row["optimizer"] for row in rows} == {*BASELINES, f"'{name}"}
    assert (np.diff([float(row["ratio"]) for row in rows]) > 0).all()
    assert [rows[-1][key] for key in ("optimizer", "place", "yours_is")] == ["Still", "4", "better"]
    assert (float(rows[-1]["verdict_right"]), rows[-1]["working_lr_factor"]) == (11, "")

    page = (folder / "benchmark/report.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 3
    assert "it got 9 right, got 4 wrong and did not call 3" in page and ">11 of 12<" in page


def test_ctrl_c_keeps_the_runs_and_an_edit_does_not(folder, no_page, monkeypatch):
    def interrupted(*arguments, write=os.replace):
        write(*arguments)
        if len(list(folder.glob("benchmark/runs/*.nc"))) == 4:
            raise KeyboardInterrupt

    words = ["my_file.py:Mine", "--space", "{'lr': (0.01, 0.3)}"]
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", interrupted)
        assert command(*words) == 130
    kept = {path: path.read_bytes() for path in folder.glob("benchmark/runs/*.nc")}
    assert command(*words) == 0
    assert len(kept) == 4 and all(path.read_bytes() == kept[path] for path in kept)

    before = pd.read_csv("benchmark/table.csv", index_col=0)["ratio"]
    (folder / "my_file.py").write_text(MY_FILE.replace("lr * 1", "lr / 7"), "utf-8")
    assert command(*words) == 0
    assert pd.read_csv("benchmark/table.csv", index_col=0)["ratio"]["Mine"] != before["Mine"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("Mine", "must be MODULE:NAME"),
        ("my_file.py:Mien", "my_file.py has no Mien"),
        ("my_file.py:number", "must be a class or function"),
        ("my_file.py:Raises", "'Raises'.*KeyError.*first line"),
        ("my_file.py:Divides", "Divides diverges within 12 steps, even at .* 1e-09"),
        ("my_file.py:Mine --out my_file.py", "--out 'my_file.py' cannot be written"),
        ("my_file.py:Mine --trials 0", "trials must be at least 1"),
        ("my_file.py:Mine --trials 1000000000", "trials must be at most"),
        ("my_file.py:Mine --name=", "name must be some printable text"),
        ("my_file.py:Mine --space my_file.py:number", "--space must be a dict"),
        ("my_file.py:Mine --space {'lr':0.1}", r"space\['lr'\] must be a range"),
        ("my_file.py:Mine --space {'bta':[0.1]}", "space has bta"),
        ("my_file.py:Mine --space {'steps':[99]}", "steps cannot be in space"),
        ("my_file.py:Mine --space {'batch_size':[99]}", "batch_size cannot be in space"),
    ],
)
def test_an_error_is_one_line_before_any_long_work(words, message, folder, capsys):
    assert command(*words.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert re.match(f"lintrans: error: .*{message}", line)
    assert not list(folder.glob("benchmark/runs/*"))


class SecondOrder(torch.optim.SGD):
    def step(self, closure=None):
        weight = self.param_groups[0]["params"][0]
        torch.autograd.grad(weight.grad.sum(), weight)
        super().step()


class Asserts(torch.optim.SGD):
    def step(self):
        assert self.param_groups[0]["params"][0].grad.requires_grad
        super().step()


class NeedsClosure(torch.optim.SGD):
    def __init__(self, model, lr):
        super().__init__(model.parameters(), lr)

    def step(self, closure):
        closure()
        super().step()


def only_matrices(params, lr):
    if any(weight.ndim != 2 for weight in params):
        raise ValueError("only 2-D weights")
    return lt.sgd(params, lr)


class OwnRate(torch.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    def step(self):
        for weight in self.param_groups[0]["params"]:
            weight.data -= self.defaults["lr"] * weight.grad


class NoRate(OwnRate):
    def __init__(self, params):
        super().__init__(params, 0.2)
        del self.param_groups[0]["lr"]


@pytest.mark.parametrize(
    ("optimizer", "said"),
    [
        (NeedsClosure, "Trials: 2"),
        (SecondOrder, "fails without the gradient's graph"),
        (Asserts, "fails without the gradient's graph"),
        (only_matrices, "hidden matrices only"),
        (OwnRate, "the same without the schedule"),
        (NoRate, "Trials: 1.*did not share their schedule.*takes no learning rate.*no schedule"),
    ],
)
def test_an_unusual_optimizer_learns_and_the_report_says_what_was_allowed(optimizer, said):
    result = lt.benchmark(optimizer, trials=2, space={"lr": (0.1, 0.3)}, **ALONE)
    assert result.to_pandas().loc["Still", "yours_is"] == "better"
    assert re.search(said, " ".join(repr(result).split()))


class TwoAtMost(torch.optim.SGD):
    """It would run on the hidden matrix alone, but no weight's shape is at fault."""

    def step(self):
        if len(self.param_groups[0]["params"]) > 2:
            raise IndexError("its own bug")
        super().step()


class OneShape(torch.optim.SGD):
    def step(self):
        if len({weight.shape for weight in self.param_groups[0]["params"]}) > 1:
            raise IndexError("its own bug")
        super().step()


class FailsAtFirst(torch.optim.SGD):
    """Any allowance would seem to mend it."""

    calls = itertools.count()

    def step(self):
        if next(self.calls) < 3:
            raise IndexError("its own bug")
        super().step()


class CallsBackward(torch.optim.SGD):
    def step(self, closure):
        closure().backward()
        super().step()


def test_a_second_backward_is_refused_and_not_given_a_graph():
    with pytest.raises(ValueError, match="must not call backward"):
        lt.benchmark(CallsBackward, trials=2, **ALONE)


def rate_by_another_name(params, alpha):
    raise TypeError("its own bug")


@pytest.mark.parametrize("optimizer", [TwoAtMost, OneShape, FailsAtFirst, rate_by_another_name])
def test_a_crash_with_another_cause_earns_no_allowance(optimizer):
    with pytest.raises((TypeError, ValueError), match="its own bug"):
        lt.benchmark(optimizer, trials=2, **ALONE)


def test_saving_never_replaces_a_users_file(folder, no_page):
    result = lt.benchmark(lt.sgd, trials=1, **ALONE)
    (folder / "table.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"holds your own table\.csv"):
        result.save(".")
    with pytest.raises(ValueError, match=r"holds your own table\.csv"):
        lt.benchmark(lt.sgd, out=folder, **ALONE)
    assert (folder / "table.csv").read_text() == "mine" and not (folder / "runs").exists()


def test_a_range_is_not_moved_to_rates_that_the_optimizer_refuses():
    def picky(params, lr):
        if lr > 1:
            raise ValueError("too high")
        return lt.adam(params, 1e-3 * lr)

    result = lt.benchmark(picky, **ALONE)
    tried = result.comparisons["plane"].tuning["lr"]
    assert result.comparisons["plane"].rates["picky"] == tried.max() <= 1
    assert "budget was the same" in result.budget and "too high" not in str(result.notes)


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_a_learning_rate_far_outside_the_range_is_found(scale):
    result = lt.benchmark(lambda params, lr: lt.adam(params, scale * lr), **ALONE)
    assert 0.03 < scale * result.to_pandas().loc["Yours", "plane_lr"] < 3
    assert "differed from the baselines'. The search ended at an edge" in result.budget


def test_one_that_diverges_late_comes_last_and_says_so(folder, monkeypatch):
    class Late(torch.optim.SGD):
        count = 0

        def step(self):
            self.count += 1
            self.param_groups[0]["params"][0].data /= self.count < 5

    monkeypatch.setattr("lintrans.benchmarking.entry.SHORT_STEPS", 2)
    result = lt.benchmark(Late, trials=2, out="out", **ALONE)
    assert (result.place, result.speed_up.estimate, result.ties) == (4, 0, [])
    assert "diverged in 6 of its 6" in (folder / "out/report.html").read_text("utf-8")


def test_one_bar_counts_every_run(monkeypatch, capsys):
    monkeypatch.setattr("lintrans._progress.DELAY_SECONDS", 0)
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    counts = []
    monkeypatch.setattr("tqdm.std.tqdm.update", lambda bar, n: counts.append(n * (not bar.disable)))
    lt.benchmark(partial(lt.adam, eps=1e-6), trials=2, workers=1)
    assert sum(counts) == 2 + SEEDS and f"0/{2 + SEEDS}" in capsys.readouterr().err


def test_places_ties_and_records_of_scores_made_by_hand(stored):
    scores = {"Adam": [2] * 6, "SGD": [1, 1, 1, 3, 3, 4], "Still": [0.5] * 6}
    runs = stored["runs"].sel(optimizer=list(scores))
    runs = runs.assign(score=runs["score"].copy(data=[list(scores.values())]))
    standing = Standing(runs, stored["tuning"], AGREEMENT)
    assert standing.table["place"].to_dict() == {"Still": 1, "Adam": 2, "SGD": 2}
    assert standing.table["ties"].to_dict() == {"Still": "", "Adam": "SGD", "SGD": "Adam"}
    assert standing.ratios["Adam", "Still"] == (4, 4, 4)
    sizes = {0.1: "large", 0.6: "small", 2: "small", 2.1: "large", np.inf: "large", 1: ""}
    assert {r: standing.track_record(Interval(r, r, r)).size for r in sizes} == sizes
