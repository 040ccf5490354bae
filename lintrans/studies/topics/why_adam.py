"""Explanations of Adam's lead in Setting 1, each tested by changing the thing that it blames."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
import xarray as xr
from scipy.fft import dct

from lintrans import studies
from lintrans.measurements import top_eigenvalues
from lintrans.optimizers import NormalizedDescent, SignDescent, adam, muon, sgd
from lintrans.problems import Regression
from lintrans.statistics import paired_ratio
from lintrans.studies.definition import Experiment, Study
from lintrans.studies.gaps import gap, share_closed
from lintrans.studies.interventions import (
    FullBatch,
    MatrixAdam,
    RotatedAdam,
    sgd_by_matrix,
)
from lintrans.studies.retuning import STEPS, Entrants, reported, retuned
from lintrans.studies.scoring import Claim, Evidence, above
from lintrans.studies.tables import stack
from lintrans.sweeps.tuning import running_median
from lintrans.training import Run

PROBLEM, FULL_BATCH = Regression(), FullBatch()
PAIR: Entrants = {"SGD": (sgd, 0.2), "Adam": (adam, 0.04)}
MUON: Entrants = {"Muon": (muon, 0.04)}
RESCALED: Entrants = {"Normalised": (NormalizedDescent, 0.04), "Sign": (SignDescent, 0.003)}
ADAMS: Entrants = {
    "Adam, one rate a matrix": (MatrixAdam, 0.04),
    "Rotated Adam": (RotatedAdam, 0.02),
    "Rotated within matrices": (partial(RotatedAdam, within_matrices=True), 0.04),
}
UNCLIPPED: Entrants = {
    "SGD": (sgd, 0.0125),
    "SGD 0.98": (partial(sgd, momentum=0.98), 0.0125),
    "Adam": (adam, 0.02),
}
CONDITIONS = (100, 10)
BINS = 40


def covariance(condition: float, rotated: bool = False) -> np.ndarray:
    """Eigenvalues in geometric steps, with Setting 1's trace, on the axes or on a cosine basis."""
    eigenvalues = np.geomspace(condition, 1, PROBLEM.dim)
    basis = dct(np.eye(PROBLEM.dim), norm="ortho") if rotated else np.eye(PROBLEM.dim)
    return np.round(basis * (eigenvalues / eigenvalues.mean()) @ basis.T, 10)


def sharpness(problem: FullBatch, run: Run) -> xr.Dataset:
    batch = problem.sample(problem.count, torch.Generator())
    values = [top_eigenvalues(problem, run.model_at(t), batch).item() for t in run.snapshots]
    return xr.Dataset({"sharpness": ("snapshot", values)}, {"snapshot": run.snapshots})


def experiments() -> dict[str, Experiment]:
    whole: dict[str, Any] = {"batch_size": FULL_BATCH.count, "eval_samples": FULL_BATCH.count}
    planned = {
        "optimizers": retuned(PROBLEM, {**PAIR, **RESCALED, **ADAMS, **MUON}),
        "rates by matrix": retuned(
            PROBLEM,
            {"SGD, rates by matrix": (sgd_by_matrix, 0.1)},
            each_side=1,
            axes={"value_factor": [1.0, 4.0], "last_factor": [4.0, 16.0]},
        ),
        "clipped by coordinate": retuned(
            PROBLEM,
            {"SGD, clipped by coordinate": (sgd, 0.4)},
            clip_mode="coordinate",
            axes={"clip": [0.01, 0.1]},
        ),
        "full batch": retuned(FULL_BATCH, {**PAIR, **RESCALED}, **whole),
        "unclipped": retuned(
            FULL_BATCH,
            UNCLIPPED,
            clip=None,
            snapshots=[0, 100, 200, 400, 600, 800, STEPS],
            measure=sharpness,
            **whole,
        ),
    }
    for condition in CONDITIONS:
        planned[f"condition {condition}"] = retuned(
            Regression(covariance=covariance(condition)), {**PAIR, **MUON}
        )
        planned[f"condition {condition}, rotated"] = retuned(
            Regression(covariance=covariance(condition, rotated=True)),
            {"Rotated covariates": PAIR["Adam"]},
        )
    return planned


def _joined(parts: list[xr.Dataset]) -> xr.Dataset:
    plain = [part.reset_coords("lr").reset_coords(drop=True) for part in parts]
    return xr.concat(plain, "optimizer")


