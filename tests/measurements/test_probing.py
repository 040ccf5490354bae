import copy
import random
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import xarray as xr
from scipy.stats import wasserstein_distance
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader

import lintrans as lt
from lintrans import real
from lintrans.measurements import _flat, noise

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "error::RuntimeWarning", "ignore:batches is an iterator"
)


def draws(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def regression(model, batch):
    return (model(batch) - batch.sum(1, keepdim=True).sin()).square().mean()


def mlp(width=12):
    torch.manual_seed(0)
    layers = [nn.Linear(5, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()]
    return nn.Sequential(*layers, nn.Linear(width, 1))


def plain_gradients(model, loss, batches):
    rows = [torch.autograd.grad(loss(model, batch), [*model.parameters()]) for batch in batches]
    return torch.stack([torch.cat([part.ravel() for part in row]) for row in rows]).numpy()


def plain_hessian(model, batch):
    names, values = zip(*model.named_parameters(), strict=True)

    def loss(flat):
        parts = flat.split([value.numel() for value in values])
        weights = {n: p.view_as(v) for n, p, v in zip(names, parts, values, strict=True)}
        return regression(lambda x: torch.func.functional_call(model, weights, x), batch.double())

    flat = torch.cat([value.detach().ravel() for value in values]).double()
    return torch.autograd.functional.hessian(loss, flat, vectorize=True)


def test_a_small_model_is_measured_exactly():
    model, batches = mlp(), list(draws(30, 16, 5))
    H, gradients = plain_hessian(model, batches[0]), plain_gradients(model, regression, batches)
    step = draws(len(H), seed=1).double()
    found = lt.probe(model, regression, batches, update=step)
    unit, diagonal = step / step.norm(), H.diagonal().abs().numpy()
    condition = diagonal.max() / np.median(diagonal)
    expected = {
        "loss": regression(model, batches[0]).item(),
        "grad_norm": np.linalg.norm(gradients[0]),
        "sharpness": torch.linalg.eigvalsh(H).abs().max(),
        "smoothness": unit @ H @ unit,
        "slope": -unit.numpy() @ gradients[0],
        "norm": np.linalg.norm(gradients - gradients.mean(0), axis=1),
        "tail_excess": lt.tail_statistics(gradients)["tail_excess"],
    } | dict.fromkeys(["condition", "condition_low", "condition_high"], condition)
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-4, err_msg=name)


def test_spectral_densities_match_the_exact_eigenvalues():
    model, batch = mlp(), draws(64, 5)
    H = plain_hessian(model, batch)
    layers = {"first": "0", "biases": ["0.bias", "4.bias"], "one": "4.bias"}
    places = {"all": range(241), "first": range(72), "biases": [*range(60, 72), 240], "one": [240]}
    found = lt.probe(model, regression, [batch], layers=layers, parts=["spectrum"], probes=12)
    for label, rows in places.items():
        exact, layer = torch.linalg.eigvalsh(H[rows][:, rows]).numpy(), found.sel(layer=label)
        assert layer["top_eigenvalue"] == pytest.approx(exact[abs(exact).argmax()], rel=1e-4)
        assert layer["density"].sum() == pytest.approx(1)
        distance = wasserstein_distance(layer["eigenvalue"], exact, layer["density"])
        assert distance <= 0.4 * abs(exact - np.median(exact)).mean() + 1e-6, label


def test_sharpness_goes_on_until_it_has_settled(quadratic):
    problem, model, batch = quadratic(torch.linspace(-1, 0.9, 300).diag())
    found = lt.probe(model, problem.loss, [batch], parts=["spectrum"], lanczos_steps=10)
    assert 1 - found["sharpness"] <= found["sharpness_error"] < 0.02
    assert found["top_eigenvalue"] < 0 and found.sizes["node"] == 10


@pytest.mark.parametrize("kind", ["MLP", "Transformer"])
def test_a_sampled_condition_number_is_near_the_exact_one_and_its_interval_covers_it(kind):
    model, loss, batch = mlp(), regression, draws(64, 5)
    if kind == "Transformer":  # at initialisation, many long rows have a tiny diagonal entry
        problem = real.LanguageModel("a b a c d a b e " * 50, context=4, width=8, layers=1)
        generator = torch.Generator().manual_seed(0)
        model, loss, batch = problem.init(generator), problem.loss, problem.sample(4, generator)
    diagonal = lt.hessian_diagonal(SimpleNamespace(loss=loss), model, batch).abs().numpy()
    exact = diagonal.max() / np.median(diagonal[diagonal > 0])
    options = {"parts": ["condition"], "products": 60}
    found = [lt.probe(model, loss, [batch], seed=seed, **options) for seed in range(8)]
    found = xr.concat(found, "seed")
    assert ((found["condition_low"] < exact) & (exact < found["condition_high"])).sum() >= 7
    assert found["diagonal_max"].median() == pytest.approx(diagonal.max(), rel=0.2)
    assert exact / 2 < found["condition"].median() < 2 * exact


def linear(model, batch):  # its gradient is the batch
    return (model.weight * batch).sum()


@pytest.mark.parametrize("heavy", [False, True])
def test_sketched_noise_matches_the_exact_noise(heavy):
    batches = 3 + draws(100, 40_000) * (1 + 30 * (torch.arange(40_000) % 512 == 0))
    if heavy:
        batches[::20] += 20 * draws(5, 40_000, seed=1)
    found = lt.probe(nn.Linear(40_000, 1), linear, iter(batches), parts=["noise"])
    exact = lt.tail_statistics(batches.numpy())
    np.testing.assert_allclose(found["norm"], exact["norm"], rtol=0.04)
    for name in ("tail_excess", "kurtosis_ratio"):
        assert found[name] == pytest.approx(exact[name].item(), rel=0.03)
    assert (found["p_value"] < 0.02) == heavy


def test_memory_does_not_grow_with_the_batches(monkeypatch):
    monkeypatch.setattr(noise, "HELD", 100)
    model, peaks = nn.Linear(4000, 1), []
    for count in (100, 400):
        batches = (draws(4000, seed=seed) for seed in range(count))
        tracemalloc.start()
        found = lt.probe(model, linear, batches, parts=["noise"], draws=count)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0] and found.sizes["draw"] == 400
    np.testing.assert_allclose(found["norm"], np.sqrt(4000), rtol=0.06)
    assert found["tail_excess"] == pytest.approx(1, abs=0.02)


