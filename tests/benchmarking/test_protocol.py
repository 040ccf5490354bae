import numpy as np
import pytest
import torch
from scipy.stats import entropy, multivariate_normal

from lintrans.benchmarking import protocol
from lintrans.benchmarking.tokens import RareTokens


def test_the_default_space_tunes_a_momentum_only_if_there_is_one():
    assert protocol.default_space(torch.optim.Adam)["betas"][0] == (0.8, 0.999)
    assert list(protocol.default_space(torch.optim.RMSprop)) == ["lr"]


def test_a_held_out_token_has_its_posterior_and_the_loss_is_the_divergence_from_it():
    problem, generator = RareTokens(vocabulary=5), torch.Generator().manual_seed(0)
    x, target = problem.held_out(3, generator)
    joint = np.array([multivariate_normal(mean).pdf(x) for mean in problem.vectors.numpy()]).T
    joint *= np.arange(1, 6) ** -1.5
    assert target.numpy() == pytest.approx(joint / joint.sum(1, keepdims=True), abs=1e-5)
    model = problem.init(generator).requires_grad_(False)
    expected = entropy(joint, model(x).softmax(1), axis=1)
    assert problem.losses(model, (x, target)).numpy() == pytest.approx(expected, abs=1e-4)
