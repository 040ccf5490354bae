import ast
import csv
import io
import json
import re
import subprocess
import sys
import warnings
from functools import partial
from html.parser import HTMLParser

import pandas as pd
import pytest
import torch
import xarray as xr

import lintrans as lt
from lintrans.cli import main
from lintrans.sweeps.plumbing import read_table
from lintrans.sweeps.reporting.drawing import ReportFigure
from lintrans.sweeps.result import FILES, save

SMALL = "--steps 8 --batch-size 16 --seeds 2 --tuning-seeds 1 --lrs 0.01 0.1 --workers 1 --quiet"
SMALL += " --searches 2"
MY_FILE = """
import torch
from beside_my_file import MOMENTUM

class MyOptimizer(torch.optim.SGD):
    def __init__(self, params, lr):
        super().__init__(params, lr * 1, momentum=MOMENTUM)

class Line:
    def init(self, generator):
        return torch.nn.Linear(2, 1)

    def sample(self, size, generator):
        return torch.randn(size, 2, generator=generator)

    def losses(self, model, x):
        return (model(x)[:, 0] - x[:, 0]).square()

    def loss(self, model, x):
        return self.losses(model, x).mean()

class SecondOrder(torch.optim.SGD):
    def step(self, closure=None):
        assert self.param_groups[0]["params"][0].grad.requires_grad
        super().step()

def greek(params, lr, β=0.9):
    return torch.optim.SGD(params, lr, momentum=β)

def interrupted(params, lr):
    raise KeyboardInterrupt

def broken(params, lr):
    raise KeyError("first line\\nsecond line")

number = 3
Lionβ = 优化器 = MyOptimizer
SPACES = {"Adam": {"lr": (0.001, 0.1), "betas": [(0.5, 0.6), (0.7, 0.8)]}}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    (tmp_path / "my_file.py").write_text(MY_FILE, "utf-8")
    (tmp_path / "beside_my_file.py").write_text("MOMENTUM = 0.5")
    (tmp_path / "typo.py").write_text("def (")
    (tmp_path / "exits.py").write_text("raise SystemExit(0)")
    return tmp_path


@pytest.fixture
def no_figures(monkeypatch):
    """They are slow, and one test draws them."""
    monkeypatch.setattr(
        "lintrans.sweeps.reporting.figure.draw", lambda summary: ReportFigure((1, 1))
    )


def command(words):
    try:
        return main(words.split())
    except SystemExit as stop:
        return stop.code


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


def test_compare_prints_the_table_and_writes_data_csv_and_report(folder, capsys):
    words = f"compare torch.optim:RMSprop my_file.py:MyOptimizer --setting 2 --out DIR {SMALL}"
    assert command(words) == 0
    names = ["SGD", "Adam", "RMSprop", "MyOptimizer"]
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:5]] == names

    table, runs = pd.read_csv("DIR/table.csv", index_col=0), xr.load_dataset("DIR/results.nc")
    assert list(table.index) == names
    assert table.loc["Adam", "ratio"] == 1
    rate = table.loc["RMSprop", "lr"]
    run = lt.train(lt.setting(2).problem, torch.optim.RMSprop, rate, steps=8, batch_size=16, seed=1)
    found = runs["loss"].sel(optimizer="RMSprop", seed=1)
    assert found.values == pytest.approx(run.history["loss"].values, rel=1e-4)
    assert json.loads(runs.settings)["tuning_seeds"] == [1000]
    assert "score" in xr.load_dataset("DIR/tuning.nc")

    assert table.loc["Adam", "definition"] == "lintrans.adam(betas=(0.9, 0.9), eps=1e-08)"
    assert "{MyOptimizer} &" in (folder / "DIR/table.tex").read_text("utf-8")
    assert (folder / "DIR/figure.pdf").read_bytes().startswith(b"%PDF")

    page = Page((folder / "DIR/report.html").read_text("utf-8"))
    assert "img" in page.tags
    assert all(address.startswith("data:") for address in page.addresses)
    assert f"{table.loc['MyOptimizer', 'typical_loss']:.3g}" in page.text


def test_own_problem_a_name_that_is_taken_and_an_edited_file(folder, no_figures):
    words = f"compare torch.optim:Adam my_file.py:MyOptimizer --problem my_file.py:Line {SMALL}"
    tables = []
    for source in (MY_FILE, MY_FILE.replace("lr * 1", "lr / 7")):
        (folder / "my_file.py").write_text(source, "utf-8")
        assert command(words) == 0
        tables.append(pd.read_csv("comparison/table.csv", index_col=0)["typical_loss"])
    assert list(tables[0].index) == ["SGD", "Adam", "torch.optim:Adam", "MyOptimizer"]
    assert tables[0]["MyOptimizer"] != tables[1]["MyOptimizer"]


def test_a_joint_search_under_a_schedule_trains_what_it_reports(no_figures, capsys):
    small = SMALL.replace("--lrs 0.01 0.1", "--trials 3 --schedule linear --warmup 2")
    assert command(f"compare --spaces my_file.py:SPACES {small}") == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "SGD searched lr*clip from 0.001 to 1; clip from 1e-05 to 1." in printed
    assert "batch size 16, schedule linear after a warm-up of 2" in printed
    assert "For a speed-up, give shorter lengths" in printed

    runs = xr.load_dataset("comparison/results.nc").sel(seed=1)
    options = {"steps": 8, "batch_size": 16, "seed": 1, "schedule": lt.Schedule(8, 2, "linear")}
    adam, sgd = runs.sel(optimizer="Adam"), runs.sel(optimizer="SGD")
    for found, optimizer, clip in (
        (adam, partial(lt.adam, betas=ast.literal_eval(adam["betas"].item())), 1.0),
        (sgd, lt.sgd, sgd["clip"].item()),
    ):
        run = lt.train(lt.Regression(), optimizer, found["lr"].item(), clip=clip, **options)
        assert found["loss"].values == pytest.approx(run.history["loss"].values, rel=1e-4)


def test_the_training_flags_reach_the_runs(no_figures):
    words = f"compare my_file.py:SecondOrder --problem my_file.py:Line {SMALL}"
    assert command(words) == 1
    assert command(f"{words} --create-graph --no-shortcuts") == 0
    assert json.loads(xr.load_dataset("comparison/results.nc").settings)["shortcuts"] is False


def test_a_console_that_lacks_a_letter_still_gets_the_table(no_figures, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    assert command(f"compare my_file.py:Lionβ --out Ωut {SMALL}") == 0
    assert rb"Lion\u03b2" in console.buffer.getvalue()
    assert "Lionβ" in pd.read_csv("Ωut/table.csv", index_col=0).index


def test_names_stay_text_in_html_and_in_a_spreadsheet(folder):
    names = ["<script>a()</script>", '=1+1,"x"', "@A", "-1", "007", r"_$\oops$ & é", "x" * 90]
    options = {"steps": 2, "batch_size": 4, "eval_samples": 10, "workers": 1, "widen": 0}
    optimizers = dict.fromkeys(names, lt.sgd)
    result = lt.compare(
        lt.Regression(), optimizers, lrs=[0.1, 1], refine=0, tuning_seeds=[9], seeds=[0], **options
    )
    save(result, folder)
    page = Page((folder / "report.html").read_text("utf-8"))
    assert "script" not in page.tags
    assert set(names) <= set(page.text)
    with open("table.csv", encoding="utf-8-sig", newline="") as file:
        cells = [row["optimizer"] for row in csv.DictReader(file)]
    assert cells == [*(f"'{name}" for name in names[:-1]), names[-1]]


def test_out_replaces_only_what_the_command_wrote(folder, no_figures, capsys):
    own = folder / "table.tex"
    own.write_text("mine")
    assert command(f"compare --out . {SMALL}") == 1
    assert "--out '.' holds your own table.tex" in capsys.readouterr().err
    assert own.read_text() == "mine" and not (folder / "runs").exists()

    own.unlink()
    assert command(f"compare --out . {SMALL}") == command(f"compare --out . {SMALL}") == 0
    own.write_text("edited")
    assert command(f"compare --out . {SMALL}") == 1
    assert own.read_text() == "edited"


def test_a_folder_that_the_command_made_is_its_own_even_without_a_record(folder, no_figures):
    assert command(f"compare {SMALL}") == 0
    (folder / "comparison/table.tex").write_text("damaged")
    assert command(f"compare {SMALL}") == 0
    assert "booktabs" in (folder / "comparison/table.tex").read_text("utf-8")
    for newer in (".lintrans", "searches.nc"):
        (folder / "comparison" / newer).unlink()
    assert command(f"compare {SMALL}") == 0


def test_a_file_that_cannot_be_written_does_not_cost_the_others(folder, no_figures, capsys):
    assert command("compare --steps 0") == 1  # it makes the folder
    (folder / "comparison/results.nc").mkdir()
    assert command(f"compare {SMALL}") == 1
    assert "every file was written except results.nc" in capsys.readouterr().err
    assert all((folder / "comparison" / name).is_file() for name in FILES[1:])


def test_a_setting_with_a_greek_name_reaches_every_file(folder, no_figures):
    small = SMALL.replace("--lrs 0.01 0.1", "--trials 2")
    spaces = "{'greek':{'lr':[0.1],'β':[0.5,0.9]}}"
    assert command(f"compare my_file.py:greek --spaces {spaces} {small}") == 0
    chosen = pd.read_csv("comparison/table.csv", index_col=0).loc["greek", "β"]
    assert read_table(folder / "comparison/results.nc")["β"].sel(optimizer="greek") == chosen
    assert r"$\beta$" in (folder / "comparison/table.tex").read_text("utf-8")


def test_a_chinese_name_gives_one_warning(capsys):
    with warnings.catch_warnings(action="always"):
        assert command(f"compare my_file.py:优化器 {SMALL}") == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("lintrans: warning: the figure's font lacks")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "required"),
        ("compre", "invalid choice"),
        ("compare RMSprop", "must be MODULE:NAME"),
        ("compare torch.optim:RMSProp", "torch.optim has no RMSProp"),
        ("compare absent:X", "No module named 'absent'"),
        ("compare absent.py:X", "no file absent.py"),
        ("compare typo.py:X", "SyntaxError"),
        ("compare exits.py:X", "could not be loaded"),
        ("compare my_file.py:number", "must be a class or function"),
        ("compare --problem my_file.py:number", "problem must have"),
        (f"compare my_file.py:broken {SMALL}", "'broken'.*first line"),
        ("compare --setting 4", "setting"),
        ("compare --steps 0", "steps"),
        ("compare --steps many", "--steps"),
        ("compare --seeds 0", "--seeds"),
        ("compare --seeds 10000000 --steps 1", "seeds must hold at most"),
        ("compare --tuning-seeds 10000000", "seeds must hold at most"),
        ("compare --warmup 2000", "warmup must be below steps"),
        ("compare --trials 0", "trials"),
        ("compare --trials 1000000000", "trials must be at most"),
        ("compare --trials 4 --lrs 1 2", "--lrs cannot go with"),
        ("compare --search-seed 1", "needs --trials"),
        ("compare --spaces spaces.json", "takes FILE.py:NAME"),
        ("compare --spaces my_file.py:number", "must be a dict"),
        ("compare --spaces {Adam:1}", "not a dict of plain values"),
        ("compare --spaces {'adam':{}}", "did you mean 'Adam'"),
        ("compare --spaces {'Adam':{'lr':(1,0.1)}}", "must be below"),
        ("compare --spaces {'Adam':{'lr':(0.1,1),'beta':[0.9]}}", "beta"),
        ("compare --out my_file.py", "--out 'my_file.py' cannot be written"),
        ("reproduce leaderbord", "did you mean 'leaderboard'"),
    ],
)
def test_an_error_is_one_line_and_a_failing_status(words, message, capsys):
    assert command(words) not in (0, None)
    (line,) = capsys.readouterr().err.splitlines()
    assert re.match(f"lintrans: error: .*{message}", line)


def test_ctrl_c_says_how_to_go_on(capsys):
    assert command(f"compare my_file.py:interrupted {SMALL}") == 130
    assert "the same command does the rest" in capsys.readouterr().err


def test_debug_shows_the_exception():
    with pytest.raises(ValueError, match="SyntaxError"):
        command("compare typo.py:X --debug")


def test_a_progress_bar_shows_unless_quiet(monkeypatch, capsys, no_figures):
    monkeypatch.setattr("lintrans._progress.DELAY_SECONDS", 0)
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    command(f"compare {SMALL} --out one")
    assert capsys.readouterr().err == ""
    command(f"compare {SMALL.replace('--quiet', '')} --out two")
    assert "compare" in capsys.readouterr().err


@pytest.mark.parametrize("words", ["--help", "compare --help", "reproduce --help"])
def test_help(words, capsys):
    assert command(words) == 0
    assert capsys.readouterr().out.startswith("usage: lintrans")


def test_version_from_a_real_process():
    done = subprocess.run([sys.executable, "-m", "lintrans", "--version"], capture_output=True)
    assert (done.returncode, done.stdout.decode().strip()) == (0, f"lintrans {lt.__version__}")
