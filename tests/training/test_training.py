import random
import threading
from functools import partial

import numpy as np
import pytest
import torch
import xarray as xr
from torch import nn

import lintrans as lt
from lintrans._random import stream
from lintrans.gradients import flatten
from lintrans.prompts import PromptDistribution

SMALL = {"steps": 40, "batch_size": 50}


def weights(model):
    return flatten(model.parameters())


class Noisy:
    """A user's problem that draws from every global generator."""

    def init(self, generator):
        return nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))

    def sample(self, size, generator):
        x = torch.randn(size, 3, generator=generator)
        return {"x": x, "y": x.sum(1) + random.random() + np.random.rand()}  # noqa: NPY002

    def loss(self, model, batch):
        return (model(batch["x"])[:, 0] - batch["y"]).square().mean()


def poisoned(base, steps):
    """`base`, but with NaN in the batches of these steps."""
    count = iter(range(10**6))

    class Poisoned(base):
        def sample(self, size, generator):
            batch = super().sample(size, generator)
            if next(count) in steps:
                (batch["x"] if isinstance(batch, dict) else batch.gram)[0] = torch.nan
            return batch

    return Poisoned()


@pytest.mark.parametrize(
    "optimizer",
    [
        lt.sgd,
        lt.adam,
        partial(lt.sgd, momentum=0.5, weight_decay=0.1),
        partial(lt.adam, betas=(0.8, 0.99), eps=1e-3, weight_decay=0.1),
        torch.optim.RMSprop,
    ],
)
@pytest.mark.parametrize(("clip", "mode"), [(None, "norm"), (0.5, "norm"), (0.05, "coordinate")])
def test_training_matches_a_plain_pytorch_loop(optimizer, clip, mode):
    problem, schedule = lt.Regression(layers=2), lt.Schedule(40, warmup=5)
    options = {"clip": clip, "clip_mode": mode, "schedule": schedule, "dtype": torch.float64}
    run = lt.train(problem, optimizer, 0.003, seed=3, snapshots=[7], **options, **SMALL)

    model, data = problem.init(stream(3, "weights")).double(), stream(3, "training")
    plain = optimizer(model.parameters(), 0.003)
    scheduler = torch.optim.lr_scheduler.LambdaLR(plain, schedule)
    for step in range(40):
        plain.zero_grad()
        before, loss = weights(model), problem.loss(model, problem.sample(50, data, torch.float64))
        loss.backward()
        norm = flatten(p.grad for p in model.parameters()).norm()
        assert run.history["loss"][step] == pytest.approx(loss.item(), rel=1e-5)
        assert run.history["grad_norm"][step] == pytest.approx(norm.item(), rel=1e-5)
        if clip:
            clipper = nn.utils.clip_grad_norm_ if mode == "norm" else nn.utils.clip_grad_value_
            clipper(model.parameters(), clip)
        plain.step()
        scheduler.step()
        if step == 7:
            torch.testing.assert_close(weights(run.model_at(7)), before)
            torch.testing.assert_close(run.update_at(7), weights(model) - before)
    torch.testing.assert_close(weights(run.model), weights(model), atol=1e-6, rtol=0)


@pytest.mark.parametrize(("dim", "context"), [(5, 20), (3, 4)])
def test_one_layer_trains_to_the_known_optimum(dim, context):
    problem = lt.Regression(1, dim, context)
    run = lt.train(problem, lt.adam, 0.02, steps=600, schedule=lt.Schedule(600))
    score = lt.evaluate(problem, run.model, 1_000_000)
    assert score.mean == pytest.approx(dim * (dim + 1) / (context + dim + 1), rel=0.015)


@pytest.mark.parametrize("problem", [lt.Regression(), lt.Regression(attention="softmax"), Noisy()])
def test_a_seed_fixes_the_run_and_global_state_is_left_alone(problem):
    def global_draws():
        return torch.rand(1).item(), np.random.rand(), random.random()  # noqa: NPY002

    def reseed(seed):
        torch.manual_seed(seed), np.random.seed(seed), random.seed(seed)  # noqa: NPY002

    reseed(1)
    expected = global_draws()
    reseed(1)
    first = lt.train(problem, lt.adam, 0.01, **SMALL)
    score = lt.evaluate(problem, first.model, 500)
    assert global_draws() == expected
    second = lt.train(problem, lt.adam, 0.01, snapshots=[3, 40], **SMALL)
    xr.testing.assert_identical(first.history, second.history)
    assert lt.evaluate(problem, second.model_at(40), 500) == score
    other = lt.train(problem, lt.adam, 0.01, seed=1, **SMALL)
    assert (other.history["loss"] != first.history["loss"]).all()


def test_every_optimizer_gets_the_same_start_and_batches():
    # At a rate too small to move the weights, the losses show the batches alone.
    optimizers = [lt.sgd, lt.adam, lt.muon, torch.optim.LBFGS]
    first, *others = (lt.train(lt.Regression(), f, 1e-30, **SMALL).history for f in optimizers)
    assert first["loss"].std() > 0.1
    for history in others:
        xr.testing.assert_allclose(history, first)


