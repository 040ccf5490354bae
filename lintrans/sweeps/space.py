"""One optimizer's search space, as a map from the unit cube to settings."""

import math
import numbers
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lintrans import _checks
from lintrans.sweeps.design import check_axis, label
from lintrans.sweeps.search import STEP, Edge, Settings
from lintrans.sweeps.tuning import rounded

Ranges = Mapping[str, tuple[float, float] | list[Any]]  # a space, as the user writes it
Point = Iterable[float]  # a place from 0 to 1 for each setting that is free
EDGE = 0.05  # the share of a range, at either end, that counts as its edge


@dataclass(frozen=True)
class LogRange:
    low: float
    high: float
    resolution = 0.04  # the least spread of later rounds, as a share of the range

    @property
    def size(self) -> int:
        """Values are rounded to three digits, so a very narrow range holds few."""
        return len({self.at(place) for place in np.linspace(0, 1, 1000).tolist()})

    def at(self, place: float) -> float:
        return min(max(rounded(self.low * (self.high / self.low) ** place), self.low), self.high)

    def centred(self, place: float) -> float:
        return place

    def edge(self, place: float) -> Edge | None:
        return "lowest" if place < EDGE else "highest" if place > 1 - EDGE else None

    def others(self, place: float) -> list[Any]:
        return [self.high if place < 0.5 else self.low]


@dataclass(frozen=True)
class Choice:
    values: list[Any]

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def resolution(self) -> float:
        return 0.4 / len(self.values)

    def _index(self, place: float) -> int:
        return min(math.floor(place * len(self.values)), len(self.values) - 1)

    def at(self, place: float) -> Any:
        return self.values[self._index(place)]

    def centred(self, place: float) -> float:
        return (self._index(place) + 0.5) / len(self.values)

    def edge(self, place: float) -> Edge | None:
        """Only three or more numbers have an inside and an edge."""
        if len(self.values) < 3 or not all(isinstance(v, numbers.Real) for v in self.values):
            return None
        ends: dict[float, Edge] = {min(self.values): "lowest", max(self.values): "highest"}
        return ends.get(self.at(place))

    def others(self, place: float) -> list[Any]:
        return [value for index, value in enumerate(self.values) if index != self._index(place)]


def _dimension(name: str, values: Any) -> LogRange | Choice:
    if isinstance(values, list):
        return Choice(check_axis(name, values))
    if not isinstance(values, tuple) or len(values) != 2:
        raise TypeError(
            f"{name} must be a range (low, high) or a list of choices, not {values!r}. "
            f"To fix it, write [{values!r}]"
        )
    low, high = (_checks.number(f"each end of the log range {name}", end) for end in values)
    if low >= high:
        raise ValueError(
            f"{name} is a range, so {low} must be below {high}. For one value, write [{values!r}]"
        )
    return LogRange(low, high)


def in_words(space: Ranges) -> str:
    def words(values: Any) -> str:
        if isinstance(values, tuple):
            return "from {:g} to {:g}".format(*values)
        return " or ".join(map(label, values))

    return "; ".join(f"{key} {words(values)}" for key, values in space.items())


class Space:
    def __init__(self, name: str, space: Ranges) -> None:
        """`name` is what an error calls the argument."""
        if not isinstance(space, Mapping) or not all(isinstance(key, str) for key in space):
            raise TypeError(f'{name} must map names to ranges, as in {{"lr": (0.001, 1)}}')
        if ("lr" in space) == (STEP in space):
            raise ValueError(f"{name} must hold either 'lr' or {STEP!r}")
        self.dimensions = {key: _dimension(f"{name}[{key!r}]", space[key]) for key in space}
        if STEP in space and "clip" not in space:
            raise ValueError(f"{name} holds {STEP!r}, so it must hold 'clip' too")
        for key in (STEP, "clip") if STEP in space else ("lr",):
            for value in space[key]:
                _checks.number(f"{name}[{key!r}]", value)
        self.free = {key: found for key, found in self.dimensions.items() if found.size > 1}
        self.size = math.prod(found.size for found in self.free.values())

    def _along(self, point: Point) -> Iterator[tuple[str, LogRange | Choice, float]]:
        return zip(self.free, self.free.values(), map(float, point), strict=True)

    def at(self, point: Point) -> Settings:
        settings = {key: found.at(0) for key, found in self.dimensions.items()}
        settings |= {key: found.at(place) for key, found, place in self._along(point)}
        if STEP in settings:
            settings["lr"] = rounded(settings[STEP] / settings["clip"])
        return settings

    def centred(self, point: Point) -> tuple[float, ...]:
        """The point with each choice moved to the middle of its cell."""
        return tuple(found.centred(place) for _, found, place in self._along(point))

    def identity(self, point: Point) -> tuple[float, ...]:
        """Equal for two centred points exactly when they give the same settings."""
        return tuple(x if isinstance(d, Choice) else d.at(x) for _, d, x in self._along(point))

    def edges(self, point: Point) -> dict[str, Edge]:
        return {key: edge for key, found, x in self._along(point) if (edge := found.edge(x))}

    def alternatives(self, point: Point) -> dict[str, list[Any]]:
        """Each setting's other choices, or the far end of its range."""
        return {key: found.others(place) for key, found, place in self._along(point)}

    def extremes(self) -> Iterator[Settings]:
        """Settings that between them hold every choice and both ends of every range."""
        corner = [0.0] * len(self.free)
        yield self.at(corner)
        for key, others in self.alternatives(corner).items():
            yield from ({**self.at(corner), key: other} for other in others)
