import itertools

import joblib
import numpy as np
import pytest
import torch
import xarray as xr
from toys import QUICK, Bowl, Descent, Fragile, Jittery, Network

import lintrans as lt
from lintrans.sweeps.plumbing.isolation import run_conditions

MIXED = {"SGD": lt.sgd, "Adam": lt.adam, "Jittery": Jittery}
PROBLEMS = pytest.mark.parametrize("problem", [lt.Regression(), Network()], ids=["fused", "own"])


@PROBLEMS
def test_each_run_is_that_of_train_and_evaluate(problem):
    grid = lt.sweep(problem, MIXED, [0.01, 0.1], [3, 4], **QUICK)
    assert grid["loss"].dims == ("optimizer", "lr", "seed", "step")
    for name, optimizer in MIXED.items():
        with run_conditions():  # as in a sweep
            run = lt.train(problem, optimizer, 0.1, steps=6, batch_size=8, seed=4)
        score = lt.evaluate(problem, run.model, samples=50, seed=4)
        found = grid.sel(optimizer=name, lr=0.1, seed=4)
        np.testing.assert_allclose(found["loss"], run.history["loss"], rtol=1e-5)
        assert found["typical_loss"] == pytest.approx(score.median, rel=1e-5)
        assert found["mean_loss"] == pytest.approx(score.mean, rel=1e-5)


@PROBLEMS
def test_a_run_depends_on_neither_the_workers_nor_the_other_runs(problem):
    options = QUICK | {"steps": 40}  # more than one chunk of shared batches
    grid = lt.sweep(problem, MIXED, [0.01, 0.1], [0, 1], **options)
    spread = lt.sweep(problem, MIXED, [0.01, 0.1], [0, 1], **options | {"workers": 2})
    xr.testing.assert_identical(spread, grid)
    alone = lt.sweep(problem, {"Jittery": Jittery}, [0.1], [1], **options)
    xr.testing.assert_identical(alone, grid.sel(optimizer=["Jittery"], lr=[0.1], seed=[1]))
    with joblib.parallel_config(backend="threading"):
        threaded = lt.sweep(problem, MIXED, [0.01, 0.1], [0, 1], **options | {"workers": 2})
    xr.testing.assert_identical(threaded, grid)


def test_no_state_passes_from_one_run_to_the_next():
    class OneModel(Network):
        def __init__(self):
            self.model = super().init(None)

        def init(self, generator):
            return self.model

    problem = OneModel()
    before = problem.model[0].weight.clone()
    grid = lt.sweep(problem, {"first": Descent, "second": Descent}, [0.1], [0], **QUICK)
    np.testing.assert_array_equal(*grid["loss"])
    assert torch.equal(problem.model[0].weight, before)


def test_axes_reach_the_problem_the_optimizer_and_the_training_options():
    axes = {"curvature": [1.0, 2.0], "gain": [1.0, 0.5], "clip": [None, 1e-3]}
    loss = lt.sweep(Bowl(), {"GD": Descent}, {"GD": 0.1}, [0], axes=axes, **QUICK)["loss"].squeeze()
    shrink = (loss.sel(step=1) / loss.sel(step=0)).transpose("clip", "curvature", "gain")
    np.testing.assert_allclose(shrink[0], (1 - 0.1 * np.outer([1, 2], [1, 0.5])) ** 2)
    assert (shrink[1] > 0.999).all()


def test_a_sweep_says_which_forms_ran(tmp_path):
    def sweep(problem, **options):
        return lt.sweep(problem, {"SGD": lt.sgd}, [0.1], [0], store=tmp_path, **QUICK | options)

    both = sweep(lt.Regression(), axes={"shortcuts": [True, False]})
    assert both.attrs == {"form": "kernel, tokens"}
    stored = sweep(lt.Regression(), shortcuts=False)
    assert (stored.form, sweep(Network()).form) == ("tokens", "autograd")
    with run_conditions():
        run = lt.train(lt.Regression(), lt.sgd, 0.1, steps=6, batch_size=8, shortcuts=False)
        score = lt.evaluate(lt.Regression(), run.model, 50, shortcuts=False)
    assert stored["mean_loss"].item() == score.mean


def test_an_axis_may_hold_arrays():
    axes = {"covariance": [np.ones(5), np.full(5, 2.0)]}
    loss = lt.sweep(lt.Regression(), {"SGD": lt.sgd}, [0.1], [0], axes=axes, **QUICK)["loss"]
    first = loss.squeeze().sel(step=0)
    assert first[1] / first[0] == pytest.approx(2, rel=0.2)