def test_the_held_out_stream_is_not_the_training_stream():
    run = lt.train(lt.Regression(), lt.sgd, 1e-30, steps=1, batch_size=100)
    held_out = lt.evaluate(lt.Regression(), run.model, 100, seed=0).mean
    assert held_out != pytest.approx(run.history["loss"].item(), rel=1e-3)


def test_a_closure_is_evaluated_at_the_moved_weights():
    class OneBatch(lt.Regression):
        def sample(self, size, generator, dtype):
            return super().sample(size, torch.Generator().manual_seed(0), dtype)

    problem, options = OneBatch(layers=1), {"clip": None, "dtype": torch.float64}
    run = lt.train(problem, partial(torch.optim.LBFGS, max_iter=100), 1.0, steps=2, **options)
    gram, query, target = problem.sample(1000, None, torch.float64)
    features = (gram[:, -1, :5, None] * query[:, None, :5]).flatten(1)
    residual = features @ torch.linalg.lstsq(features, target[:, None]).solution - target[:, None]
    assert run.history["loss"][1] == pytest.approx(residual.square().mean().item(), rel=1e-6)


@pytest.mark.parametrize("base", [lt.Regression, Noisy])
@pytest.mark.parametrize("optimizer", [lt.adam, torch.optim.Adam])
def test_a_non_finite_gradient_stops_the_run_or_is_skipped_and_counted(base, optimizer):
    clean = lt.train(base(), optimizer, 0.01, snapshots=[5], **SMALL)
    stopped = lt.train(poisoned(base, {5}), optimizer, 0.01, snapshots=[2, 9], **SMALL)
    assert (stopped.diverged_at, stopped.snapshots) == (5, [2])
    xr.testing.assert_identical(stopped.history.head(5), clean.history.head(5))
    assert stopped.history["loss"].mean() == stopped.history["grad_norm"].mean() == np.inf
    torch.testing.assert_close(stopped.model.state_dict(), clean.model_at(5).state_dict())
    with pytest.raises(ValueError, match="diverged at step 5"):
        stopped.model_at(9)

    skipping = lt.train(
        poisoned(base, {5, 8}), optimizer, 0.01, snapshots=[5], nonfinite="skip", **SMALL
    )
    assert (skipping.diverged_at, skipping.skipped) == (None, 2)
    assert np.flatnonzero(skipping.history["skipped"]).tolist() == [5, 8]
    assert not skipping.update_at(5).any()
    assert all(value.isfinite().all() for value in skipping.model.state_dict().values())


@pytest.mark.parametrize("optimizer", [lt.sgd, torch.optim.SGD])
def test_an_update_that_overflows_keeps_the_last_finite_weights(optimizer):
    problem = lt.Regression(variance=4)
    run = lt.train(problem, optimizer, 3e38, clip=None, nonfinite="skip", snapshots=[0], **SMALL)
    assert run.diverged_at == 0
    assert torch.equal(weights(run.model), weights(run.model_at(0)))


def test_a_gradient_whose_square_overflows_is_still_clipped_to_the_limit():
    run = lt.train(lt.Regression(1, variance=1e7), lt.sgd, 0.5, steps=1, snapshots=[0])
    assert run.history["grad_norm"].item() > 1e20
    assert run.update_at(0).norm() == pytest.approx(0.5, rel=1e-4)


def test_a_users_problem_can_be_trained_in_float64():
    run = lt.train(Noisy(), lt.adam, 0.05, dtype=torch.float64, **SMALL)
    assert weights(run.model).dtype == torch.float64
    assert run.history["loss"][-5:].mean() < run.history["loss"][:5].mean() / 2


@pytest.fixture
def drawing_threads(monkeypatch):
    """The threads on which batches get drawn."""
    threads, grams, before = set(), PromptDistribution.grams, torch.get_num_threads()

    def watched(*arguments):
        threads.add(threading.current_thread())
        return grams(*arguments)

    monkeypatch.setattr(PromptDistribution, "grams", watched)
    torch.set_num_threads(2)
    yield threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("optimizer", [lt.adam, torch.optim.Adam])
def test_drawing_on_a_second_thread_changes_no_number(drawing_threads, optimizer):
    torch.set_num_threads(1)
    alone = lt.train(lt.Regression(), optimizer, 0.02, steps=100)
    assert len(drawing_threads) == 1
    torch.set_num_threads(2)
    helped = lt.train(lt.Regression(), optimizer, 0.02, steps=100)
    assert len(drawing_threads) == 2
    xr.testing.assert_identical(alone.history, helped.history)


def test_the_drawing_thread_ends_with_an_interrupted_run(drawing_threads):
    def schedule(step):
        if step == 70:
            raise KeyboardInterrupt
        return 1.0

    with pytest.raises(KeyboardInterrupt):
        lt.train(lt.Regression(), lt.adam, 0.02, steps=1000, schedule=schedule)
    (helper,) = drawing_threads - {threading.current_thread()}
    assert not helper.is_alive()