def test_long_float32_vectors_are_summed_accurately():
    vector = torch.full((20_000_000,), 0.1)
    assert _flat.dot(vector, vector) == pytest.approx(200_000, rel=1e-4)
    assert _flat.norm(vector) ** 2 == pytest.approx(200_000, rel=5e-4)


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(5, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1))
        self.calls, self.seen = 0, []

    def forward(self, x):
        self.calls += 1
        self.seen.append(len(x))
        return self.body(x + random.random() + np.random.rand())  # noqa: NPY002


@pytest.mark.parametrize("own_generator", [False, True])
def test_a_training_loop_cannot_tell_that_it_was_probed(own_generator):
    def loss(model, batch):
        x = batch.pop("x")
        x *= 2
        return regression(model, x)

    def train(probing):
        torch.manual_seed(0), random.seed(0), np.random.seed(0)  # noqa: NPY002
        generator = torch.Generator().manual_seed(0) if own_generator else None
        data = [{"x": row} for row in draws(80, 5)]
        model, loader = Stateful(), DataLoader(data, 4, shuffle=True, generator=generator)
        for _ in range(2):
            for step, batch in enumerate(loader):
                value = loss(model, batch)
                if probing and step == 3:  # between the forward and the backward pass
                    with torch.inference_mode(), torch.autocast("cpu"):
                        found = lt.probe(model, loss, loader, lanczos_steps=5)
                    assert np.isfinite(found[["tail_excess", "sharpness"]].to_array()).all()
                value.backward()
        return model

    plain, probed = train(False), train(True)
    assert_close(probed.state_dict(), plain.state_dict(), rtol=0, atol=0)
    gradients = [[p.grad for p in model.parameters()] for model in (plain, probed)]
    assert_close(*gradients, rtol=0, atol=0)
    assert (probed.calls, probed.seen, probed.training) == (plain.calls, plain.seen, True)


def test_every_form_of_an_update_gives_the_same(tmp_path):
    model, batch = mlp(), draws(16, 5)
    model[0].bias.requires_grad_(False)
    named = {name: draws(*p.shape) for name, p in model.named_parameters()}
    live = [piece for name, piece in named.items() if name != "0.bias"]
    flat = torch.cat([piece.ravel() for piece in live])
    forms = {"flat": flat, "named": named, "all": [*named.values()], "live": live, "no": 0 * flat}
    with pytest.warns(RuntimeWarning, match="no value for smoothness, slope"):
        found = lt.probe(model, regression, [batch], update=forms, parts=["spectrum"])
    expected = lt.directional_smoothness(SimpleNamespace(loss=regression), model, batch, flat)
    np.testing.assert_allclose(found["smoothness"], [expected] * 4 + [np.nan], rtol=1e-4)
    assert lt.probe(model, regression, [batch], update=named, parts=[])["smoothness"].ndim == 0
    found.to_netcdf(tmp_path / "probe.nc")


