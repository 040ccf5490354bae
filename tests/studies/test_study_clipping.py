import numpy as np
import pytest
import torch
from scipy import stats

import lintrans as lt
from book.studies.clipping import NormalisedRegression, Size, audit, best_multiples
from lintrans import theory


def test_normalising_fixes_the_trace_and_keeps_the_answer():
    problem = NormalisedRegression(covariates="gamma")
    gram, query, target = problem.sample(50, torch.Generator().manual_seed(0), torch.float64)
    np.testing.assert_allclose(gram[:, :5, :5].diagonal(dim1=1, dim2=2).sum(dim=1), 5)
    w = torch.linalg.solve(gram[:, :5, :5], gram[:, :5, 5])
    np.testing.assert_allclose((w * query[:, :5]).sum(dim=1), target, atol=1e-6)


@pytest.mark.parametrize("covariates", ["gaussian", "gamma", "sphere"])
def test_the_audit_of_a_mild_normalised_model_matches_a_sample(covariates):
    problem = NormalisedRegression(2, 3, 8, covariates, init_std=0.4)
    model = problem.init(torch.Generator().manual_seed(0)).double()
    with torch.no_grad():
        batch = problem.sample(200_000, torch.Generator().manual_seed(0), torch.float64)
        losses = problem.losses(model, batch).numpy()
    found = 10 ** audit(problem, model, Size())["log10_expected"]
    assert abs(found - losses.mean()) < 4 * stats.sem(losses) + 0.02 * found


def test_direct_minimisation_finds_the_closed_form_of_one_layer():
    problem = lt.Regression(layers=1)
    spectra, log_weights = theory.weighted_spectra(problem)
    (A,), _ = theory.blocks(best_multiples(spectra, np.exp(log_weights), 1, 2))
    np.testing.assert_allclose(A, theory.OneLayer(problem).minimiser, rtol=0.02)


def test_direct_minimisation_ends_at_a_minimum_of_three_layers():
    spectra = np.linspace(0.2, 2, 40)[:, None]
    A, C = theory.blocks(best_multiples(spectra, np.full(40, 1 / 40), 3, 4))
    best = np.r_[A.ravel(), C.ravel()]
    nearby = best * (1 + 0.003 * np.random.default_rng(0).normal(size=(50, 6)))
    losses = [np.mean(theory.error_factor(spectra, x[:3], x[3:]) ** 2) for x in (best, *nearby)]
    assert np.argmin(losses) == 0
