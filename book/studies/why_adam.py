"""Which of Adam's traits gives it its lead?

Each explanation of the lead in Setting 1 is tested by changing the thing that it blames: the noise,
the rescaling of the gradient, the basis or the conditioning. The learning rate is tuned each time.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
import xarray as xr
from scipy.fft import dct
from torch import Tensor

import lintrans as lt
from lintrans import studies
from lintrans.prompts import Gram
from lintrans.statistics import paired_ratio
from lintrans.studies import Claim, Lab, Tables, above, gap, stack
from lintrans.sweeps.tuning import clipped_share, running_median

CHAPTER = 13


class RotatedAdam(torch.optim.Optimizer):
    """Adam in a random orthonormal basis of all the weights, or of each matrix's own entries.

    The basis comes from the global generator, which training seeds from the run's seed.
    """

    def __init__(self, params: Iterable[Tensor], lr: float, within_matrices: bool = False) -> None:
        self.weights = list(params)
        super().__init__(self.weights, {"lr": lr})
        self.sizes, self.count = [weight.numel() for weight in self.weights], 0
        self.mean, self.square = self.weights[0].new_zeros(2, sum(self.sizes))
        sizes = self.sizes if within_matrices else [sum(self.sizes)]
        blocks = [torch.nn.init.orthogonal_(self.mean.new_empty(size, size)) for size in sizes]
        self.rotation = torch.block_diag(*blocks)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        gradients: list[Any] = [weight.grad for weight in self.weights]
        rotated = self.rotation @ torch.cat([gradient.ravel() for gradient in gradients])
        self.count += 1
        mean = self.mean.lerp_(rotated, 1 - 0.9) / (1 - 0.9**self.count)
        square = self.square.lerp_(rotated.square(), 1 - 0.9) / (1 - 0.9**self.count)
        direction = mean / (square.sqrt() + 1e-8) @ self.rotation
        for weight, part in zip(self.weights, direction.split(self.sizes), strict=True):
            weight.sub_(part.view_as(weight), alpha=self.param_groups[0]["lr"])


def sgd_by_matrix(
    params: Iterable[Tensor], lr: float, value_factor: float = 1.0, last_factor: float = 1.0
) -> torch.optim.Optimizer:
    """SGD with fixed factors on the rates of every P and of the last Q, the flattest matrix."""
    weights = list(params)  # in the order P, Q, P, Q and so on
    groups = [
        {"params": weights[0::2], "lr": lr * value_factor},
        {"params": weights[1:-1:2]},
        {"params": weights[-1:], "lr": lr * last_factor},
    ]
    return lt.sgd(groups, lr)


@dataclass(frozen=True, eq=False, repr=False)
class FullBatch(lt.Regression):
    """One fixed set of prompts, for every step, seed and score. Use `batch_size=count`."""

    count: int = 1000

    @cached_property
    def fixed(self) -> Any:
        return super().sample(self.count, studies.stream(0, "full batch"))

    def sample(
        self, size: int, generator: torch.Generator, dtype: torch.dtype = torch.float32
    ) -> Gram:
        rows = slice(None) if size == self.count else torch.arange(size) % self.count
        return Gram(*(part[rows].to(dtype) for part in self.fixed))


def covariance(condition: float, rotated: bool = False) -> np.ndarray:
    """Eigenvalues in geometric steps, with Setting 1's trace, on the axes or on a cosine basis."""
    eigenvalues = np.geomspace(condition, 1, 5)
    basis = dct(np.eye(5), norm="ortho") if rotated else np.eye(5)
    return np.round(basis * (eigenvalues / eigenvalues.mean()) @ basis.T, 10)


def sharpness(problem: FullBatch, run: lt.Run) -> xr.Dataset:
    values = [lt.top_eigenvalues(problem, run.model_at(t), problem.fixed) for t in run.snapshots]
    sizes = [value.item() for value in values]
    return xr.Dataset({"sharpness": ("snapshot", sizes)}, {"snapshot": run.snapshots})


