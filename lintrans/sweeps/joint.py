"""The joint strategy: each optimizer has its own space, and all have the same number of trials."""

import itertools
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy.stats import qmc

from lintrans import _checks
from lintrans.sweeps.design import Design, label
from lintrans.sweeps.grid import gather
from lintrans.sweeps.repeats import Repeat
from lintrans.sweeps.search import STEP, Edge, Strategy, Trial, coordinate, jobs_for, listed
from lintrans.sweeps.space import Ranges, Space

LATER_ROUNDS = 3  # few, since the runs of one round share batches
CANDIDATES = 256


def _candidates(
    space: Space, ranked: list[Trial], rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Gaussian draws with the mean and covariance of the best trials, and then an even sample.

    This is the cross-entropy method. A full covariance lets it follow a ridge.
    """
    if ranked and ranked[0].rank[1] < math.inf:
        elite = np.array([trial.point for trial in ranked[: max(3, len(ranked) // 4)]])
        weights = 0.5 ** np.arange(len(elite))
        mean = np.average(elite, axis=0, weights=weights)
        covariance = (weights * (elite - mean).T) @ (elite - mean) / weights.sum()
        covariance += np.diag([found.resolution**2 for found in space.free.values()])
        draws = qmc.MultivariateNormalQMC(mean, covariance, seed=rng).random(CANDIDATES)
        yield from draws[((draws >= 0) & (draws <= 1)).all(axis=1)]
    sobol = qmc.Sobol(len(space.free), seed=rng)
    while True:
        yield from sobol.random(CANDIDATES)


class Joint(Strategy):
    """A trial's point lies in the unit cube of its optimizer's space."""

    def __init__(
        self, design: Design, spaces: Mapping[str, Ranges], trials: int, seed: int
    ) -> None:
        super().__init__(design)
        self.budget = _checks.integer("trials", trials)
        self.seed = _checks.integer("search_seed", seed, minimum=0)
        if not isinstance(spaces, Mapping):
            raise TypeError('spaces must map names to spaces, as in {"Adam": {"lr": (0.001, 1)}}')
        for name in spaces:
            _checks.choice("a name in spaces", name, design.names)
        if missing := [name for name in design.names if name not in spaces]:
            raise ValueError(f"spaces has no space for {', '.join(missing)}")
        self.given = spaces
        self.spaces = {name: Space(f"spaces[{name!r}]", spaces[name]) for name in design.names}
        for name, space in self.spaces.items():
            if space.size < trials:
                raise ValueError(
                    f"spaces[{name!r}] holds {space.size} settings, too few for trials={trials}. "
                    "A range is a tuple, (low, high); a list holds choices"
                )
            for settings in space.extremes():  # refuse a bad value before any long work
                jobs_for(design, name, settings, [0])
        keys = (key for name in design.names for key in spaces[name])
        self.searched = list(dict.fromkeys(["lr", *keys]))

    def rounds(self) -> Iterator[list[Trial]]:
        """Half of the trials explore."""
        later = np.array_split(range(self.budget // 2), LATER_ROUNDS)
        sizes = filter(None, [self.budget - self.budget // 2, *map(len, later)])
        for number, size in enumerate(sizes):
            yield [trial for name in self.trials for trial in self._add(name, number, size)]

    def repeated(self, design: Design, repeat: Repeat) -> "Joint":
        spaces = {name: dict(space) for name, space in self.given.items()}
        for space, key in itertools.product(spaces.values(), ("lr", STEP)):
            if isinstance(space.get(key), list):  # a grid, too
                space[key] = repeat.shifted(space[key])
        return Joint(design, spaces, self.budget, repeat.seed(self.seed))

    def _add(self, name: str, number: int, size: int) -> list[Trial]:
        """An optimizer's trials depend neither on its name nor on the other optimizers."""
        space, rng = self.spaces[name], np.random.default_rng([self.seed, number])
        ranked = sorted(self.trials[name], key=lambda trial: trial.rank)
        tried, new = {space.identity(trial.point) for trial in ranked}, []
        for point in map(space.centred, _candidates(space, ranked, rng)):
            if space.identity(point) not in tried:
                tried.add(space.identity(point))
                new.append(Trial(name, space.at(point), point, number))
            if len(new) == size:
                break
        self.trials[name] += new
        return new

    def edges(self, name: str) -> dict[str, Edge]:
        return self.spaces[name].edges(self.best(name).point)

    def alternatives(self, name: str) -> dict[str, list[Any]]:
        found = self.spaces[name].alternatives(self.best(name).point)
        return {key: others for key, others in found.items() if key != STEP}

    def _column(self, key: str) -> np.ndarray:
        """Over optimizer and trial: numbers if all are numbers, and otherwise text."""
        rows = [[trial.settings for trial in trials] for trials in self.trials.values()]
        values = [found[key] for row in rows for found in row if key in found]
        if all(isinstance(v, numbers.Real) and not isinstance(v, bool) for v in values):
            return np.array([[found.get(key, np.nan) for found in row] for row in rows], float)
        return np.array([[label(found.get(key, "")) for found in row] for row in rows])

    def table(self, seeds: list[int]) -> xr.Dataset:
        coords = {"optimizer": self.design.names, "trial": range(self.budget), "seed": seeds}
        rounds = [trial.round for trial in self.trials[self.design.names[0]]]
        columns = {coordinate(k): (("optimizer", "trial"), self._column(k)) for k in self.searched}
        dataset = gather(self.runs(), coords).assign_coords({**columns, "round": ("trial", rounds)})
        return dataset.assign_attrs(searched=" ".join(self.searched))

    def choices(self, table: xr.Dataset) -> dict[str, Sequence[Any]]:
        places, edges = map(self.place, self.trials), map(listed, map(self.edges, self.trials))
        return {**super().choices(table), "chosen_trial": list(places), "edges": list(edges)}
