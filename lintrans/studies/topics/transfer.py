"""The benchmark and its rivals against published orders, and what rare tokens do to a sign."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from lintrans import real, studies
from lintrans.benchmarking import agreement, baselines, protocol, published
from lintrans.benchmarking.least_squares import LeastSquares
from lintrans.benchmarking.tokens import RareTokens
from lintrans.problems import Problem, Regression
from lintrans.statistics import paired_difference, paired_ratio
from lintrans.studies.definition import Experiment, Study
from lintrans.studies.scoring import Claim, Evidence, above
from lintrans.sweeps import compare
from lintrans.sweeps.tuning import rounded

RIVALS = ("three layers", "least squares", "small LM", "CNN")
SIGNS = ("Adam", "Signum", "Sign descent")
TRIALS, SEEDS, FEW_WORDS = 6, range(5), 16
LEFT_OUT: Sequence[str] = ()
TOY = {"LEFT_OUT": [*published.NATS.keys() - {"Adam", "Muon", "Adam-mini"}, "AdEMAMix", "RMSprop"]}


def _tuned(
    problem: Problem,
    steps: int,
    batch_size: int,
    rates: tuple[float, float],
    sgd_factor: float = 1,
    names: Sequence[str] | None = None,
    **changes: Any,
) -> Experiment:
    """The benchmark's recipe on a smaller budget: a grid of learning rates, on one seed."""
    known = baselines.optimizers(steps)
    optimizers = {name: known[name] for name in names or known if name not in LEFT_OUT}
    spaces: dict[str, dict[str, Any]] = {}
    for name in optimizers:
        grid = np.geomspace(*rates, TRIALS) * (sgd_factor if "SGD" in name else 1)
        spaces[name] = {"lr": [*map(rounded, grid)]} | ({"clip": [None]} if name == "SGD" else {})
    budget = {"trials": TRIALS, "tuning_seeds": [1000], "seeds": SEEDS, "criterion": "mean"}
    task = protocol.task(problem, steps, batch_size, **budget | changes)
    return Experiment(compare, problem, optimizers, spaces=spaces, **task.arguments)


def _as_benchmark(problem: Problem, steps: int, **changes: Any) -> Experiment:
    """The benchmark's recipe and its whole budget, for a rival that is as cheap."""
    known, spaces = baselines.optimizers(steps), baselines.spaces(steps)
    names = [name for name in known if name not in LEFT_OUT]
    return Experiment(
        compare,
        problem,
        {name: known[name] for name in names},
        spaces={name: spaces[name] for name in names},
        **protocol.task(problem, steps, 256, **changes).arguments,
    )


def experiments() -> dict[str, Experiment]:
    text, images = real.king_james(), real.ImageClassifier(*real.fashion_mnist())
    words, few = real.LanguageModel(text), real.LanguageModel(text, vocabulary=FEW_WORDS)
    return {
        "small LM": _tuned(words, 200, 32, (0.001, 0.032), 30, eval_samples=512),
        "three layers": _as_benchmark(Regression(), 600),
        "Zipf tokens": _tuned(RareTokens(), 300, 256, (0.004, 0.13), names=SIGNS),
        "even tokens": _tuned(RareTokens(exponent=0), 300, 256, (0.004, 0.13), names=SIGNS),
        "least squares": _as_benchmark(LeastSquares(), 300, criterion="mean"),
        "CNN": _tuned(images, 200, 32, (0.001, 0.032), 10, eval_samples=2048),
        "few words": _tuned(few, 200, 32, (0.001, 0.032), names=SIGNS, eval_samples=512),
    }


def summarise(results: Mapping[str, Any]) -> dict[str, xr.Dataset]:
    def table(names: Sequence[str], optimizers: Any = slice(None)) -> xr.Dataset:
        runs = protocol.tables({name: results[name] for name in names})["runs"]
        return runs.drop_dims("step").drop_vars("settings").sel(optimizer=optimizers)

    rarity = ["even tokens", "Zipf tokens", "few words", "small LM"]
    return {"rivals": table(RIVALS), "rarity": table(rarity, list(SIGNS))}


STUDY = Study(14, "Does a tiny model rank optimizers as published?", experiments, summarise)


AIM, SMALLEST_LEAD = 0.9, 0.05  # shares of the pairs
SMALLEST_NATS = 0.05  # 5% in perplexity


def proxies() -> dict[str, xr.DataArray]:
    """Scores over optimizer and seed: the benchmark's, its two tasks', and its rivals'."""
    board, rivals = studies.load("leaderboard")["runs"], studies.load("transfer")["rivals"]
    found = {"benchmark": protocol.scores(board)}
    for runs in (board, rivals):
        for name in runs["task"].values.tolist():
            found[name] = runs["score"].sel(task=name).dropna("seed")  # the dearer have fewer
    return found | {"rule of thumb": agreement.rule_of_thumb(board["optimizer"].values.tolist())}


def _unseen() -> list[published.Pair]:
    return [pair for pair in published.pairs() if pair.unseen]


def _accuracy() -> dict[str, list[Evidence]]:
    share = agreement.share_right(proxies()["benchmark"], _unseen())
    return {"unseen pairs": [above("share in the published order", share, AIM)]}


def _lead() -> dict[str, list[Evidence]]:
    found = proxies()
    leads = {
        name: agreement.share_right(found["benchmark"], _unseen(), less=found[name])
        for name in ("CNN", "least squares", "rule of thumb")
    }
    return {"unseen pairs": [above(f"over the {k}", v, SMALLEST_LEAD) for k, v in leads.items()]}


def _rarity() -> dict[str, list[Evidence]]:
    score = studies.load("transfer")["rarity"]["score"].dropna("seed")
    sign, signum = score.sel(optimizer=["Sign descent", "Signum"]).transpose("optimizer", ...)
    tokens = paired_ratio(*(sign / signum).sel(task=["Zipf tokens", "even tokens"]))
    words = paired_difference(*(sign - signum).sel(task=["small LM", "few words"]))
    return {
        "with rare tokens, against without": [
            above("tokens task, as a ratio", tokens),
            above("small language model, in nats", words, SMALLEST_NATS),
        ]
    }


CLAIMS = [
    Claim(
        "14a",
        14,
        "The benchmark orders nine in ten unseen pairs of optimizers as language models do",
        "The share of 26 published pairs, each with an optimizer that was first run after the "
        "benchmark was frozen, whose median ratio of scores over 10 paired seeds is on the "
        "published side of 1. The interval resamples optimizers and seeds.",
        _accuracy,
        condition="It got 21 of the 26, which is short of the aim. So few optimizers leave "
        "the true share uncertain, and each had only one search.",
    ),
    Claim(
        "14b",
        14,
        "It does so better than a CNN, least squares and a rule that needs no computing",
        "The benchmark's share of the same pairs, less each control's. The rule is matrix methods, "
        "then adaptive ones, then SGD, and its ties count half. The CNN tunes only the "
        "learning rate, in 6 trials, and has 5 seeds.",
        _lead,
        condition="It is ahead of all three, but of none clearly, and of the rule by very little.",
    ),
    Claim(
        "14c",
        14,
        "Rare tokens are what sets sign descent behind Signum",
        "Sign descent's final loss against Signum's, with rare tokens and then without: Zipf's "
        "frequencies against even ones on the tokens task, and 1000 words against 16 in the small "
        "language model. Medians over 5 paired seeds, with the learning rate retuned each time.",
        _rarity,
        condition="Clearly on the tokens task. Too slight to confirm in the small language model.",
    ),
]
