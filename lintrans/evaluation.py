"""Held-out loss: its mean, and the rest of its distribution."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from lintrans import _checks
from lintrans._copying import copy_batch, copy_model
from lintrans._progress import progress_bar
from lintrans._random import isolated, stream
from lintrans.fused import choice
from lintrans.fused.kernel import FusedLoss
from lintrans.problems import Problem, check_problem, sampler

QUANTILES = (0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 0.999)
WORST_FRACTION = 0.001
EXACT_LIMIT = 2**21  # more losses than this are rounded and counted, not kept one by one
GROUP_SIZE = 50  # examples averaged together when a problem has no `losses`


@dataclass(frozen=True)
class Score:
    """What :func:`evaluate` returns. A loss that overflowed counts as infinite.

    Attributes:
        mean: The mean loss.
        median: The typical loss.
        quantiles: The loss at each level asked for.
        worst_share: The share of the total loss in the worst 0.1% of examples.
        overflowed: How many losses were NaN or infinite.
        samples: How many examples were drawn.
        group_size: 1 if the statistics are over single examples. For a problem without
            ``losses`` they are over the means of batches of this size.
    """

    mean: float
    median: float
    quantiles: dict[float, float]
    worst_share: float
    overflowed: int
    samples: int
    group_size: int


class _Tally:
    """The distribution of a stream of losses, in bounded memory."""

    def __init__(self) -> None:
        self.values: np.ndarray = np.empty(0)
        self.counts: np.ndarray = np.empty(0)
        self.pending: list[np.ndarray] = []
        self.held, self.total, self.overflowed = 0, 0.0, 0

    def add(self, losses: np.ndarray) -> None:
        finite = np.isfinite(losses)
        losses = np.where(finite, losses, np.inf)
        self.total += float(losses.sum())
        self.overflowed += int((~finite).sum())
        self.pending.append(losses)
        self.held += len(losses)
        if self.held > EXACT_LIMIT:
            mantissa, exponent = np.frexp(np.concatenate(self.pending))
            self.pending = [np.ldexp(np.round(mantissa * 2**13) / 2**13, exponent)]
            self._merge()

    def _merge(self) -> None:
        values, counts = np.unique(np.concatenate([[], *self.pending]), return_counts=True)
        if len(self.values):
            values, inverse = np.unique(np.append(self.values, values), return_inverse=True)
            counts = np.bincount(inverse, np.append(self.counts, counts))
        self.values, self.counts, self.pending, self.held = values, counts, [], 0

    def score(self, levels: Sequence[float], group_size: int) -> Score:
        self._merge()
        ends = np.cumsum(self.counts)
        count = int(ends[-1])

        def quantile(level: float) -> float:
            rank = level * (count - 1)
            ranks = [math.floor(rank), math.ceil(rank)]
            low, high = self.values[np.searchsorted(ends, ranks, side="right")]
            return float(low if low == high else low + (rank % 1) * (high - low))

        worst = np.clip(ends - count + math.ceil(WORST_FRACTION * count), 0, self.counts)
        if self.overflowed:
            share = 1.0
        else:
            total = (self.values * self.counts).sum()
            share = float((self.values * worst).sum() / total) if total else math.nan
        quantiles = {level: quantile(level) for level in levels}
        return Score(
            self.total / count,
            quantile(0.5),
            quantiles,
            share,
            self.overflowed,
            count * group_size,
            group_size,
        )


def _loss_function(problem: Any, model: nn.Module, form: str) -> Callable[[Any], np.ndarray]:
    if form == "kernel":
        return FusedLoss(model).losses
    model = copy_model(model).eval()
    function = problem.losses if _has_losses(problem) else problem.loss

    def losses(batch: Any) -> np.ndarray:
        nonlocal function
        try:  # a loss may write to its batch, which other models share
            found = function(model, copy_batch(batch))
        except RuntimeError:  # a loss may take derivatives itself; no other pays for a graph
            function = torch.enable_grad()(function)
            found = function(model, copy_batch(batch))
        return found.detach().cpu().double().numpy().reshape(-1)

    return losses


def _has_losses(problem: Any) -> bool:
    """False also if a subclass has changed `loss` and left `losses` behind."""
    for namespace in (getattr(problem, "__dict__", {}), *map(vars, type(problem).__mro__)):
        if "losses" in namespace or "loss" in namespace:
            return "losses" in namespace
    return hasattr(problem, "losses")


def evaluate_together(
    problem: Problem,
    models: Sequence[nn.Module],
    samples: int,
    seed: int,
    quantiles: Sequence[float] = QUANTILES,
    progress: bool = False,
    shortcuts: bool = True,
) -> list[Score]:
    """Score models of one dtype and device on the same examples, which are drawn once."""
    plans = [choice.choose(problem, model, shortcuts) for model in models]
    if len({plan.draw for plan in plans}) > 1:  # they read different kinds of batch
        options = samples, seed, quantiles, progress, shortcuts
        return [evaluate_together(problem, [model], *options)[0] for model in models]
    group_size = 1 if _has_losses(problem) else min(GROUP_SIZE, samples)
    chunk = getattr(problem, "chunk_size", None)
    chunk = (chunk if isinstance(chunk, int) else 256) if _has_losses(problem) else group_size
    samples -= samples % group_size
    sample, generator = sampler(problem, models[0], True, shortcuts), stream(seed, "evaluation")
    functions = [_loss_function(problem, m, p.form) for m, p in zip(models, plans, strict=True)]
    tallies = [_Tally() for _ in models]
    with (
        isolated(seed, "evaluation"),
        torch.no_grad(),
        np.errstate(all="ignore"),
        progress_bar(samples, "evaluate", "example", progress) as bar,
    ):
        for start in range(0, samples, chunk):
            batch = sample(min(chunk, samples - start), generator)
            for losses, tally in zip(functions, tallies, strict=True):
                tally.add(losses(batch))
            bar.update(min(chunk, samples - start))
        return [tally.score(quantiles, group_size) for tally in tallies]


def evaluate(
    problem: Problem,
    model: nn.Module,
    samples: int = 100_000,
    seed: int = 0,
    *,
    quantiles: Iterable[float] = QUANTILES,
    shortcuts: bool = True,
    progress: bool = True,
) -> Score:
    """Score a model on ``samples`` held-out examples, in its own dtype and on its own device.

    The examples come from a stream that no training run uses, whatever the seed. Memory is
    bounded: past two million samples the quantiles are rounded to about four digits.
    ``shortcuts`` is as in :func:`train`.
    """
    check_problem(problem)
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"model must be an nn.Module, such as run.model, not {type(model).__name__}"
        )
    levels = [
        _checks.number("quantiles", level, strict=False)
        for level in _checks.distinct("quantiles", quantiles)
    ]
    if max(levels) > 1:
        raise ValueError(f"quantiles must lie between 0 and 1, not {max(levels)}")
    samples = _checks.integer("samples", samples)
    _checks.flag("shortcuts", shortcuts)
    return evaluate_together(problem, [model], samples, seed, levels, progress, shortcuts)[0]
