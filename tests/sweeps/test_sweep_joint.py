"""The joint search, on bowls whose best settings are known."""

import math
from collections import Counter
from functools import partial

import numpy as np
import pytest
import xarray as xr
from toys import QUICK, Bowl, Descent, Fragile

import lintrans as lt
from lintrans.sweeps.tuning import best_so_far, luck, running_median

SMALL = QUICK | {"searches": 1, "tuning_seeds": [100], "seeds": [0, 1]}
UNCLIPPED = SMALL | {"clip": None}
RIDGE = {"lr": (1e-3, 1e3), "gain": (1e-3, 1e3)}  # best where lr * gain = 1


def search(space, optimizer=Descent, trials=6, **options):
    return lt.compare(Bowl(), {"GD": optimizer}, spaces={"GD": space}, trials=trials, **options)


def test_later_rounds_close_in_on_a_ridge():
    closer = 0
    for seed in range(4):
        result = search(RIDGE, trials=24, search_seed=seed, **UNCLIPPED)
        tuning = result.tuning.sel(optimizer="GD")
        decades = abs(np.log10(tuning["lr"] * tuning["gain"])).groupby("round").median()
        closer += bool(decades[-1] < decades[0] / 2)
        assert 0.5 < result.chosen["GD"]["lr"] * result.chosen["GD"]["gain"] < 1.5
    assert closer >= 3


def test_every_optimizer_has_its_own_space_and_the_same_trials(computed):
    spaces = {
        "SGD": {"lr*clip": (0.01, 1), "clip": (1e-4, 0.01), "momentum": [0.0, 0.5]},
        "Adam": {"lr": (0.01, 1), "betas": [(0.5, 0.5), (0.9, 0.99)], "schedule": [lt.Schedule(6)]},
    }
    optimizers = {"SGD": lt.sgd, "Adam": lt.adam}
    result = lt.compare(Bowl(), optimizers, spaces=spaces, trials=7, **SMALL)
    tuned = [job for job in computed if job.seed == 100 and job.eval_samples > 1]
    assert Counter(job.labels["optimizer"] for job in tuned) == {"SGD": 7, "Adam": 7}
    sgd = result.tuning.sel(optimizer="SGD")
    np.testing.assert_allclose(sgd["lr"] * sgd["clip"], sgd["lr*clip"], rtol=0.01)
    assert set(sgd["betas"].values) == {""} and (sgd["clipped_share"] == 1).all()

    for name, chosen in result.chosen.items():  # the report is a plain run at the best trial
        scores = result.tuning["score"].sel(optimizer=name, seed=100)
        assert chosen["lr"] == scores["lr"][scores.argmin("trial")] == result.rates[name]
        options = {key: chosen.pop(key) for key in ("lr", "clip", "schedule") if key in chosen}
        run = lt.train(Bowl(), partial(optimizers[name], **chosen), steps=6, seed=1, **options)
        np.testing.assert_array_equal(run.history["loss"], result.runs["loss"].loc[name, 1])


def test_a_search_is_seeded_resumable_and_blind_to_the_other_optimizers(tmp_path, computed):
    first = search(RIDGE, store=tmp_path, **UNCLIPPED)
    computed.clear()
    spaces, optimizers = {"new": {"lr": (0.1, 1)}, "GD": RIDGE}, {"new": lt.sgd, "GD": Descent}
    again = lt.compare(Bowl(), optimizers, spaces=spaces, trials=6, store=tmp_path, **UNCLIPPED)
    assert {job.labels["optimizer"] for job in computed} == {"new"}
    xr.testing.assert_equal(first.tuning, again.tuning.sel(optimizer=["GD"]))
    assert search(RIDGE, search_seed=1, **UNCLIPPED).chosen != first.chosen


@pytest.mark.slow
def test_workers_change_no_digit():
    alone, shared = (search(RIDGE, **UNCLIPPED | {"workers": count}) for count in (1, 2))
    xr.testing.assert_identical(alone.tuning, shared.tuning)
    xr.testing.assert_identical(alone.runs, shared.runs)


def test_choices_are_never_tried_twice_and_edges_are_named():
    result = search({"lr": [0.1, 0.2, 0.3], "gain": [1.0, 2.0]}, **UNCLIPPED)
    assert len({*zip(*(result.tuning[key].values[0] for key in ("lr", "gain")), strict=True)}) == 6
    assert result.chosen == {"GD": {"lr": 0.3, "gain": 2.0}}
    assert result.notes == ["GD's best trial is at the edge of its space: lr highest."]
    assert search({"lr": (1.5, 10)}, trials=16, **UNCLIPPED).runs["edges"] == "lr lowest"


