"""Ways to boil runs down to a table small enough to keep, and to read a gap from it."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from lintrans.statistics import Interval, interval, speed_up_by_seed
from lintrans.sweeps.tuning import score

Pair = tuple[ArrayLike, ArrayLike]  # the losses of two optimizers, one a seed


def _binned(loss: xr.DataArray, bins: int) -> xr.DataArray:
    loss = loss.transpose(..., "step")
    edges = np.unique([0, *np.geomspace(1, loss.sizes["step"], bins).round().astype(int)])
    values = np.where(np.isnan(loss.values), np.inf, loss.values)
    medians = [np.median(values[..., a:b], axis=-1) for a, b in itertools.pairwise(edges)]
    middles = (edges[:-1] + edges[1:] - 1) // 2
    return loss.isel(step=middles).copy(data=np.stack(medians, axis=-1))


def with_whole_run(runs: xr.Dataset, bins: int = 0) -> xr.Dataset:
    """The runs with ``whole_run_loss``, which tuning for speed minimises, in place of their steps.

    With ``bins``, ``loss`` stays as the median in bins of steps that widen geometrically, labelled
    by their middles. It is infinite once a run has diverged.
    """
    whole_run = xr.zeros_like(runs["typical_loss"])
    for index in np.ndindex(whole_run.shape):
        whole_run[index] = score(runs.isel(dict(zip(whole_run.dims, index, strict=True))), "speed")
    curves = {"loss": _binned(runs["loss"], bins)} if bins else {}
    return runs.drop_dims("step").assign(curves).assign(whole_run_loss=whole_run)


def stack(parts: Mapping[Any, xr.Dataset], dim: str) -> xr.Dataset:
    """Datasets side by side along a new dimension, labelled by their keys. `lr` goes with them."""
    datasets = [
        part.reset_coords("lr") if "lr" in part.coords and "lr" not in part.dims else part
        for part in parts.values()
    ]
    options: dict[str, Any] = {"data_vars": "all", "coords": "different", "compat": "equals"}
    return xr.concat(datasets, dim, join="outer", **options).assign_coords({dim: list(parts)})


def gap_by_seed(
    values: xr.DataArray, dim: str = "optimizer", *, pair: tuple[str, str] = ("SGD", "Adam")
) -> xr.DataArray:
    """SGD's value over Adam's, or those of another ``pair`` of labels along ``dim``.

    A missing value, as after a divergence, counts as infinite, and two of them as a tie.
    """
    behind, ahead = (values.astype(float).fillna(np.inf).sel({dim: n}, drop=True) for n in pair)
    return (behind / ahead).where(behind != ahead, 1.0)


def gap(
    values: xr.DataArray, dim: str = "optimizer", *, pair: tuple[str, str] = ("SGD", "Adam")
) -> Interval:
    """The median of :func:`gap_by_seed` over the seeds, with its interval."""
    return interval(gap_by_seed(values, dim, pair=pair))


def speed_ups(curves: xr.DataArray) -> xr.DataArray:
    """Adam's speed-up over SGD on each seed, from loss curves over ``optimizer`` and ``step``."""
    return speed_up_by_seed(curves.sel(optimizer="SGD"), curves.sel(optimizer="Adam"))


def _log_gaps(pair: Pair) -> np.ndarray:
    behind, ahead = (np.asarray(losses, np.float64) for losses in pair)
    with np.errstate(all="ignore"):
        return np.where(behind == ahead, 0.0, np.log(behind / ahead))


def share_closed(before: Pair, after: Pair) -> Interval:
    """One minus the median log gap after over that before: 0 if unchanged, and 1 if it is gone.

    The bootstrap resamples whole seeds, so the interval includes the doubt about the gap before.
    """
    old, new = _log_gaps(before), _log_gaps(after)

    def share(seeds: np.ndarray, axis: Any = None) -> Any:
        picks = seeds.astype(int)
        left, whole = np.median(new[picks], axis=axis), np.median(old[picks], axis=axis)
        with np.errstate(all="ignore"):
            return np.where(left == whole, 0.0, 1 - left / whole)

    return interval(np.arange(len(old)), share)