# Each optimizer, with the middle of its first grid of learning rates.
PAIR = {"SGD": (lt.sgd, 0.2), "Adam": (lt.adam, 0.04)}
MUON = {"Muon": (lt.muon, 0.04)}
RESCALED = {"Normalised": (lt.NormalizedDescent, 0.04), "Sign": (lt.SignDescent, 0.003)}
ADAMS = {
    "Adam, one rate a matrix": (partial(lt.SharedAdam, share="matrix"), 0.04),
    "Rotated Adam": (RotatedAdam, 0.02),
    "Rotated within matrices": (partial(RotatedAdam, within_matrices=True), 0.04),
}
UNCLIPPED = {
    "SGD": (lt.sgd, 0.0125),
    "SGD 0.98": (partial(lt.sgd, momentum=0.98), 0.0125),
    "Adam": (lt.adam, 0.02),
}


def summary(result: lt.Comparison) -> xr.Dataset:
    """The scores, the share of steps clipped, and whether a rate is at the edge of its grid."""
    lrs, tried = result.runs["lr"].values, result.tuning["lr"].values
    kept = studies.with_whole_run(result.runs, bins=40).drop_vars(["skipped", "worst_share"])
    return kept.assign(
        loss=kept["loss"].astype("float32"),
        clipped_share=clipped_share(result.runs, result.settings.get("clip") or np.inf),
        at_edge=("optimizer", ((lrs == tried[:, 0]) | (lrs == tried[:, -1])).astype(np.int8)),
    )


