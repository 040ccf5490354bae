"""The joint search: each optimizer has its own space, and all have the same number of trials."""

import dataclasses
import itertools
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from lintrans import _checks
from lintrans.sweeps import proposals
from lintrans.sweeps.design import Design, label
from lintrans.sweeps.grid import gather, sweep_error
from lintrans.sweeps.plumbing import CHECK, Executor, Failure, Job, Measure
from lintrans.sweeps.space import STEP, Space
from lintrans.sweeps.tuning import rank, run_trials

PROBE_STEPS = 20


@dataclasses.dataclass
class Trial:
    point: np.ndarray
    settings: dict[str, Any]
    round: int
    runs: list[xr.Dataset]  # one for each tuning seed

    @property
    def rank(self) -> tuple[int, float]:
        return rank(np.array([float(run["score"]) for run in self.runs]))


def _shortened(job: Job) -> Job:
    recipe = dataclasses.replace(job.recipe, steps=min(PROBE_STEPS, job.recipe.steps))
    return dataclasses.replace(job, recipe=recipe, eval_samples=1)


def _checked_spaces(spaces: Any, names: list[str], trials: int) -> dict[str, Space]:
    if not isinstance(spaces, Mapping):
        raise TypeError('spaces must map names to spaces, as in {"Adam": {"lr": (0.001, 1)}}')
    for name in spaces:
        _checks.choice("a name in spaces", name, names)
    if missing := [name for name in names if name not in spaces]:
        raise ValueError(f"spaces has no space for {', '.join(missing)}")
    checked = {name: Space(f"spaces[{name!r}]", spaces[name]) for name in names}
    for name, space in checked.items():
        if space.size < trials:
            raise ValueError(
                f"spaces[{name!r}] holds {space.size} settings, too few for trials={trials}. "
                "A range is a tuple, (low, high); a list holds choices"
            )
    return checked


