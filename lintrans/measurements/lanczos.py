"""The Hessian's spectrum from three vectors' worth of memory, by Lanczos quadrature."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import eigh_tridiagonal

from lintrans.measurements._flat import dot, norm
from lintrans.measurements._surface import Block, Surface

TOLERANCE = 0.01
_PATIENCE = 4  # times the steps asked for


class Spectrum(NamedTuple):
    """Nodes, the share of the eigenvalues that each stands for, and the extreme eigenvalue.

    An eigenvalue lies within `error` of `extreme`.
    """

    nodes: NDArray
    shares: NDArray
    extreme: float
    error: float


def spectrum(
    surface: Surface, block: Block | None, steps: int, probes: int, generator: torch.Generator
) -> Spectrum:
    """`steps` nodes from each of `probes` random starts. Spare nodes have no share.

    The first start goes on until the extreme eigenvalue has settled.
    """
    nodes, shares = np.zeros((2, probes, steps))
    extremes = []
    for probe in range(probes):
        for step, found in enumerate(_lanczos(surface, block, generator), start=1):
            if step <= steps:
                nodes[probe, :step], shares[probe, :step] = found.nodes, found.shares
            settled = probe > 0 or found.error <= TOLERANCE * abs(found.extreme)
            if (step >= steps and settled) or step == _PATIENCE * steps:
                break
        extremes.append((found.extreme, found.error))
    order = nodes.ravel().argsort()
    extreme, error = max(extremes, key=lambda pair: abs(pair[0]))
    return Spectrum(nodes.ravel()[order], shares.ravel()[order] / probes, extreme, error)


def _lanczos(
    surface: Surface, block: Block | None, generator: torch.Generator
) -> Iterator[Spectrum]:
    """The estimate after each product.

    Old vectors are not kept to orthogonalise against. Rounding then makes an eigenvalue that has
    settled appear again, but its copies divide its share between them.
    """
    # Not signs, which are orthogonal to an eigenvector such as (1, -1, 0, ...) half of the time.
    current = torch.randn(surface.size_of(block), generator=generator).to(surface.weights)
    current /= norm(current)
    previous, diagonal = None, []
    beside: list[float] = []
    while True:
        following = surface.product(current, block)
        if previous is not None:
            following.sub_(previous, alpha=beside[-1])
        diagonal.append(dot(following, current))
        if not np.isfinite(diagonal[-1]):
            unknown = np.full(len(diagonal), np.nan)
            yield Spectrum(unknown, unknown, np.nan, np.nan)
            return
        length = norm(following.sub_(current, alpha=diagonal[-1]))
        values, vectors = eigh_tridiagonal(diagonal, beside)
        top = np.abs(values).argmax()
        yield Spectrum(values, vectors[0] ** 2, values[top], length * abs(vectors[-1, top]))
        if length <= 10 * torch.finfo(current.dtype).eps * abs(values[top]):  # nothing is left
            return
        beside.append(length)
        previous, current = current, following.div_(length)