def race(*results: lt.Comparison) -> xr.Dataset:
    """Adds the steps to the loss that SGD has halfway: infinite if a run ends short of it."""
    smooth = [running_median(each.runs["loss"]).reset_coords(drop=True) for each in results]
    curves = xr.concat(smooth, "optimizer")
    target = curves.sel(optimizer="SGD", step=curves.sizes["step"] // 2, drop=True).median()
    reached = curves <= target
    steps = reached.argmax("step").where(reached.any("step"), np.inf)
    parts = [summary(each).reset_coords("lr").reset_coords(drop=True) for each in results]
    return xr.concat(parts, "optimizer").assign(steps_to_target=steps, target=target)


def run(lab: Lab) -> Tables:
    def tuned(
        label: str, problem: lt.Problem, entrants: dict, each_side: int = 2, **options: Any
    ) -> lt.Comparison:
        factors = 2.0 ** np.arange(-each_side, each_side + 1)
        lrs = {n: [float(f"{lr * f:.3g}") for f in factors] for n, (_, lr) in entrants.items()}
        optimizers = {name: optimizer for name, (optimizer, _) in entrants.items()}
        options |= {"lrs": lrs, "steps": 1000, "tuning_seeds": [1000, 1001]}
        return lab.compare(label, problem, optimizers, searches=1, **options)

    plain = lt.Regression()
    main = tuned("optimizers", plain, {**PAIR, **RESCALED, **ADAMS, **MUON})
    by_matrix = tuned(
        "rates by matrix",
        plain,
        {"SGD, rates by matrix": (sgd_by_matrix, 0.1)},
        each_side=1,
        axes={"value_factor": [1.0, 4.0], "last_factor": [4.0, 16.0]},
    )
    by_coordinate = tuned(
        "clipped by coordinate",
        plain,
        {"SGD, clipped by coordinate": (lt.sgd, 0.4)},
        clip_mode="coordinate",
        axes={"clip": [0.01, 0.1]},
    )
    optimizers = race(main, by_matrix, by_coordinate).assign(
        value_factor=by_matrix.runs["value_factor"].item(),
        last_factor=by_matrix.runs["last_factor"].item(),
        coordinate_clip=by_coordinate.runs["clip"].item(),
    )

    fixed = FullBatch()
    whole: dict[str, Any] = {"batch_size": fixed.count, "eval_samples": fixed.count}
    full_batch = tuned("full batch", fixed, {**PAIR, **RESCALED}, **whole)
    whole |= {"snapshots": [0, 100, 200, 400, 600, 800, 1000], "measure": sharpness}
    unclipped = tuned("unclipped", fixed, UNCLIPPED, clip=None, **whole)

    # An identity covariance is its own rotation.
    isotropic = race(main).sel(optimizer=["SGD", "Adam", "Muon", "Adam"])
    races = {1: isotropic.assign_coords(optimizer=["SGD", "Adam", "Muon", "Rotated covariates"])}
    for number in (10, 100):
        aligned, turned = (lt.Regression(covariance=covariance(number, r)) for r in (False, True))
        races[number] = race(
            tuned(f"condition {number}", aligned, {**PAIR, **MUON}),
            tuned(f"condition {number}, rotated", turned, {"Rotated covariates": PAIR["Adam"]}),
        )
    return {
        "optimizers": optimizers.drop_vars("clipped_share"),
        "full_batch": summary(full_batch),
        "unclipped": summary(unclipped),
        "conditioning": stack(races, "condition"),
    }


def noise_is_not_the_cause(tables: Tables) -> Claim:
    cases = [
        above(case, gap(tables[name]["typical_loss"])).over(tables[name].sel(optimizer="SGD"))
        for case, name in {"Clipped at 1": "full_batch", "Not clipped": "unclipped"}.items()
    ]
    return Claim(
        "13a",
        13,
        "Adam's lead survives the removal of all gradient noise",
        "The gap in typical training loss after 1000 full-batch steps on 1000 fixed prompts of "
        "Setting 1, as a median over 10 paired seeds.",
        {"tuned rates": cases},
        condition="After 1000 steps in Setting 1, with only the learning rate tuned. Normalising "
        "SGD's gradient closes most of the gap in loss, but Adam stays several times faster.",
    )


def crude_rescaling_will_do(tables: Tables) -> Claim:
    loss = tables["optimizers"]["typical_loss"]
    sgd, adam = loss.sel(optimizer="SGD"), loss.sel(optimizer="Adam")
    cases = [
        above(name, studies.share_closed((sgd, adam), (loss.sel(optimizer=name), adam)), 0.5)
        for name in ("Normalised", "Sign", "SGD, rates by matrix", "Adam, one rate a matrix")
    ]
    return Claim(
        "13b",
        13,
        "A cruder rescaling of the gradient than Adam's closes most of the gap",
        "The share of the logarithm of the gap in typical loss that goes when the optimizer takes "
        "SGD's place. Setting 1, 1000 steps, medians over 10 paired seeds.",
        {"tuned rates": cases},
        condition="Holds for sign descent and for a learning rate for each matrix, and is "
        "undecided for normalised descent. The gap is that with block weights and only the "
        "learning rate tuned.",
    )


def adam_needs_its_axes(tables: Tables) -> Claim:
    plain = tables["optimizers"]["typical_loss"]
    skewed = tables["conditioning"]["typical_loss"].sel(condition=100)
    cases = [
        above(case, paired_ratio(*loss.sel(optimizer=[name, "Adam"])))
        for case, loss, name in [
            ("All weights rotated together", plain, "Rotated Adam"),
            ("Each matrix rotated alone", plain, "Rotated within matrices"),
            ("Covariates of condition number 100 rotated", skewed, "Rotated covariates"),
        ]
    ]
    return Claim(
        "13c",
        13,
        "Adam needs its axes: it does worse in a rotated basis",
        "Adam's typical loss after 1000 steps in a rotated basis over that in its own, as a median "
        "over 10 paired seeds.",
        {"tuned rates": cases},
        condition="Holds when ill-conditioned covariates are turned off the axes. In Setting 1, "
        "rotating within each matrix helps Adam.",
    )


def muon_is_the_fastest(tables: Tables) -> Claim:
    steps = tables["conditioning"]["steps_to_target"].sel(condition=100)
    rivals = {
        "Against SGD": "SGD",
        "Against Adam, covariance diagonal": "Adam",
        "Against Adam, covariance rotated": "Rotated covariates",
    }
    cases = [above(c, paired_ratio(*steps.sel(optimizer=[n, "Muon"]))) for c, n in rivals.items()]
    return Claim(
        "13d",
        13,
        "On ill-conditioned covariates Muon is the fastest",
        "A rival's steps over Muon's, to the training loss that SGD has after 500 steps, when the "
        "covariance has condition number 100. Medians over 10 paired seeds.",
        {"tuned rates": cases},
        condition="Muon beats SGD, but Adam is faster when the covariance is diagonal.",
        universal=True,
    )


CLAIMS = [noise_is_not_the_cause, crude_rescaling_will_do, adam_needs_its_axes, muon_is_the_fastest]
