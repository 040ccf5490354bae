import itertools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import lintrans as lt
from lintrans import _checks

NAN = float("nan")


@pytest.mark.parametrize(
    "arguments",
    [
        {"layers": 0},
        {"layers": 2.5},
        {"layers": True},
        {"layers": 10**10},
        {"dim": -1},
        {"dim": 10**6},
        {"context": 0},
        {"context": 10**12, "covariates": "sphere"},
        {"heads": 0},
        {"covariates": "gausian"},
        {"covariates": np.ones((4, 3))},
        {"covariates": np.full((4, 5), NAN)},
        {"covariates": np.zeros((4, 5))},
        {"covariates": [["a"] * 5]},
        {"covariates": None},
        {"gamma_shape": 0},
        {"variance": -1},
        {"variance": 1, "covariance": np.eye(5)},
        {"covariance": np.ones((5, 5))},
        {"covariance": -np.eye(5)},
        {"covariance": np.triu(np.ones((5, 5)))},
        {"covariance": np.eye(4)},
        {"noise": -0.1},
        {"teacher": "relu"},
        {"weights": "dense"},
        {"query_key": "split"},
        {"attention": "sofmax"},
        {"mlp": 0},
        {"init_std": NAN},
    ],
    ids=lambda arguments: "-".join(arguments),
)
def test_a_bad_problem_names_its_argument(arguments):
    with pytest.raises((ValueError, TypeError), match=next(iter(arguments))):
        lt.Regression(**arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        {"lr": NAN},
        {"lr": 0},
        {"lr": "0.1"},
        {"steps": 0},
        {"steps": 10**13},
        {"batch_size": 0},
        {"batch_size": 10**11},
        {"clip": -1},
        {"clip_mode": "global"},
        {"schedule": "cosine"},
        {"schedule": lambda step: NAN},
        {"seed": -1},
        {"seed": 0.5},
        {"snapshots": [11]},
        {"snapshots": 5},
        {"snapshots": range(10**12)},
        {"snapshots": itertools.repeat(0)},
        {"snapshots": np.broadcast_to(0, 10**11)},
        {"nonfinite": "ignore"},
        {"dtype": torch.float16},
        {"device": "gpu"},
        {"optimizer": "adam"},
        {"optimizer": lambda params, lr: None},
        {"problem": lt.Regression},
        {"problem": object()},
    ],
    ids=lambda arguments: next(iter(arguments)),
)
def test_a_bad_run_names_its_argument(arguments):
    good = {"problem": lt.Regression(), "optimizer": lt.adam, "lr": 0.1, "steps": 10}
    with pytest.raises((ValueError, TypeError), match=next(iter(arguments))):
        lt.train(**good | arguments)


@pytest.mark.parametrize(
    "arguments", [{"samples": 0}, {"samples": 10**12}, {"quantiles": [1.5]}, {"model": None}]
)
def test_a_bad_evaluation_names_its_argument(arguments):
    with pytest.raises((ValueError, TypeError), match=next(iter(arguments))):
        lt.evaluate(lt.Regression(), **{"model": lt.LinearTransformer()} | arguments)


def test_a_misspelling_gets_a_suggestion():
    with pytest.raises(ValueError, match="did you mean 'sphere'"):
        lt.setting("spere")


def test_a_model_of_another_dimension_is_refused_before_the_kernel_reads_it():
    with pytest.raises(ValueError, match="dim=5"):
        lt.evaluate(lt.Regression(dim=3), lt.LinearTransformer(dim=5))


def test_the_guide_states_the_limits():
    page = (Path(__file__).parents[1] / "book" / "training.md").read_text("utf-8")
    rows = re.findall(r"^\| (.+) \| ([\d,]+) \|$", page, re.MULTILINE)
    stated = {
        name: int(most.replace(",", ""))
        for names, most in rows
        for name in re.findall(r"`(\w+)`", names)
    }
    lists = dict.fromkeys(["snapshots", "seeds"], _checks.LONGEST_LIST)
    assert stated == _checks.LIMITS | lists


UNDER_A_CAP = """
import resource, psutil, pytest, lintrans as lt
from lintrans import real

text = real.LanguageModel(real.python_docs())
resource.setrlimit(resource.RLIMIT_AS, [psutil.Process().memory_info().vms + 2**30] * 2)
for problem, options, name in [
    (lt.Regression(dim=500), {}, "dim=500"),
    (lt.Regression(), {"steps": 5 * 10**7}, "steps"),
    (text, {"batch_size": 10**4}, "batch_size"),
]:
    with pytest.raises(ValueError, match=f"{name}.* is too large"):
        lt.train(problem, lt.adam, 0.01, **options)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
def test_a_size_is_held_to_the_memory_that_the_process_may_use():
    subprocess.run([sys.executable, "-c", UNDER_A_CAP], check=True, timeout=300)
