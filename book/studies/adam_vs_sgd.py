"""Does Adam beat SGD, at published and at tuned rates?

Both train on the paper's Settings 1 to 3, once at its learning rates and once at tuned ones.
"""

from collections.abc import Callable

import xarray as xr

import lintrans as lt
from lintrans import studies
from lintrans.statistics import interval
from lintrans.studies import Claim, Evidence, Lab, Tables, above, gap, stack, with_whole_run

CHAPTER = 3
SETTINGS = (1, 2, 3)
OPTIMIZERS: dict[str, Callable] = {"SGD": lt.sgd, "Adam": lt.adam}
GRIDS = {
    "SGD": [0.003, 0.01, 0.03, 0.1, 0.3, 1.0],
    "Adam": [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1],
}


def run(lab: Lab) -> Tables:
    published, tuned, tuning = {}, {}, {}
    for number in SETTINGS:
        paper = lt.setting(number)
        recipe = {
            "steps": paper.steps,
            "batch_size": paper.batch_size,
            "clip": paper.clip,
            "seeds": range(10),
            "snapshots": [0, 10, 30, 100, 300, 1000, 2000, 3000, 5000, 7000, 10_000],
            "eval_samples": 100_000,
        }
        label = f"setting {number}"
        result = lab.compare(
            f"{label}, tuned", paper.problem, OPTIMIZERS, lrs=GRIDS, searches=1, **recipe
        )
        tuned[number], tuning[number] = with_whole_run(result.runs, bins=70), result.tuning
        runs = lab.sweep(f"{label}, published", paper.problem, OPTIMIZERS, paper.lrs, **recipe)
        published[number] = with_whole_run(runs, bins=70)
    by_rates = {"published": stack(published, "setting"), "tuned": stack(tuned, "setting")}
    return {"runs": stack(by_rates, "rates"), "tuning": stack(tuning, "setting")}


def leads(number: int, speed_up: xr.DataArray, runs: xr.Dataset) -> list[Evidence]:
    return [
        above(f"Setting {number}, speed-up", interval(speed_up)),
        above(f"Setting {number}, gap at the end", gap(runs["typical_loss"])),
    ]


def adam_is_faster(tables: Tables) -> Claim:
    groups: dict[str, list[Evidence]] = {"published rates": [], "tuned rates": [], "all tuned": []}
    joint = studies.load("joint_tuning")["runs"].sel(schedule="decay", steps=1000)
    for number in SETTINGS:
        for rates in ("published", "tuned"):
            runs = tables["runs"].sel(rates=rates, setting=number)
            groups[f"{rates} rates"] += leads(number, studies.speed_ups(runs["loss"]), runs)
        runs = joint.sel(case=f"Setting {number}")
        groups["all tuned"] += leads(number, runs["speed_up"].sel(optimizer="SGD"), runs)
    return Claim(
        "C1",
        3,
        "Adam trains faster than SGD in Settings 1 to 3",
        "The speed-up, SGD's steps over Adam's to the same loss, and the gap, SGD's typical loss "
        "over Adam's. Medians over 10 paired seeds, after 10,000 steps. With all tuned, the runs "
        "are those of 12c, of 1000 steps.",
        groups,
        condition="Adam needs fewer steps in every case. Once tuned, SGD ends lower in Setting 1.",
    )


CLAIMS = [adam_is_faster]
