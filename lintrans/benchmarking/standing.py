"""The leaderboard's numbers: each optimizer's place, and the verdict on each pair."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from lintrans.benchmarking import protocol
from lintrans.statistics import Interval, speed_up
from lintrans.sweeps.reporting.summary import WORKING_FACTOR, interval_columns

UNCALLED = "cannot tell"


class Record(NamedTuple):
    """How verdicts of one size fared on the published pairs. It is blank for no verdict."""

    size: str = ""
    right: float = math.nan
    total: float = math.nan
    right_unseen: float = math.nan
    total_unseen: float = math.nan


def is_called(ratio: Interval) -> bool:
    return not ratio.low <= 1 <= ratio.high


@dataclass(frozen=True, eq=False)
class Standing:
    """The tables of the study ``leaderboard``, with or without a newcomer's row."""

    runs: xr.Dataset
    tuning: xr.Dataset
    agreement: xr.Dataset

    @property
    def tasks(self) -> list[str]:
        return self.runs["task"].values.tolist()

    @cached_property
    def _scores(self) -> dict[str, np.ndarray]:
        """By seed, for each optimizer from the best: by its median ratio to the reference."""
        scores = protocol.scores(self.runs).transpose("optimizer", "seed").to_pandas()
        ratios = scores / scores.loc[protocol.REFERENCE]
        order = ratios.median(axis=1).sort_values(kind="stable").index
        return {name: scores.loc[name].to_numpy() for name in order}

    @cached_property
    def ratios(self) -> dict[tuple[str, str], Interval]:
        """The first's score over the second's. A pair is judged once, for both its rows."""
        ratios = {(name, name): Interval(1.0, 1.0, 1.0) for name in self._scores}
        names = sorted(self._scores, key=lambda name: name == protocol.REFERENCE)  # it divides
        for first, second in itertools.combinations(names, 2):
            found = protocol.verdict(*(xr.DataArray(self._scores[n]) for n in (first, second)))
            estimate, high, low = (1 / value if value else math.inf for value in found)
            ratios[first, second], ratios[second, first] = found, Interval(estimate, low, high)
        return ratios

    def ties(self, name: str) -> list[str]:
        others = (other for other in self._scores if other != name)
        return [other for other in others if not is_called(self.ratios[name, other])]

    @cached_property
    def speed_ups(self) -> dict[str, Interval]:
        curves = {name: self.runs["loss"].sel(optimizer=name) for name in self._scores}
        return {name: speed_up(curves[protocol.REFERENCE], own) for name, own in curves.items()}

    def track_record(self, ratio: Interval) -> Record:
        if not is_called(ratio):
            return Record()
        size = max(ratio.estimate, 1 / ratio.estimate) if ratio.estimate else math.inf
        bands = self.agreement.where(self.agreement["low"] < size, drop=True)
        band = bands.sortby("low").isel(size=-1)
        return Record(*(band[key].item() for key in Record.__annotations__))

    def trials(self, name: str, task: str) -> tuple[np.ndarray, np.ndarray]:
        """Their learning rates and scores."""
        found = self.tuning.sel(optimizer=name, task=task).dropna("trial")
        return found["lr"].values, found["score"].values

    def working_range(self, name: str, task: str) -> tuple[float, float]:
        """The lowest and highest learning rate whose trial came near the optimizer's best."""
        rates, score = self.trials(name, task)
        working = rates[(score <= WORKING_FACTOR * score.min()) & (score < np.inf)]
        if not len(working) or rates.min() == rates.max() or not self.speed_ups[name].estimate:
            return math.nan, math.nan  # it diverged, had one learning rate, or did not learn
        return float(working.min()), float(working.max())

    def _row(self, name: str) -> dict[str, object]:
        runs = self.runs.sel(optimizer=name)
        ranges = {task: self.working_range(name, task) for task in self.tasks}
        row = {
            **interval_columns("ratio", self.ratios[name, protocol.REFERENCE]),
            **interval_columns("speed_up", self.speed_ups[name]),
            "ties": "; ".join(self.ties(name)),
            "working_lr_factor": float(np.min([high / low for low, high in ranges.values()])),
            "diverged": int(np.isinf(runs["score"]).sum()),
        }
        for task, (low, high) in ranges.items():
            found = runs.sel(task=task)
            on_task = {key: found[key].item() for key in ("lr", "settings")}
            on_task |= {"lowest_working_lr": low, "highest_working_lr": high}
            on_task |= {"score": float(np.median(found["score"]))}
            row |= {f"{task} {key}".replace(" ", "_"): value for key, value in on_task.items()}
        return row

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each optimizer, from the best."""
        index = pd.Index(list(self._scores), name="optimizer")
        table = pd.DataFrame([self._row(name) for name in index], index)
        table.insert(0, "place", table["ratio"].rank(method="min").astype(int))
        return table

    def verdicts(self, name: str) -> pd.DataFrame:
        """One optimizer against each of the others, with the record of verdicts of that size."""
        rows = {}
        for other in self.table.index.drop(name):
            ratio = self.ratios[name, other]
            verdict = UNCALLED if not is_called(ratio) else "better" if ratio.high < 1 else "worse"
            record = {f"verdict_{k}": v for k, v in self.track_record(ratio)._asdict().items()}
            rows[other] = {"yours_is": verdict, **interval_columns("yours_over", ratio), **record}
        return pd.DataFrame.from_dict(rows, orient="index")
