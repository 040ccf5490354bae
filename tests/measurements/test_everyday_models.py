"""Padding, casts and attachments: ordinary PyTorch gets autograd's answer."""

import threading
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close

import lintrans as lt

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

X = torch.randn(4, 6, 4, generator=torch.Generator().manual_seed(0))
REAL = torch.arange(6) >= torch.tensor([[0], [0], [2], [3]])  # the rest is padding, on the left
IDS = torch.randint(1, 7, (4, 6), generator=torch.Generator().manual_seed(0)) * REAL


def squares(model, x):
    return (model(x).float() - 0.5).square().mean()


def logging(loss):
    """A harmless stop-gradient, which sends the second derivative to be checked."""
    return lambda model, batch: (value := loss(model, batch)) + 0 * value.detach()


def by_autograd(model, loss, batch):
    """The unit gradient, and the Hessian times it."""
    weights = list(model.parameters())
    with sdpa_kernel(SDPBackend.MATH):
        parts = torch.autograd.grad(loss(model, batch), weights, create_graph=True)
    gradient = torch.cat([part.ravel() for part in parts])
    unit = gradient.detach() / gradient.detach().norm()
    return unit, torch.cat([p.ravel() for p in torch.autograd.grad(gradient @ unit, weights)])


def assert_like_autograd(model, loss, batch, rel=1e-4):
    unit, product = by_autograd(model, loss, batch)
    found = lt.probe(model, loss, [batch], update=unit, parts=[])
    assert found["smoothness"].item() == pytest.approx((unit @ product).item(), rel=rel)
    assert found.attrs["second_derivative"] == "autograd in float32"


class Net(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def mlp():
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))


def insisting(x, layer):
    assert x.dtype == torch.float32
    return layer(x)


def attending(x, layer):
    """The rows of padding see no key at all, and the mask rounds their scores away."""
    hidden = ~(REAL[:, None] & torch.ones(6, 6, dtype=torch.bool).tril())
    scores = layer(x) @ x.mT + hidden.to(x) * torch.finfo(x.dtype).min
    return scores.softmax(-1, dtype=torch.float32).to(x) @ layer(x)


def tied_table(_, table):
    return table(IDS).tanh() @ table.weight.T


def sharing_memory():
    model = mlp()
    model[2].weight.data = model[0].weight.data
    return model


def with_an_attribute():
    model = Net(lambda x, inner: inner(x) * inner[0].weight.gain, mlp())
    model.layers[0][0].weight.gain = 3.0
    return model


def with_a_lock():
    model = mlp()
    model.guard = threading.Lock()
    return model


MODELS = {
    "insists on float32": lambda: Net(insisting, mlp()),
    "casts its input": lambda: Net(lambda x, lstm: lstm(x.float())[0], nn.LSTM(4, 2)),
    "left padding": lambda: Net(attending, mlp()),
    "padding row": lambda: Net(lambda _, t, m: m(t(IDS)), nn.Embedding(7, 4, 0), mlp()),
    "tied padding row": lambda: Net(tied_table, nn.Embedding(7, 4, 0)),
    "masked encoder": lambda: Net(
        lambda x, layer: layer(x, src_key_padding_mask=~REAL),
        nn.TransformerEncoderLayer(4, 2, 4, dropout=0, batch_first=True),
    ),
    "batch norm": lambda: nn.Sequential(mlp(), nn.BatchNorm1d(6), nn.Tanh()),
    "shared memory": sharing_memory,
    "a weight's attribute": with_an_attribute,
    "a lock": with_a_lock,
}


@pytest.mark.parametrize("loss", [squares, logging(squares)], ids=["unchecked", "checked"])
@pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)
def test_probe_gives_autograds_answer(build, loss):
    torch.manual_seed(0)
    assert_like_autograd(build(), loss, X)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_torchscript_model_is_measured_in_its_own_mode():
    torch.manual_seed(0)
    model = torch.jit.script(nn.Sequential(mlp(), nn.BatchNorm1d(6), nn.Tanh()))
    assert_like_autograd(model, squares, X)
    with pytest.warns(UserWarning, match="eval mode"):
        assert_like_autograd(model.eval(), squares, X)