def test_a_diverged_run_is_infinitely_bad_from_that_step_on():
    options = QUICK | {"clip": None, "snapshots": [0, 4]}
    grid = lt.sweep(Bowl(), {"GD": Descent}, [0.1, 1e100], [0], **options).squeeze()
    np.testing.assert_array_equal(grid["diverged_at"], [np.nan, 2])
    means = grid.mean("lr")
    for name in ("loss", "grad_norm"):
        assert np.isposinf(means[name]).values.tolist() == [False] * 2 + [True] * 4
    assert np.isposinf(means["mean_loss_at"]).values.tolist() == [False, True]
    assert means["typical_loss"] == np.inf and grid["worst_share"][1] == 1
    assert grid.drop_vars("diverged_at").notnull().all().to_dataarray().all()


def test_a_problem_that_refuses_held_out_data_is_refused_before_any_run(computed):
    class Repeats(Bowl):
        def held_out(self, size, generator):
            raise ValueError("it only repeats itself")

    for action in (lt.sweep, lt.compare):
        with pytest.raises(ValueError, match=r"^it only repeats itself$"):
            action(Repeats(), {"GD": Descent}, lrs=[0.1, 0.2], **QUICK)
    assert not computed


@pytest.mark.parametrize("workers", [1, 2])
def test_an_exception_names_its_run_and_keeps_the_others(workers, tmp_path):
    options = QUICK | {"workers": workers, "store": tmp_path}
    with pytest.raises(
        lt.SweepError, match=r"1 of 4.*'Fragile', lr=0.5, seed=7.*too fast"
    ) as error:
        lt.sweep(lt.Regression(), {"Fragile": Fragile, "SGD": lt.sgd}, [0.5, 0.1], [7], **options)
    lost = error.value.partial["typical_loss"].isnull().squeeze()
    assert lost.values.tolist() == [[True, False], [False, False]]
    assert len(lt.load_runs(tmp_path)) == 3


def test_a_failing_measure_leaves_the_training_in_the_partial_result():
    with pytest.raises(lt.SweepError, match="ZeroDivisionError") as error:
        lt.sweep(Bowl(), {"GD": Descent}, [0.1], [0], measure=lambda problem, run: 1 / 0, **QUICK)
    assert error.value.partial["loss"].notnull().all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"optimizers": [lt.sgd]}, "optimizers"),
        ({"optimizers": {"odd": lambda params: None}}, "'odd'.*cannot start"),
        ({"lrs": [0.1, float("nan")]}, "lrs"),
        ({"lrs": {"other": 0.1}}, "lrs"),
        ({"seeds": [1, 1]}, "seeds"),
        ({"seeds": 3}, "seeds"),
        ({"seeds": range(10**12)}, "seeds must hold at most"),
        ({"seeds": np.broadcast_to(0, 10**7)}, "seeds must hold at most"),
        ({"seeds": itertools.count()}, "seeds must hold at most"),
        ({"lrs": itertools.count(1)}, "lrs must hold at most"),
        ({"snapshots": itertools.count()}, "snapshots must hold at most"),
        ({"axes": {"gain": range(10**12)}}, "axes..gain.. must hold at most"),
        ({"axes": dict.fromkeys(["gain", "offset"], range(10**5))}, "axes is too large"),
        ({"axes": {"gain": range(10**5)}, "seeds": range(99)}, "axes and seeds is too large"),
        ({"seeds": range(999), "lrs": range(1, 999), "steps": 10**6}, "steps=1,000,000 is too"),
        ({"eval_samples": 10**12}, "eval_samples must be at most"),
        ({"axes": {"batch_size": [8, 0]}}, "batch_size"),
        ({"optimizers": {"SGD": lt.sgd}, "axes": {"momentum": [0.9, -1]}}, "-1.*cannot start"),
        ({"axes": {"gian": [1, 2]}}, "gian"),
        ({"step": 3}, "did you mean 'steps'"),
        ({"workers": 0}, "workers"),
        ({"store": 3}, "store"),
    ],
)
def test_bad_arguments_are_refused_before_any_run(change, message, computed):
    arguments = {"optimizers": {"GD": Descent}, "lrs": [0.1], "seeds": [0], **QUICK, **change}
    with pytest.raises((TypeError, ValueError), match=message):
        lt.sweep(Bowl(), **arguments)
    assert not computed
