"""State that lies outside the layers: in a hook's owner, a helper of the model, or the batch."""

import threading
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import lintrans as lt

pytestmark = pytest.mark.filterwarnings("error")

BATCHES = list(torch.randn(20, 8, 3, generator=torch.Generator().manual_seed(0)))


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))


def error(model, x):
    return (model(x) - 1).square().mean()


def penalised(model, x):
    return error(model, x) + model[0](x).square().mean()


def probe(model, loss, batches=BATCHES):
    found = lt.probe(model, loss, batches, draws=20, lanczos_steps=5, progress=False)
    return [found[name].item() for name in ("loss", "grad_norm", "sharpness", "center_norm")]


class Recorder:
    """Its penalty fades with each forward pass."""

    def __init__(self):
        self.passes, self.hidden = 0, None

    def __call__(self, module, inputs, output):
        self.passes, self.hidden = self.passes + 1, output

    def loss(self, model, x):
        return error(model, x) + self.hidden.square().mean() / self.passes


def validated(as_hook):
    model, recorder = network(), Recorder()
    model[0].register_forward_hook(as_hook(recorder))
    with torch.no_grad():
        model(BATCHES[0])
    recorder.passes = 0
    return model, recorder


@pytest.mark.parametrize("as_hook", [lambda r: r.__call__, lambda r: lambda *given: r(*given)])
def test_a_hooks_owner_feeds_the_loss_and_is_left_as_it_was(as_hook):
    model, recorder = validated(as_hook)
    hidden = recorder.hidden
    assert probe(model, recorder.loss) == pytest.approx(probe(network(), penalised), rel=1e-4)
    assert recorder.passes == 0 and recorder.hidden is hidden


@pytest.mark.parametrize("as_hook", [lambda r: r, lambda r: partial(Recorder.__call__, r)])
def test_a_loss_that_reads_what_the_original_left_behind_is_refused(as_hook):
    model, recorder = validated(as_hook)
    with pytest.raises(ValueError, match="a copy of the model has another gradient"):
        probe(model, lambda model, x: error(model, x) + recorder.hidden.square().mean())


def test_a_hooks_owner_may_also_draw_the_batches():
    class Trainer(Recorder):
        place = 0

        def __iter__(self):
            while True:
                self.place += 1
                yield BATCHES[self.place - 1]

    model, trainer = network(), Trainer()
    model[0].register_forward_hook(trainer.__call__)
    expected = probe(network(), penalised)
    assert probe(model, trainer.loss, trainer) == pytest.approx(expected, rel=1e-4)


def test_a_helpers_counter_stands_still():
    def annealed(model, x):
        model.helper.clock.count += 1
        return error(model, x) / model.helper.clock.count

    model = network()
    model.helper = SimpleNamespace(clock=SimpleNamespace(count=0))
    assert probe(model, annealed) == probe(network(), error)
    assert model.helper.clock.count == 0


def test_a_models_own_generator_draws_anew_for_each_gradient():
    def noisy(model, x):
        return model[2].bias.sum() * torch.randn((), generator=model.generator)

    model = network()
    model.generator, twin = (torch.Generator().manual_seed(1) for _ in range(2))
    found = lt.probe(model, noisy, BATCHES, parts=["noise"], progress=False)
    draws = torch.stack([torch.randn((), generator=twin) for _ in BATCHES])
    assert found["center_norm"].item() == pytest.approx(draws.mean().abs().item(), rel=1e-5)


@dataclass(slots=True)
class Slotted:
    x: object


def with_a_lock_and_a_cycle(x):
    batch = SimpleNamespace(x=x, lock=threading.Lock())
    batch.parts = [batch]
    return batch


@pytest.mark.parametrize(
    "hold", [lambda x: SimpleNamespace(x=x.numpy()), Slotted, with_a_lock_and_a_cycle]
)
def test_a_loss_may_edit_a_batch_of_any_class(hold):
    def halving(model, batch):
        batch.x /= 2
        return error(model, torch.as_tensor(batch.x))

    batches = [hold(2 * x) for x in BATCHES]
    assert probe(network(), halving, batches) == probe(network(), error)
    assert torch.equal(torch.as_tensor(batches[0].x), 2 * BATCHES[0])