class JointSearch:
    def __init__(
        self,
        design: Design,
        execute: Executor,
        seeds: list[int],
        criterion: str,
        spaces: Any,
        trials: int,
        search_seed: int,
    ) -> None:
        self.design, self.execute, self.seeds, self.criterion = design, execute, seeds, criterion
        self.count = _checks.integer("trials", trials)
        self.search_seed = _checks.integer("search_seed", search_seed, minimum=0)
        self.spaces = _checked_spaces(spaces, design.names, self.count)
        self.trials: dict[str, list[Trial]] = {name: [] for name in design.names}
        self.failures: dict[str, list[Failure]] = {name: [] for name in design.names}
        keys = (key for space in self.spaces.values() for key in space.dimensions)
        self.searched = list(dict.fromkeys(["lr", *keys]))
        for name, space in self.spaces.items():  # refuse a bad value before any long work
            for settings in space.extremes():
                self._job(design, name, settings, seeds[0])

    def _job(
        self,
        design: Design,
        name: str,
        settings: Mapping[str, Any],
        seed: int,
        measure: Measure | None = None,
    ) -> Job:
        others = {key: value for key, value in settings.items() if key not in ("lr", STEP)}
        return design.single(name, others).job(
            name, settings["lr"], (0,) * len(others), seed, measure
        )

    def search(self) -> None:
        for number, size in enumerate(proposals.round_sizes(self.count)):
            new = {name: self._propose(name, number, size) for name in self.spaces}
            cases = [(n, trial, seed) for n in new for trial in new[n] for seed in self.seeds]
            jobs = [self._job(self.design, n, trial.settings, seed) for n, trial, seed in cases]
            runs = run_trials(self.execute, jobs, self.criterion, self.failures)
            for (_, trial, _), run in zip(cases, runs, strict=True):
                trial.runs.append(run)
            for name, trials in self.trials.items():
                trials += new[name]
                if len(self.failures[name]) == len(trials) * len(self.seeds):
                    raise sweep_error(self.failures[name], len(jobs), None)

    def _propose(self, name: str, number: int, size: int) -> list[Trial]:
        """An optimizer's trials depend neither on its name nor on the other optimizers."""
        space, rng = self.spaces[name], np.random.default_rng([self.search_seed, number])
        ranked = sorted(self.trials[name], key=lambda trial: trial.rank)
        near: Iterable[np.ndarray] = ()
        if ranked and ranked[0].rank[1] < math.inf:
            near = proposals.around(np.array([trial.point for trial in ranked]), space, rng)
        tried, new = {space.identity(trial.point) for trial in ranked}, []
        for point in itertools.chain(near, proposals.evenly(space, rng)):
            if (identity := space.identity(point)) not in tried:
                tried.add(identity)
                new.append(Trial(space.centred(point), space.at(point), number, []))
            if len(new) == size:
                break
        return new

    def _place(self, name: str) -> int:
        ranks = [trial.rank for trial in self.trials[name]]
        return ranks.index(min(ranks))

    def _best(self, name: str) -> Trial:
        return self.trials[name][self._place(name)]

    def chosen(self, name: str) -> dict[str, Any]:
        settings = self._best(name).settings
        return {key: settings[key] for key in self.searched if key in settings and key != STEP}

    def reported_job(self, design: Design, name: str, seed: int, measure: Measure | None) -> Job:
        return self._job(design, name, self.chosen(name), seed, measure)

    def _edges(self, name: str) -> str:
        edges = self.spaces[name].edges(self._best(name).point)
        return ", ".join(f"{key} {edge}" for key, edge in edges.items())

    def _column(self, key: str) -> np.ndarray:
        """Over optimizer and trial: numbers if all are numbers, and otherwise text."""
        rows = [[trial.settings for trial in trials] for trials in self.trials.values()]
        values = [found[key] for row in rows for found in row if key in found]
        if all(isinstance(v, numbers.Real) and not isinstance(v, bool) for v in values):
            return np.array([[found.get(key, np.nan) for found in row] for row in rows], float)
        return np.array([[label(found.get(key, "")) for found in row] for row in rows])

    def choices(self) -> dict[str, list[Any]]:
        """The coordinates that say what each optimizer's reported runs used."""
        places = [self._place(name) for name in self.trials]
        columns = {
            key: list(self._column(key)[range(len(places)), places]) for key in self.searched
        }
        return {**columns, "chosen_trial": places, "edges": list(map(self._edges, self.trials))}

    def to_dataset(self) -> xr.Dataset:
        runs = [run for trials in self.trials.values() for trial in trials for run in trial.runs]
        coords = {"optimizer": self.design.names, "trial": range(self.count), "seed": self.seeds}
        rounds = [trial.round for trial in self.trials[self.design.names[0]]]
        columns = {key: (("optimizer", "trial"), self._column(key)) for key in self.searched}
        dataset = gather(runs, coords).assign_coords({**columns, "round": ("trial", rounds)})
        return dataset.assign_attrs(searched=" ".join(self.searched))

    def _changes_nothing(self, name: str, key: str) -> bool:
        """Whether other values leave the best trial's losses as they were, to the last digit.

        A few steps show that most settings matter, so few need a run of full length.
        """
        best, seed = self._best(name), self.seeds[0]
        chosen, space = self.chosen(name), self.spaces[name]
        variants = [chosen, *({**chosen, key: other} for other in space.others(key, best.point))]
        jobs = [self._job(self.design, name, settings, seed) for settings in variants]
        for probes in ([_shortened(job) for job in jobs], jobs):
            runs = self.execute(probes, CHECK)
            losses = [run["loss"] for run in runs if isinstance(run, xr.Dataset)]
            if len(losses) < len(runs) or not all(map(losses[0].equals, losses)):
                return False
        return True

    def notes(self, name: str) -> list[str]:
        best, notes = self._best(name), []
        if best.rank[1] == math.inf:
            return [f"Every trial of {name} diverged."]
        if edges := self._edges(name):
            notes.append(f"{name}'s best trial is at the edge of its space: {edges}.")
        is_clipped = any(run["clipped_share"] > 0 for run in best.runs)
        for key in self.spaces[name].free:
            if key == "clip" and best.settings[key] is not None and not is_clipped:
                notes.append(f"{name}'s chosen clip changes nothing: no gradient reached it.")
            elif key != STEP and self._changes_nothing(name, key):
                notes.append(f"{name}'s {key} changes nothing: other values give the same run.")
        return notes