@pytest.mark.parametrize("name", ["insists on float32", "casts its input", "left padding"])
def test_a_model_that_float64_breaks_is_measured_as_it_is(name):
    torch.manual_seed(0)
    model = MODELS[name]()
    unit, product = by_autograd(model, squares, X)
    with pytest.warns(UserWarning, match="measuring in torch.float32"):
        found = lt.hessian_vector_product(SimpleNamespace(loss=squares), model, X, unit)
    assert_close(found, product)


def test_a_complex_buffer_keeps_its_imaginary_part():
    class Rotary(nn.Linear):
        def forward(self, x):
            return (super().forward(x) * self.turn).imag.tanh()

    torch.manual_seed(0)
    model = Rotary(4, 4)
    model.register_buffer("turn", torch.exp(1j * torch.arange(4)))
    unit, product = by_autograd(model, squares, X)
    found = lt.hessian_vector_product(SimpleNamespace(loss=squares), model, X, unit)
    assert_close(found.float(), product)


def test_differences_lost_in_bfloat16_do_not_overrule_autograd():
    torch.manual_seed(0)
    model = Net(torch.autocast("cpu")(lambda x, inner: inner(x.float())), mlp())
    assert_like_autograd(model, squares, X, rel=0.02)
    with pytest.warns(UserWarning, match="could not be checked"):
        assert_like_autograd(model, logging(squares), X, rel=0.02)


def test_differences_hold_a_padding_row_still_as_autograd_does():
    def model(gate):
        torch.manual_seed(0)
        return Net(lambda _, table, m: gate(m(table(IDS))), nn.Embedding(7, 4, 0), mlp())

    # The same function, with a second derivative and without.
    unit, product = by_autograd(model(lambda x: (x / 6 + 0.5).clamp(0, 1)), squares, X)
    lacking, vector = model(nn.functional.hardsigmoid), unit.clone()
    vector[:4] = 1
    found = lt.hessian_vector_product(SimpleNamespace(loss=squares), lacking, X, vector)
    assert_close(found.float(), product, rtol=0, atol=1e-4)


def test_a_sharded_model_is_refused_by_name():
    from torch.distributed.fsdp import FSDPModule, FullyShardedDataParallel

    for kind in (FSDPModule, FullyShardedDataParallel):
        model = mlp()
        # What sharding does to the class, without a process group.
        model[0].__class__ = type("Sharded", (kind, nn.Linear), {"_apply": None})
        with pytest.raises(TypeError, match="FSDP"):
            lt.probe(model, squares, [X], parts=[])


SIZES = {"vocab_size": 7, "hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 2}
SIZES |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1, "initializer_range": 0.2}
FAMILIES = {
    "bert": ("AutoModelForMaskedLM", {"intermediate_size": 8}),
    "gpt2": ("AutoModelForCausalLM", {}),
    "llama": ("AutoModelForCausalLM", {"intermediate_size": 8, "tie_word_embeddings": True}),
    "t5": ("AutoModelForSeq2SeqLM", {"d_kv": 4, "d_ff": 8, "decoder_start_token_id": 0}),
    "bloom": ("AutoModelForCausalLM", {}),  # which has a hand-written backward
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "attention"),
    [(f, a) for f in FAMILIES for a in ("eager", "sdpa") if (f, a) != ("bloom", "sdpa")],
)
def test_language_models_padded_on_either_side(family, attention):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    head, sizes = FAMILIES[family]
    config = transformers.AutoConfig.for_model(family, **SIZES, **sizes)
    model = getattr(transformers, head).from_config(config, attn_implementation=attention)
    for module in model.modules():  # no dropout
        module.training = module is model
    for ids in (IDS, IDS.flip(1)):
        labels = ids.masked_fill(ids == 0, -100)
        batch = {"input_ids": ids, "attention_mask": (ids != 0).long(), "labels": labels}
        assert_like_autograd(model, lambda model, batch: model(**batch).loss, batch, rel=1e-3)
