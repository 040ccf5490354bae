"""Does a tiny model rank optimizers as published?

Nothing is trained. The stored scores of the studies `leaderboard` and `transfer` are set against
the order of tuned optimizers on real language models, as three papers report it. Their regime is
dense Transformers of 130M to 1.2B weights, with half a million tokens a batch or more, warm-up and
decay, and the gradient's norm clipped at 1. "Adam" stands for AdamW.
"""

import itertools
import math

import numpy as np
import pandas as pd
import xarray as xr

from lintrans import studies
from lintrans.benchmarking import protocol
from lintrans.statistics import Interval, paired_ratio
from lintrans.studies import Claim, Lab, Tables, above, stack

CHAPTER = 14

# Orvieto and Gower, arXiv:2505.21829, Table 1: validation perplexity at 160M weights. Their
# coordinate clip is left out: as they define it, it follows a global clip at 1 and cannot act.
PERPLEXITY = {
    "Adam": 21.86,
    "Signum": 23.23,
    "RMSprop": 27.04,
    "Sign descent": 36.78,
    "Clipped SGD": 37.76,
    "SGD": 53.62,
}
TOO_CLOSE = ("Sign descent", "Clipped SGD")  # their two-sigma intervals overlap

# Wen, Hall, Ma and Liang, arXiv:2509.02046, Tables 6 to 35: three sizes by four lengths of run.
# One failed run of SOAP is left out. First, each one's median loss less Adam's, in nats.
NATS = {
    "Muon": -0.0225,
    "SOAP": -0.019,
    "Scion": -0.016,
    "Kron": -0.015,
    "MARS": -0.0075,
    "NAdam": -0.006,
    "Cautious": -0.0025,
    "Adam": 0.0,
    "Lion": 0.004,
    "Adam-mini": 0.0065,
}
# Then the orders that hold in all twelve settings, by a median of over 0.003 nats.
WEN = {
    "Muon": ["Scion", "MARS", "NAdam", "Cautious", "Adam", "Lion", "Adam-mini"],
    "SOAP": ["Adam", "Lion", "Adam-mini"],
    "Scion": ["MARS", "Cautious", "Adam", "Lion", "Adam-mini"],
    "Kron": ["MARS", "NAdam", "Cautious", "Adam", "Lion", "Adam-mini"],
    "MARS": ["Lion", "Adam-mini"],
    "NAdam": ["Lion", "Adam-mini"],
}

# Semenov, Pagliardini and Jaggi, arXiv:2509.01440, Section 4.3: 720M weights. It has no table.
SEMENOV = {
    "AdEMAMix": ["Muon", "SOAP", "Adam", "Lion", "Signum"],
    "MARS": ["Muon", "SOAP", "Adam", "Lion", "Signum"],
    "Muon": ["Adam", "Lion", "Signum"],
    "SOAP": ["Lion", "Signum"],
    "Adam": ["Lion", "Signum"],
}

# One source has each of these, and another has the reverse in at least one setting.
DISPUTED = [
    ("Muon", "MARS"),
    ("MARS", "Muon"),
    ("MARS", "SOAP"),
    ("MARS", "Adam"),
    ("SOAP", "Adam"),
    ("Adam", "Lion"),
]
LARGE_GAP = 0.05  # nats, or 5% in perplexity

# The benchmark was designed with these, and frozen before any other was run.
SEEN = ("Muon", "SOAP", "Lion", *PERPLEXITY)
# Each one's loss less Adam's in the same paper, in nats. AdEMAMix has no figure.
BEHIND_ADAM = NATS | {name: math.log(x / PERPLEXITY["Adam"]) for name, x in PERPLEXITY.items()}
MATRIX_METHODS = ("Muon", "SOAP", "Scion", "Kron")
RESAMPLES = 4000


def published_pairs() -> pd.DataFrame:
    """Every order that some source reports and none contradicts. None is inferred by chaining."""
    orders = [pair for pair in itertools.combinations(PERPLEXITY, 2) if pair != TOO_CLOSE]
    for source in (WEN, SEMENOV):
        orders += [(better, worse) for better, beaten in source.items() for worse in beaten]
    rows = [
        {
            "better": better,
            "worse": worse,
            "large": BEHIND_ADAM[worse] - BEHIND_ADAM.get(better, 0.0) > LARGE_GAP,
            "unseen": not {better, worse} <= set(SEEN),
        }
        for better, worse in dict.fromkeys(orders)
        if (better, worse) not in DISPUTED
    ]
    return pd.DataFrame(rows).rename_axis("pair")


def rule_of_thumb(names: list[str]) -> xr.DataArray:
    """Scores that cost nothing: matrix methods first, then adaptive ones, then SGD."""
    tiers = [[1.0 if name in MATRIX_METHODS else 3.0 if "SGD" in name else 2.0] for name in names]
    return xr.DataArray(tiers, {"optimizer": names, "seed": [0]})


