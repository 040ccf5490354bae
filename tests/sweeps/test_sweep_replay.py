"""Edits that neither the fingerprint nor the record of inputs can see: here, inside a library."""

import math
from dataclasses import dataclass
from functools import partial

import pytest
import torch
import xarray as xr
from toys import ONE_SEARCH, QUICK, Bowl, Descent, Jittery

import lintrans as lt
from lintrans.sweeps.plumbing import replay, workers

LONG = QUICK | {"steps": 2 * replay.OPENING_STEPS, "clip": None}
RENEWED = partial(pytest.warns, UserWarning, match="'mine' do not replay")
pytestmark = pytest.mark.filterwarnings("error:stored runs")


def knob():
    return math.knob


@pytest.fixture(autouse=True)
def turn(monkeypatch):
    monkeypatch.setattr(math, "knob", 1.0, raising=False)
    return partial(monkeypatch.setattr, math, "knob")


class Tuned(Descent):
    def direction(self, p):
        return knob() * p.grad


class Late(Descent):
    steps = 0

    def direction(self, p):
        self.steps += 1
        return p.grad * (knob() if self.steps == LONG["steps"] else 1)


class Limited(Descent):
    """The edit only shows in the run that it saves from diverging."""

    def direction(self, p):
        return p.grad if knob() == 1 else p.grad * min(1, 1 / self.param_groups[0]["lr"])


class Stepless(Descent):
    """The edit does not show in the run that diverges at once."""

    def direction(self, p):
        return p.grad * (torch.nan if self.param_groups[0]["lr"] > 1 else knob())


@dataclass(frozen=True)
class Rescored(Bowl):
    def loss(self, model, batch):
        return super().loss(model, batch) * (1 if model.training else knob())


def late(step):
    return knob() if step > 30 else 1.0


def sweep(store, problem=None, optimizer=Tuned, lrs=(0.01, 0.1), **options):
    problem, options = problem or Bowl(), LONG | options
    return lt.sweep(problem, {"mine": optimizer}, lrs, [0], store=store, **options)


EDITS = {
    "optimizer": {},
    "last step": {"optimizer": Late},
    "measure": {"optimizer": Descent, "measure": lambda problem, run: {"found": knob()}},
    "only step": {"steps": 1},
    "held-out loss": {"optimizer": Descent, "problem": Rescored()},
    "end of the schedule": {"optimizer": Descent, "schedule": late},
    "cure for divergence": {"optimizer": Limited, "lrs": [0.1, 1e100]},
    "beside a diverged run": {"optimizer": Stepless, "lrs": [0.1, 10]},
}


@pytest.mark.parametrize("options", EDITS.values(), ids=EDITS)
def test_even_a_slight_edit_renews_the_runs_once(options, tmp_path, turn, computed):
    before = sweep(tmp_path, **options)
    turn(1 + 1e-9)
    with RENEWED():
        after = sweep(tmp_path, **options)
    xr.testing.assert_identical(sweep(tmp_path, **options), after)
    assert len(computed) == 4
    assert after.identical(sweep(None, **options)) and not after.equals(before)


def test_an_edit_inside_a_library_wrapper_is_seen(tmp_path):
    def scores(axis, store):
        normalise = torch.vmap(lambda v: v / (v.norm() + 1e-12), axis, axis)

        class Normed(Descent):
            def direction(self, p):
                return normalise(p.grad)

        return sweep(store, lt.Regression(), Normed, [0.02])

    scores(0, tmp_path)
    with RENEWED():
        xr.testing.assert_identical(scores(1, tmp_path), scores(1, None))


def test_renewed_runs_do_not_vouch_for_those_that_an_interrupt_left(tmp_path, turn, computed):
    sweep(tmp_path)
    turn(2)
    with RENEWED():
        sweep(tmp_path, lrs=[0.1])  # the very run that a replay would pick
    computed.clear()
    with RENEWED():
        resumed = sweep(tmp_path)
    assert [job.lr for job in computed] == [0.01]
    xr.testing.assert_identical(resumed, sweep(None))


