"""Which parts of the recipe move the gap?

In Setting 1 the clip, the initial scale and the batch size change one at a time, and the learning
rate is tuned again for each.
"""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

import lintrans as lt
from lintrans.statistics import paired_ratio
from lintrans.studies import Claim, Lab, Tables, above, gap, stack, with_whole_run
from lintrans.sweeps.tuning import clipped_share

CHAPTER = 12
OPTIMIZERS: dict[str, Any] = {
    "SGD": lt.sgd,
    "Adam": lt.adam,
    "SGD 0.98": partial(lt.sgd, momentum=0.98),
    "Adam 0.98": partial(lt.adam, betas=(0.98, 0.98)),
}


def retuned(
    lab: Lab, label: str, problem: lt.Problem, middles: dict[str, float], **changes: Any
) -> xr.Dataset:
    """The scores of each optimizer in `middles`, tuned from five doublings about its middle."""
    grids = {n: [float(f"{lr * 2.0**k:.3g}") for k in range(-2, 3)] for n, lr in middles.items()}
    recipe = {"steps": 1000, "clip": 1.0, "tuning_seeds": [1000, 1001], **changes}
    result = lab.compare(
        label, problem, {n: OPTIMIZERS[n] for n in middles}, lrs=grids, searches=1, **recipe
    )
    lrs, tried = result.runs["lr"].values, result.tuning["lr"].values
    kept = with_whole_run(result.runs).drop_vars(["skipped", "worst_share"])
    return kept.assign(
        clipped_share=clipped_share(result.runs, recipe["clip"] or np.inf),
        at_edge=("optimizer", ((lrs == tried[:, 0]) | (lrs == tried[:, -1])).astype(np.int8)),
    )


def run(lab: Lab) -> Tables:
    plain, clips, scales, sizes = lt.Regression(), {}, {}, {}
    for clip, lr in {0.01: 6.4, 0.1: 0.8, 1.0: 0.2, np.inf: 0.0125}.items():
        limit = None if clip == np.inf else clip
        clips[clip] = retuned(lab, f"clip {clip}", plain, {"SGD": lr, "Adam": 0.04}, clip=limit)
    for scale in (0.005, 0.05, 0.3):
        problem = lt.Regression(init_std=scale)
        scales[scale] = retuned(lab, f"init_std {scale}", problem, {"SGD": 0.2, "Adam": 0.04})
    for size, factor in {8: 0.125, 64: 0.25, 512: 1, 2048: 1, 16_384: 1}.items():
        usual = {"SGD": 0.2, "Adam": 0.04, "SGD 0.98": 0.1, "Adam 0.98": 0.04}
        middles = {name: factor * lr for name, lr in usual.items()}
        sizes[size] = retuned(lab, f"batch_size {size}", plain, middles, steps=300, batch_size=size)
    knobs: dict[str, dict] = {"clip": clips, "init_std": scales, "batch_size": sizes}
    return {knob: stack(runs, knob) for knob, runs in knobs.items()}


def the_lead_survives(tables: Tables) -> Claim:
    recipes = {
        "The paper's recipe": tables["clip"].sel(clip=1.0),
        "Clipped at 0.01": tables["clip"].sel(clip=0.01),
        "Clipped at 0.1": tables["clip"].sel(clip=0.1),
        "Not clipped": tables["clip"].sel(clip=np.inf),
        "Initial scale 0.005": tables["init_std"].sel(init_std=0.005),
        "Initial scale 0.3": tables["init_std"].sel(init_std=0.3),
    }
    cases = [above(name, gap(runs["typical_loss"])) for name, runs in recipes.items()]
    return Claim(
        "12a",
        12,
        "Adam's lead at 1000 steps survives a change of recipe",
        "The gap in typical loss in Setting 1, as a median over 10 paired seeds, with both "
        "learning rates tuned again for each recipe.",
        {"tuned rates": cases},
        condition="It reverses when both clip at 0.1.",
    )


def the_gap_grows_with_the_batch(tables: Tables) -> Claim:
    loss, cases = tables["batch_size"]["typical_loss"], []
    for momentum, suffix in {"0.9": "", "0.98": " 0.98"}.items():
        sgd, adam = loss.sel(optimizer=f"SGD{suffix}"), loss.sel(optimizer=f"Adam{suffix}")
        for small, large in [(8, 512), (512, 16_384)]:
            growth = paired_ratio(
                sgd.sel(batch_size=large) * adam.sel(batch_size=small),
                adam.sel(batch_size=large) * sgd.sel(batch_size=small),
            )
            cases.append(above(f"Batch {small} to {large:,}, momentum {momentum}", growth))
    return Claim(
        "12b",
        12,
        "The gap grows with the batch size",
        "The gap in typical loss after 300 steps at the larger batch over that at the smaller, as "
        "a median over 10 seeds. Adam's betas equal SGD's momentum.",
        {"tuned rates": cases},
        condition="At momentum 0.9. Undecided at 0.98.",
    )


CLAIMS = [the_lead_survives, the_gap_grows_with_the_batch]