def calls(scores: xr.DataArray, pairs: pd.DataFrame) -> list[str]:
    """A proxy is right or wrong on a pair only if the interval of its ratio excludes 1."""
    ratios = [paired_ratio(*scores.sel(optimizer=[p.worse, p.better])) for p in pairs.itertuples()]
    return ["right" if low > 1 else "wrong" if high < 1 else "declined" for _, low, high in ratios]


def shares(scores: xr.DataArray, pairs: pd.DataFrame) -> np.ndarray:
    """The share of pairs in the right order, with a tie as half, and then that of each resample.

    Pairs that share an optimizer are not independent, so it is optimizers and seeds that are
    drawn, alike for every proxy. A resample that holds no pair gives NaN.
    """
    names = sorted({*pairs["better"], *pairs["worse"]})
    values = scores.sel(optimizer=names).transpose("optimizer", "seed").values
    better, worse = (np.searchsorted(names, pairs[side]) for side in ("better", "worse"))
    rng, seeds = np.random.default_rng(0), values.shape[1]
    drawn = rng.multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    counts = np.vstack([np.ones(len(names)), drawn])
    picks = np.vstack([np.arange(seeds), rng.integers(seeds, size=(RESAMPLES, seeds))])
    with np.errstate(all="ignore"):
        ratios = np.where(values[worse] == values[better], 1.0, values[worse] / values[better])
        right = (1 + np.sign(np.median(ratios[:, picks], axis=-1).T - 1)) / 2
        weights = counts[:, better] * counts[:, worse]
        return (weights * right).sum(1) / weights.sum(1)


def with_interval(values: np.ndarray) -> list[float]:
    return [values[0], *np.nanquantile(values[1:], [0.025, 0.975])]


def run(lab: Lab) -> Tables:
    board, rivals = studies.load("leaderboard")["runs"], studies.load("transfer")["rivals"]
    names, pairs = board["optimizer"].values.tolist(), published_pairs()
    proxies = {"benchmark": protocol.scores(board)}
    for runs in (board, rivals):
        for task in runs["task"].values.tolist():  # the dearer ones have fewer seeds
            proxies[task] = runs["score"].sel(task=task, drop=True).dropna("seed")
    proxies["rule of thumb"] = rule_of_thumb(names)

    groups = {
        "designed on": pairs[~pairs["unseen"]],
        "unseen": pairs[pairs["unseen"]],
        "large gaps": pairs[pairs["large"]],
        "small gaps": pairs[~pairs["large"]],
    }
    to_beat, judged = shares(proxies["benchmark"], groups["unseen"]), {}
    for name, scores in proxies.items():
        found = {group: shares(scores, members) for group, members in groups.items()}
        variables = {
            "score": scores,
            "call": ("pair", calls(scores, pairs)),
            "share": (("group", "bound"), [*map(with_interval, found.values())]),
            "behind_benchmark": ("bound", with_interval(to_beat - found["unseen"])),
        }
        judged[name] = xr.Dataset(variables, {"group": [*groups], "bound": [*Interval._fields]})
    optimizers = {
        "behind_adam": ("optimizer", [BEHIND_ADAM.get(name, np.nan) for name in names]),
        "seen": ("optimizer", [name in SEEN for name in names]),
    }
    return {
        "optimizers": xr.Dataset(optimizers, {"optimizer": names}),
        "pairs": pairs.to_xarray(),
        "proxies": stack(judged, "proxy"),
    }


def nine_pairs_in_ten(tables: Tables) -> Claim:
    share = tables["proxies"]["share"].sel(proxy="benchmark", group="unseen")
    cases = [above("share in the published order", Interval(*share.values), 0.9)]
    return Claim(
        "14a",
        14,
        "The benchmark orders nine in ten unseen pairs of optimizers as language models do",
        "The share of 26 published pairs, each with an optimizer that was first run after the "
        "benchmark was frozen, whose median ratio of scores over 10 paired seeds is on the "
        "published side of 1. The interval resamples optimizers and seeds.",
        {"unseen pairs": cases},
        condition="It got 21 of the 26, which is short of the aim. So few optimizers leave "
        "the true share uncertain, and each had only one search.",
    )


def better_than_the_controls(tables: Tables) -> Claim:
    leads = tables["proxies"]["behind_benchmark"]
    cases = [
        above(f"over the {name}", Interval(*leads.sel(proxy=name).values), 0.05)
        for name in ("CNN", "least squares", "rule of thumb")
    ]
    return Claim(
        "14b",
        14,
        "It does so better than a CNN, least squares and a rule that needs no computing",
        "The benchmark's share of the same pairs, less each control's. The rule is matrix methods, "
        "then adaptive ones, then SGD, and its ties count half. The CNN tunes only the "
        "learning rate, in 6 trials, and has 5 seeds.",
        {"unseen pairs": cases},
        condition="It is ahead of all three, but of none clearly, and of the rule by very little.",
    )


CLAIMS = [nine_pairs_in_ten, better_than_the_controls]
