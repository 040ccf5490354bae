"""The search for each optimizer's best learning rate on a grid, at equal cost for all."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from lintrans import _checks
from lintrans.sweeps.design import Design, Point, check_rates
from lintrans.sweeps.grid import gather, sweep_error
from lintrans.sweeps.plumbing import Executor, Failure, Job, Measure
from lintrans.sweeps.tuning import rank, rounded, run_trials


def _grids(lrs: Any, names: list[str]) -> dict[str, list[float]]:
    if not isinstance(lrs, Mapping):
        lrs = dict.fromkeys(names, check_rates(lrs))
    if missing := [name for name in names if name not in lrs]:
        raise ValueError(f"lrs has no rates for {', '.join(missing)}")
    grids = {name: sorted(check_rates(lrs[name])) for name in names}
    sizes = {len(grid) for grid in grids.values()}
    if len(sizes) > 1 or min(sizes) < 2:
        raise ValueError("lrs must give each optimizer the same number of rates, at least two")
    return grids


class RateSearch:
    def __init__(
        self,
        design: Design,
        execute: Executor,
        seeds: list[int],
        criterion: str,
        lrs: Any,
        refine: int,
        widen: int,
    ) -> None:
        self.design, self.execute, self.seeds, self.criterion = design, execute, seeds, criterion
        self.refine = _checks.integer("refine", refine, minimum=0)
        self.widen = _checks.integer("widen", widen, minimum=0)
        self.grids = _grids(lrs, design.names)
        self.rates: dict[str, list[float]] = {name: [] for name in design.names}
        self.trials: dict[tuple[str, float, Point, int], xr.Dataset] = {}
        self.failures: dict[str, list[Failure]] = {name: [] for name in design.names}

    def search(self) -> None:
        """Each round gives every optimizer two more rates: past the edge, or around its best."""
        self._try(self.grids)
        rounds = 0
        while rounds < self.refine or (rounds < self.widen and any(map(self.edge, self.rates))):
            self._try({name: self._next_rates(name) for name in self.rates})
            rounds += 1

    def _try(self, rates: Mapping[str, list[float]]) -> None:
        design = self.design
        cases = [
            (name, lr, point, seed)
            for name in design.names
            for lr in rates[name]
            for point in design.points
            for seed in self.seeds
        ]
        jobs = [design.job(*case) for case in cases]
        runs = run_trials(self.execute, jobs, self.criterion, self.failures)
        self.trials |= zip(cases, (run.drop_vars("clipped_share") for run in runs), strict=True)
        for name in design.names:
            self.rates[name] = sorted([*self.rates[name], *rates[name]])
            if len(self.failures[name]) == len(self.trials) // len(design.names):
                raise sweep_error(self.failures[name], len(jobs), None)

    def best(self, name: str) -> tuple[float, Point]:
        def ranking(trial: tuple[float, Point]) -> tuple[int, float]:
            runs = [self.trials[name, *trial, seed] for seed in self.seeds]
            return rank(np.array([float(run["score"]) for run in runs]))

        trials = [(lr, point) for lr in self.rates[name] for point in self.design.points]
        return min(trials, key=ranking)

    def edge(self, name: str) -> str | None:
        rates = self.rates[name]
        return {rates[0]: "lowest", rates[-1]: "highest"}.get(self.best(name)[0])

    def _next_rates(self, name: str) -> list[float]:
        rates, grid, (best, _) = self.rates[name], self.grids[name], self.best(name)
        if edge := self.edge(name):
            ratio = grid[0] / grid[1] if edge == "lowest" else grid[-1] / grid[-2]
            wanted = [best * ratio, best * ratio**2]
        else:
            place = rates.index(best)
            wanted = [math.sqrt(best * rates[place + side]) for side in (-1, 1)]
        tidy = [rounded(rate) for rate in wanted]
        return tidy if len({*tidy, *rates}) == len(rates) + 2 else wanted

    def chosen(self, name: str) -> dict[str, Any]:
        lr, point = self.best(name)
        axes = zip(self.design.axes.items(), point, strict=True)
        return {"lr": lr, **{axis: values[index] for (axis, values), index in axes}}

    def reported_job(self, design: Design, name: str, seed: int, measure: Measure | None) -> Job:
        return design.job(name, *self.best(name), seed, measure)

    def choices(self) -> dict[str, list[Any]]:
        """The coordinates that say what each optimizer's reported runs used."""
        best = list(map(self.best, self.design.names))
        columns = {"lr": [lr for lr, _ in best]}
        for place, (axis, labels) in enumerate(self.design.coords.items()):
            columns[axis] = [labels[point[place]] for _, point in best]
        return columns

    def notes(self, name: str) -> list[str]:
        notes = []
        if edge := self.edge(name):
            notes.append(
                f"{name}'s best learning rate is still at the edge of its grid: the {edge} tried."
            )
        scores = self.to_dataset()["score"].sel(optimizer=name)
        for axis, values in self.design.axes.items():
            is_flat = (scores == scores.isel({axis: 0}, drop=True)).all()
            if len(values) > 1 and is_flat and np.isfinite(scores).any():
                notes.append(f"{name}'s {axis} changes nothing: all values give the same scores.")
        return notes

    def to_dataset(self) -> xr.Dataset:
        design = self.design
        runs = [
            self.trials[name, lr, point, seed]
            for name in design.names
            for lr in self.rates[name]
            for point in design.points
            for seed in self.seeds
        ]
        trials = range(len(self.rates[design.names[0]]))
        coords: dict[str, Any] = {"optimizer": design.names, "trial": trials, **design.coords}
        dataset = gather(runs, coords | {"seed": self.seeds})
        return dataset.assign_coords(lr=(("optimizer", "trial"), list(self.rates.values())))
