"""The published pairs, the rival proxies, and the scoring of one against the other."""

import graphlib

import numpy as np
import pytest
import torch
import xarray as xr

from book.studies import leaderboard, published
from book.studies.transfer import LeastSquares
from lintrans import studies
from lintrans.benchmarking import protocol

PAIRS = published.published_pairs()
NATS = published.BEHIND_ADAM | {"AdEMAMix": -0.1}


def proxy(noise=0.0, **changes):
    """Scores in the published order, with a ratio of e to the difference in nats."""
    nats = NATS | changes
    values = np.array([*nats.values()])[:, None] + np.random.default_rng(0).normal(
        0, noise, (len(nats), 10)
    )
    return xr.DataArray(np.exp(values), {"optimizer": list(nats), "seed": range(10)})


def share(scores, pairs=PAIRS):
    return published.with_interval(published.shares(scores, pairs))


def test_the_pairs_have_no_cycle_and_agree_with_the_published_losses():
    beaten_by = PAIRS.groupby("worse")["better"].agg(set).to_dict()
    graphlib.TopologicalSorter(beaten_by).prepare()
    assert (PAIRS["better"].map(NATS) < PAIRS["worse"].map(NATS)).all()
    assert (len(PAIRS), PAIRS["unseen"].sum()) == (45, 26)


def test_shares_count_pairs_and_a_tie_is_half():
    assert share(proxy()) == [1, 1, 1]
    assert share(1 / proxy()) == [0, 0, 0]
    assert share(proxy() ** 0) == [0.5, 0.5, 0.5]
    rule, _, _ = share(published.rule_of_thumb(list(NATS)), PAIRS[PAIRS["unseen"]])
    assert rule == pytest.approx((15 + 9 / 2) / 26)  # two wrong, and nine ties


def test_one_misplaced_optimizer_widens_the_interval_though_seeds_agree():
    estimate, low, high = share(proxy(Kron=np.inf))
    assert estimate == pytest.approx(1 - 6 / 45)
    assert low < 0.65 and high == 1


def test_noise_makes_a_proxy_decline_small_gaps_only():
    calls = np.array(published.calls(proxy(noise=0.02), PAIRS))
    assert (calls[PAIRS["large"]] == "right").all()
    assert (calls[~PAIRS["large"]] == "declined").sum() > 5


def test_verdicts_are_counted_by_their_size():
    table = leaderboard.agreement(proxy(Kron=5.0, Lion=NATS["NAdam"])).to_pandas()
    assert table["total"].sum() == 45
    # Kron's six pairs are wrong, and Adam and Signum lead SGD by over 2.
    assert table.loc["over 2", ["right", "total", "right_unseen"]].tolist() == [2, 8, 0]
    assert table.loc["not called", "total"] == 1


@pytest.mark.slow
def test_the_shipped_tables_follow_from_todays_pairs_and_scores():
    """If not, run `lintrans reproduce published`, and copy its folder to the shipped results."""
    shipped, board = studies.load("published"), studies.load("leaderboard")
    for name, table in published.run(studies.Lab()).items():
        xr.testing.assert_allclose(table, shipped[name])
    counts = leaderboard.agreement(protocol.scores(board["runs"]))
    xr.testing.assert_equal(counts, board["agreement"])


def test_least_squares_has_its_condition_number():
    inputs = LeastSquares().sample(20_000, torch.Generator().manual_seed(0))
    assert np.linalg.cond(np.cov(inputs.T)) == pytest.approx(1000, rel=0.1)
