"""How do the benchmark's rivals rank optimizers, and what do rare tokens do to a sign?

The sixteen baselines are tuned on the paper's model, on least squares, on a small language model
and on a CNN. Three of them also train with rare tokens and without. It needs the extra `optimizers`
and the book's two data sets.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor, nn

import lintrans as lt
from lintrans import real, studies
from lintrans.benchmarking import baselines, protocol
from lintrans.benchmarking.tokens import RareTokens
from lintrans.statistics import paired_difference, paired_ratio
from lintrans.studies import Claim, Lab, Tables, above

CHAPTER = 14
SIGNS = ["Adam", "Signum", "Sign descent"]


@dataclass(frozen=True)
class LeastSquares:
    """A convex control of the linear model's size: learn a matrix from its outputs.

    The inputs are Gaussian. Their covariance has the given condition number, and its axes are not
    the coordinates'.
    """

    dim: int = 12
    condition: float = 1000.0

    @cached_property
    def matrices(self) -> tuple[Tensor, Tensor]:
        """A root of the covariance, and the matrix to be learned."""
        generator = studies.stream(0, "least squares")
        axes, goal = torch.randn(2, self.dim, self.dim, generator=generator)
        deviations = self.condition ** torch.linspace(0, -0.5, self.dim)
        return deviations[:, None] * torch.linalg.qr(axes).Q, goal / self.dim**0.5

    def init(self, generator: torch.Generator) -> nn.Module:
        return nn.ParameterList([0.05 * torch.randn(self.dim, self.dim, generator=generator)])

    def sample(self, size: int, generator: torch.Generator) -> Tensor:
        return torch.randn(size, self.dim, generator=generator) @ self.matrices[0]

    def losses(self, model: nn.ParameterList, batch: Tensor) -> Tensor:
        return (batch @ (model[0] - self.matrices[1]).T).square().sum(1)

    def loss(self, model: nn.ParameterList, batch: Tensor) -> Tensor:
        return self.losses(model, batch).mean()


def run(lab: Lab) -> Tables:
    text, images = real.king_james(), real.ImageClassifier(*real.fashion_mnist())
    few = ["Adam", "SGD", "Clipped SGD", "Sign descent", "Signum", "Muon", "Adam-mini"]
    everyone = lab.size("optimizers", list(baselines.optimizers(200)), toy=few)
    results = {}

    def tune(label: str, task: protocol.Task, spaces: dict[str, dict[str, Any]]) -> None:
        known = baselines.optimizers(task.arguments["steps"])
        chosen = {name: known[name] for name in spaces}
        results[label] = lab.compare(label, task.problem, chosen, spaces=spaces, **task.arguments)

    def as_benchmark(label: str, problem: lt.Problem, steps: int, **changes: Any) -> None:
        """The benchmark's recipe and its whole budget, for a rival that is as cheap."""
        spaces = {name: baselines.spaces(steps)[name] for name in everyone}
        tune(label, protocol.task(problem, steps, 256, **changes), spaces)

    def grids(names: list[str], low: float, high: float, for_sgd: float = 1) -> dict[str, Any]:
        """A smaller budget: six learning rates and nothing else."""
        spaces: dict[str, Any] = {}
        for name in names:
            grid = np.geomspace(low, high, 6) * (for_sgd if "SGD" in name else 1)
            spaces[name] = {"lr": [float(f"{lr:.3g}") for lr in grid]}
            spaces[name] |= {"clip": [None]} if name == "SGD" else {}
        return spaces

    as_benchmark("three layers", lt.Regression(), 600)
    as_benchmark("least squares", LeastSquares(), 300, criterion="mean")
    budget = {"trials": 6, "tuning_seeds": [1000], "seeds": range(5), "criterion": "mean"}
    task = protocol.task(real.LanguageModel(text), 200, 32, eval_samples=512, **budget)
    tune("small LM", task, grids(everyone, 0.001, 0.032, for_sgd=30))
    task = protocol.task(images, 200, 32, eval_samples=2048, **budget)
    tune("CNN", task, grids(everyone, 0.001, 0.032, for_sgd=10))

    task = protocol.task(
        real.LanguageModel(text, vocabulary=16), 200, 32, eval_samples=512, **budget
    )
    tune("few words", task, grids(SIGNS, 0.001, 0.032))
    for label, problem in {"Zipf": RareTokens(), "even": RareTokens(exponent=0)}.items():
        tune(
            f"{label} tokens", protocol.task(problem, 300, 256, **budget), grids(SIGNS, 0.004, 0.13)
        )

    def table(*labels: str) -> xr.Dataset:
        runs = protocol.tables({label: results[label] for label in labels})["runs"]
        return runs.drop_dims("step").drop_vars("settings")

    return {
        "rivals": table("three layers", "least squares", "small LM", "CNN"),
        "rarity": table("even tokens", "Zipf tokens", "few words", "small LM").sel(optimizer=SIGNS),
    }


def rare_tokens_hurt_sign_descent(tables: Tables) -> Claim:
    score = tables["rarity"]["score"].dropna("seed")
    sign, signum = score.sel(optimizer=["Sign descent", "Signum"]).transpose("optimizer", ...)
    tokens = paired_ratio(*(sign / signum).sel(task=["Zipf tokens", "even tokens"]))
    words = paired_difference(*(sign - signum).sel(task=["small LM", "few words"]))
    cases = [
        above("tokens task, as a ratio", tokens),
        above("small language model, in nats", words, 0.05),  # 5% in perplexity
    ]
    return Claim(
        "14c",
        14,
        "Rare tokens are what sets sign descent behind Signum",
        "Sign descent's final loss against Signum's, with rare tokens and then without: Zipf's "
        "frequencies against even ones on the tokens task, and 1000 words against 16 in the small "
        "language model. Medians over 5 paired seeds, with the learning rate retuned each time.",
        {"with rare tokens, against without": cases},
        condition="Clearly on the tokens task. Too slight to confirm in the small language model.",
    )


CLAIMS = [rare_tokens_hurt_sign_descent]
