"""`expected_loss` against exact values, and against quadrature over the model's own tokens."""

import math

import numpy as np
import pytest
import torch
from scipy import special, stats

import lintrans as lt
from lintrans import theory

# Expected losses of A = aI and C = cI, from the moments of S in rational arithmetic.
EXACT = [
    ("gaussian", 5, 20, [0.377, 3.03, 8.431], [0.903, 0.364, 0], 0.020403819548),
    ("gaussian", 5, 5, [0.249, 2.387, 11.492], [0.844, 0.397, 0], 412552837.53),
    ("gaussian", 5, 20, [0.5, 1.2], [0.6, 0], 0.525613866314),
    ("gaussian", 3, 2, [0.3, 2.5, 7.0], [0.9, 0.35, 0], 2.22284226649e19),
    ("gaussian", 1, 20, [0.4, 2.2, 4.5, 6.0], [0.85, 0.35, 0.3, 0], 2.7935518242e19),
    ("gamma", 1, 20, [0.2, 1.5, 5.0], [0.9, 0.4, 0], 21360.7176289),
]


def scalar_model(a, c, dim):
    return theory.block_model(*(np.multiply.outer(weights, np.eye(dim)) for weights in (a, c)))


def agrees(found, log10, within=0.04):
    assert found.reliable
    assert abs(found.log10 - log10) < min(within, 4 * found.log10_error + 1e-9)


@pytest.mark.parametrize(("covariates", "dim", "context", "a", "c", "exact"), EXACT)
def test_exact_values(covariates, dim, context, a, c, exact):
    problem = lt.Regression(len(a), dim, context, covariates)
    found = lt.expected_loss(problem, scalar_model(a, c, dim), samples=8000)
    agrees(found, math.log10(exact))
    assert found.value == pytest.approx(exact, rel=0.1)


def normal_rule(nodes):
    points, weights = special.roots_hermitenorm(nodes)
    return points[:, None], weights / weights.sum()


def product(*rules):
    picks = np.indices([len(weights) for _, weights in rules]).reshape(len(rules), -1)
    pairs = [(points[i], weights[i]) for (points, weights), i in zip(rules, picks, strict=True)]
    return np.hstack([p for p, _ in pairs]), np.prod([w for _, w in pairs], axis=0)


