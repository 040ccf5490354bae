"""A search made again: on other seeds, on a shifted grid, and for shorter runs."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from lintrans import _checks
from lintrans._random import stream
from lintrans.optimizers import Schedule
from lintrans.training.recipe import Recipe


@dataclass(frozen=True)
class Repeat:
    """Search `number` of `count`. Number 0 is the one that the user's arguments describe."""

    number: int
    count: int

    def seed(self, given: int) -> int:
        return stream(given, f"search {self.number}").initial_seed() >> 1 if self.number else given

    def shifted(self, rates: Iterable[float]) -> list[float]:
        """Together the searches cover a grid's cell evenly, so no rate is lucky to lie on it."""
        grid = list(rates)
        cell = math.log(max(grid) / min(grid)) / max(1, len(grid) - 1)
        offset = (self.number / self.count + 0.5) % 1 - 0.5
        return [rate * math.exp(offset * cell) for rate in grid]


def check_lengths(
    lengths: Iterable[int], options: Mapping[str, Any], tuned: list[str]
) -> list[int]:
    """The shorter ones, in order. `tuned` names the settings that are searched."""
    steps, schedule = options.get("steps", Recipe.steps), options.get("schedule")
    shorter = sorted({_checks.integer("lengths", n) for n in _checks.listed("lengths", lengths)})
    if shorter and shorter[-1] > steps:
        raise ValueError(f"lengths must not pass steps={steps}, as {shorter[-1]} does")
    if shorter and ("schedule" in tuned or not isinstance(schedule, Schedule | None)):
        raise ValueError(
            "lengths needs one schedule that it can shorten: schedule=None or a Schedule, "
            "and none in axes or spaces"
        )
    return [length for length in shorter if length < steps]


def at_length(options: Mapping[str, Any], length: int) -> dict[str, Any]:
    """The training options of a run that is planned for `length` steps, without snapshots."""
    share, schedule = length / options.get("steps", Recipe.steps), options.get("schedule")
    shortened = {**options, "steps": length, "snapshots": ()}
    if isinstance(schedule, Schedule):
        steps = max(1, round(share * schedule.steps))
        warmup = min(round(share * schedule.warmup), steps - 1)
        shortened["schedule"] = replace(schedule, steps=steps, warmup=warmup)
    return shortened
