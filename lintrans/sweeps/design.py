"""The checked arguments that `sweep` and `compare` share, and the jobs that follow from them."""

import dataclasses
import inspect
import itertools
import math
import numbers
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from lintrans import _checks
from lintrans.optimizers import OptimizerFactory
from lintrans.problems import Problem, check_problem
from lintrans.sweeps.plumbing import Job, Measure, describe
from lintrans.training.loop import check_run
from lintrans.training.recipe import Recipe

TRAINING_OPTIONS = [field.name for field in dataclasses.fields(Recipe)]
RUN_BYTES, STEP_BYTES = 10_000, 40  # of memory, until the runs are gathered
Point = tuple[int, ...]  # a position on each axis


def check_seeds(name: str, seeds: Iterable[int]) -> list[int]:
    checked = [_checks.integer(name, seed, minimum=0) for seed in _checks.distinct(name, seeds)]
    if max(checked) >= 2**31:
        raise ValueError(f"{name} must be below 2**31, not {max(checked)}")
    return checked


def check_rates(rates: Iterable[float]) -> list[float]:
    return [_checks.number("lrs", rate) for rate in _checks.distinct("lrs", rates)]


def check_axis(name: str, values: Any) -> list[Any]:
    if isinstance(values, list | tuple):  # it may hold arrays, which cannot be compared as they are
        _checks.distinct(name, [getattr(v, "tolist", lambda v=v: v)() for v in values])
        return list(values)
    return _checks.distinct(name, values)


def label(value: Any) -> str:
    return str(value if isinstance(value, tuple) else describe(value))


def _labels(values: list[Any]) -> list[Any]:
    """Numbers stay numbers; an axis that holds anything else is labelled with text."""
    if all(isinstance(value, numbers.Real) for value in values):
        return describe(values)
    texts = list(map(label, values))
    unique = len(set(texts)) == len(texts)
    return texts if unique else [f"{index}: {text}" for index, text in enumerate(texts)]


def _check_count(runs: int, source: str) -> None:
    if runs > (most := _checks.LIMITS["runs"]):
        raise ValueError(f"{source} is too large: it makes {runs:,} runs, and {most:,} is the most")


class Variant(NamedTuple):
    problem: Problem
    recipe: Recipe
    optimizers: dict[str, OptimizerFactory]


class Design:
    def __init__(
        self,
        problem: Problem,
        optimizers: Mapping[str, OptimizerFactory],
        axes: Mapping[str, Iterable[Any]] | None,
        eval_samples: int,
        options: Mapping[str, Any],
        source: str = "axes",  # the argument that an error names
    ) -> None:
        check_problem(problem)
        if not isinstance(optimizers, Mapping) or not all(isinstance(n, str) for n in optimizers):
            raise TypeError('optimizers must map names to optimizers, as in {"Adam": lt.adam}')
        if not optimizers:
            raise ValueError("optimizers is empty")
        for name in options:
            try:
                _checks.choice("a training option", name, TRAINING_OPTIONS)
            except ValueError as error:
                raise TypeError(str(error)) from None
        if not isinstance(axes or {}, Mapping):
            raise TypeError('axes must map names to values, as in {"batch_size": [10, 100]}')

        self.problem, self.optimizers, self.source = problem, optimizers, source
        self.names = list(optimizers)
        self.eval_samples = _checks.integer("eval_samples", eval_samples)
        self.axes = {name: check_axis(f"axes[{name!r}]", v) for name, v in (axes or {}).items()}
        for name in self.axes:
            if name in (*options, "optimizer", "lr", "seed", "snapshots"):
                raise ValueError(f"{name} cannot be in {source}: it is already an argument")
        self.coords = {name: _labels(values) for name, values in self.axes.items()}
        sizes = [len(values) for values in self.axes.values()]
        _check_count(math.prod(sizes), source)
        self.points: list[Point] = list(itertools.product(*map(range, sizes)))
        self.options = dict(options)
        if "snapshots" in options:  # it may be an iterator, and is read once for each point
            self.options["snapshots"] = _checks.listed("snapshots", options["snapshots"])

        is_dataclass = dataclasses.is_dataclass(problem)
        fields = dataclasses.fields(problem) if is_dataclass else ()  # type: ignore[arg-type]
        known = [field.name for field in fields if field.name not in TRAINING_OPTIONS]
        self.problem_axes = [name for name in self.axes if name in known]
        self._problems: dict[Point, Any] = {(): problem}
        self._variants: dict[Point, Variant] = {}
        self._variant(self.points[0])  # the others are checked as their jobs are made

    def _variant(self, point: Point) -> Variant:
        """An axis goes to the training options, else to the problem, else to the optimizers."""
        if point in self._variants:
            return self._variants[point]
        position = dict(zip(self.axes, point, strict=True))
        values = {name: self.axes[name][index] for name, index in position.items()}
        training = {name: values.pop(name) for name in TRAINING_OPTIONS if name in values}
        changes = {name: values.pop(name) for name in self.problem_axes}
        key = tuple(position[name] for name in changes)
        if key not in self._problems:  # one object for all its runs, so that they share batches
            self._problems[key] = dataclasses.replace(self._problems[()], **changes)
        variant = Variant(self._problems[key], Recipe(**self.options, **training), {})
        for name, optimizer in self.optimizers.items():
            check_run(variant.problem, optimizer, 1.0, 0, variant.recipe)
            for keyword, value in values.items():
                try:
                    inspect.signature(optimizer).bind_partial(**{keyword: value})
                except TypeError:
                    raise ValueError(
                        f"{self.source} has {keyword}, but that is not a training option, a "
                        f"field of the problem or an argument of the optimizer {name!r}"
                    ) from None
            variant.optimizers[name] = partial(optimizer, **values) if values else optimizer
        return self._variants.setdefault(point, variant)

    def check_same_task(self) -> None:
        if fixed := [*self.problem_axes, *({"steps"} & set(self.axes))]:
            raise ValueError(
                f"{self.source} cannot hold {fixed[0]}: tuning it would change the task"
            )

    def single(self, name: str, settings: Mapping[str, Any]) -> "Design":
        """The design of one optimizer at one value of each setting, on the same problem object."""
        optimizers, axes = {name: self.optimizers[name]}, {k: [v] for k, v in settings.items()}
        source = f"spaces[{name!r}]"
        design = Design(self.problem, optimizers, axes, self.eval_samples, self.options, source)
        design.check_same_task()
        return design

    def job(
        self, name: str, lr: float, point: Point, seed: int, measure: Measure | None = None
    ) -> Job:
        problem, recipe, optimizers = self._variant(point)
        labels = {axis: self.coords[axis][i] for axis, i in zip(self.axes, point, strict=True)}
        labels = {"optimizer": name, **labels}
        return Job(problem, optimizers[name], lr, seed, recipe, self.eval_samples, measure, labels)

    def check_fits(self, runs: int) -> None:
        _check_count(runs, "the product of the optimizers, lrs or trials, axes and seeds")
        lengths = self.axes.get("steps", [self._variant(self.points[0]).recipe.steps])
        steps = max(_checks.integer("steps", length) for length in lengths)
        advice = "Use fewer steps, seeds, lrs, trials or axes."
        size = runs * (RUN_BYTES + steps * STEP_BYTES)
        _checks.fits_in_memory(f"a sweep of {runs:,} runs with steps={steps:,}", size, advice)
