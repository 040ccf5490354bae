"""Which ingredient of a Transformer changes which symptom?

Setting 1 gets back one ingredient of a real Transformer at a time. The cheap variants run at the
paper's scale, and the dear ones at batch 64 for 600 steps.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import xarray as xr

import lintrans as lt
from lintrans import studies
from lintrans.statistics import interval, paired_ratio
from lintrans.studies import Claim, Evidence, Lab, Tables, above, gap, stack, within

CHAPTER = 9
OPTIMIZERS: dict[str, Callable] = {"SGD": lt.sgd, "Adam": lt.adam}
# Each variant, with the middle rate of SGD's first grid and of Adam's.
PAPER_SCALE = {
    "full weights": (lt.Regression(weights="full"), 0.08, 0.01),
    "separate query and key": (lt.Regression(query_key="separate"), 0.16, 0.01),
    "four heads": (lt.Regression(heads=4), 0.08, 0.005),
}
REDUCED_SCALE = {
    "baseline": (lt.Regression(), 0.02, 0.01),
    "larger model": (lt.Regression(layers=8, dim=20, context=60), 0.008, 0.002),
    "ReLU": (lt.Regression(attention="relu"), 0.02, 0.01),
    "softmax": (lt.Regression(attention="softmax"), 0.04, 0.02),
    "MLP task": (lt.setting("nonlinear").problem, 0.02, 0.01),
}
LOSSES = {"whole_run_loss": "over the run", "typical_loss": "at the end"}


def symptoms_at(
    problem: lt.Regression,
    run: lt.Run,
    step: int,
    batch_size: int,
    products: int | None,
    draws: int,
) -> dict[str, float]:
    """Noise at the start; noise and conditioning at `step`; smoothness just after it."""
    seed = int(torch.randint(2**31, ()))  # the run's own, so that intervals cover these batches
    noise = partial(
        lt.gradient_noise, batch_size=batch_size, draws=draws, center="median", seed=seed
    )
    found = dict.fromkeys(("tail_excess", "condition", "condition_authors", "smoothness"), np.nan)
    found["initial_tail_excess"] = float(noise(problem, run.model_at(0))["tail_excess"])
    if step not in run.snapshots:  # it diverged
        return found
    model = run.model_at(step)
    batch = problem.sample(batch_size, torch.Generator().manual_seed(seed), torch.float64)
    conditioning = lt.condition_numbers(problem, model, batch, products=products, seed=seed)
    along = lt.smoothness_along(problem, run, batch_size=batch_size, seed=seed)["smoothness"]
    return found | {
        "tail_excess": float(noise(problem, model)["tail_excess"]),
        "condition": float(conditioning["condition"]),
        "condition_authors": float(conditioning["condition_authors"]),
        "smoothness": float(abs(along.sel(snapshot=slice(step, None))).median()),
    }


def run(lab: Lab) -> Tables:
    draws = lab.size("draws", 200, toy=20)
    after = lab.size("smoothness after", (0, 10, 20, 30, 40), toy=(0, 1))

    def measured(step: int, size: int, products: int | None) -> dict[str, Any]:
        measure = partial(symptoms_at, step=step, batch_size=size, products=products, draws=draws)
        snapshots = [0, *(step + later for later in after)]
        return {"batch_size": size, "snapshots": snapshots, "measure": measure}

    paper = measured(*lab.size("paper's step, batch, products", (750, 1000, None), (6, 16, None)))
    reduced = measured(*lab.size("reduced step, batch, products", (300, 64, 48), (6, 8, 12)))
    paper |= {"seeds": range(10), "steps": 10_000}
    reduced |= {"seeds": range(5), "steps": 600, "eval_samples": 4000}
    tuning = {}

    def tuned(scale: str, variants: dict, recipe: dict, bins: int) -> dict[str, xr.Dataset]:
        found = {}
        for name, (problem, *middles) in variants.items():
            result = lab.compare(
                f"{name}, {scale} scale",
                problem,
                OPTIMIZERS,
                lrs={o: [lr / 4, lr, lr * 4] for o, lr in zip(OPTIMIZERS, middles, strict=True)},
                tuning_seeds=[1000, 1001],
                refine=0,
                widen=2,
                nonfinite="skip" if problem.layers > 3 else "stop",  # eight layers may overflow
                searches=1,
                **recipe,
            )
            found[name] = studies.with_whole_run(result.runs, bins).drop_dims("snapshot")
            tuning[name] = result.tuning
        return found

    # The study adam_vs_sgd has the baseline's losses, so these runs stop once they are measured.
    known = studies.load("adam_vs_sgd")["runs"].sel(rates="tuned", setting=1, drop=True)
    lrs = {name: known["lr"].sel(optimizer=name).item() for name in OPTIMIZERS}
    label = "baseline's symptoms, paper's scale"
    runs = lab.sweep(label, lt.Regression(), OPTIMIZERS, lrs, **paper | {"steps": 800})
    baseline = runs.drop_dims(["step", "snapshot"]).reset_coords("lr")
    variants = {"baseline": baseline.assign(known.drop_dims("snapshot").data_vars)}
    return {
        "paper_scale": stack(variants | tuned("paper's", PAPER_SCALE, paper, 70), "variant"),
        "reduced_scale": stack(tuned("reduced", REDUCED_SCALE, reduced, 30), "variant"),
        "tuning": stack(tuning, "variant"),
    }


def linear_beats_softmax(tables: Tables) -> Claim:
    runs = tables["reduced_scale"].sel(variant=["softmax", "baseline"])
    zero = lt.Regression().dim  # the loss of predicting 0, which softmax must beat to have trained
    cases = [
        above(f"{optimizer}, {when}", paired_ratio(*runs[name].sel(optimizer=optimizer))).over(
            runs.sel(variant="softmax", optimizer=optimizer), untrained=zero
        )
        for optimizer in OPTIMIZERS
        for name, when in LOSSES.items()
    ]
    return Claim(
        "C12",
        9,
        "Linear attention fits this task faster than softmax attention",
        "Softmax's loss over linear attention's, over the run and at the end, as a "
        "median over 5 paired seeds at batch 64 and 600 steps.",
        {"tuned rates, reduced scale": cases},
        condition="At batch 64 and 600 steps, with only the learning rate tuned. With block "
        "weights softmax does little better than predicting zero.",
    )


def separate_is_like_merged(tables: Tables) -> Claim:
    runs = tables["paper_scale"].sel(variant=["separate query and key", "baseline"])
    cases = [
        within(f"{optimizer}, {when}", paired_ratio(*runs[name].sel(optimizer=optimizer)), 0.5, 2)
        for optimizer in OPTIMIZERS
        for name, when in LOSSES.items()
    ]
    return Claim(
        "C13",
        9,
        "Separate query and key matrices behave like the merged Q",
        "The loss with separate matrices over the loss with the merged one, over the run and at "
        "the end, as a median over 10 paired seeds at the paper's scale.",
        {"tuned rates": cases},
        condition="In Setting 1, to within a factor of 2, with only the learning rate tuned.",
    )


def four_symptoms(runs: xr.Dataset) -> list[Evidence]:
    baseline = runs.sel(optimizer="SGD")
    noise = runs["initial_tail_excess"].sel(optimizer="Adam")
    return [
        above("Adam's speed-up", interval(studies.speed_ups(runs["loss"]))).over(baseline),
        above("Tail excess at the start", interval(noise)),
        above("R, SGD over Adam", gap(runs["condition"])).over(baseline),
        above("Smoothness, SGD over Adam", gap(runs["smoothness"])).over(baseline),
    ]


def larger_is_alike(tables: Tables) -> Claim:
    cases = four_symptoms(tables["reduced_scale"].sel(variant="larger model"))
    return Claim(
        "C14",
        9,
        "A larger model (L = 8, d = 20, n = 60) behaves alike",
        "Four symptoms, as medians over 5 seeds at batch 64 and 600 steps: Adam's speed-up over "
        "SGD; the noise's tail ratio over its Gaussian null's, at the start; and at step 300, "
        "SGD's value over Adam's of R (live weights) and of the size of the directional "
        "smoothness.",
        {"tuned rates, reduced scale": cases},
        condition="Only the heavy-tailed noise is shown. Five seeds at batch 64 do not settle the "
        "lead, the conditioning or the smoothness.",
    )


CLAIMS = [linear_beats_softmax, separate_is_like_merged, larger_is_alike]
