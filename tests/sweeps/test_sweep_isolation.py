"""No run inherits another's state, or pays for its mishap."""

import io
import queue
import sys
import threading
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pytest
import torch
import xarray as xr
from torch import nn
from toys import QUICK, Bowl, Descent, Fragile, Network

import lintrans as lt


class Counter:
    def __init__(self):
        self.calls = 0

    def __call__(self, *ignored):
        self.calls += 1
        return 1 / self.calls


@dataclass(frozen=True)
class Drifting(Bowl):
    drift: object = field(default_factory=Counter)

    def loss(self, model, batch):
        return self.drift() * super().loss(model, batch)


def counting():
    """A closure, which also holds a module and, under another name, itself."""
    import math

    calls = 0

    def count(*ignored):
        nonlocal calls
        calls += 1
        return 1 / math.sqrt(calls) if itself is count else 0

    itself = count
    return count


def drawn_gain(params, lr, generator):
    return Descent(params, lr, torch.rand((), generator=generator).item())


STATEFUL = {
    "partial": lambda: {"optimizer": partial(drawn_gain, generator=torch.Generator())},
    "default": lambda: {"optimizer": lambda p, lr, n=Counter(): Descent(p, lr, n())},  # noqa: B008
    "schedule object": lambda: {"schedule": Counter()},
    "schedule closure": lambda: {"schedule": counting()},
    "measure": lambda: {"measure": partial(lambda count, *_: {"n": count()}, counting())},
    "problem": lambda: {"problem": Drifting()},
    "closure in a problem": lambda: {"problem": Drifting(drift=counting())},
}


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("make", STATEFUL.values(), ids=STATEFUL)
def test_a_run_among_others_is_as_if_alone(make, workers):
    def last_run(lrs, workers):
        options = QUICK | {"workers": workers} | make()
        problem, mine = options.pop("problem", lt.Regression()), options.pop("optimizer", Descent)
        return lt.sweep(problem, {"mine": mine}, lrs, [0], **options).sel(lr=0.03)

    xr.testing.assert_identical(last_run([0.01, 0.02, 0.03], workers), last_run([0.03], 1))


def test_a_factory_that_refers_to_the_problem_sees_the_runs_own():
    class Shared(Bowl):
        def init(self, generator):
            vars(self)["started"] = True
            return super().init(generator)

        def optimizer(self, params, lr):
            return Descent(params, lr, self.started)

    problem = Shared()
    lt.sweep(problem, {"mine": problem.optimizer}, [0.1], [0], **QUICK)
    assert not hasattr(problem, "started")


@dataclass(frozen=True)
class FromCheckpoint(Network):
    checkpoint: object

    def init(self, generator):
        return self.checkpoint

    def sample(self, size, generator):
        return super().sample(size, torch.Generator().manual_seed(0))


