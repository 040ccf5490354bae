"""Does depth widen the gap and worsen its symptoms?

Setting 1 is trained with 2, 4, 6 and 8 layers, at its own learning rates and at tuned ones.
"""

import itertools
from collections.abc import Callable
from functools import partial

import torch
import xarray as xr

import lintrans as lt
from lintrans import studies
from lintrans.statistics import paired_ratio
from lintrans.studies import Claim, Evidence, Lab, Tables, above, gap_by_seed, stack

CHAPTER = 8
DEPTHS = (2, 4, 6, 8)
OPTIMIZERS: dict[str, Callable] = {"SGD": lt.sgd, "Adam": lt.adam}
PROBE_STEP = 1250


def initial_noise(problem: lt.Problem, run: lt.Run, batch_size: int, draws: int) -> xr.Dataset:
    """The gradient noise at step 0, with its norms as multiples of their median."""
    seed = int(torch.randint(2**31, ()))  # the run's own, so that intervals cover these batches
    model = run.model_at(0)
    noise = lt.gradient_noise(problem, model, batch_size=batch_size, draws=draws, seed=seed)
    for name in ("norm", "null_norm"):
        noise[name] = (noise[name] / noise[name].median()).astype("float32")
    return noise.drop_dims("matrix")


def symptoms(problem: lt.Problem, run: lt.Run, batch_size: int, draws: int) -> xr.Dataset:
    """Conditioning and noise. A run is stuck if it skipped most of its last 100 steps."""
    noise_seed, seed = (int(torch.randint(2**31, ())) for _ in range(2))
    noise = lt.noise_along(problem, run, batch_size=batch_size, draws=draws, seed=noise_seed)
    conditioning = lt.conditioning_along(problem, run, batch_size=batch_size, seed=seed)
    stuck = run.history["skipped"][-100:].mean().item() > 0.5
    return conditioning.merge(noise, compat="equals").assign(stuck=int(stuck))


def summary(runs: xr.Dataset) -> xr.Dataset:
    """A stuck run counts as diverged."""
    kept = studies.with_whole_run(runs, bins=60).squeeze("snapshot", drop=True)
    for name in ("typical_loss", "mean_loss", "whole_run_loss"):
        kept[name] = kept[name].where(kept["stuck"] == 0, float("inf"))
    return kept.assign(loss=kept["loss"].astype("float32"))


def run(lab: Lab) -> Tables:
    paper, batch = lt.setting(1), lab.size("measured batch", 1000, toy=16)
    noise = lab.sweep(
        "noise at initialisation",
        paper.problem,
        {"SGD": lt.sgd},
        paper.lrs,
        seeds=range(10),
        axes={"layers": DEPTHS},
        steps=1,
        snapshots=[0],
        measure=partial(initial_noise, batch_size=batch, draws=lab.size("draws", 1000, toy=100)),
    )
    recipe = {
        "clip": paper.clip,
        "nonfinite": "skip",
        "seeds": range(10),
        "snapshots": [PROBE_STEP],
        "measure": partial(symptoms, batch_size=batch, draws=lab.size("later draws", 200, toy=100)),
    }
    tuned, untuned, tuning = {}, {}, {}
    for layers in DEPTHS:
        problem = lt.Regression(layers=layers)
        result = lab.compare(
            f"{layers} layers, tuned",
            problem,
            OPTIMIZERS,
            lrs={"SGD": [0.01, 0.03, 0.1, 0.3], "Adam": [0.0003, 0.001, 0.003, 0.01]},
            refine=0,
            widen=2,
            tuning_seeds=[1000, 1001] if layers <= 4 else [1000],  # for cost
            steps=paper.steps,
            searches=1,
            **recipe,
        )
        tuned[layers], tuning[layers] = summary(result.runs), result.tuning
        label = f"{layers} layers, Setting 1's rates"
        runs = lab.sweep(label, problem, OPTIMIZERS, paper.lrs, steps=PROBE_STEP, **recipe)
        untuned[layers] = summary(runs)
    return {
        "tuned": stack(tuned, "layers"),
        "untuned": stack(untuned, "layers"),
        "tuning": stack(tuning, "layers"),
        "noise": noise.drop_dims("step").squeeze(drop=True),
    }


def growth(values: xr.DataArray, shallow: int, deep: int, note: str = "") -> Evidence:
    ratio = paired_ratio(*values.sel(layers=[deep, shallow]))
    return above(f"{deep} layers over {shallow}{note}", ratio)


def the_gap_grows(tables: Tables) -> Claim:
    joint = studies.load("joint_tuning")["runs"].sel(schedule="decay", steps=1000)
    joint = joint.sel(case=[f"{layers} layers" for layers in DEPTHS]).rename(case="layers")
    gaps = gap_by_seed(joint["typical_loss"].assign_coords(layers=list(DEPTHS)))
    groups = {
        "tuned rates": [
            growth(gap_by_seed(tables["tuned"][name]), *pair, f", {when}")
            for name, when in [("whole_run_loss", "over the run"), ("typical_loss", "at the end")]
            for pair in itertools.pairwise(DEPTHS)
        ],
        "all tuned": [growth(gaps, *pair, ", at the end") for pair in itertools.pairwise(DEPTHS)],
    }
    return Claim(
        "C9",
        8,
        "Over 2, 4, 6 and 8 layers the loss gap grows with depth",
        "The gap at one depth, over the same at the depth before. A median over 10 seeds. Steps "
        "that overflow are skipped, and a run that ends stuck on them counts as diverged. We do "
        "not know the paper's learning rates at these depths. With all tuned, the runs are those "
        "of 12c, of 1000 steps.",
        groups,
        condition="It grows from 2 layers to 4. From 6 to 8 it grows if the clip stays at 1. "
        "With all tuned it shrinks beyond 4 layers in runs of 1000 steps, but in runs of 10,000 it "
        "is larger at 8 layers than at 4.",
    )


def noise_gets_heavier(tables: Tables) -> Claim:
    excess = tables["noise"]["tail_excess"]
    cases = [growth(excess, shallow, deep) for deep in (6, 8) for shallow in (2, 4)]
    return Claim(
        "C10",
        8,
        "Noise is heavier at 6 and 8 layers than at 2 and 4",
        "The tail ratio (99th percentile over median of the noise norm, from 1000 draws at "
        "initialisation) over its Gaussian null's, at one depth over another. A median over 10 "
        "seeds.",
        {"initialisation": cases},
        condition="At initialisation, depth changes the tail by too little to count.",
    )


def conditioning_differs_more(tables: Tables) -> Claim:
    groups = {
        rates: [
            growth(gap_by_seed(tables[table][name]), 2, deep, f", {weights} weights")
            for name, weights in {"condition_authors": "all", "condition": "live"}.items()
            for deep in (4, 6, 8)
        ]
        for table, rates in {"untuned": "Setting 1's rates", "tuned": "tuned rates"}.items()
    }
    return Claim(
        "C11",
        8,
        "The gap in the robust condition number is larger at 4, 6 and 8 layers than at 2",
        "R(SGD)/R(Adam) from the Hessian's diagonal at step 1250, over the same at 2 layers. A "
        "median over 10 seeds. The authors' code uses all weights. Setting 1's learning rates "
        "stand in for the paper's, which we do not know at these depths.",
        groups,
        condition="Undecided at Setting 1's learning rates, and reversed at tuned ones.",
    )


CLAIMS = [the_gap_grows, noise_gets_heavier, conditioning_differs_more]
