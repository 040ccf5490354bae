import numpy as np
import pytest
import torch
from scipy import stats

import lintrans as lt
from lintrans.draws.numbers import Draws
from lintrans.problems import bulk_sampler

LEVEL = 1e-4  # for seeded tests of a law; a wrong law gives p-values many decades lower
COVARIANCE = np.array([[2.0, 0.9, 0.0], [0.9, 1.0, -0.3], [0.0, -0.3, 0.5]])


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def numpy_stream():
    """NumPy's own generator on the stream of `Draws(seeded(), ...)`."""
    return np.random.Generator(np.random.SFC64(int(torch.randint(2**62, (), generator=seeded()))))


def covariates(problem, size=10_000):
    return problem.prompts(size, seeded(), torch.float64).tokens[..., :-1].flatten(0, 1).numpy()


def test_normal_draws_are_independent_normals_out_to_the_tails():
    pairs = Draws(seeded(), torch.float64).normal(2, 1_000_000)[0]
    for half in pairs:
        assert stats.kstest(half, "norm").pvalue > LEVEL
    assert stats.kstest((pairs**2).sum(axis=0), "chi2", (2,)).pvalue > LEVEL
    assert stats.kstest(np.arctan2(*pairs), "uniform", (-np.pi, 2 * np.pi)).pvalue > LEVEL
    beyond = int((abs(pairs) > 4).sum())
    assert stats.binomtest(beyond, pairs.size, 2 * stats.norm.sf(4)).pvalue > LEVEL


def test_the_series_match_the_library_functions():
    bits = numpy_stream().bit_generator
    radii, angles = bits.random_raw(50_000).view(np.uint32).reshape(2, -1)
    radius = np.sqrt(-2 * np.log(((radii >> 1) + 0.5) / 2**31)) * np.where(angles & 1, 1, -1)
    angle = np.pi * (((angles >> 1) + 0.5) / 2**31 - 0.5)
    expected = radius * [np.sin(angle), np.cos(angle)]
    found = Draws(seeded(), torch.float64).normal(2, 50_000)[0]
    np.testing.assert_allclose(found, expected, atol=2e-5)


@pytest.mark.parametrize("shape", [0.05, 0.1, 0.5, 1, 2.5, 10, 900, 1e6])
def test_gamma_draws_have_the_gamma_law(shape):
    draws = Draws(seeded(), torch.float64).gamma(np.array([shape]), 200_000)[0, 0]
    levels = np.array([0, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 0.99, 0.999, 1])
    counts = np.histogram(draws, stats.gamma.ppf(levels, shape))[0]
    assert stats.chisquare(counts, np.diff(levels) * len(draws)).pvalue > LEVEL


def test_our_loops_and_numpy_take_turns_on_one_stream():
    draws, alone = Draws(seeded(), torch.float64), numpy_stream()
    for _ in range(2):
        draws.normal(7)
        alone.bit_generator.random_raw(4)
        assert [rng.random() for rng in draws.streams()] == [alone.random()]
    # A shape that is too large for our loop is left to NumPy's method.
    expected = alone.standard_gamma(5000, 9).astype(np.float32)
    np.testing.assert_array_equal(draws.gamma(np.array([5000.0]), 9)[0, 0], expected)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"context": 2, "noise": 0.3},
        {"covariance": COVARIANCE},
        {"covariates": "gamma", "noise": 0.1},
        {"covariates": np.arange(12.0).reshape(4, 3)},
        {"teacher": "mlp"},
    ],
)
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_batches_drawn_together_are_those_drawn_in_turn(options, size):
    problem, one, many = lt.Regression(dim=3, **options), seeded(), seeded()
    together = bulk_sampler(problem, problem.init(seeded()))(23, size, many)
    in_turn = [problem.sample(size, one) for _ in range(23)]
    torch.testing.assert_close(together, in_turn, rtol=0, atol=0)
    assert torch.equal(one.get_state(), many.get_state())


def test_sphere_and_gamma_covariates_have_the_stated_lengths():
    sphere = covariates(lt.Regression(covariates="sphere"))
    np.testing.assert_allclose(np.linalg.norm(sphere, axis=1), 1, rtol=1e-12)
    squares = (covariates(lt.Regression(covariates="gamma", gamma_shape=0.3)) ** 2).sum(axis=1)
    assert stats.kstest(squares, "gamma", (0.3, 0, 1 / 0.3)).pvalue > LEVEL


