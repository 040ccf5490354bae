import math

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from lintrans.statistics import (
    interval,
    paired_difference,
    paired_ratio,
    speed_up,
    speed_up_by_seed,
)


def test_the_interval_agrees_with_scipy():
    values = np.random.default_rng(1).normal(size=40)
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    assert interval(values, np.mean) == pytest.approx([values.mean(), *expected], abs=0.03)


def test_diverged_seeds_count_against_their_side_and_tie_with_each_other():
    assert paired_ratio([math.inf, math.inf, 1], [1, 1, 2]).estimate == math.inf
    assert paired_ratio([1, 1, 4], [math.inf, math.inf, 2]).estimate == 0
    assert paired_ratio([math.inf] * 3, [math.inf] * 3) == (1, 1, 1)
    with pytest.raises(ValueError, match="NaN"):
        interval([1, math.nan])


def test_labelled_values_are_paired_by_label():
    array = xr.DataArray([1.0, 2.0, 4.0], coords={"seed": [5, 6, 7]})
    shuffled = array.sel(seed=[7, 5, 6])
    for first in (array, array.to_series()):
        for second in (shuffled, shuffled.to_series()):
            assert paired_ratio(first, second) == (1, 1, 1)
            assert paired_difference(first + 3, second) == (3, 3, 3)
    assert paired_ratio(array, shuffled.values).estimate == 2
    with pytest.raises(ValueError, match="only one side has seed 7"):
        paired_ratio(array, pd.Series([1.0, 2.0, 4.0], index=[5, 6, 8]))


STEPS = np.arange(4000)
SHAPES = {
    "power law": lambda t: 5 / (1 + t / 10) ** 2,
    "exponential": lambda t: 5 * np.exp(-t / 400),
    "floor": lambda t: 1 + 4 * np.exp(-t / 100),
    "high floor": lambda t: 1000 + 4 * np.exp(-t / 100),
    "negative": lambda t: -3 + 4 * np.exp(-t / 100),
    "nothing": lambda t: 5.0 + 0 * t,
}


def curves(shape, pace=1, noise=0.0, stream=0):
    losses = np.tile(SHAPES[shape](pace * STEPS), (9, 1))
    losses *= np.exp(noise * np.random.default_rng(stream).normal(size=losses.shape))
    return xr.DataArray(losses, coords={"seed": range(9), "step": STEPS})


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape != "nothing"])
def test_the_same_path_at_four_times_the_pace_is_a_speed_up_of_four(shape):
    slow, fast = curves(shape), curves(shape, pace=4)
    assert speed_up(slow, fast) == pytest.approx([4] * 3, rel=0.02)
    binned = np.unique(np.geomspace(1, 4000, 30).astype(int)) - 1
    assert speed_up(slow.isel(step=binned), fast).estimate == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize("shape", ["power law", "floor"])
def test_noise_on_a_plateau_does_not_decide_the_speed_up(shape):
    slow, fast = curves(shape, noise=0.2), curves(shape, pace=4, noise=0.2, stream=1)
    assert speed_up(slow, fast).estimate == pytest.approx(4, rel=0.2)
    assert speed_up(slow, slow.isel(seed=slice(None, None, -1))) == (1, 1, 1)
    there, back = speed_up_by_seed(slow, fast), speed_up_by_seed(fast, slow)
    np.testing.assert_allclose(there * back, 1)


def test_a_run_that_diverges_or_learns_nothing_never_arrives():
    good = curves("power law")
    diverged = curves("power law", pace=4).where(good["step"] < 3990)
    lost = (diverged, diverged.fillna(np.inf), good * np.nan, good * np.inf)
    for bad in (*lost, curves("nothing"), curves("nothing", noise=0.2)):
        assert speed_up(bad, good).estimate == math.inf
        assert speed_up(good, bad).estimate == 0
        assert speed_up(bad, diverged).estimate == 1


def test_a_given_level_may_be_out_of_reach():
    slow, fast = curves("exponential"), curves("exponential", pace=2)
    assert speed_up(slow, fast, level=0.1).estimate == pytest.approx(2, rel=0.01)
    assert speed_up(slow, fast, level=1e-6).estimate == math.inf