def test_a_diverged_model_gives_nan_and_says_why():
    model = mlp()
    nn.init.constant_(model[4].weight, torch.nan)
    with pytest.warns(RuntimeWarning, match="gradient is not finite"):
        found = lt.probe(model, regression, list(draws(20, 4, 5)), products=12)
    assert found[["sharpness", "condition", "tail_excess"]].to_array().isnull().all()


def test_curvature_that_overflows_float32_is_taken_in_float64():
    model = nn.ParameterList([torch.tensor([100.0])])
    with pytest.warns(UserWarning, match="measuring in torch.float64"):
        found = lt.probe(model, lambda model, _: model[0].exp().sum(), [None], parts=["spectrum"])
    assert found["sharpness"].item() == pytest.approx(np.exp(100))


def test_probe_and_symptoms_agree_on_the_same_batch():
    batch = draws(16, 5)
    problem = SimpleNamespace(init=lambda _: mlp(), sample=lambda *_: batch, loss=regression)
    run = lt.train(problem, lt.adam, 0.01, steps=3, batch_size=16, snapshots=[2])
    along = lt.symptoms(problem, run, batch_size=16, draws=20).sel(snapshot=2)
    options = {"update": run.update_at(2), "parts": ["condition"], "dtype": torch.float64}
    found = lt.probe(run.model_at(2, training=True), regression, [batch], **options)
    for name in ("condition", "smoothness", "update_norm"):
        assert found[name].item() == along[name].item()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"batches": []}, "empty"),
        ({"batches": [draws(4, 5)]}, "holds 1"),
        ({"batches": iter(draws(3, 4, 5))}, "ran out after 3"),
        ({"batches": {"x": draws(4, 5)}}, r"pass \[batch\]"),
        ({"batches": draws(4, 5)}, r"pass \[batch\]"),
        ({"loss": nn.MSELoss()}, "function of the model and a batch"),
        ({"loss": lambda model, x: model(x)}, "scalar"),
        ({"layers": ["0.wieght"]}, "did you mean '0.weight'"),
        ({"layers": ["1"]}, "no trainable weights"),
        ({"update": torch.ones(3)}, "241 entries"),
        ({"update": [None] * 6}, "0.weight"),
        ({"parts": ["nosie"]}, "did you mean 'noise'"),
        ({"mode": "training"}, "mode"),
        ({"draws": 5}, "draws"),
        ({"draws": 10**12}, "draws"),
        ({"lanczos_steps": 10**9}, "lanczos_steps"),
        ({"probes": 10**9}, "probes"),
        ({"probes": 10**5, "lanczos_steps": 1000}, "lanczos_steps times probes"),
        ({"products": 10**12}, "products"),
    ],
)
def test_bad_arguments_are_named(bad, message):
    arguments = {"loss": regression, "batches": list(draws(20, 4, 5))} | bad
    with pytest.raises((ValueError, TypeError), match=message):
        lt.probe(mlp(), **arguments)


@pytest.mark.slow
def test_a_transformers_model_with_tied_weights_and_a_tokenizers_batches():
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"vocab_size": 20, "n_positions": 8, "n_embd": 4, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, initializer_range=0.3)
    model = transformers.GPT2LMHeadModel(config)
    tokens = torch.randint(20, (20, 4, 6))
    batches = [transformers.BatchEncoding({"input_ids": x, "labels": x}) for x in tokens]

    def loss(model, batch):
        return model(**batch).loss

    found = lt.probe(model, loss, batches, layers=["lm_head"], parts=["spectrum"], mode="eval")
    exact = copy.deepcopy(model).eval().double()
    exact.set_attn_implementation("eager")
    weights = list(exact.parameters())
    parts = torch.autograd.grad(loss(exact, batches[0]), weights, create_graph=True)
    gradient = torch.cat([part.ravel() for part in parts])
    rows = torch.autograd.grad(gradient, weights, torch.eye(len(gradient)), is_grads_batched=True)
    H = torch.cat([row.flatten(1) for row in rows], dim=1)
    expected = [torch.linalg.eigvalsh(block).abs().max() for block in (H, H[:80, :80])]
    np.testing.assert_allclose(abs(found["top_eigenvalue"]), expected, rtol=1e-3)
    assert lt.probe(model, loss, batches, products=12).attrs == {
        "model_mode": "train",
        "weights": len(H),
        "second_derivative": "autograd in float32",
    }
