"""Optimizer x rate x seed, gathered into one Dataset."""

import itertools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import xarray as xr

from lintrans import _checks
from lintrans.optimizers import OptimizerFactory
from lintrans.problems import Problem
from lintrans.sweeps.design import Design, check_rates, check_seeds
from lintrans.sweeps.plumbing import Executor, Failure, Measure


class SweepError(RuntimeError):
    """Some runs raised an exception. All the others were finished, and stored if asked.

    Attributes:
        partial: The sweep's Dataset, with NaN for what failed; None if no run finished training.
    """

    def __init__(self, message: str, partial: xr.Dataset | None = None) -> None:
        super().__init__(message)
        self.partial = partial


def sweep_error(failures: list[Failure], total: int, partial: xr.Dataset | None) -> SweepError:
    first = failures[0]
    summary = f"{len(failures)} of {total} runs failed"
    error = SweepError(f"{summary}. The run with {first.run} raised {first.cause}", partial)
    for failure in failures[1:10]:
        error.add_note(f"The run with {failure.run} raised {failure.cause}")
    error.add_note(first.traceback)
    return error


def gather(runs: Sequence[xr.Dataset], coords: Mapping[str, Sequence[Any]]) -> xr.Dataset:
    """Runs in row-major order over `coords`, as one Dataset."""
    stacked = xr.concat(
        runs, "run", data_vars="all", coords="minimal", compat="override", join="outer"
    )
    shape = [len(values) for values in coords.values()]
    variables = {}
    for name, array in stacked.data_vars.items():
        array = array.transpose("run", ...)
        values = array.values.reshape(*shape, *array.shape[1:])
        variables[name] = ((*coords, *array.dims[1:]), values, array.attrs)
    forms = sorted({run.attrs["form"] for run in runs if "form" in run.attrs})
    return xr.Dataset(variables, {**coords, **stacked.coords}, {"form": ", ".join(forms)})


def check_measure(measure: Any) -> None:
    if measure is not None and not callable(measure):
        raise TypeError(f"measure must be a function of (problem, run), not {measure!r}")


def sweep(
    problem: Problem,
    optimizers: Mapping[str, OptimizerFactory],
    lrs: Iterable[float] | Mapping[str, float],
    seeds: Iterable[int] = range(6),
    *,
    axes: Mapping[str, Iterable[Any]] | None = None,
    eval_samples: int = 20_000,
    measure: Measure | None = None,
    store: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    progress: bool = True,
    **options: Any,
) -> xr.Dataset:
    """Train every optimizer at every learning rate and seed, on all cores.

    .. code-block:: python

        optimizers = {"SGD": lt.sgd, "Adam": lt.adam}
        grid = lt.sweep(lt.Regression(), optimizers, [0.01, 0.1], steps=500)
        grid["typical_loss"].median("seed")

    A run's numbers depend neither on the number of workers nor on the rest of the sweep.

    Args:
        problem: Any :class:`Problem`.
        optimizers: Optimizers by name.
        lrs: Learning rates; or one for each optimizer, by name, and then no ``lr`` dimension.
        seeds: Each fixes the initial weights, the batches and the held-out examples.
        axes: More dimensions, such as ``{"batch_size": [10, 100]}``. A name may be an option of
            :func:`train`, a field of a dataclass problem, or a keyword of the optimizers.
        eval_samples: Held-out examples that score each run.
        measure: A function of ``(problem, run)``, called after each run, that returns a Dataset
            or a dict of numbers to add to the result.
        store: A folder that keeps each finished run. The same call then does only what is missing.
        workers: Number of processes. By default, all that joblib's active back end has.
        progress: Show a bar once the sweep has taken two seconds.
        **options: Options of :func:`train`, such as ``steps`` and ``snapshots``.

    Returns:
        A Dataset over ``optimizer``, ``lr``, any axes and ``seed``. ``loss`` and ``grad_norm`` are
        also over ``step``, and infinite from the step ``diverged_at`` on; that is NaN for a run
        that finished. ``skipped`` counts steps. ``mean_loss``, ``typical_loss`` (the median) and
        ``worst_share`` score the final weights: infinite, infinite and 1 for a diverged run. A run
        whose final ``mean_loss`` is infinite has diverged too, at ``steps``; under
        ``nonfinite="skip"``, only if its ``typical_loss`` is. With snapshots, ``mean_loss_at`` and
        so on are over ``snapshot``. ``attrs["form"]`` names each ``run.form`` that ran.

    Raises:
        SweepError: If a run raised an exception, exited or killed its worker, once
            the others have finished.
    """
    design = Design(problem, optimizers, axes, eval_samples, options)
    execute = Executor(store, workers, progress)
    check_measure(measure)
    coords: dict[str, Sequence[Any]] = {"optimizer": design.names}
    if isinstance(lrs, Mapping):
        if missing := [name for name in design.names if name not in lrs]:
            raise ValueError(f"lrs has no rate for {', '.join(missing)}")
        pairs = [(name, _checks.number(f"lrs[{name!r}]", lrs[name])) for name in design.names]
    else:
        coords["lr"] = check_rates(lrs)
        pairs = list(itertools.product(design.names, coords["lr"]))
    coords |= {**design.coords, "seed": check_seeds("seeds", seeds)}
    design.check_fits(math.prod(map(len, coords.values())))

    cases = itertools.product(pairs, design.points, coords["seed"])
    jobs = [design.job(name, lr, point, seed, measure) for (name, lr), point, seed in cases]
    outcomes = execute(jobs, "sweep")
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    kept = [run.unmeasured if isinstance(run, Failure) else run for run in outcomes]
    if all(run is None for run in kept):
        raise sweep_error(failures, len(jobs), None)
    grid = gather([xr.Dataset() if run is None else run for run in kept], coords)
    if "lr" not in coords:
        grid = grid.assign_coords(lr=("optimizer", [lr for _, lr in pairs]))
    if failures:
        raise sweep_error(failures, len(jobs), grid)
    return grid
