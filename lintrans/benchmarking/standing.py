"""The leaderboard's numbers: each optimizer's place, and the verdict on each pair."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from lintrans.benchmarking import protocol
from lintrans.benchmarking.protocol import REFERENCE
from lintrans.statistics import Interval, speed_up
from lintrans.sweeps.reporting.summary import WORKING_FACTOR, interval_columns


class Record(NamedTuple):
    """How verdicts of one size fared on the published pairs. It is blank for no verdict."""

    size: str = ""
    right: float = math.nan
    total: float = math.nan
    right_unseen: float = math.nan
    total_unseen: float = math.nan


def is_called(ratio: Interval) -> bool:
    return not ratio.low <= 1 <= ratio.high


class Standing:
    """From the tables of the study ``leaderboard``, with or without a newcomer's row.

    Attributes:
        ratios: For each pair, the first's score over the second's.
        table: A row for each optimizer, from the best.
    """

    def __init__(self, runs: xr.Dataset, tuning: xr.Dataset, agreement: xr.Dataset) -> None:
        self.runs, self.tuning, self.agreement = runs, tuning, agreement
        self.tasks: list[str] = runs["task"].values.tolist()
        scores = protocol.scores(runs).transpose("optimizer", "seed").to_pandas()
        self.names = (
            (scores / scores.loc[REFERENCE]).median(axis=1).sort_values(kind="stable").index
        )

        # A pair is judged once, so that its two rows cannot disagree. The reference divides.
        self.ratios = {(name, name): Interval(1.0, 1.0, 1.0) for name in self.names}
        for first, second in itertools.combinations([*self.names.drop(REFERENCE), REFERENCE], 2):
            found = protocol.verdict(scores.loc[first], scores.loc[second])
            estimate, high, low = (1 / value if value else math.inf for value in found)
            self.ratios |= {(first, second): found, (second, first): Interval(estimate, low, high)}
        curves = {name: runs["loss"].sel(optimizer=name) for name in self.names}
        self.speed_ups = {name: speed_up(curves[REFERENCE], curves[name]) for name in self.names}
        self.table = pd.DataFrame(list(map(self._row, self.names)), self.names)
        self.table.insert(0, "place", self.table["ratio"].rank(method="min").astype(int))

    def ties(self, name: str) -> list[str]:
        return [other for other in self.names.drop(name) if not is_called(self.ratios[name, other])]

    def track_record(self, ratio: Interval) -> Record:
        if not is_called(ratio):
            return Record()
        size = max(ratio.estimate, 1 / ratio.estimate) if ratio.estimate else math.inf
        bands = self.agreement.isel(size=self.agreement["low"].values < size)
        band = bands.sortby("low").isel(size=-1)
        return Record(*(band[key].item() for key in Record.__annotations__))

    def trials(self, name: str, task: str) -> tuple[np.ndarray, np.ndarray]:
        """Their learning rates and scores."""
        found = self.tuning.sel(optimizer=name, task=task).dropna("trial")
        return found["lr"].values, found["score"].values

    def _working_range(self, name: str, task: str) -> tuple[float, float]:
        """The lowest and highest learning rate whose trial came near the optimizer's best."""
        rates, score = self.trials(name, task)
        working = rates[(score <= WORKING_FACTOR * score.min()) & (score < np.inf)]
        if not len(working) or rates.min() == rates.max() or not self.speed_ups[name].estimate:
            return math.nan, math.nan  # it diverged, had one learning rate, or did not learn
        return float(working.min()), float(working.max())

    def _row(self, name: str) -> dict[str, object]:
        runs = self.runs.sel(optimizer=name)
        ranges = {task: self._working_range(name, task) for task in self.tasks}
        row = {
            **interval_columns("ratio", self.ratios[name, REFERENCE]),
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

    def verdicts(self, name: str) -> pd.DataFrame:
        """One optimizer against each of the others, with the record of verdicts of that size."""
        rows = {}
        for other in self.table.index.drop(name):
            ratio = self.ratios[name, other]
            verdict = "better" if ratio.high < 1 else "worse" if ratio.low > 1 else "cannot tell"
            record = {f"verdict_{k}": v for k, v in self.track_record(ratio)._asdict().items()}
            rows[other] = {"yours_is": verdict, **interval_columns("yours_over", ratio), **record}
        return pd.DataFrame.from_dict(rows, orient="index")
