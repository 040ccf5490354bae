"""Layers, wrappers and losses on which a careless measurement is wrong."""

import copy
from collections import deque
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import lintrans as lt
from lintrans.fused.kernel import FusedLoss

X = 0.1 * torch.randn(32, 3, generator=torch.Generator().manual_seed(1))
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:Complex modules")


class Toy:
    def __init__(self, *middle, dtype=torch.float32):
        self.middle, self.dtype = middle, dtype

    def init(self, generator=None):
        torch.manual_seed(0)
        layers = [nn.Linear(3, 4), *copy.deepcopy(self.middle), nn.Linear(4, 1)]
        return nn.Sequential(*layers).to(self.dtype)

    def sample(self, size, generator):
        return X

    def loss(self, model, x):
        return (model(x) - (10 * x).sum(1, keepdim=True).sin()).square().mean()


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def sine(backward):
    members = {
        "forward": staticmethod(lambda context, x: context.save_for_backward(x) or (3 * x).sin()),
        "backward": staticmethod(backward),
    }
    return Apply(type("Sine", (torch.autograd.Function,), members).apply)


def slope(context, gradient):
    return 3 * gradient * (3 * context.saved_tensors[0]).cos()


def true_hessian(problem, model):
    """From central differences of ordinary gradients."""
    model = copy.deepcopy(model).double()
    weights = list(model.parameters())

    def gradient(entry, shift):
        entry += shift
        parts = torch.autograd.grad(problem.loss(model, X.double()), weights)
        entry -= shift
        return torch.cat([part.to_dense().flatten() for part in parts])

    entries = [entry for weight in weights for entry in weight.data.view(-1)]
    return torch.stack([(gradient(e, 1e-6) - gradient(e, -1e-6)) / 2e-6 for e in entries])


def true_sharpness(problem, model):
    return torch.linalg.eigvalsh(true_hessian(problem, model)).abs().max().item()


def test_a_snapshot_is_measured_on_the_trained_loss_unless_told_otherwise():
    problem = Toy(nn.BatchNorm1d(4), nn.Tanh())
    run = lt.train(problem, lt.adam, 0.01, steps=31, batch_size=32, snapshots=[30])
    trained, evaluated = (true_sharpness(problem, run.model_at(30).train(m)) for m in (True, False))
    assert abs(evaluated / trained - 1) > 0.2
    for options, expected in [({}, trained), ({"mode": "eval"}, evaluated)]:
        found = lt.conditioning_along(problem, run, batch_size=32, **options)
        assert found["sharpness"].item() == pytest.approx(expected, rel=1e-5)
    with pytest.warns(UserWarning, match="eval mode"):
        lt.top_eigenvalues(problem, run.model_at(30).eval(), X)
    found = lt.top_eigenvalues(problem, run.model_at(30), X, mode="train")
    assert abs(found.item()) == pytest.approx(trained, rel=1e-5)


def test_dropout_adds_noise_to_a_snapshot_in_training_mode_only():
    problem = Toy(nn.Dropout())
    run = lt.train(problem, lt.adam, 0.01, steps=1, batch_size=32, snapshots=[0])
    assert lt.noise_along(problem, run, draws=20)["noise_median"] > 0.01
    assert lt.noise_along(problem, run, draws=20, mode="eval")["noise_median"] == 0


def test_a_run_without_shortcuts_is_measured_on_tokens_by_autograd(monkeypatch):
    problem = lt.Regression(layers=1, dim=2, context=4)
    run = lt.train(problem, lt.adam, 0.01, steps=2, batch_size=8, snapshots=[1], shortcuts=False)
    monkeypatch.setattr(FusedLoss, "__call__", None)
    monkeypatch.setattr(lt.LinearTransformer, "forward_gram", None)
    assert lt.symptoms(problem, run, batch_size=8, draws=20)["sharpness"] > 0


def test_a_subclass_is_measured_as_what_it_is():
    class Doubled(lt.LinearTransformer):
        def forward(self, tokens):
            return 2 * super().forward(tokens)

    problem = lt.Regression(layers=1, dim=2)
    batch = problem.prompts(8, torch.Generator().manual_seed(0))
    models = [kind(layers=1, dim=2) for kind in (lt.LinearTransformer, Doubled)]
    plain, doubled = (lt.hessian(problem, model, batch) for model in models)
    assert_close(doubled, 4 * plain)  # one layer's prediction is linear in Q


def test_a_frozen_batch_norm_stays_frozen():
    problem = Toy(nn.BatchNorm1d(4), nn.Tanh())
    model = problem.init()
    model[1].eval()
    assert_close(lt.hessian(problem, model, X), true_hessian(problem, model))


class Lookup(nn.Module):
    def __init__(self, table):
        super().__init__()
        self.table = table

    def forward(self, x):
        return (x + self.table(torch.arange(32)[:, None] % 3).view(32, 4)).tanh()


LAYERS = {
    "once differentiable": lambda: sine(torch.autograd.function.once_differentiable(slope)),
    "detached backward": lambda: sine(lambda c, g: 3 * g * (3 * c.saved_tensors[0].detach()).cos()),
    "no double backward": lambda: Apply(nn.functional.hardsigmoid),
    "relu": nn.ReLU,
    "checkpoint": lambda: Apply(lambda x: checkpoint(torch.tanh, x, use_reentrant=False)),
    "sparse embedding": lambda: Lookup(nn.Embedding(3, 4, sparse=True)),
    "embedding bag": lambda: Lookup(nn.EmbeddingBag(3, 4)),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)),
    "recurrent": lambda: nn.Sequential(nn.LSTM(4, 1), Apply(lambda pair: pair[0].expand(-1, 4))),
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 4, dropout=0, activation="gelu"),
}


