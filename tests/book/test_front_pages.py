"""The headline figures on the summary pages are those of the stored results."""

import numpy as np
import pytest

from lintrans import studies
from lintrans.exercises import quoted
from tools.notebooks import ROOT

HEADLINES = [
    "needs 25 times as many",
    "from about none at 30 steps to between two and five at 1000",
    "from 5 to about a billion. A test set shows 38,000",
    "21 of 26",
    "the paper's own model 11",
]
PHRASES = {
    "README.md": HEADLINES,
    "book/introduction.md": HEADLINES,
    "book/conclusion.md": [
        "from 25 to 1.9 in Setting 1",
        "then 7.4, and 3.8 in shorter runs",
    ],
}


@pytest.mark.parametrize("page", PHRASES)
def test_each_page_has_its_headlines(page):
    text = " ".join((ROOT / page).read_text(encoding="utf-8").split())
    assert [phrase for phrase in PHRASES[page] if phrase not in text] == []


def test_the_headlines_are_the_results():
    curves = studies.load("adam_vs_sgd")["runs"]["loss"]
    quoted(studies.speed_ups(curves.sel(setting=1, rates="published")).median(), "25")
    quoted(studies.speed_ups(curves.sel(setting=2, rates="tuned")).median(), "7.4")
    quoted(studies.speed_ups(curves.sel(setting=1, rates="tuned")).median(), "1.9")
    tuned = studies.load("joint_tuning")["runs"].sel(schedule="decay", optimizer="SGD")
    quoted(tuned["speed_up"].sel(case="Setting 2", steps=1000).median(), "3.8")
    assert tuned["speed_up"].sel(case="2 layers", steps=1000).median() < 1
    longest = studies.load("joint_tuning")["runs"].sel(schedule="decay", steps=10_000)
    assert studies.gap(longest["typical_loss"].sel(case="Setting 1")).high < 1
    leads = studies.load("lead")["searches"]["speed_up"].sel(optimizer="SGD", batch_size=1000)
    leads = np.exp(np.log(leads).mean("search", skipna=False))
    merged = leads.sel(weights=["block", "full"], steps=1000)
    assert leads.sel(steps=30).max() < 1.25 and 2 < merged.min() < merged.max() < 5
    separate = leads.sel(weights="separate", steps=1000)
    assert (separate < merged).all() and separate.sel(setting=1) < 1.1
    assert studies.claim("12f").verdict() == "holds with conditions"
    assert studies.claim("12d").verdict() == "holds"

    path = studies.load("clipping")["paths"]["log10_expected"].sel(case="long").median("seed")
    quoted(10 ** path.sel(snapshot=0), "5")
    quoted(10 ** path.sel(snapshot=10_000), "10^{9}")
    ends = studies.load("clipping")["paths"]["mean_loss"].sel(case="long", snapshot=10_000)
    quoted(round(ends.median().item(), -3), "38,000")
    by_sgd = studies.load("clipping")["runs"].sel(case="L = 3, n = 5", optimizer="SGD")
    assert by_sgd["log10_expected"].median() > 6

    published = studies.load("published")
    quoted(unseen := published["pairs"]["unseen"].sum(), "26")
    shares = published["proxies"]["share"].sel(group="unseen", bound="estimate")
    for proxy, right in [("benchmark", "21"), ("three layers", "11")]:
        quoted(shares.sel(proxy=proxy) * unseen, right)
