import copy
from functools import partial

import numpy as np
import pytest
import torch

import lintrans as lt
from lintrans import measurements as m


def test_symptoms_of_a_quadratic(quadratic):
    A = torch.diag(torch.tensor([8.0, 2, 1])).double()
    problem, _, _ = quadratic(A)
    run = lt.train(problem, lt.adam, lr=0.1, steps=5, batch_size=4, snapshots=[0, 3, 5])
    result = m.symptoms(problem, run, batch_size=4, draws=300)
    assert result["snapshot"].values.tolist() == [0, 3, 5]
    np.testing.assert_allclose(result["condition"], 4)
    np.testing.assert_allclose(result["tail_excess"], 1, atol=0.12)
    update = run.update_at(3).double()
    expected = float(update @ A @ update / (update @ update))
    assert float(result["smoothness"].sel(snapshot=3)) == pytest.approx(expected)
    assert np.isnan(result["smoothness"].sel(snapshot=5))  # no update follows the last step


MEASUREMENTS = {
    "noise": lambda problem, model, batch: m.gradient_noise(problem, model, batch_size=8, draws=20),
    "hessian": m.hessian,
    "sampled": partial(m.sampled_diagonal, probes=2),
    "lanczos": m.top_eigenvalues,
    "conditioning": partial(m.condition_numbers, products=12),
    "secant": lambda *point: m.secant_smoothness(*point, torch.ones(32)),
}


@pytest.mark.parametrize("measure", MEASUREMENTS.values(), ids=MEASUREMENTS)
def test_model_and_random_state_are_left_alone(network, measure):
    model, batch = network.init(None), network.sample(8, None)
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    measure(network, model, batch)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert model.training and all(p.grad is None for p in model.parameters())
    assert torch.equal(torch.get_rng_state(), state)


def test_users_network_gives_the_same_symptoms_twice(network):
    run = lt.train(network, lt.adam, lr=0.01, steps=3, batch_size=16, snapshots=[2])
    state = torch.get_rng_state()
    first, again = (m.symptoms(network, run, batch_size=16, draws=20) for _ in range(2))
    assert first.identical(again) and torch.equal(torch.get_rng_state(), state)
    assert np.isfinite(first[["tail_excess", "condition", "smoothness"]].to_array()).all()


def test_in_a_sweep_diverged_runs_give_nan(quadratic):
    problem, _, _ = quadratic(torch.eye(3))
    measure = partial(m.symptoms, batch_size=2, draws=20)
    options = {"steps": 40, "batch_size": 2, "clip": None, "snapshots": [20, 30]}
    grid = lt.sweep(problem, {"SGD": lt.sgd}, lrs=[0.1, 1e6], seeds=[0], measure=measure, **options)
    np.testing.assert_allclose(grid["condition"].squeeze(), [[1, 1], [np.nan, np.nan]])


def test_run_without_snapshots_is_refused(quadratic):
    problem, _, _ = quadratic(torch.eye(3))
    with pytest.raises(ValueError, match="snapshots"):
        m.symptoms(problem, lt.train(problem, lt.sgd, lr=0.1, steps=1, batch_size=1))


@pytest.mark.parametrize("name", ["batch_size", "draws", "products"])
def test_an_absurd_size_is_refused_by_name(name):
    problem = lt.Regression()
    run = lt.train(problem, lt.sgd, lr=0.1, steps=1, batch_size=1, snapshots=[0])
    with pytest.raises(ValueError, match=name):
        m.symptoms(problem, run, **{name: 10**12})
