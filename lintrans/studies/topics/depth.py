"""Setting 1 with 2, 4, 6 and 8 layers."""

import itertools
from collections.abc import Mapping
from typing import Any

import xarray as xr

from lintrans import studies
from lintrans.optimizers import adam, sgd
from lintrans.problems import Regression
from lintrans.settings import setting
from lintrans.statistics import paired_ratio
from lintrans.studies.definition import Experiment, Study
from lintrans.studies.gaps import CONVENTIONS, LOSSES, gap_by_seed
from lintrans.studies.probes import (
    SEEDS,
    TUNING_SEEDS,
    conditioning_noise_and_skips,
    initial_noise,
    reduced,
)
from lintrans.studies.scoring import Claim, Evidence, above
from lintrans.studies.tables import stack
from lintrans.sweeps import compare, sweep

DEPTHS = (2, 4, 6, 8)
OPTIMIZERS = {"SGD": sgd, "Adam": adam}
GRID = {"SGD": [0.01, 0.03, 0.1, 0.3], "Adam": [0.0003, 0.001, 0.003, 0.01]}
PROBE_STEP = 1250


def experiments() -> dict[str, Experiment]:
    paper = setting(1)
    shared: dict[str, Any] = {
        "clip": paper.clip,
        "nonfinite": "skip",
        "seeds": SEEDS,
        "snapshots": [PROBE_STEP],
        "measure": conditioning_noise_and_skips,
    }
    tuning: dict[str, Any] = {"lrs": GRID, "refine": 0, "widen": 2}
    planned = {
        "noise at initialisation": Experiment(
            sweep,
            paper.problem,
            {"SGD": sgd},
            lrs=paper.lrs,
            seeds=SEEDS,
            axes={"layers": DEPTHS},
            steps=1,
            snapshots=[0],
            measure=initial_noise,
        )
    }
    for layers in DEPTHS:
        problem = Regression(layers=layers)
        tuning["tuning_seeds"] = TUNING_SEEDS if layers <= 4 else TUNING_SEEDS[:1]  # for cost
        planned[f"{layers} layers, tuned"] = Experiment(
            compare, problem, OPTIMIZERS, steps=paper.steps, **tuning, **shared
        )
        planned[f"{layers} layers, Setting 1's rates"] = Experiment(
            sweep, problem, OPTIMIZERS, lrs=paper.lrs, steps=PROBE_STEP, **shared
        )
    return planned


def _reduced(runs: xr.Dataset) -> xr.Dataset:
    """A stuck run counts as diverged."""
    kept = reduced(runs).squeeze("snapshot", drop=True)
    for name in ("typical_loss", "mean_loss", "whole_run_loss"):
        kept[name] = kept[name].where(kept["stuck"] == 0, float("inf"))
    return kept


def summarise(results: Mapping[str, Any]) -> dict[str, xr.Dataset]:
    tuned = {layers: results[f"{layers} layers, tuned"] for layers in DEPTHS}
    untuned = {layers: results[f"{layers} layers, Setting 1's rates"] for layers in DEPTHS}
    noise = results["noise at initialisation"].drop_dims("step").squeeze(drop=True)
    return {
        "tuned": stack({layers: _reduced(tuned[layers].runs) for layers in DEPTHS}, "layers"),
        "untuned": stack({layers: _reduced(untuned[layers]) for layers in DEPTHS}, "layers"),
        "tuning": stack({layers: tuned[layers].tuning for layers in DEPTHS}, "layers"),
        "noise": noise,
    }


STUDY = Study(8, "Does depth widen the gap and worsen its symptoms?", experiments, summarise)


def _loss_gap() -> dict[str, list[Evidence]]:
    runs = studies.load("depth")["tuned"]
    cases = [
        above(
            f"{deep} layers over {shallow}, {when}",
            paired_ratio(*gap_by_seed(runs[name]).sel(layers=[deep, shallow])),
        )
        for name, when in LOSSES.items()
        for shallow, deep in itertools.pairwise((2, 4, 6, 8))
    ]
    joint = studies.load("joint_tuning")["runs"].sel(schedule="decay", steps=1000)
    gaps = gap_by_seed(joint["typical_loss"])
    jointly = [
        above(
            f"{deep} layers over {shallow}, at the end",
            paired_ratio(*gaps.sel(case=[f"{deep} layers", f"{shallow} layers"])),
        )
        for shallow, deep in itertools.pairwise((2, 4, 6, 8))
    ]
    return {"tuned rates": cases, "all tuned": jointly}


def _noise() -> dict[str, list[Evidence]]:
    excess = studies.load("depth")["noise"]["tail_excess"]
    cases = [
        above(f"{deep} layers over {shallow}", paired_ratio(*excess.sel(layers=[deep, shallow])))
        for deep in (6, 8)
        for shallow in (2, 4)
    ]
    return {"initialisation": cases}


def _conditioning() -> dict[str, list[Evidence]]:
    tables = studies.load("depth")
    return {
        rates: [
            above(
                f"{deep} layers over 2, {weights}",
                paired_ratio(*gap_by_seed(tables[table][name]).sel(layers=[deep, 2])),
            )
            for name, weights in CONVENTIONS.items()
            for deep in (4, 6, 8)
        ]
        for table, rates in {"untuned": "Setting 1's rates", "tuned": "tuned rates"}.items()
    }


CLAIMS = [
    Claim(
        "C9",
        8,
        "Over 2, 4, 6 and 8 layers the loss gap grows with depth",
        "The gap at one depth, over the same at the depth before. A median over 10 seeds. Steps "
        "that overflow are skipped, and a run that ends stuck on them counts as diverged. We do "
        "not know the paper's learning rates at these depths. With all tuned, the runs are those "
        "of 12c, of 1000 steps.",
        _loss_gap,
        condition="It grows from 2 layers to 4. From 6 to 8 it grows if the clip stays at 1. "
        "With all tuned it shrinks beyond 4 layers in runs of 1000 steps, but in runs of 10,000 it "
        "is larger at 8 layers than at 4.",
        revised="The jointly tuned cases were added.",
    ),
    Claim(
        "C10",
        8,
        "Noise is heavier at 6 and 8 layers than at 2 and 4",
        "The tail ratio (99th percentile over median of the noise norm, from 1000 draws at "
        "initialisation) over its Gaussian null's, at one depth over another. A median over 10 "
        "seeds.",
        _noise,
        condition="At initialisation, depth changes the tail by too little to count.",
        revised="A ratio below 1.1 no longer counts. At first, 1.01 had counted in favour.",
    ),
    Claim(
        "C11",
        8,
        "The gap in the robust condition number is larger at 4, 6 and 8 layers than at 2",
        "R(SGD)/R(Adam) from the Hessian's diagonal at step 1250, over the same at 2 layers. A "
        "median over 10 seeds. The authors' code uses all weights. Setting 1's learning rates "
        "stand in for the paper's, which we do not know at these depths.",
        _conditioning,
        condition="Undecided at Setting 1's learning rates, and reversed at tuned ones.",
    ),
]