def test_every_round_of_a_comparison_is_renewed_for_the_edited_optimizer_alone(
    tmp_path, turn, computed
):
    def compare(store):
        options = ONE_SEARCH | {"lrs": [0.1, 0.2], "widen": 0}
        return lt.compare(Bowl(), {"mine": Tuned, "other": Descent}, store=store, **options)

    compare(tmp_path)
    turn(1.01)
    computed.clear()
    with RENEWED():
        found = compare(tmp_path)
    assert [job.labels["optimizer"] for job in computed] == ["mine"] * 5
    expected = compare(None)
    assert found.tuning.identical(expected.tuning) and found.runs.identical(expected.runs)


def test_a_comparisons_measure_is_replayed_though_its_tuning_has_none(tmp_path, turn, computed):
    options = ONE_SEARCH | {"lrs": [0.1, 0.2], "store": tmp_path}
    compare = partial(lt.compare, Bowl(), {"mine": Descent}, measure=lambda *_: {"k": knob()})
    compare(**options)
    turn(2.0)
    computed.clear()
    with RENEWED():
        assert compare(**options).runs["k"].item() == 2
    assert [job.seed for job in computed] == [0]


def test_another_processor_may_round_differently_and_no_more(tmp_path, turn, monkeypatch):
    theirs = sweep(tmp_path)
    monkeypatch.setattr(replay, "_machine", lambda: "another")
    turn(1 + 1e-7)
    xr.testing.assert_identical(sweep(tmp_path), theirs)
    turn(1.01)
    with RENEWED():
        xr.testing.assert_identical(sweep(tmp_path), sweep(None))


@pytest.fixture
def replayed(monkeypatch):
    jobs, run_group = [], replay.run_group
    monkeypatch.setattr(replay, "run_group", lambda new: jobs.extend(new) or run_group(new))
    return jobs


@pytest.mark.parametrize("values", [[True, False], [False, True]])
def test_an_edit_that_acts_on_one_value_of_an_axis_renews_that_one(
    values, tmp_path, turn, computed
):
    def optimizer(params, lr, tuned):
        return (Tuned if tuned else Descent)(params, lr)

    on_axis = partial(sweep, optimizer=optimizer, axes={"tuned": values})
    on_axis(tmp_path)
    turn(2)
    computed.clear()
    with RENEWED():
        after = on_axis(tmp_path)
    assert [job.labels["tuned"] for job in computed] == [True, True]
    xr.testing.assert_identical(after, on_axis(None))


def test_one_run_is_replayed_for_each_variant(tmp_path, replayed):
    axes = {"gain": [1.0, 0.5], "nonfinite": ["stop", "skip"]}
    for _ in range(2):
        lt.sweep(Bowl(), {"mine": Tuned}, [0.01, 0.1], [0, 1], axes=axes, store=tmp_path, **QUICK)
    assert len({str(job.labels) for job in replayed}) == len(replayed) == 4


def test_one_run_is_replayed_however_many_rounds_there_are(tmp_path, replayed):
    options = ONE_SEARCH | {"lrs": [0.1, 0.2], "refine": 2}
    for _ in range(2):
        lt.compare(Bowl(), {"mine": Tuned}, store=tmp_path, **options)
    assert len(replayed) == 1


@pytest.mark.slow
def test_long_replays_go_to_the_workers(tmp_path, monkeypatch, computed):
    arguments = Bowl(), {"plain": Descent, "other": Jittery}, [0.1], [0, 1]
    first = lt.sweep(*arguments, store=tmp_path, **QUICK)
    monkeypatch.setattr(replay, "WORTH_WORKERS", 0)
    monkeypatch.setattr(workers, "run_here", None)
    again = lt.sweep(*arguments, store=tmp_path, **QUICK | {"workers": 2})
    assert again.identical(first) and len(computed) == 4