def checkpoint():
    """With a tie, an attribute and a hook, each of which changes how it trains."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3))
    model[2].weight.data = model[0].weight.data
    model[0].bias.gain = 3.0
    model[2].bias.register_hook(lambda gradient: -gradient)
    model.activation = model(torch.ones(3))
    return model


class ByAttribute(Descent):
    def direction(self, p):
        return getattr(p, "gain", 1) * p.grad


@pytest.mark.parametrize("workers", [1, 2])
def test_a_checkpoint_trains_as_in_a_plain_loop(workers):
    problem, model, expected = FromCheckpoint(checkpoint()), checkpoint(), []
    optimizer = ByAttribute(model.parameters(), 0.1)
    for _ in range(QUICK["steps"]):
        model.zero_grad()
        (loss := problem.loss(model, problem.sample(QUICK["batch_size"], None))).backward()
        optimizer.step()
        expected.append(loss.item())
    options = QUICK | {"workers": workers, "clip": None}
    grid = lt.sweep(problem, {"mine": ByAttribute}, [0.1], [0, 1], **options)
    np.testing.assert_allclose(grid["loss"].squeeze(), [expected] * 2, rtol=1e-6)


def test_a_lock_and_an_open_file_are_shared_and_the_state_beside_them_is_not(tmp_path):
    class Logged(Counter):
        def __call__(self):
            with self.lock:
                print(self.calls, file=self.log)
                self.queue.put(None)
            return super().__call__()

    drift = Logged()
    with (tmp_path / "log").open("w") as drift.log:
        drift.lock, drift.queue = threading.Lock(), queue.Queue()
        sweep = partial(lt.sweep, optimizers={"GD": Descent}, lrs=[0.01, 0.1], seeds=[0], **QUICK)
        assert sweep(Drifting(drift=drift), store=tmp_path).identical(sweep(Drifting()))
        with pytest.raises(TypeError, match=r"(lock|file).*pass workers=1"):
            sweep(Drifting(drift=drift), workers=2)
    assert drift.calls == 0
    assert len((tmp_path / "log").read_text().split()) == drift.queue.qsize() > 2 * QUICK["steps"]


def failing(error, when):
    class Failing(Descent):
        def __init__(self, params, lr):
            super().__init__(params, lr)
            self.fail("start")

        def direction(self, p):
            self.fail("step")
            return p.grad

        def fail(self, now):
            if now == when and self.param_groups[0]["lr"] == 0.01:
                raise error

    return Failing


@pytest.mark.parametrize("when", ["start", "step"])
def test_a_run_that_exits_costs_its_group_nothing(when):
    optimizers = {"mine": failing(SystemExit(3), when)}
    with pytest.raises(lt.SweepError, match=r"1 of 2.*lr=0.01.*SystemExit: 3") as error:
        lt.sweep(lt.Regression(), optimizers, [0.01, 0.02], [0], **QUICK)
    alone = lt.sweep(lt.Regression(), optimizers, [0.02], [0], **QUICK)
    assert error.value.partial["loss"].sel(lr=[0.02]).equals(alone["loss"])


def test_a_measure_that_exits_leaves_the_training():
    with pytest.raises(lt.SweepError, match="SystemExit") as error:
        lt.sweep(Bowl(), {"GD": Descent}, [0.1], [0], measure=lambda *_: sys.exit(), **QUICK)
    assert error.value.partial["loss"].notnull().all()


@pytest.mark.parametrize("when", ["start", "step"])
def test_an_interrupt_stops_the_sweep(when):
    optimizers = {"mine": failing(KeyboardInterrupt(), when)}
    with pytest.raises(KeyboardInterrupt):
        lt.sweep(lt.Regression(), optimizers, [0.01, 0.02], [0], **QUICK)


def test_a_greek_letter_on_a_windows_console_costs_nothing(monkeypatch):
    class Talkative(Fragile):
        def __init__(self, params, lr):
            print("η =", lr)
            super().__init__(params, lr)

    console = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", console)
    lt.sweep(Bowl(), {"η": Talkative}, [0.1], [0], **QUICK)
    assert b"\\u03b7 = 0.1" in console.buffer.getvalue()
    assert console.errors == "strict"


def test_a_run_that_ends_with_an_infinite_held_out_loss_has_diverged():
    @dataclass(frozen=True)
    class Cliff(Bowl):
        def losses(self, model, batch):
            overflow = torch.inf if model[0].norm() < 0.5 else 1
            return self.loss(model, batch) * torch.tensor([1, 1, overflow])

    grid = lt.sweep(Cliff(), {"GD": Descent}, [0.01, 0.5], [0], **QUICK).squeeze()
    np.testing.assert_array_equal(grid["diverged_at"], [np.nan, QUICK["steps"]])
    assert np.isfinite(grid["typical_loss"]).values.tolist() == [True, False]
    spared = lt.sweep(Cliff(), {"GD": Descent}, [0.5], [0], nonfinite="skip", **QUICK).squeeze()
    assert spared["diverged_at"].isnull() and spared["typical_loss"] < spared["mean_loss"] == np.inf

    options = QUICK | {"tuning_seeds": [9], "seeds": [0], "refine": 0, "widen": 0}
    assert lt.compare(Cliff(), {"GD": Descent}, lrs=[0.01, 0.5], **options).rates == {"GD": 0.01}
    lost = lt.compare(Cliff(), {"GD": Descent}, lrs=[0.5, 0.6], **options)
    assert lost.to_pandas()["diverged"].item() == 1


def test_a_run_that_skips_every_step_has_diverged():
    class NoGradient(Bowl):
        def loss(self, model, batch):
            return (0 * model[0]).sqrt().sum()

    grid = lt.sweep(NoGradient(), {"GD": Descent}, [0.1], [0], nonfinite="skip", **QUICK)
    assert (grid["diverged_at"].item(), grid["typical_loss"].item()) == (0, np.inf)
