"""Whether remade results agree with the shipped ones.

Training is chaotic, so another processor gives other digits. The first few losses of a run must
still match closely. Whatever comes later is compared as a distribution over seeds.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

OPENING_TOLERANCE = 0.01
SLACK_WITH_SEEDS, SLACK_WITHOUT = 1.1, 2.0  # neighbouring rates of a grid are under 2 apart
FEWEST_SEEDS = 3
ROUND_OFF = 1e-12
ALLOWED_SHARE = 0.25  # of a variable's values, as when tuning picks the next rate for one optimizer


def opening_faults(ours: Mapping[str, Any], shipped: Mapping[str, Any]) -> list[str]:
    """From two records. Where tuning chose otherwise, only the loss before any step can match."""
    mine, theirs = (
        {
            f"{label}: {name}": opening
            for label, experiment in record["experiments"].items()
            for name, opening in experiment["openings"].items()
        }
        for record in (ours, shipped)
    )
    if mine.keys() != theirs.keys():
        return ["the study's experiments are not those that were recorded"]
    faults = []
    for run in mine:
        is_same_run = mine[run] | {"loss": None} == theirs[run] | {"loss": None}
        steps = min(len(mine[run]["loss"]), len(theirs[run]["loss"])) if is_same_run else 1
        new, old = mine[run]["loss"][:steps], theirs[run]["loss"][:steps]
        if not np.allclose(new, old, OPENING_TOLERANCE, 0, equal_nan=True):
            faults.append(f"{run}'s first losses are {new}, not {old}")
    return faults


def _bounds(variable: xr.Variable) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest value over seeds. NaN, as after a divergence, counts as infinite."""
    ranked = variable.astype(float).fillna(np.inf)
    over = [dim for dim in ranked.dims if dim == "seed"]
    return np.asarray(ranked.min(over)), np.asarray(ranked.max(over))


def share_apart(ours: xr.Variable, shipped: xr.Variable) -> float:
    """The share of values whose ranges over seeds do not meet."""
    if {ours.dtype.kind, shipped.dtype.kind} - set("biuf"):
        return float(np.mean(ours.values != shipped.values))
    slack = SLACK_WITH_SEEDS if ours.sizes.get("seed", 0) >= FEWEST_SEEDS else SLACK_WITHOUT
    (our_low, our_high), (their_low, their_high) = _bounds(ours), _bounds(shipped)
    floor, top = np.maximum(our_low, their_low), np.minimum(our_high, their_high)
    return float(np.mean(floor > np.maximum(top * slack, top / slack) + ROUND_OFF))


def table_faults(ours: Mapping[str, xr.Dataset], shipped: Mapping[str, xr.Dataset]) -> list[str]:
    faults = [f"only one side has the table {name}" for name in sorted({*ours} ^ {*shipped})]
    for name in sorted({*ours} & {*shipped}):
        mine, theirs = ours[name].variables, shipped[name].variables
        for key in sorted({*mine, *theirs}, key=str):
            if key not in mine or key not in theirs:
                faults.append(f"{name}: only one side has {key}")
            elif mine[key].dims != theirs[key].dims:
                faults.append(f"{name}: {key} is over {mine[key].dims}, not {theirs[key].dims}")
            elif key not in ours[name].dims:
                # Tuning may take one more round, so only the part that both have is compared.
                shared = {
                    d: slice(min(n, theirs[key].sizes[d])) for d, n in mine[key].sizes.items()
                }
                if mine[key].shape != theirs[key].shape and "trial" not in shared:
                    faults.append(
                        f"{name}: {key} has shape {mine[key].shape}, not {theirs[key].shape}"
                    )
                elif (share := share_apart(mine[key][shared], theirs[key][shared])) > ALLOWED_SHARE:
                    faults.append(f"{name}: {share:.0%} of the values of {key} are apart")
    return faults
