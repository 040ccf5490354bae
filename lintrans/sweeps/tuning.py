"""What every search shares: how trials are scored and ranked, and how far to trust the winner."""

import math
from collections.abc import Mapping

import numpy as np
import xarray as xr

from lintrans.sweeps.plumbing import Executor, Failure, Job

RESAMPLED_SEARCHES, UNLUCKY = 4000, 0.9
CRITERIA = {
    "typical": "the median held-out loss of the final weights",
    "mean": "the mean held-out loss of the final weights",
    "speed": "the running median of the training loss, averaged over the whole run",
}


def running_median(loss: xr.DataArray) -> xr.DataArray:
    """The median batch loss over the last 50 steps (fewer in a short run).

    It is infinite before the window has filled and after a divergence.
    """
    window = max(1, min(50, loss.sizes["step"] // 20))
    ranked = loss.fillna(np.inf).clip(max=1e300).transpose(..., "step")
    values = ranked.values.reshape(-1, loss.sizes["step"])
    medians = xr.DataArray(values.T).to_pandas().rolling(window).median().to_numpy().T  # type: ignore[arg-type]
    smooth = ranked.copy(data=medians.reshape(ranked.shape))
    return smooth.where((smooth < 1e299) & loss.notnull(), np.inf)


def _average(values: np.ndarray) -> float:
    """Geometric, since losses spread over decades, unless a problem's losses can be negative."""
    return float(np.exp(np.log(values).mean()) if (values > 0).all() else values.mean())


def score(run: xr.Dataset, criterion: str) -> float:
    if criterion != "speed":
        return float(run[f"{criterion}_loss"])
    curve = running_median(run["loss"]).values
    finite = curve[np.isfinite(curve)]
    return _average(finite) if len(finite) and run["diverged_at"].isnull() else math.inf


def rank(scores: np.ndarray) -> tuple[int, float]:
    """Lower is better: first the fewest diverged seeds, then the best average of the others."""
    finite = scores[np.isfinite(scores)]
    return len(scores) - len(finite), _average(finite) if len(finite) else math.inf


def rounded(rate: float) -> float:
    return float(f"{rate:.3g}")


def as_diverged(steps: int) -> xr.Dataset:
    """What stands for a run that raised an exception."""
    scores = {"mean_loss": np.inf, "typical_loss": np.inf, "diverged_at": 0.0, "skipped": 0}
    return xr.Dataset({"loss": ("step", np.full(steps, np.nan)), **scores}, {"step": range(steps)})


def clipped_share(run: xr.Dataset, clip: float | xr.DataArray) -> xr.DataArray:
    """The share of a run's steps on which the gradient's norm was above the clip."""
    norms = run["grad_norm"]
    return (norms > clip).sum("step") / norms.notnull().sum("step").clip(min=1)


def run_trials(
    execute: Executor, jobs: list[Job], criterion: str, failures: Mapping[str, list[Failure]]
) -> list[xr.Dataset]:
    """Each job's scores. An exception counts as a divergence, and is added to `failures`."""
    scored = []
    for job, run in zip(jobs, execute(jobs, "tune"), strict=True):
        if isinstance(run, Failure):
            failures[job.labels["optimizer"]].append(run)
            run, clipped = as_diverged(job.recipe.steps), 0.0
        else:
            clipped = float(clipped_share(run, job.recipe.clip or np.inf))
        kept = run[["mean_loss", "typical_loss", "diverged_at", "skipped"]]
        scored.append(kept.assign(score=score(run, criterion), clipped_share=clipped))
    return scored


def _scores(tuning: xr.Dataset) -> np.ndarray:
    """Over optimizer, trial and seed, with a grid's axes folded into its trials."""
    scores = tuning["score"].transpose("optimizer", "trial", ..., "seed")
    return scores.values.reshape(scores.sizes["optimizer"], -1, scores.sizes["seed"])


def _overall(scores: np.ndarray) -> float:
    diverged, average = rank(scores)
    return math.inf if diverged else average


def best_so_far(tuning: xr.Dataset) -> xr.DataArray:
    """Each optimizer's best score against the number of trials.

    It is infinite until some trial has finished on every tuning seed.
    """
    overall = np.apply_along_axis(_overall, -1, _scores(tuning))
    coords = {"optimizer": tuning["optimizer"].values, "trials": np.arange(overall.shape[1]) + 1}
    return xr.DataArray(np.minimum.accumulate(overall, axis=1), coords)


def luck(tuning: xr.Dataset) -> xr.Dataset:
    """The ``best`` score, and the score that an ``unlucky`` search would have settled for.

    Trials and tuning seeds are resampled with replacement, and each resample's winner is scored on
    all the seeds. ``unlucky`` is the 90th percentile. It cannot see a region that was never tried.
    """
    best, unlucky = [], []
    for scores in _scores(tuning):
        rng, (trials, seeds) = np.random.default_rng(0), scores.shape
        overall = np.apply_along_axis(_overall, -1, scores)
        ranks: dict[bytes, list[tuple[int, float]]] = {}
        winners = []
        for _ in range(RESAMPLED_SEARCHES):
            drawn = np.sort(rng.integers(seeds, size=seeds))
            if (key := drawn.tobytes()) not in ranks:
                ranks[key] = [rank(row) for row in scores[:, drawn]]
            winners.append(min(rng.integers(trials, size=trials), key=ranks[key].__getitem__))
        best.append(overall.min())
        unlucky.append(np.quantile(overall[winners], UNLUCKY, method="nearest"))
    variables = {"best": ("optimizer", best), "unlucky": ("optimizer", unlucky)}
    return xr.Dataset(variables, {"optimizer": tuning["optimizer"].values})