def token_rule(problem, nodes):
    """A rule for one whitened covariate, exact for even polynomials of degree 2 nodes - 2."""
    if problem.covariates == "gaussian":
        return product(*[normal_rule(nodes)] * problem.dim)
    squares, weights = np.ones(1), np.ones(1)
    if problem.covariates == "gamma":
        squares, weights = special.roots_genlaguerre((nodes + 1) // 2, problem.gamma_shape - 1)
        squares = squares / problem.gamma_shape
    circle = np.pi * np.arange(nodes)[:, None] / nodes, np.full(nodes, 1 / nodes)
    points, weights = product(circle, (squares[:, None], weights / weights.sum()))
    angle, radius = points[:, :1], np.sqrt(2 * points[:, 1:])
    return radius * np.hstack([np.cos(angle), np.sin(angle)]), weights


def by_quadrature(problem, model):
    """The loss is a polynomial, so enough nodes give its mean exactly."""
    d, n, nodes = problem.dim, problem.context, 3**problem.layers
    label = normal_rule(2 if model.block else nodes)
    noise = label if problem.noise else normal_rule(1)
    query = np.sqrt(d) * np.eye(d), np.full(d, 1 / d)
    points, weights = product(*[token_rule(problem, nodes)] * n, query, *[label] * d, *[noise] * n)
    x, w, errors = np.split(points, [(n + 1) * d, (n + 2) * d], axis=1)
    x = x.reshape(-1, n + 1, d) @ np.linalg.cholesky(problem.covariance).T
    y = np.einsum("bnd,bd->bn", x, w)
    labels = np.pad(y[:, :-1] + problem.noise * errors, ((0, 0), (0, 1)))
    with torch.no_grad():
        predictions = model(torch.tensor(np.dstack([x, labels]))).numpy()
    return weights @ (predictions - y[:, -1]) ** 2 + problem.noise**2


@pytest.mark.parametrize(
    "options",
    [
        {"context": 2, "noise": 0.7, "heads": 2},
        {"layers": 3, "context": 1, "query_key": "separate"},
        {"context": 2, "covariates": "gamma", "gamma_shape": 0.5},
        {"context": 3, "covariates": "sphere", "noise": 0.5},
        {"context": 1, "weights": "full", "noise": 0.8, "heads": 2},
        {"context": 2, "weights": "full", "covariates": "sphere"},
        {"context": 2, "weights": "full", "noise": 1.5, "dim": 1, "covariance": [[0.7]]},
    ],
    ids=str,
)
def test_random_weights_against_quadrature(options):
    shared = {"layers": 2, "dim": 2, "covariance": [[1.0, 0.4], [0.4, 0.6]], "init_std": 0.5}
    problem = lt.Regression(**shared | options)
    model = problem.init(torch.Generator().manual_seed(1)).double()
    agrees(lt.expected_loss(problem, model), math.log10(by_quadrature(problem, model)))


@pytest.mark.parametrize("covariates", ["gaussian", "sphere", "gamma"])
def test_one_layer_against_its_closed_form(covariates):
    problem = lt.Regression(1, 5, 3, covariates, noise=0.3, variance=0.5)
    A = np.random.default_rng(0).normal(size=(5, 5))
    found = lt.expected_loss(problem, theory.block_model([A]), samples=8000)
    agrees(found, math.log10(theory.OneLayer(problem).loss(A)))


@pytest.mark.parametrize(("covariates", "shape"), [("gaussian", 10), ("gamma", 2)])
def test_eight_layers_do_not_overflow(covariates, shape):
    a, c = 0.4 * 1.5 ** np.arange(8), 0.3
    grid = np.arange(0.013, 20_000, 0.1) / shape
    size, log_loss = np.log(grid), stats.gamma.logpdf(grid, shape, scale=1 / shape)

    def log_gap(log):  # log |1 - exp(log)|
        return np.maximum(log, 0) + np.log(-np.expm1(-np.abs(log)))

    for step in a:
        log_loss += 2 * log_gap(size + np.log(step))
        size = size + 2 * log_gap(size + np.log(c * step))
    exact = (special.logsumexp(log_loss) + np.log(0.1 / shape)) / np.log(10)
    problem = lt.Regression(8, 1, 20, covariates)
    found = lt.expected_loss(problem, scalar_model(a, [c] * 8, 1), samples=4000)
    assert exact > 1000
    assert found.value == math.inf
    agrees(found, exact)


def test_a_loss_that_rests_on_small_eigenvalues():
    a = np.full(6, 0.6)  # six steps of descent, too short for a rare prompt with a small S
    s = np.arange(0.0005, 20, 0.001)
    exact = stats.gamma.pdf(s, 20, scale=1 / 20) @ theory.error_factor(s, a) ** 2 / 1000
    agrees(
        lt.expected_loss(lt.Regression(6, 1, 40), scalar_model(a, 0 * a, 1), 8000), np.log10(exact)
    )


def test_a_tiny_loss_on_the_sphere_is_not_vouched_for():
    problem, model = lt.Regression(3, 2, 50, "sphere"), scalar_model([2.0] * 3, [0.0] * 3, 2)
    assert not lt.expected_loss(problem, model, 4000).reliable


@pytest.mark.slow
def test_the_error_is_calibrated_and_seeded():
    _, dim, context, a, c, exact = EXACT[3]
    problem, model = lt.Regression(3, dim, context), scalar_model(a, c, dim)
    found = [lt.expected_loss(problem, model, 1000, seed) for seed in range(16)]
    scores = [(each.log10 - math.log10(exact)) / each.log10_error for each in found]
    assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.5
    assert found[3] == lt.expected_loss(problem, model, 1000, 3)


@pytest.mark.slow
def test_a_hard_case_says_so():
    problem = lt.Regression(4, 12, 40, weights="full", init_std=0.5)
    assert not lt.expected_loss(problem, problem.init(torch.Generator()), 1000).reliable


def test_zero_weights_leave_the_variance_of_the_label():
    problem = lt.Regression(2, noise=2.0, init_std=0)
    agrees(lt.expected_loss(problem, problem.init(torch.Generator()), 4000), math.log10(9))


class OtherPrompts(lt.Regression):
    def prompts(self, size, generator, dtype=torch.float32):
        return super().prompts(size, generator, dtype)


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        (lt.Regression(attention="softmax"), "softmax"),
        (lt.Regression(mlp=4), "mlp"),
        (lt.Regression(teacher="mlp"), "teacher"),
        (lt.Regression(covariates=np.eye(5)), "rows"),
        (lt.Regression(layers=11), "at most 10 layers"),
        (OtherPrompts(), "OtherPrompts changes the prompts"),
    ],
)
def test_refuses_a_problem_by_name(problem, cause):
    with pytest.raises(ValueError, match=cause):
        lt.expected_loss(problem, problem.init(torch.Generator()))


def test_refuses_a_model_by_name():
    hooked, diverged = lt.LinearTransformer(), lt.LinearTransformer()
    hooked.register_forward_hook(lambda module, inputs, output: 2 * output)
    next(diverged.parameters()).data[0, 0] = math.nan
    for model, cause in [
        (hooked, "has been changed"),
        (diverged, "diverge"),
        (lt.LinearTransformer(dim=4), "dim=4"),
        (lt.LinearTransformer(attention="relu"), "relu"),
        (lt.LinearTransformer(mlp=3), "mlp=3"),
    ]:
        with pytest.raises(ValueError, match=cause):
            lt.expected_loss(lt.Regression(), model)
