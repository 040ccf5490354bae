"""Curvature along a direction, and how it grows with the gradient."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy import special
from torch import Tensor, nn

from lintrans import _checks
from lintrans._random import stream
from lintrans.measurements._flat import dot, norm
from lintrans.measurements._subject import Batch
from lintrans.measurements._surface import Surface, surface_of
from lintrans.problems import Problem

_BLOCKS = 10


def directional_smoothness(
    problem: Problem,
    model: nn.Module,
    batch: Batch,
    direction: Tensor | ArrayLike,
    *,
    mode: str | None = None,
) -> float:
    r""":math:`u^\top H u` for the unit vector :math:`u` along a flat ``direction``.

    It can be negative. It is NaN if the direction is zero.
    """
    surface = surface_of(problem, model, batch, mode)
    return curvature_along(surface, surface.vector("direction", direction))


def secant_smoothness(
    problem: Problem,
    model: nn.Module,
    batch: Batch,
    update: Tensor | ArrayLike,
    *,
    points: int = 1,
    mode: str | None = None,
) -> float:
    r"""The largest :math:`\|\nabla f(w + s) - \nabla f(w)\| / \|s\|` on the way to ``w + update``.

    :math:`s` takes ``points`` evenly spaced fractions of the flat ``update``, ending at all of it.
    For a short update this is :math:`\|Hu\|`, which is never below :math:`|u^\top H u|`.
    """
    _checks.integer("points", points)
    surface = surface_of(problem, model, batch, mode)
    return secant_along(surface, surface.vector("update", update), points)


def curvature_along(surface: Surface, direction: Tensor) -> float:
    unit = direction / norm(direction)
    return dot(unit, surface.product(unit))


def secant_along(surface: Surface, update: Tensor, points: int) -> float:
    slopes = []
    for point in range(1, points + 1):
        shift = update * (point / points)
        change = surface.gradient_at(surface.weights + shift) - surface.gradient
        slopes.append(norm(change) / norm(shift) if shift.any() else np.nan)
    return float(np.max(slopes))


def fit_smoothness(
    grad_norm: ArrayLike,
    smoothness: ArrayLike,
    *,
    coverage: float = 0.9,
    resamples: int = 200,
    seed: int = 0,
) -> xr.Dataset:
    r"""Fit the bound :math:`|\text{smoothness}| \le L_0 + L_1 \|\nabla f\|` with 95% intervals.

    The fit is a quantile regression on the log scale, with :math:`L_0, L_1 \ge 0`: a share
    ``coverage`` of the points lies under the line. Inputs have shape (steps,) or (runs, steps).
    Neighbouring steps are not independent, so the bootstrap resamples whole runs, or ten stretches
    of a single run. The interval is Student's, on the bootstrap's standard error.

    The result holds ``L0`` and ``L1`` over ``bound`` (``"estimate"``, ``"low"``, ``"high"``), and
    ``dropped``, the number of points left out for being zero or not finite.
    """
    if _checks.number("coverage", coverage) >= 1:
        raise ValueError(f"coverage must be below 1, not {coverage}")
    _checks.integer("resamples", resamples, minimum=20)
    rng = np.random.default_rng(stream(seed, "bootstrap").initial_seed())
    x, y = np.asarray(grad_norm, dtype=float), np.abs(np.asarray(smoothness, dtype=float))
    if x.shape != y.shape or x.ndim not in (1, 2):
        raise ValueError(
            "grad_norm and smoothness must share a shape, (steps,) or (runs, steps), "
            f"not {x.shape} and {y.shape}"
        )
    if (x < 0).any():
        raise ValueError("grad_norm must not be negative")
    usable = np.isfinite(x) & np.isfinite(y) & (x > 0) & (y > 0)
    if usable.sum() < _BLOCKS:
        raise ValueError(f"grad_norm and smoothness need at least {_BLOCKS} finite, non-zero pairs")
    runs = np.nonzero(np.atleast_2d(usable))[0]
    x, y = x[usable], y[usable]
    groups = [np.flatnonzero(runs == run) for run in np.unique(runs)]
    if len(groups) == 1:
        groups = np.array_split(groups[0], _BLOCKS)

    fits = []
    for _ in range(resamples):
        picks = np.concatenate([groups[i] for i in rng.integers(len(groups), size=len(groups))])
        fits.append(_best_bound(x[picks], y[picks], coverage))
    # With this few groups, the bootstrap's percentiles give too narrow an interval; t does not.
    count, estimate = len(groups), _best_bound(x, y, coverage)
    error = np.std(fits, axis=0, ddof=1) * np.sqrt(count / (count - 1))
    margin = special.stdtrit(count - 1, 0.975) * error
    L0, L1 = np.transpose([estimate, (estimate - margin).clip(min=0), estimate + margin])
    return xr.Dataset(
        {"L0": ("bound", L0), "L1": ("bound", L1), "dropped": int((~usable).sum())},
        coords={"bound": ["estimate", "low", "high"]},
    )


def _best_bound(x: NDArray, y: NDArray, coverage: float) -> NDArray:
    """Given the ratio L0 : L1 the best scale is a quantile, so only the ratio is searched."""
    knees = np.geomspace(x.min() / 30, x.max() * 30, 15)
    for _ in range(3):  # each pass zooms in on the best ratio so far
        shapes = np.array([*((knee, 1) for knee in knees), (1, 0), (0, 1)])
        residuals = np.log(y / (shapes[:, :1] + shapes[:, 1:] * x))  # (shapes, points)
        log_scales = np.quantile(residuals, coverage, axis=1, method="inverted_cdf")
        errors = residuals - log_scales[:, None]
        cost = (errors * (coverage - (errors < 0))).sum(axis=1)
        knee, spacing = knees[cost[:-2].argmin()], knees[1] / knees[0]
        knees = np.geomspace(knee / spacing, knee * spacing, 15)
    return shapes[cost.argmin()] * np.exp(log_scales[cost.argmin()])
