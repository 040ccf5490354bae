"""Regression prompts, as tokens or as Gram matrices.

Arrays here keep a batch's prompts on their last axis, which is the layout that the fused kernel
reads. The first axis runs over batches that are drawn together.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lintrans import _checks
from lintrans._random import stream
from lintrans.draws import assembly
from lintrans.draws.numbers import Draws

TEACHER_WIDTH = 10
GROUP_ENTRIES = 300_000  # of the tokens of batches drawn together: few enough to stay in cache


class Gram(NamedTuple):
    """All that linear attention sees of a batch of prompts: ``gram``, ``query`` and ``target``."""

    gram: Tensor  # (batch, dim+1, dim+1): the mean of z zᵀ over the context
    query: Tensor  # (batch, dim+1)
    target: Tensor  # (batch,)


class Tokens(NamedTuple):
    """A batch of ``tokens`` and their ``target``. The query comes last, with 0 for its label."""

    tokens: Tensor  # (batch, context+1, dim+1)
    target: Tensor  # (batch,)

    def to_gram(self) -> Gram:
        """The same prompts, as Gram matrices."""
        examples = self.tokens[:, :-1]
        return Gram(examples.mT @ examples / examples.shape[1], self.tokens[:, -1], self.target)


def real_array(name: str, values: Any) -> np.ndarray:
    """A finite, read-only float64 copy."""
    if isinstance(values, Tensor):
        values = values.detach().cpu().numpy()
    try:
        array = np.asarray(values).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a rectangular array of real numbers") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinite values")
    array.flags.writeable = False
    return array


def _cholesky(covariance: np.ndarray, dim: int) -> np.ndarray:
    if covariance.shape not in ((dim,), (dim, dim)):
        raise ValueError(
            f"covariance must have shape ({dim}, {dim}), or ({dim},) for a diagonal, "
            f"to match dim; it has shape {covariance.shape}"
        )
    matrix = np.diag(covariance) if covariance.ndim == 1 else covariance
    if np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max():
        raise ValueError("covariance must be symmetric")
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError("covariance must be positive definite") from None


class PromptDistribution:
    """The law of a prompt. `Regression` documents the arguments."""

    def __init__(
        self,
        dim: int,
        context: int,
        covariates: str | np.ndarray,
        gamma_shape: float,
        variance: float | None,
        covariance: np.ndarray | None,
        noise: float,
        teacher: str,
    ) -> None:
        self.dim, self.context = _checks.integer("dim", dim), _checks.integer("context", context)
        self.gamma_shape = _checks.number("gamma_shape", gamma_shape)
        self.noise = _checks.number("noise", noise, strict=False)
        if isinstance(covariates, str):
            _checks.choice("covariates", covariates, ("gaussian", "sphere", "gamma"))
            self.kind, natural_variance = covariates, 1.0 if covariates == "gaussian" else 1 / dim
        else:
            self._check_rows(covariates, covariance)
            self.kind, natural_variance = "rows", float(np.mean(covariates**2))
            self.rows = covariates

        self.mixing: np.ndarray | None = None
        if variance is not None and covariance is not None:
            raise ValueError("give variance or covariance, not both")
        if variance is not None:
            self.mixing = np.eye(dim) * np.sqrt(
                _checks.number("variance", variance) / natural_variance
            )
        if covariance is not None:
            self.mixing = _cholesky(covariance, dim) / np.sqrt(natural_variance)

        _checks.choice("teacher", teacher, ("linear", "mlp"))
        self.teacher: tuple[np.ndarray, np.ndarray] | None = None
        if teacher == "mlp":  # part of the problem, so no run's seed changes it
            draws = Draws(stream(0, "teacher"), torch.float64)
            self.teacher = (
                draws.normal(TEACHER_WIDTH, dim)[0] * (2 / dim) ** 0.5,
                draws.normal(dim, TEACHER_WIDTH)[0] * TEACHER_WIDTH**-0.5,
            )

        # Bartlett's decomposition replaces a Gaussian context by at most this many tokens.
        self.is_wishart = self.kind == "gaussian" and self.teacher is None
        self.rank = min(context, dim + (noise > 0))
        self._width = dim + (noise > 0)
        self._above_diagonal = len(np.triu_indices(self.rank, 1, self._width)[0])
        self._half_degrees = (context - np.arange(self.rank)) / 2

    def _check_rows(self, rows: np.ndarray, covariance: np.ndarray | None) -> None:
        if rows.ndim != 2 or rows.shape[1] != self.dim or len(rows) == 0:
            raise ValueError(
                f"covariates must have shape (rows, dim) with dim={self.dim} and at least one "
                f"row, not {rows.shape}"
            )
        if not rows.any():
            raise ValueError("covariates are all zero")
        if covariance is not None:
            raise ValueError("covariance cannot be combined with an array of covariates")

    def tokens(self, size: int, generator: torch.Generator, dtype: torch.dtype) -> Tokens:
        z = self._labelled(Draws(generator, dtype), size)[0]
        target = z[-1, -1].copy()
        z[-1, -1] = 0
        return Tokens(torch.from_numpy(z).permute(2, 0, 1).contiguous(), torch.from_numpy(target))

    def grams(
        self, batches: int, size: int, generator: torch.Generator, dtype: torch.dtype
    ) -> list[Gram]:
        """Each has the law of `tokens(...).to_gram()`."""
        tokens = 1 + (self.rank if self.is_wishart else self.context)
        group = max(1, GROUP_ENTRIES // (tokens * (self.dim + 1) * size))
        drawn = []
        for start in range(0, batches, group):
            draws = Draws(generator, dtype, min(group, batches - start))
            z = self._shortened(draws, size) if self.is_wishart else self._labelled(draws, size)
            gram, query, target = assembly.gram_parts(z, self.context)
            parts = gram.transpose(0, 3, 1, 2), query.transpose(0, 2, 1), target
            drawn += [Gram(*map(torch.from_numpy, one)) for one in zip(*parts, strict=True)]
        return drawn

    def _labelled(self, draws: Draws, size: int) -> np.ndarray:
        """(batches, context+1, dim+1, size): every token, the query too, with its label."""
        count, dim = self.context + 1, self.dim
        z = np.empty((draws.batches, count, dim + 1, size), draws.dtype)
        if self.kind == "rows":
            picks = [rng.integers(len(self.rows), size=(count, size)) for rng in draws.streams()]
            z[:, :, :dim] = self.rows[np.array(picks)].swapaxes(2, 3)
        elif self.kind == "gaussian":
            z[:, :, :dim] = draws.normal(count, dim, size)
        else:
            x = draws.normal(count, dim, size)
            length = np.sqrt(np.einsum("skib,skib->skb", x, x)) + 1e-30  # never divide by zero
            radius: Any = 1.0
            if self.kind == "gamma":
                squared = draws.gamma(np.array([self.gamma_shape]), count * size) / self.gamma_shape
                radius = np.sqrt(squared).reshape(-1, count, size)
            np.multiply(x, (radius / length)[:, :, None], out=z[:, :, :dim])
        z[:, :, dim] = draws.normal(count, size) if self.noise else 0
        return self._mix_and_label(z, draws.normal(dim, size))

    def _shortened(self, draws: Draws, size: int) -> np.ndarray:
        """A few tokens, then the query, whose Gram matrix has the law of a whole context's.

        They are the rows of R in a QR decomposition of the Gaussian context. Label noise is one
        more Gaussian column.
        """
        normal = draws.normal(self.dim + self._width + self._above_diagonal, size)
        gamma = draws.gamma(self._half_degrees, size)
        z = assembly.triangular_tokens(normal, gamma, self.dim, self._width)
        return self._mix_and_label(z, normal[:, : self.dim])

    def _mix_and_label(self, z: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Give the covariates their covariance, and turn the unit noise beside them into labels."""
        features, last = z[:, :, :-1], z[:, :, -1]
        if self.mixing is not None:
            features[:] = self.mixing.astype(z.dtype) @ features
        if self.teacher is not None:
            hidden, output = (matrix.astype(z.dtype) for matrix in self.teacher)
            features = output @ np.maximum(hidden @ features, 0)
        noise = self.noise * last if self.noise else None
        np.einsum("skib,sib->skb", features, w, out=last)
        if noise is not None:
            last += noise
        return z
