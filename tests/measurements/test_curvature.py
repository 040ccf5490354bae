import json
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import lintrans as lt
from lintrans import measurements as m
from lintrans.prompts import Tokens

GOLDEN = json.loads((Path(__file__).parents[1] / "data" / "golden.json").read_text())["cases"]


def autograd_hessian(model, batch):
    """The slow, obvious Hessian, through the token form."""
    names, values = zip(*model.named_parameters(), strict=True)

    def loss(flat):
        parts = flat.split([value.numel() for value in values])
        weights = {n: p.view_as(v) for n, p, v in zip(names, parts, values, strict=True)}
        predictions = torch.func.functional_call(model, weights, (batch.tokens,))
        return (predictions - batch.target).square().mean()

    flat = torch.cat([value.detach().ravel() for value in values])
    return torch.autograd.functional.hessian(loss, flat, vectorize=True)


@pytest.mark.parametrize("case", GOLDEN)
def test_diagonal_matches_the_authors_code(case):
    P, Q, Z, target, on_P, on_Q = (
        torch.tensor(case[name], dtype=torch.float64)
        for name in ("P", "Q", "Z", "target", "hessian_diagonal_P", "hessian_diagonal_Q")
    )
    problem = lt.Regression(
        **{k: case[k] for k in ("layers", "heads", "dim", "context", "weights")}
    )
    model = lt.LinearTransformer.from_matrices(P, Q, weights=case["weights"])
    size = case["dim"] + (case["weights"] == "full")
    expected = torch.stack([on_P, on_Q], dim=2)[..., :size, :size].ravel()
    found = m.hessian_diagonal(problem, model, Tokens(Z, target))
    assert_close(found, expected, rtol=0, atol=1e-8 * float(expected.abs().max()))
    assert torch.equal(found == 0, expected == 0)


@pytest.mark.parametrize(
    "options",
    [
        {"init_std": 0.0},
        {"covariates": "gamma", "init_std": 0.5},  # a few prompts explode
        {"query_key": "separate", "init_std": 0.3},
        {"attention": "softmax", "dim": 2, "init_std": 0.3},
        {"mlp": 3, "dim": 2, "init_std": 0.3},
    ],
)
def test_hessian_of_a_float32_model_matches_float64_autograd(options):
    problem, generator = lt.Regression(**options), torch.Generator().manual_seed(0)
    model, batch = problem.init(generator), problem.prompts(16, generator)
    found = m.hessian(problem, model, batch)
    expected = autograd_hessian(
        model.double(), Tokens(batch.tokens.double(), batch.target.double())
    )
    assert_close(found, expected, rtol=0, atol=1e-7 * float(expected.abs().max()))


def test_quadratic_gives_back_its_matrix(quadratic, indefinite):
    point = quadratic(indefinite)
    vector = torch.arange(6.0).double()
    assert_close(m.hessian(*point), indefinite)
    assert_close(m.hessian_diagonal(*point), indefinite.diagonal())
    assert_close(m.hessian_vector_product(*point, vector.numpy()), indefinite @ vector)
    assert m.top_eigenvalues(*point, 3).tolist() == pytest.approx([-9, 7, 3])
    assert m.top_eigenvalues(*point, 6).tolist() == pytest.approx([-9, 7, 3, 2, -1, 0.5])
    block = torch.linalg.eigvalsh(indefinite[2:, 2:])
    assert_close(m.spectra_by_matrix(*point)["tail"], block)
    assert_close(m.top_eigenvalues(*point, matrix="tail")[0], block[block.abs().argmax()])


def test_sampled_diagonal_is_within_its_stated_error(quadratic, indefinite):
    found = m.sampled_diagonal(*quadratic(indefinite), probes=400)
    variance = (indefinite.square().sum(dim=1) - indefinite.diagonal() ** 2) / 400
    assert ((found - indefinite.diagonal()).abs() < 3.5 * variance.sqrt()).all()


def test_flat_and_broken_losses_do_not_crash_lanczos(quadratic):
    assert m.top_eigenvalues(*quadratic(torch.zeros(4, 4))).tolist() == [0]
    with pytest.warns(RuntimeWarning, match="gradient is not finite"):
        assert m.top_eigenvalues(*quadratic(torch.full((4, 4), torch.nan))).isnan().all()


def test_one_infinite_slope_leaves_no_curvature():
    class Root:
        def loss(self, model, batch):
            return model[0].sqrt().sum() + model[1].square().sum()

    model = nn.ParameterList([torch.zeros(1), torch.ones(1)])
    with pytest.warns(RuntimeWarning, match="curvature is NaN"):
        assert m.hessian_diagonal(Root(), model, None).isnan().all()


def test_awkward_network_matches_finite_differences(network):
    torch.manual_seed(0)
    model, batch = network.init(None), network.sample(16, None)
    vector = torch.randn(sum(p.numel() for p in model.parameters() if p.requires_grad)).double()
    with torch.no_grad():
        product = m.hessian_vector_product(network, model, batch, vector)
        secant = m.secant_smoothness(network, model, batch, 1e-7 * vector)
    assert secant == pytest.approx(float(product.norm() / vector.norm()), rel=1e-4)


def test_loss_tied_to_float32_is_measured_with_a_warning():
    class Tied:
        def loss(self, model, batch):
            return model(torch.eye(2)).square().sum()

    with pytest.warns(UserWarning, match="float32"):
        assert m.hessian_diagonal(Tied(), nn.Linear(2, 1, bias=False), None).tolist() == [2, 2]


@pytest.mark.parametrize("dense", [m.hessian, m.spectra_by_matrix])
def test_huge_dense_hessian_is_refused_with_the_alternative(dense):
    with pytest.raises(ValueError, match=r"too large.*top_eigenvalues"):
        dense(None, nn.Linear(1000, 1000), None)


def test_the_exact_diagonal_of_a_huge_model_is_refused_with_the_alternative():
    with pytest.raises(ValueError, match=r"too many.*sampled_diagonal"):
        m.hessian_diagonal(None, nn.Linear(2000, 1000), None)


def test_bad_arguments_are_named(quadratic, indefinite):
    point = quadratic(indefinite)
    with pytest.raises(ValueError, match="vector"):
        m.hessian_vector_product(*point, torch.ones(5))
    with pytest.raises(ValueError, match="count"):
        m.top_eigenvalues(*point, 7)
    with pytest.raises(ValueError, match="matrix"):
        m.top_eigenvalues(*point, matrix="tale")
    with pytest.raises(ValueError, match="probes"):
        m.sampled_diagonal(*point, probes=0)
