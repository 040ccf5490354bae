"""How trials are scored and ranked, and how far to trust the winner."""

import math

import numpy as np
import pandas as pd
import xarray as xr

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
    ranked = loss.where(np.isfinite(loss), 1e300).clip(max=1e300).transpose(..., "step")
    values = ranked.values.reshape(-1, loss.sizes["step"])
    medians = pd.DataFrame(values.T).rolling(window).median().to_numpy().T
    has_ended = np.logical_and.accumulate(values[:, ::-1] == 1e300, axis=1)[:, ::-1]
    smooth = np.where((medians < 1e299) & ~has_ended, medians, np.inf)
    return ranked.copy(data=smooth.reshape(ranked.shape)).where(loss.notnull(), np.inf)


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
    curves = dict.fromkeys(["loss", "grad_norm"], ("step", np.full(steps, np.inf)))
    return xr.Dataset({**curves, **scores}, {"step": range(steps)})


def clipped_share(run: xr.Dataset, clip: float | xr.DataArray) -> xr.DataArray:
    """The share of a run's steps on which the gradient's norm was above the clip."""
    norms = run["grad_norm"].where(~(run["step"] >= run["diverged_at"]))
    return (norms > clip).sum("step") / norms.notnull().sum("step").clip(min=1)


def overall(scores: xr.DataArray) -> np.ndarray:
    """Each trial's average over its seeds; infinite if it diverged on any."""

    def of_trial(values: np.ndarray) -> float:
        return _average(values) if np.isfinite(values).all() else math.inf

    return np.apply_along_axis(of_trial, scores.dims.index("seed"), scores.values)


def _scores(tuning: xr.Dataset) -> xr.DataArray:
    """Over optimizer, trial and seed, with a grid's axes folded into its trials."""
    scores = tuning["score"].transpose("optimizer", "trial", ..., "seed")
    folded = scores.values.reshape(scores.sizes["optimizer"], -1, scores.sizes["seed"])
    return xr.DataArray(folded, dims=["optimizer", "trial", "seed"])


def best_so_far(tuning: xr.Dataset) -> xr.DataArray:
    """Each optimizer's best score against the number of trials.

    It is infinite until some trial has finished on every tuning seed.
    """
    best = np.minimum.accumulate(overall(_scores(tuning)), axis=1)
    coords = {"optimizer": tuning["optimizer"].values, "trials": np.arange(best.shape[1]) + 1}
    return xr.DataArray(best, coords)


def luck(tuning: xr.Dataset) -> xr.Dataset:
    """The ``best`` score, and the score that an ``unlucky`` search would have settled for.

    Trials and tuning seeds are resampled with replacement, and each resample's winner is scored on
    all the seeds. ``unlucky`` is the 90th percentile. It cannot see a region that was never tried.
    """
    best, unlucky = [], []
    for scores, average in zip(_scores(tuning).values, overall(_scores(tuning)), strict=True):
        rng, (trials, seeds) = np.random.default_rng(0), scores.shape
        ranks: dict[bytes, list[tuple[int, float]]] = {}
        winners = []
        for _ in range(RESAMPLED_SEARCHES):
            drawn = np.sort(rng.integers(seeds, size=seeds))
            if (key := drawn.tobytes()) not in ranks:
                ranks[key] = [rank(row) for row in scores[:, drawn]]
            winners.append(min(rng.integers(trials, size=trials), key=ranks[key].__getitem__))
        best.append(average.min())
        unlucky.append(np.quantile(average[winners], UNLUCKY, method="nearest"))
    variables = {"best": ("optimizer", best), "unlucky": ("optimizer", unlucky)}
    return xr.Dataset(variables, {"optimizer": tuning["optimizer"].values})
