import numpy as np
import pytest
import torch

import lintrans as lt
from lintrans.measurements import condition_numbers


def test_each_convention_has_its_known_value(quadratic):
    coupled = torch.tensor([[10.0, 8], [8, 10]])  # eigenvalues 18 and 2
    A = torch.block_diag(coupled, torch.diag(torch.tensor([-4.0, 3, 1, 0, 0])))
    result = condition_numbers(*quadratic(A))
    assert {name: float(value) for name, value in result.items()} == pytest.approx(
        {
            "condition": 10 / 4,
            "condition_authors": 10 / 3,
            "condition_eigen": 18 / 3,
            "condition_eigen_all": 18 / 2,
            "diagonal_max": 10,
            "diagonal_median": 4,
            "sharpness": 18,
            "live_share": 5 / 7,
        }
    )


def test_last_value_matrix_is_dead():
    problem, generator = lt.Regression(), torch.Generator().manual_seed(0)
    result = condition_numbers(problem, problem.init(generator), problem.sample(64, generator))
    assert result["live_share"] == 125 / 150
    assert result["condition_authors"] > result["condition"]


def test_sampling_finds_the_peak_and_is_not_swamped_by_coupling(quadratic):
    generator = torch.Generator().manual_seed(0)
    coupling = torch.randn(400, 400, generator=generator).triu(1)
    diagonal = torch.linspace(0.05, 0.15, 400)
    diagonal[123] = 100
    result = condition_numbers(*quadratic(coupling + coupling.T + diagonal.diag()), products=120)
    assert float(result["diagonal_max"]) == pytest.approx(100)
    assert float(result["condition"]) == pytest.approx(1000, rel=0.15)
    assert np.isnan(result["condition_eigen"])


@pytest.mark.filterwarnings("ignore:curvature is NaN")
@pytest.mark.parametrize("fill", [0.0, torch.nan])
def test_flat_or_broken_loss_gives_nan(quadratic, fill):
    assert np.isnan(condition_numbers(*quadratic(torch.full((4, 4), fill)))["condition"])


def test_tiny_budget_is_refused(quadratic, indefinite):
    with pytest.raises(ValueError, match="products"):
        condition_numbers(*quadratic(indefinite), products=2)
