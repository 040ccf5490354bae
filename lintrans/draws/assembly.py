"""Compiled loops that arrange random numbers into prompts.

The first axis runs over batches, and the last over the prompts of one.
NumPy could do each in a few calls, but at these sizes the calls cost more than the arithmetic.
"""

import numpy as np

from lintrans._jit import jit


@jit
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for b in range(len(target)):  # Numba's slice assignment does not vectorise
        target[b] = source[b]


@jit
def triangular_tokens(normal: np.ndarray, gamma: np.ndarray, dim: int, width: int) -> np.ndarray:
    """Tokens that form a triangle with √(2 gamma) on its diagonal, and then a query.

    The rows of `normal` that follow the first `dim` fill the query, and then the triangle.
    """
    batches, rank, prompts = gamma.shape
    tokens = np.zeros((batches, rank + 1, dim + 1, prompts), normal.dtype)
    for batch in range(batches):
        z = tokens[batch]
        for j in range(width):
            _copy(normal[batch, dim + j], z[rank, j])
        used = dim + width
        for i in range(rank):
            half, diagonal = gamma[batch, i], z[i, i]
            for b in range(prompts):
                diagonal[b] = np.sqrt(half[b] + half[b])
            for j in range(i + 1, width):
                _copy(normal[batch, used], z[i, j])
                used += 1
    return tokens


@jit
def gram_parts(z: np.ndarray, context: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The Gram matrix of all tokens but the last, the last without its label, and that label."""
    batches, tokens, size, prompts = z.shape
    gram = np.zeros((batches, size, size, prompts), z.dtype)
    query = np.zeros((batches, size, prompts), z.dtype)
    target = np.zeros((batches, prompts), z.dtype)
    scale = z.dtype.type(1 / context)
    for batch in range(batches):
        for i in range(size):
            for j in range(i + 1):
                total = gram[batch, i, j]
                for k in range(tokens - 1):
                    left, right = z[batch, k, i], z[batch, k, j]
                    for b in range(prompts):
                        total[b] += scale * left[b] * right[b]
                if i != j:
                    _copy(total, gram[batch, j, i])
            _copy(z[batch, -1, i], query[batch, i] if i < size - 1 else target[batch])
    return gram, query, target