def test_it_warns_of_settings_that_change_nothing():
    def careless(params, lr, gain=1.0, ignored=0):
        return Descent(params, lr, gain)

    late = [None, lambda step: 1.0 if step < 25 else 0.5]  # a short run would not tell them apart
    space = {"lr": [0.1], "gain": (1, 2), "ignored": [1, 2], "clip": (10, 100), "schedule": late}
    notes = search(space, careless, **SMALL | {"steps": 30}).notes
    assert [note.split(" changes")[0] for note in notes if "nothing" in note] == [
        "GD's ignored",
        "GD's chosen clip",
    ]
    axes = {"ignored": [1, 2], "gain": [1.0, 2.0]}
    notes = lt.compare(Bowl(), {"GD": careless}, lrs=[0.1, 1, 9], axes=axes, **UNCLIPPED).notes
    assert notes == ["GD's ignored changes nothing: other values give the same run."]


def test_exceptions_count_as_divergence_unless_nothing_runs():
    result = search({"lr": (0.01, 5)}, Fragile, **UNCLIPPED)
    assert result.rates["GD"] <= 0.25 and "too fast" in result.notes[-1]
    with pytest.raises(lt.SweepError, match="too fast"):
        search({"lr": (1, 5)}, Fragile, **UNCLIPPED)
    assert search({"lr": (1e200, 1e300)}, **UNCLIPPED).notes == ["Every trial of GD diverged."]


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        ({"gain": (1, 2)}, {}, "either 'lr' or"),
        ({"lr*clip": (1, 2)}, {}, "must hold 'clip'"),
        ({"lr*clip": (1, 2), "clip": [None, 1]}, {}, "must be a number"),
        ({"lr": (0, 1)}, {}, "log range .* above 0"),
        ({"lr": (2, 1)}, {}, "2.0 must be below 1.0"),
        ({"lr": 0.1}, {}, r"write \[0.1\]"),
        ({"lr": [0.1, 1]}, {}, "too few for trials=6"),
        ({"lr": (1, 1.01)}, {}, "too few for trials=6"),
        ({"lr": (1, 2), "gian": [1]}, {}, r"spaces\['GD'\] has gian"),
        ({"lr": (1, 2), "curvature": [1, 2]}, {}, "would change the task"),
        ({"lr": (1, 2), "clip_mode": ["norm", "nrom"]}, {}, "did you mean 'norm'"),
        ({"lr": (1, 2), "clip": (1, 2)}, {"clip": 1}, "already an argument"),
        (RIDGE, {"lrs": [1, 2]}, "spaces replaces lrs"),
        (RIDGE, {"trials": 0}, "trials must be at least 1"),
    ],
)
def test_a_bad_space_is_refused_before_any_run(space, options, message, computed):
    with pytest.raises((TypeError, ValueError), match=message):
        search(space, **SMALL | options)
    assert not computed


def test_spaces_must_match_the_optimizers():
    with pytest.raises(ValueError, match="did you mean 'Adam'"):
        lt.compare(Bowl(), {"Adam": lt.adam}, spaces={"adam": RIDGE}, **SMALL)
    with pytest.raises(ValueError, match="no space for SGD"):
        lt.compare(Bowl(), {"GD": Descent, "SGD": lt.sgd}, spaces={"GD": RIDGE}, **SMALL)
    with pytest.raises(ValueError, match="need spaces"):
        lt.compare(Bowl(), {"GD": Descent}, trials=8, **SMALL)


def table(scores):
    return xr.Dataset({"score": (("optimizer", "trial", "seed"), [scores])}, {"optimizer": ["A"]})


def test_the_best_so_far_waits_for_a_trial_that_finishes():
    found = best_so_far(table([[1, math.inf], [2, 8], [9, 9], [1, 4]]))
    np.testing.assert_allclose(found.sel(optimizer="A"), [math.inf, 4, 4, 2])


@pytest.mark.parametrize("lost", [math.nan, math.inf])
def test_the_running_median_is_infinite_from_a_divergence_on(lost):
    loss = xr.DataArray([*range(90), *[lost] * 10], dims="step")  # its window is 5 steps
    expected = [*[math.inf] * 4, *range(2, 88), *[math.inf] * 10]
    assert running_median(loss).values.tolist() == expected


def test_luck_matches_the_chance_of_missing_the_best_trials():
    # Twenty draws miss the best two with chance 0.9^20 = 12%, and the best three with 4%.
    found = luck(table([[value] for value in range(1, 21)])).sel(optimizer="A")
    assert (found["best"], float(found["unlucky"])) == (1, pytest.approx(3))
    # Half of these trials look best on one seed alone, which a quarter of the resamples hold.
    assert luck(table([[2, 2], [1, 100]] * 10))["unlucky"].item() == pytest.approx(10)