def _race(comparisons: list[Any]) -> xr.Dataset:
    """Adds the steps to the loss that SGD has halfway: infinite if a run ends short of it."""
    curves = xr.concat(
        [running_median(each.runs["loss"]).reset_coords(drop=True) for each in comparisons],
        "optimizer",
    )
    target = curves.sel(optimizer="SGD", step=curves.sizes["step"] // 2, drop=True).median()
    reached = curves <= target
    steps = reached.argmax("step").where(reached.any("step"), np.inf)
    runs = _joined([reported(each, BINS) for each in comparisons])
    return runs.assign(steps_to_target=steps, target=target)


def summarise(results: Mapping[str, Any]) -> dict[str, xr.Dataset]:
    by_matrix, by_coordinate = results["rates by matrix"], results["clipped by coordinate"]
    optimizers = _race([results["optimizers"], by_matrix, by_coordinate]).assign(
        value_factor=by_matrix.runs["value_factor"].item(),
        last_factor=by_matrix.runs["last_factor"].item(),
        coordinate_clip=by_coordinate.runs["clip"].item(),
    )
    # An identity covariance is its own rotation.
    isotropic = _race([results["optimizers"]]).sel(optimizer=["SGD", "Adam", "Muon", "Adam"])
    races = {1: isotropic.assign_coords(optimizer=["SGD", "Adam", "Muon", "Rotated covariates"])}
    for number in CONDITIONS:
        names = f"condition {number}", f"condition {number}, rotated"
        races[number] = _race([results[name] for name in names])
    return {
        "optimizers": optimizers.drop_vars("clipped_share"),
        "full_batch": reported(results["full batch"], BINS),
        "unclipped": reported(results["unclipped"], BINS),
        "conditioning": stack(dict(sorted(races.items())), "condition"),
    }


STUDY = Study(13, "Which of Adam's traits gives it its lead?", experiments, summarise)


RESCALINGS = ["Normalised", "Sign", "SGD, rates by matrix", "Adam, one rate a matrix"]


def _full_batch() -> dict[str, list[Evidence]]:
    tables = studies.load("why_adam")
    cases = {"Clipped at 1": tables["full_batch"], "Not clipped": tables["unclipped"]}
    return {
        "tuned rates": [
            above(case, gap(runs["typical_loss"])).over(runs.sel(optimizer="SGD"))
            for case, runs in cases.items()
        ]
    }


def _rescalings() -> dict[str, list[Evidence]]:
    loss = studies.load("why_adam")["optimizers"]["typical_loss"]
    sgd, adam = loss.sel(optimizer="SGD"), loss.sel(optimizer="Adam")
    return {
        "tuned rates": [
            above(name, share_closed((sgd, adam), (loss.sel(optimizer=name), adam)), 0.5)
            for name in RESCALINGS
        ]
    }


def _basis() -> dict[str, list[Evidence]]:
    tables = studies.load("why_adam")
    loss = tables["optimizers"]["typical_loss"]
    skewed = tables["conditioning"]["typical_loss"].sel(condition=100)
    cases = {
        "All weights rotated together": loss.sel(optimizer=["Rotated Adam", "Adam"]),
        "Each matrix rotated alone": loss.sel(optimizer=["Rotated within matrices", "Adam"]),
        "Covariates of condition number 100 rotated": skewed.sel(
            optimizer=["Rotated covariates", "Adam"]
        ),
    }
    return {"tuned rates": [above(case, paired_ratio(*pair)) for case, pair in cases.items()]}


def _muon() -> dict[str, list[Evidence]]:
    steps = studies.load("why_adam")["conditioning"]["steps_to_target"].sel(condition=100)
    rivals = {
        "SGD": "SGD",
        "Adam, covariance diagonal": "Adam",
        "Adam, covariance rotated": "Rotated covariates",
    }
    return {
        "tuned rates": [
            above(f"Against {case}", paired_ratio(*steps.sel(optimizer=[name, "Muon"])))
            for case, name in rivals.items()
        ]
    }


CLAIMS = [
    Claim(
        "13a",
        13,
        "Adam's lead survives the removal of all gradient noise",
        "The gap in typical training loss after 1000 full-batch steps on 1000 fixed prompts of "
        "Setting 1, as a median over 10 paired seeds.",
        _full_batch,
        condition="After 1000 steps in Setting 1, with only the learning rate tuned. Normalising "
        "SGD's gradient closes most of the gap in loss, but Adam stays several times faster.",
    ),
    Claim(
        "13b",
        13,
        "A cruder rescaling of the gradient than Adam's closes most of the gap",
        "The share of the logarithm of the gap in typical loss that goes when the optimizer takes "
        "SGD's place. Setting 1, 1000 steps, medians over 10 paired seeds.",
        _rescalings,
        condition="Holds for sign descent and for a learning rate for each matrix, and is "
        "undecided for normalised descent. The gap is that with block weights and only the "
        "learning rate tuned.",
    ),
    Claim(
        "13c",
        13,
        "Adam needs its axes: it does worse in a rotated basis",
        "Adam's typical loss after 1000 steps in a rotated basis over that in its own, as a median "
        "over 10 paired seeds.",
        _basis,
        condition="Holds when ill-conditioned covariates are turned off the axes. In Setting 1, "
        "rotating within each matrix helps Adam.",
    ),
    Claim(
        "13d",
        13,
        "On ill-conditioned covariates Muon is the fastest",
        "A rival's steps over Muon's, to the training loss that SGD has after 500 steps, when the "
        "covariance has condition number 100. Medians over 10 paired seeds.",
        _muon,
        condition="Muon beats SGD, but Adam is faster when the covariance is diagonal.",
        universal=True,
        revised="It was first judged as any other claim, and held with conditions.",
    ),
]