@pytest.mark.parametrize("kind", ["gaussian", "sphere", "gamma"])
def test_variance_and_covariance_mean_the_same_for_every_kind(kind):
    for options, expected in [
        ({"variance": 2.0}, 2 * np.eye(3)),
        ({"covariance": COVARIANCE}, COVARIANCE),
        ({"covariance": [1, 2, 3]}, np.diag([1, 2, 3])),
    ]:
        x = covariates(lt.Regression(dim=3, covariates=kind, gamma_shape=1, **options))
        np.testing.assert_allclose(x.T @ x / len(x), expected, atol=0.05)


def test_array_covariates_are_its_rows_drawn_evenly():
    rows = np.arange(12.0).reshape(4, 3)
    problem = lt.Regression(dim=3, covariates=rows)
    rows[0] = 99  # the problem keeps its own copy
    drawn, counts = np.unique(covariates(problem, 1000), axis=0, return_counts=True)
    np.testing.assert_array_equal(drawn, np.arange(12.0).reshape(4, 3))
    assert stats.chisquare(counts).pvalue > LEVEL


@pytest.mark.parametrize("noise", [0.0, 0.5])
def test_labels_are_linear_with_a_standard_normal_w_and_the_stated_noise(noise):
    tokens, target = lt.Regression(context=50, noise=noise).prompts(2000, seeded(), torch.float64)
    assert (tokens[:, -1, -1] == 0).all()
    tokens[:, -1, -1] = target
    w = torch.linalg.lstsq(tokens[..., :-1], tokens[..., -1:]).solution
    residuals = tokens[..., -1:] - tokens[..., :-1] @ w
    assert (residuals.square().mean() * 51 / 46).sqrt() == pytest.approx(noise, abs=0.005)
    assert stats.kstest(w.ravel(), "norm").pvalue > LEVEL


def test_the_teacher_is_nonlinear_and_belongs_to_the_problem():
    # With one network g, labels at fixed points lie in a space of dimension dim, whatever the seed.
    points = np.random.default_rng(0).normal(size=(12, 5))
    points = points[points[:, 0].argsort()]  # the order that np.unique gives
    labels = []
    for seed in range(20):
        problem = lt.Regression(context=300, covariates=points, teacher="mlp")
        examples = problem.prompts(1, seeded(seed), torch.float64).tokens[0, :-1]
        labels.append(np.unique(examples.numpy().round(10), axis=0)[:, -1])
    assert np.linalg.matrix_rank(labels, tol=1e-6) == 5
    assert np.linalg.matrix_rank([*labels, *points.T], tol=1e-6) == 10


@pytest.mark.parametrize(
    "options",
    [
        {"context": 20},
        {"context": 3},
        {"context": 2},
        {"context": 3, "noise": 0.7},
        {"context": 9, "noise": 0.7, "covariance": COVARIANCE},
    ],
)
def test_direct_gram_matrices_have_the_law_of_those_from_tokens(options):
    problem = lt.Regression(dim=3, **options)

    def statistics(gram, query, target):
        eigenvalues = torch.linalg.eigvalsh(gram[:, :3, :3])[:, -2:]
        guess = (gram[:, -1] * query).sum(dim=1)
        joint = [target, guess - target, (gram @ gram @ gram)[:, 0, -1] * target]
        return [*gram.flatten(1).T, *eigenvalues.T, *query[:, :3].T, *joint]

    direct = statistics(*problem.sample(20_000, seeded(1), torch.float64))
    built = statistics(*problem.prompts(20_000, seeded(2), torch.float64).to_gram())
    assert min(stats.ks_2samp(*pair).pvalue for pair in zip(direct, built, strict=True)) > LEVEL


def test_other_gram_matrices_are_those_of_the_tokens_and_precisions_agree():
    problem = lt.Regression(covariates="gamma", noise=0.1)
    built = problem.prompts(50, seeded(), torch.float64).to_gram()
    torch.testing.assert_close(problem.sample(50, seeded(), torch.float64), built)
    single = problem.sample(50, seeded())
    torch.testing.assert_close(single, built, check_dtype=False, atol=1e-4, rtol=1e-4)
