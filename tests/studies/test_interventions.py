import numpy as np
import pytest
import torch

import lintrans as lt
from book.studies.why_adam import FullBatch, RotatedAdam, covariance, sgd_by_matrix
from lintrans.studies import share_closed

GRADIENTS = torch.randn(20, 13, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def weights(*shapes):
    return [torch.zeros(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def drive(optimizer, parameters, gradients):
    for gradient in gradients:
        parts = gradient.split([parameter.numel() for parameter in parameters])
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.grad = part.view_as(parameter).clone()
        optimizer.step()
    return torch.cat([parameter.detach().ravel() for parameter in parameters])


@pytest.mark.parametrize("within_matrices", [False, True])
def test_rotated_adam_is_pytorchs_adam_in_the_other_basis(within_matrices):
    ours, theirs = weights((2, 2), (3, 3)), weights((13,))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        optimizer = RotatedAdam(ours, 0.1, within_matrices)
    rotation = optimizer.rotation
    expected = drive(torch.optim.Adam(theirs, 0.1, (0.9, 0.9)), theirs, GRADIENTS @ rotation.T)
    torch.testing.assert_close(drive(optimizer, ours, GRADIENTS), rotation.T @ expected)
    torch.testing.assert_close(rotation @ rotation.T, torch.eye(13).double())
    assert bool(rotation[:4, 4:].any()) != within_matrices


def test_sgd_by_matrix_gives_each_named_matrix_its_rate():
    model = lt.Regression().init(torch.Generator())
    groups = sgd_by_matrix(model.parameters(), 0.5, value_factor=4, last_factor=16).param_groups
    rates = {id(weight): group["lr"] for group in groups for weight in group["params"]}
    by_name = {name: rates[id(weight)] for name, weight in model.named_parameters()}
    assert [by_name[f"layers.{layer}.0.P"] for layer in range(3)] == [2, 2, 2]
    assert [by_name[f"layers.{layer}.0.Q"] for layer in range(3)] == [0.5, 0.5, 8]


def test_a_full_batch_run_is_scored_on_the_prompts_that_it_trains_on():
    problem = FullBatch(count=50)
    run = lt.train(problem, lt.sgd, lr=0.02, steps=6, batch_size=50, snapshots=[5], seed=3)
    score = lt.evaluate(problem, run.model_at(5), samples=50, seed=4)
    assert score.mean == pytest.approx(run.history["loss"][5].item(), rel=1e-4)


@pytest.mark.parametrize("rotated", [False, True])
def test_covariance_has_its_condition_number_and_trace(rotated):
    matrix = covariance(100, rotated)
    assert (np.linalg.cond(matrix), np.trace(matrix)) == pytest.approx((100, 5))
    assert (np.count_nonzero(matrix) > 5) == rotated


def test_share_closed_is_on_a_log_scale_and_counts_diverged_runs():
    adam = np.linspace(1, 2, 10)
    before = (9 * adam, adam)
    assert share_closed(before, (3 * adam, adam)) == pytest.approx((0.5, 0.5, 0.5))
    assert share_closed(before, before) == (0, 0, 0)
    assert share_closed(before, (adam, adam)) == (1, 1, 1)
    assert share_closed(before, (np.full(10, np.inf), adam)).estimate == -np.inf
    diverged = (np.full(10, np.inf), adam)
    assert share_closed(diverged, diverged) == (0, 0, 0)