@pytest.mark.parametrize("name", LAYERS)
def test_curvature_matches_differences_of_gradients(name):
    torch.manual_seed(0)
    problem = Toy(LAYERS[name]())
    expected = true_hessian(problem, problem.init())
    assert_close(lt.hessian(problem, problem.init(), X), expected, rtol=0, atol=1e-6)
    found = lt.probe(problem.init(), problem.loss, [X], parts=["spectrum"])
    top = torch.linalg.eigvalsh(expected).abs().max().item()
    assert found["sharpness"].item() == pytest.approx(top, rel=1e-4)


def test_a_fault_in_a_layer_of_little_curvature_is_still_found():
    def loss(model, batch):
        return 30 * model[0].square().sum() + faulty(model[1]).square().sum() / 10

    faulty = LAYERS["detached backward"]()
    model = nn.ParameterList([torch.ones(3), torch.ones(1)])
    found = lt.hessian_diagonal(SimpleNamespace(loss=loss), model, None)[-1]
    assert found.item() == pytest.approx(1.8 * torch.tensor(6.0).cos().item(), rel=1e-4)


def test_a_loss_that_rounds_to_float32_keeps_autograd():
    problem = Toy(nn.Tanh())

    def loss(model, x):
        value = nn.functional.cross_entropy(model(x).view(4, 8).float(), torch.arange(4))
        return value + 0 * value.detach()  # so that it is checked

    # The last bias has no curvature, so its differences are rounding alone, and now and then agree.
    for seed in range(60):
        x = 0.1 * torch.randn(32, 3, generator=torch.Generator().manual_seed(seed))
        found = lt.probe(problem.init(), loss, [x], update=torch.ones(21), parts=[])
        assert found.attrs["second_derivative"] == "autograd in float32", seed


def test_a_fault_is_found_in_a_model_that_insists_on_float32():
    problem = Toy(LAYERS["detached backward"]())
    found = lt.probe(problem.init(), lambda m, x: problem.loss(m, x.float()), [X], parts="spectrum")
    assert found.attrs["second_derivative"] == "differences in float32"
    assert found["sharpness"] == pytest.approx(true_sharpness(problem, problem.init()), rel=0.01)


@pytest.mark.parametrize(
    "trick",
    [
        lambda x: x * x.detach().flip(1),
        lambda x: x * x.data.flip(1),
        lambda x: x * torch.no_grad(torch.flip)(x, [1]),
        lambda x: x / x.abs().max().item(),
        lambda x: x + (x.sign() - x).detach() + x.tanh(),
    ],
    ids=["detach", "data", "no_grad", "item", "straight-through"],
)
def test_a_gradient_that_has_no_hessian_is_refused(trick):
    problem = Toy(Apply(trick))
    with pytest.raises(ValueError, match=r"second derivative.*no Hessian"):
        lt.hessian(problem, problem.init(), X)


@pytest.mark.slow
def test_a_compiled_model_has_curvature():
    problem = Toy(nn.Tanh())
    compiled = torch.compile(problem.init(), backend="aot_eager")
    assert_close(lt.hessian(problem, compiled, X), true_hessian(problem, problem.init()))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_models_are_measured(dtype):
    problem = Toy(nn.Dropout(), dtype=dtype)
    assert lt.gradient_noise(problem, problem.init(), draws=20)["norm"].min() > 0
    problem = Toy(nn.Tanh(), dtype=dtype)
    found = lt.probe(problem.init(), problem.loss, [(X + i).to(dtype) for i in range(20)])
    assert found["sharpness"] == pytest.approx(true_sharpness(problem, problem.init()), rel=0.01)


MEASURES = {
    "noise": lambda problem, model: lt.gradient_noise(problem, model, draws=20),
    "hessian": lambda problem, model: lt.hessian(problem, model, X),
    "probe": lambda problem, model: lt.probe(model, problem.loss, [X] * 20),
}


class Forgetful(nn.Linear):
    gain = 1.0

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "gain"}

    def forward(self, x):
        return self.gain * super().forward(x)


@pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES)
def test_a_copy_that_is_not_the_model_is_refused(measure):
    problem, mine, other = Toy(), Toy().init(), Toy().init()
    for loss, message in [
        (lambda model, x: Toy().loss(mine, x), "depends on the original's weight 0.weight"),
        (lambda model, x: Toy().loss(model, x) + mine[1].bias.square().sum(), "weight 1.bias"),
        (lambda model, x: Toy().loss(other, x), "does not depend"),
    ]:
        problem.loss = loss
        with pytest.raises(ValueError, match=message):
            measure(problem, mine)

    hidden = deque([mine[0].forward])  # where copying cannot find it
    mine[0].forward = lambda x: hidden[0](x).tanh()
    with pytest.raises(ValueError, match="replaced forward"):
        measure(Toy(), mine)

    other[0] = Forgetful(3, 4)
    other[0].gain = 5.0
    with pytest.raises(ValueError, match="a copy of the model gives the loss"):
        measure(Toy(), other)


def test_snapshots_that_reach_the_final_weights_are_refused():
    class Hooked(Toy):
        def init(self, generator):
            model = super().init()
            hidden = deque([model[0].bias])
            model[0].register_forward_hook(lambda module, x, y: y * hidden[0])
            return model

    run = lt.train(Hooked(), lt.adam, 0.01, steps=2, batch_size=32, snapshots=[0])
    for along in (lt.noise_along, lt.conditioning_along):
        with pytest.raises(ValueError, match="original's weight"):
            along(Hooked(), run)


@pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES)
def test_complex_weights_are_refused_by_name(measure):
    problem = Toy(dtype=torch.complex64)
    with pytest.raises(TypeError, match=r"0\.weight is complex"):
        measure(problem, problem.init())
