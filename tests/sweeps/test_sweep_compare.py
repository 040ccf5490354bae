"""On a bowl, descent's loss is known in closed form, and so is every figure of the table."""

import math
from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch
from toys import QUICK, Bowl, Descent, Fragile

import lintrans as lt

SMALL = QUICK | {"searches": 1, "clip": None, "tuning_seeds": [100], "seeds": [0, 1, 2]}
FIXED = SMALL | {"refine": 0, "widen": 0}


class Capped(Descent):
    def direction(self, p):
        return p.grad * min(1, 0.25 / self.param_groups[0]["lr"])


class Unlucky(Descent):
    """It is perfect at rate 1, but then diverges from some starts."""

    def direction(self, p):
        return p.grad * (math.nan if self.param_groups[0]["lr"] > 0.9 and p[0] > 1.5 else 1)


def starts(seeds):
    return [lt.train(Bowl(), Descent, 1e-300, steps=1, seed=seed).model[0].data for seed in seeds]


def test_the_table_matches_the_closed_form():
    optimizers = {"slow": partial(Descent, gain=0.5), "fast": Descent}
    rates = [0.01, 0.38, 0.39, 0.4, 9.0]
    result = lt.compare(Bowl(), optimizers, lrs=rates, target=0.8, **FIXED)
    first = np.median([float(start.square().sum()) / 2 for start in starts(range(3))])
    table = result.to_pandas()
    for name, shrink in {"slow": 0.8**2, "fast": 0.6**2}.items():
        row = table.loc[name]
        assert row["lr"] == 0.4
        assert row["typical_loss"] == row["mean_loss"] == pytest.approx(first * shrink**6)
        assert row["steps_to_target"] == math.ceil(math.log(0.8 / first, shrink))
        assert (row["lowest_working_lr"], row["highest_working_lr"]) == (0.38, 0.4)
        assert (row["diverged"], row["at_edge"]) == (0, False)
    assert table.loc["fast", "ratio"] == pytest.approx(0.75**12)


def test_the_grid_widens_and_every_optimizer_gets_the_same_budget(computed):
    optimizers = {"inside": Descent, "outside": partial(Descent, gain=0.01)}
    result = lt.compare(Bowl(), optimizers, lrs=[0.09, 0.9, 9], **SMALL)
    assert result.rates == {"inside": 0.9, "outside": 90}
    assert not result.notes
    budget = Counter((job.labels["optimizer"], job.seed) for job in computed)
    assert budget == {
        (name, s): 5 if s == 100 else 1 for name in optimizers for s in (100, 0, 1, 2)
    }


def test_it_says_when_the_best_rate_is_still_at_the_edge():
    result = lt.compare(Bowl(), {"GD": partial(Descent, gain=1e-4)}, lrs=[1, 2], **SMALL)
    assert result.rates == {"GD": 2 * 4**3}
    assert result.to_pandas()["at_edge"].all()
    assert result.notes == ["GD's best trial is at the edge of its space: lr highest."]


def test_widening_may_pass_the_rates_that_an_optimizer_accepts():
    def picky(params, lr):
        if lr > 0.2:
            raise ValueError("lr is too high")
        return Descent(params, lr)

    result = lt.compare(Bowl(), {"picky": picky}, lrs=[0.01, 0.1], **SMALL)
    assert result.rates == {"picky": 0.1}
    assert "lr is too high" in result.notes[0]


def test_another_hyperparameter_is_tuned_with_the_rate():
    axes = {"gain": [1.0, 3.0, 30.0]}
    result = lt.compare(Bowl(), {"GD": Descent}, lrs=[0.01, 0.3, 5], axes=axes, **FIXED)
    assert result.to_pandas().loc["GD", ["lr", "gain"]].tolist() == [0.3, 3.0]
    assert "9 trials" in repr(result)


@pytest.mark.parametrize(("criterion", "rate"), [("typical", 0.9), ("mean", 0.1), ("speed", 0.9)])
def test_the_criterion_is_chosen_and_stated(criterion, rate):
    class RareCost(Bowl):
        def sample(self, size, generator):
            return torch.arange(size) == 0

        def losses(self, model, batch):
            return self.loss(model, batch) + 100 * batch / model[0].square().sum()

    result = lt.compare(RareCost(), {"GD": Descent}, lrs=[0.1, 0.9], criterion=criterion, **FIXED)
    assert result.rates == {"GD": rate}
    stated = {"typical": "median held-out", "mean": "mean held-out", "speed": "whole run"}
    assert stated[criterion] in " ".join(repr(result).split())


