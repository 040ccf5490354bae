"""The robust condition number R: largest over median curvature."""

import numpy as np
import torch
import xarray as xr
from scipy import special
from torch import Tensor, nn

from lintrans import _checks
from lintrans._random import stream
from lintrans.measurements._flat import random_signs, weight_count
from lintrans.measurements._subject import Batch
from lintrans.measurements._surface import Surface, surface_of
from lintrans.measurements.curvature import (
    check_dense,
    dense_block,
    diagonal_entries,
    eigenvalues,
    probe_diagonal,
)
from lintrans.problems import Problem

CONDITIONING = (
    "condition",
    "condition_authors",
    "condition_eigen",
    "condition_eigen_all",
    "diagonal_max",
    "diagonal_median",
    "sharpness",
    "live_share",
)
_BOUNDED = (
    "condition",
    "condition_low",
    "condition_high",
    "diagonal_max",
    "diagonal_median",
    "live_share",
)
_EXACT_UP_TO = 1000  # weights
_SAMPLED_PRODUCTS = 120
_LARGE = 100_000  # weights


def condition_numbers(
    problem: Problem,
    model: nn.Module,
    batch: Batch,
    *,
    products: int | None = None,
    mode: str | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """The robust condition number on one batch, under each convention.

    Each is a largest over a median absolute value. A weight is *live* if its diagonal entry (for
    eigenvalues, its row) is not zero. That leaves out weights that cannot affect this batch.

    ======================= ================ ============
    Variable                From             Over
    ======================= ================ ============
    ``condition``           the diagonal     live weights
    ``condition_authors``   the diagonal     all weights
    ``condition_eigen``     the eigenvalues  live weights
    ``condition_eigen_all`` the eigenvalues  all weights
    ======================= ================ ============

    ``diagonal_max`` and ``diagonal_median`` are the two parts of ``condition``, ``sharpness`` is
    the Hessian's spectral norm, and ``live_share`` is the share of live weights.

    ``products`` is a budget of Hessian-vector products. With one for each weight, everything is
    exact. With fewer, the median comes from the exact entries of randomly chosen weights and the
    maximum from those that random probes single out, and the eigenvalue results are NaN.
    The default is exact up to 1000 weights, and 120 products beyond.
    """
    product_budget(weight_count(model), products)
    surface = surface_of(problem, model, batch, mode)
    return xr.Dataset(measure_conditioning(surface, products, seed, interval=False))


def product_budget(size: int, products: int | None) -> int:
    """How many products are spent on a model of `size` weights."""
    if products is None:
        return size if size <= _EXACT_UP_TO else _SAMPLED_PRODUCTS
    if _checks.integer("products", products, minimum=12) >= size:
        check_dense("products covers the whole model, which", size)
    return min(products, size)


def measure_conditioning(
    surface: Surface, products: int | None, seed: int, interval: bool
) -> dict[str, float]:
    """The variables of `condition_numbers`; or R's own, with a 95% `interval` for it."""
    products = product_budget(surface.size, products)
    result = {}
    if products >= surface.size:
        matrix = dense_block(surface)
        entries = matrix.diagonal().abs()
        largest, live = float(entries.max()), matrix.abs().sum(dim=0) != 0
        if live.any():
            spectrum = eigenvalues(matrix[live][:, live]).abs()
            padded = torch.cat([spectrum, spectrum.new_zeros(int((~live).sum()))])
            sharpness = result["sharpness"] = float(spectrum.max())
            result["condition_eigen"] = _over_median(sharpness, spectrum)
            result["condition_eigen_all"] = _over_median(sharpness, padded)
    elif interval or surface.size > _LARGE:
        largest, bound, entries = _search_entries(surface, products, seed)
    else:
        largest, entries = _sample_entries(surface, products, seed)
    if np.isfinite(largest):
        live_entries = entries[entries != 0]
        low = high = condition = _over_median(largest, live_entries)
        if interval and products < surface.size:
            low, high = _condition_interval(largest, bound, live_entries)
        result |= {
            "condition": condition,
            "condition_low": low,
            "condition_high": high,
            "condition_authors": _over_median(largest, entries),
            "diagonal_max": largest,
            "diagonal_median": _median(live_entries),
            "live_share": len(live_entries) / len(entries),
        }
    return {name: result.get(name, np.nan) for name in (_BOUNDED if interval else CONDITIONING)}


def _condition_interval(largest: float, bound: float, sample: Tensor) -> tuple[float, float]:
    """Two order statistics hold the median between them, whatever the entries' law."""
    ordered = sample.sort().values.tolist()
    rank = int((special.bdtr(np.arange(len(ordered)), len(ordered), 0.5) <= 0.02).sum())
    return (largest / ordered[-rank], bound / ordered[rank - 1]) if rank else (1.0, np.inf)


def _sample_entries(surface: Surface, products: int, seed: int) -> tuple[float, Tensor]:
    """The largest absolute diagonal entry found, and a uniform sample of absolute entries."""
    generator = stream(seed, "probes")
    probes, candidates = products // 4, products // 12
    chosen = torch.randperm(surface.size, generator=generator)[: products - probes - candidates]
    suspects = probe_diagonal(surface, probes, generator).abs().topk(candidates).indices
    entries = diagonal_entries(surface, chosen.tolist() + suspects.tolist()).abs()
    return float(entries.max()), entries[: len(chosen)]


def _search_entries(surface: Surface, products: int, seed: int) -> tuple[float, float, Tensor]:
    """As `_sample_entries`, with a wider search for the largest entry and a 99% bound on it.

    In a long row, Hutchinson's estimate is mostly noise. So weights are also tried for the norm of
    their row, which their diagonal entry cannot exceed, and for the size of their gradient.
    """
    generator = stream(seed, "probes")
    probes, each = products // 4, products // 12
    estimate, rows = torch.zeros_like(surface.weights), torch.zeros_like(surface.weights)
    for _ in range(probes):
        signs = random_signs(surface.size, generator, rows)
        product = surface.product(signs)
        rows.hypot_(product)
        estimate.addcmul_(product, signs)
    screens = (estimate, rows, surface.gradient)
    suspects = {i for screen in screens for i in screen.abs().topk(each).indices.tolist()}
    chosen = torch.randint(surface.size, (products - probes - len(suspects),), generator=generator)
    entries = diagonal_entries(surface, [*chosen.tolist(), *suspects]).abs()
    largest = float(entries.max())
    bound = float(rows.max()) / np.sqrt(special.chdtri(probes, 0.99))
    return largest, max(largest, bound), entries[: len(chosen)]


def _median(values: Tensor) -> float:
    return float(np.median(values.cpu().double().numpy())) if len(values) else np.nan


def _over_median(largest: float, values: Tensor) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.divide(largest, _median(values)))
