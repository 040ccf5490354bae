"""Measurements at each snapshot of a run, in the form that `sweep` and `compare` take."""

import itertools
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch
import xarray as xr

from lintrans import _checks
from lintrans._random import isolated, stream
from lintrans.measurements._flat import weight_count
from lintrans.measurements._parts import Request, Updates, measure
from lintrans.measurements._subject import private_copy, without_shortcuts
from lintrans.measurements.conditioning import CONDITIONING
from lintrans.measurements.noise import check_batch_size
from lintrans.measurements.tails import SUMMARIES
from lintrans.problems import Problem, sampler
from lintrans.training import Run

_VARIABLES = {
    "noise": (*SUMMARIES, "center_norm", "overflowed_draws"),
    "condition": CONDITIONING,
    "secant": ("smoothness", "secant", "update_norm", "probe_loss", "probe_grad_norm"),
}


def symptoms(
    problem: Problem,
    run: Run,
    *,
    batch_size: int = 1000,
    draws: int = 200,
    products: int | None = None,
    dtype: torch.dtype = torch.float64,
    mode: str = "train",
    seed: int = 0,
) -> xr.Dataset:
    """Noise, conditioning and smoothness at each snapshot of ``run``, over ``snapshot``.

    This merges :func:`noise_along`, :func:`conditioning_along` and :func:`smoothness_along`.
    The three headline variables are ``tail_excess``, ``condition`` and ``smoothness``.
    A snapshot costs ``draws`` gradients and ``products`` Hessian-vector products, on batches of
    ``batch_size``. Every run is measured on the same batches, which ``seed`` chooses.
    With ``mode="train"`` the loss is the one that was trained, dropout and all; ``"eval"`` is
    the other choice. Set these with :func:`functools.partial` to pass it as ``measure=``.
    """
    parts = ["noise", "condition", "secant"]
    request = Request(parts, weight_count(run.model), seed, dtype, draws, products=products)
    return _along(problem, run, request, batch_size, mode)


def noise_along(
    problem: Problem,
    run: Run,
    *,
    batch_size: int = 1000,
    draws: int = 200,
    mode: str = "train",
    seed: int = 0,
) -> xr.Dataset:
    """The scalars of :func:`gradient_noise` at each snapshot.

    The noise is taken about the median gradient: after training, one batch can move the mean.
    """
    request = Request(["noise"], weight_count(run.model), seed, draws=draws)
    return _along(problem, run, request, batch_size, mode)


def conditioning_along(
    problem: Problem,
    run: Run,
    *,
    batch_size: int = 1000,
    products: int | None = None,
    dtype: torch.dtype = torch.float64,
    mode: str = "train",
    seed: int = 0,
) -> xr.Dataset:
    """:func:`condition_numbers` at each snapshot, on one fixed batch."""
    request = Request(["condition"], weight_count(run.model), seed, dtype, products=products)
    return _along(problem, run, request, batch_size, mode)


def smoothness_along(
    problem: Problem,
    run: Run,
    *,
    batch_size: int = 1000,
    dtype: torch.dtype = torch.float64,
    mode: str = "train",
    seed: int = 0,
) -> xr.Dataset:
    """Curvature along the run's own next update at each snapshot, on one fixed batch.

    ``smoothness`` is :func:`directional_smoothness` and ``secant`` is :func:`secant_smoothness`;
    both are NaN where no update was made. ``update_norm`` is the update's length, and
    ``probe_loss`` and ``probe_grad_norm`` are taken on the fixed batch.
    """
    request = Request(["secant"], weight_count(run.model), seed, dtype)
    return _along(problem, run, request, batch_size, mode)


def at_snapshots(
    problem: Problem, run: Run, request: Request, batch_size: int, mode: str
) -> Callable[[int, Updates], xr.Dataset]:
    """The measurement at a step, on batches that are the same for every step and run."""
    _checks.choice("mode", mode, ("train", "eval"))
    check_batch_size(problem, batch_size)
    shortcuts = run.form != "tokens"  # a run that took none is measured without one
    sample, seed = sampler(problem, run.model, shortcuts=shortcuts), request.seed
    problem = problem if shortcuts else without_shortcuts(problem.loss)
    with isolated(seed, "probe batch"):
        batch = sample(batch_size, stream(seed, "probe batch"))
    private_copy(problem, run.model, batch, "eval")  # each snapshot is such a copy

    def at(step: int, updates: Updates) -> xr.Dataset:
        model = run.model_at(step, training=mode == "train")
        generator = stream(seed, "gradient noise")
        batches = (sample(batch_size, generator) for _ in itertools.count())
        with isolated(seed, "gradient noise"):
            return measure(problem, model, batch, batches, updates, request)

    return at


def _along(problem: Problem, run: Run, request: Request, batch_size: int, mode: str) -> xr.Dataset:
    if not run.snapshots and run.diverged_at is None:
        raise ValueError("run has no snapshots to measure; train it with snapshots=[...]")
    at = at_snapshots(problem, run, request, batch_size, mode)
    names = [name for part in request.parts for name in _VARIABLES[part]]
    table = np.full((len(names), len(run.snapshots)), np.nan)
    for column, step in enumerate(run.snapshots):
        updates: Updates = {}
        with suppress(ValueError):  # the run ended here
            updates = {None: run.update_at(step)} if "secant" in request.parts else {}
        found = at(step, updates)
        table[:, column] = [found.get(name.removeprefix("probe_"), np.nan) for name in names]
    return xr.Dataset(
        {name: ("snapshot", row) for name, row in zip(names, table, strict=True)},
        coords={"snapshot": np.array(run.snapshots, dtype=int)},
    )
