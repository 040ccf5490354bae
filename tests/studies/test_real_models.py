import numpy as np
import pytest
import torch
import xarray as xr

from book.studies import real_models


def test_both_directions_come_from_the_same_clipped_gradients():
    model = torch.nn.Linear(2, 1, bias=False)
    before = model.weight.detach().clone()
    gradients = torch.tensor([[30.0, -40.0], [0.1, 0.2]])
    found = real_models.directions(model, lambda model, batch: model(batch).sum(), gradients)

    first, second = np.array([0.6, -0.8]), np.array([0.1, 0.2])
    mean, square = ((0.9 * first**power + second**power) / 1.9 for power in (1, 2))
    np.testing.assert_allclose(found["SGD"], -(0.9 * first + second), rtol=1e-5)
    np.testing.assert_allclose(found["Adam"], -mean / square**0.5, rtol=1e-5)
    assert torch.equal(model.weight, before)


def test_bert_is_scored_on_the_hidden_tokens_and_no_others(monkeypatch):
    pytest.importorskip("transformers")
    verse = "a b c d e f g h i j k l m n o p"
    monkeypatch.setattr(real_models.real, "king_james", lambda: f"too short\n{verse}")
    whole, masked = (
        next(real_models.verses(name, 50, torch.Generator().manual_seed(0), real_models.TOY))
        for name in ("distilgpt2", "DistilBERT")
    )
    hidden = masked["input_ids"] != whole["input_ids"]
    assert (hidden.sum(dim=1) == real_models.MASKED).all() and not hidden[:, [0, -1]].any()
    assert torch.equal(masked["labels"], whole["input_ids"].where(hidden, -100))


def test_the_spread_of_layers_leaves_out_the_whole_model_and_a_dead_matrix():
    tops = xr.DataArray([100.0, -8.0, 0.0, 0.5], {"layer": ["all", "1", "2", "3"]})
    powers = xr.DataArray([1, 1, 0.25], {"model": ["distilgpt2", "DistilBERT", "ResNet"]})
    tops = (np.sign(tops) * abs(tops) ** powers).expand_dims(state=["random", "trained"], seed=[0])
    claim = real_models.blocks_differ_more({"probes": xr.Dataset({"top_eigenvalue": tops})})
    case = claim.case("random weights", "distilgpt2, over the ResNet's")
    assert case.ours.estimate == pytest.approx(16 / 2)
