"""Between a model's P and Q and the blocks A and C that the formulas use."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from lintrans.models import LinearTransformer
from lintrans.prompts import real_array


def block_model(A: ArrayLike, C: ArrayLike | None = None) -> LinearTransformer:
    r"""The float64 model with :math:`P = \mathrm{diag}(C, 1)`, :math:`Q = \mathrm{diag}(-A^T, 0)`.

    ``A`` and ``C`` have shape (layers, dim, dim). Without ``C``, the model takes one step of
    gradient descent a layer, preconditioned by that layer's ``A``.
    """
    A = real_array("A", A)
    if A.ndim != 3 or A.shape[1] != A.shape[2] or not A.size:
        raise ValueError(f"A must have shape (layers, dim, dim), not {A.shape}")
    C = np.zeros_like(A) if C is None else real_array("C", C)
    if C.shape != A.shape:
        raise ValueError(f"C must have the shape of A, {A.shape}, not {C.shape}")
    border = ((0, 0), (0, 1), (0, 1))
    P, Q = np.pad(C, border), np.pad(-A.transpose(0, 2, 1), border)
    P[:, -1, -1] = 1
    return LinearTransformer.from_matrices(
        torch.from_numpy(P[:, None]), torch.from_numpy(Q[:, None]), weights="block"
    )


def blocks(model: LinearTransformer) -> tuple[np.ndarray, np.ndarray]:
    """``A`` and ``C`` of a one-head model with block weights: the inverse of `block_model`."""
    if not isinstance(model, LinearTransformer):
        raise TypeError(f"model must be a LinearTransformer, not {type(model).__name__}")
    P, Q = (matrix.detach().cpu().double().numpy() for matrix in model.matrices())
    if not (model.block and model.architecture.is_linear and P.shape[1] == 1):
        raise ValueError("model must have block weights, one head, linear attention and no MLP")
    return -Q[:, 0, :-1, :-1].transpose(0, 2, 1), P[:, 0, :-1, :-1]
