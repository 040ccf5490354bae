"""What the one-layer formulas need to know about a problem."""

import math
from dataclasses import asdict

import numpy as np

from lintrans.architecture import Architecture
from lintrans.problems import Regression


def check_solvable(problem: Regression) -> None:
    if not isinstance(problem, Regression):
        raise TypeError(f"problem must be a Regression, not {type(problem).__name__}")
    solvable = Architecture(1, problem.dim, init_std=problem.init_std)
    for name, value in (asdict(solvable) | {"teacher": "linear"}).items():
        if (given := getattr(problem, name, value)) != value:
            raise ValueError(f"problem must have {name}={value!r} for this formula, not {given!r}")
    if not isinstance(problem.covariates, str):
        raise ValueError("problem must have Gaussian, sphere or Gamma covariates for this formula")


def covariance(problem: Regression) -> np.ndarray:
    if (given := problem.covariance) is not None:
        return np.diag(given) if given.ndim == 1 else (given + given.T) / 2
    natural = 1.0 if problem.covariates == "gaussian" else 1 / problem.dim
    return (problem.variance or natural) * np.eye(problem.dim)


def isotropic_variance(problem: Regression) -> float:
    sigma = covariance(problem)
    if np.abs(sigma / sigma[0, 0] - np.eye(problem.dim)).max() > 1e-12:
        raise ValueError("problem must have a multiple of the identity as its covariance")
    return float(sigma[0, 0])


def moment_ratio(problem: Regression, order: int) -> float:
    """A moment of even order, over that of a Gaussian with the same covariance."""
    if problem.covariates == "gaussian":
        return 1.0
    shape = problem.gamma_shape if problem.covariates == "gamma" else math.inf
    return math.prod((1 + j / shape) / (1 + 2 * j / problem.dim) for j in range(order // 2))