def test_diverged_runs_count_against_an_optimizer():
    unlucky = [seed for seed, start in enumerate(starts(range(16))) if start[0] > 1.5]
    lucky = sorted({*range(16)} - {*unlucky})
    run = partial(lt.compare, Bowl(), {"GD": Capped, "Unlucky": Unlucky}, lrs=[0.5, 0.99])

    tuned = run(**FIXED | {"tuning_seeds": [*lucky[:2], unlucky[0]], "seeds": [99]})
    assert tuned.rates["Unlucky"] == 0.5

    result = run(**FIXED | {"tuning_seeds": lucky[:1], "seeds": [lucky[1], *unlucky[:2]]})
    row = result.to_pandas().loc["Unlucky"]
    assert row["diverged"] == 2
    assert row["typical_loss"] == row["ratio"] == row["steps_to_target"] == math.inf
    assert "2 of 3" in repr(result)
    assert result.plot()._repr_png_().startswith(b"\x89PNG")


def test_an_exception_counts_as_a_divergence_and_is_named():
    result = lt.compare(Bowl(), {"Fragile": Fragile}, lrs=[0.1, 0.2, 0.9], **FIXED)
    assert result.rates == {"Fragile": 0.2}
    assert "lr=0.9, seed=100, raised RuntimeError: too fast" in result.notes[0]


def test_a_failing_measure_is_not_held_against_the_optimizer():
    options = FIXED | {"lrs": [0.1, 0.9, 9], "measure": lambda problem, run: 1 / 0}
    result = lt.compare(Bowl(), {"GD": Descent}, **options)
    assert result.to_pandas()["diverged"].sum() == 0
    assert "3 runs finished but could not be measured" in result.notes[0]


def test_negative_losses_give_no_ratio():
    result = lt.compare(Bowl(offset=-5), {"GD": Descent}, lrs=[0.1, 0.9, 9], **FIXED)
    assert result.rates == {"GD": 0.9}
    assert result.to_pandas()["ratio"].isna().all()
    assert "no ratios" in repr(result)


def test_a_reference_that_diverges_sets_no_target():
    optimizers = {"lost": partial(Descent, gain=1e300), "GD": Descent}
    result = lt.compare(Bowl(), optimizers, lrs=[0.1, 0.9], **FIXED)
    assert result.to_pandas()["steps_to_target"].isna().all()
    assert result.to_pandas().loc["GD", "ratio"] == 0
    assert result.plot()._repr_png_().startswith(b"\x89PNG")


def test_symptoms_join_the_table_and_the_plot():
    class Noisy(Bowl):
        def sample(self, size, generator):
            return torch.randn(2, generator=generator)

        def loss(self, model, batch):
            return super().loss(model, batch) + model[0] @ batch

    options = FIXED | {"steps": 8, "seeds": [0], "measure": lambda problem, run: {"own": 1.0}}
    result = lt.compare(Noisy(3.0), {"GD": Descent}, lrs=[0.01, 0.1], symptoms=True, **options)
    row = result.to_pandas().loc["GD"]
    assert (row["smoothness"], row["condition"]) == pytest.approx((3, 1))
    assert row["tail_excess"] == pytest.approx(1, abs=0.3)
    assert result.runs["snapshot"].values.tolist() == [2, 4, 6]
    assert "own" in result.runs
    assert "noise tail" in result._repr_html_()
    assert "smoothness" in [ax.get_ylabel() for ax in result.plot().axes]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reference": "DG"}, "reference"),
        ({"criterion": "median"}, "criterion"),
        ({"seeds": [100]}, "overlap"),
        ({"lrs": [0.1]}, "lrs"),
        ({"refine": 10**9}, "refine.*at most"),
        ({"widen": 10**9}, "widen.*at most"),
        ({"axes": {"curvature": [1, 2]}}, "change the task"),
        ({"symptoms": "yes"}, "symptoms"),
    ],
)
def test_bad_arguments_are_refused_before_any_run(change, message, computed):
    with pytest.raises((TypeError, ValueError), match=message):
        lt.compare(Bowl(), {"GD": Descent}, **SMALL | change)
    assert not computed
