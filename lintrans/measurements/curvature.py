"""The Hessian of the loss on one batch: whole, in products, or in part.

Results are float64, over the trainable weights in ``model.parameters()`` order. ``mode`` is
``"train"`` or ``"eval"``; by default each module stays in the mode that it is in.
"""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor, nn

from lintrans import _checks
from lintrans._random import stream
from lintrans.measurements._flat import matrix_slices, random_signs, weight_count
from lintrans.measurements._subject import Batch
from lintrans.measurements._surface import Block, Surface, surface_of
from lintrans.problems import Problem


def hessian(problem: Problem, model: nn.Module, batch: Batch, *, mode: str | None = None) -> Tensor:
    """The dense Hessian, at the cost of one Hessian-vector product a weight."""
    check_dense("model", weight_count(model))
    return dense_block(surface_of(problem, model, batch, mode))


def hessian_diagonal(
    problem: Problem, model: nn.Module, batch: Batch, *, mode: str | None = None
) -> Tensor:
    """The Hessian's diagonal, flat, at the cost of one Hessian-vector product a weight."""
    if (size := weight_count(model)) > _checks.LIMITS["products"]:
        raise ValueError(f"model has {size:,} weights, too many for this; use sampled_diagonal")
    return diagonal_entries(surface_of(problem, model, batch, mode), range(size))


def hessian_vector_product(
    problem: Problem,
    model: nn.Module,
    batch: Batch,
    vector: Tensor | ArrayLike,
    *,
    mode: str | None = None,
) -> Tensor:
    """The Hessian times a flat ``vector``, at any model size."""
    surface = surface_of(problem, model, batch, mode)
    return surface.product(surface.vector("vector", vector))


def sampled_diagonal(
    problem: Problem,
    model: nn.Module,
    batch: Batch,
    *,
    probes: int = 100,
    mode: str | None = None,
    seed: int = 0,
) -> Tensor:
    r"""Hutchinson's unbiased estimate of the diagonal: the mean of :math:`v \odot Hv` over signs.

    Entry :math:`i` has variance :math:`\sum_{j \ne i} H_{ij}^2` / ``probes``, which can swamp a
    small entry. Do not take a median of these; :func:`condition_numbers` does not.
    """
    _checks.integer("probes", probes)
    generator = stream(seed, "probes")
    return probe_diagonal(surface_of(problem, model, batch, mode), probes, generator)


def top_eigenvalues(
    problem: Problem,
    model: nn.Module,
    batch: Batch,
    count: int = 1,
    *,
    matrix: str | None = None,
    mode: str | None = None,
    seed: int = 0,
) -> Tensor:
    """The ``count`` eigenvalues of largest magnitude, signed and largest first, by Lanczos.

    ``matrix`` names a parameter, to take its own block of the Hessian.
    """
    _checks.integer("count", count)
    slices = matrix_slices(model)
    if matrix is not None:
        _checks.choice("matrix", matrix, slices)
    block = None if matrix is None else [list(slices).index(matrix)]
    size = weight_count(model) if matrix is None else slices[matrix].stop - slices[matrix].start
    if count > size:
        raise ValueError(f"count must be at most the number of weights, {size}, not {count}")
    _checks.fits_in_memory(f"{count=}", 5 * 8 * count * size)
    surface = surface_of(problem, model, batch, mode)

    def product(values: np.ndarray) -> np.ndarray:
        vector = torch.tensor(values.ravel(), dtype=surface.weights.dtype)
        return surface.product(vector, block).cpu().double().numpy()

    start = torch.randn(size, generator=stream(seed, "lanczos"), dtype=torch.float64).numpy()
    scale = np.abs(product(start)).max()
    if scale == 0 or not np.isfinite(scale):  # ARPACK fails on both
        return torch.full((count,), 0.0 if scale == 0 else torch.nan, dtype=torch.float64)
    if count == size:
        values = eigenvalues(dense_block(surface, block))
    else:
        operator = LinearOperator((size, size), lambda v: product(v) / scale, dtype=np.float64)
        found = eigsh(operator, count, v0=start, tol=1e-6, return_eigenvectors=False)
        values = torch.from_numpy(scale * found)
    return values[values.abs().argsort(descending=True)]


def spectra_by_matrix(
    problem: Problem, model: nn.Module, batch: Batch, *, mode: str | None = None
) -> dict[str, Tensor]:
    """The eigenvalues, ascending, of each named parameter's own block of the Hessian."""
    slices = matrix_slices(model)
    for name, part in slices.items():
        check_dense(f"the model's matrix {name}", part.stop - part.start)
    surface = surface_of(problem, model, batch, mode)
    return {name: eigenvalues(dense_block(surface, [place])) for place, name in enumerate(slices)}


def check_dense(name: str, size: int) -> None:
    _checks.fits_in_memory(
        f"{name} ({size:,} weights), for a dense Hessian,",
        3 * 8 * size**2,
        "Use hessian_vector_product, top_eigenvalues or sampled_diagonal instead.",
    )


def dense_block(surface: Surface, block: Block | None = None) -> Tensor:
    matrix = torch.eye(surface.size_of(block)).to(surface.weights)
    for row in matrix:
        row.copy_(surface.product(row, block))
    return (matrix + matrix.T) / 2  # only rounding is lost


def diagonal_entries(surface: Surface, indices: Iterable[int]) -> Tensor:
    """Each from its own parameter's block, which costs less than a whole column."""

    def entry(index: int) -> float:
        place, part = next((i, p) for i, p in enumerate(surface.parts) if index < p.stop)
        unit = surface.weights.new_zeros(part.stop - part.start)
        unit[index - part.start] = 1
        return float(surface.product(unit, [place])[index - part.start])

    return surface.weights.new_tensor([entry(index) for index in indices])


def probe_diagonal(surface: Surface, probes: int, generator: torch.Generator) -> Tensor:
    total = torch.zeros_like(surface.weights)
    for _ in range(probes):
        signs = random_signs(surface.size, generator, total)
        total += surface.product(signs).mul_(signs)
    return total / probes


def eigenvalues(symmetric: Tensor) -> Tensor:
    if not symmetric.isfinite().all():
        return torch.full_like(symmetric[0], torch.nan)
    return torch.linalg.eigvalsh(symmetric.cpu()).to(symmetric)  # Apple's GPUs have none
