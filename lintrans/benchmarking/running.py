"""Runs the benchmark on one optimizer."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from lintrans import _checks, studies
from lintrans._progress import progress_bar
from lintrans.benchmarking import protocol, wording
from lintrans.benchmarking.entry import Entry, fit, offer
from lintrans.benchmarking.result import Benchmark
from lintrans.benchmarking.search import search
from lintrans.benchmarking.standing import Standing
from lintrans.optimizers import OptimizerFactory
from lintrans.sweeps import Comparison, compare, plumbing
from lintrans.sweeps.plumbing import check_writable
from lintrans.sweeps.space import STEP, Space


def _name(optimizer: Any, given: Any, taken: list[str]) -> str:
    if given is None:
        inner = optimizer.func if isinstance(optimizer, partial) else optimizer
        given = getattr(inner, "__name__", type(inner).__name__).replace("<lambda>", "Yours")
    if not isinstance(given, str):
        raise TypeError(f"name must be text, not {given!r}")
    if not (name := " ".join(given.split())) or not name.isprintable():
        raise ValueError(f"name must be some printable text, not {given!r}")
    return f"{name} (yours)" if name.casefold() in map(str.casefold, taken) else name


def _folder(out: Any) -> Path:
    if not isinstance(out, str | os.PathLike):
        raise TypeError(f"out must be the path of a folder, not {out!r}")
    folder = Path(out).expanduser()
    check_writable(folder, "out")
    return folder


def _arguments(entry: Entry, task: protocol.Task, trials: int | None) -> dict[str, Any]:
    arguments = entry.arguments(task)
    settings = Space("space", entry.space).size
    return arguments | {"trials": min(trials or arguments["trials"], settings)}


def _run_count(arguments: Mapping[str, Any]) -> int:
    return arguments["trials"] * len(arguments["tuning_seeds"]) + len(arguments["seeds"])


@contextmanager
def _one_bar(runs: int, show: bool) -> Iterator[Any]:
    with progress_bar(runs, "", "run", show) as bar:
        token = plumbing.shared_bar.set(bar)
        try:
            yield bar
        finally:
            plumbing.shared_bar.reset(token)


def benchmark(
    optimizer: OptimizerFactory,
    *,
    name: str | None = None,
    space: Mapping[str, Any] | None = None,
    trials: int | None = None,
    create_graph: bool = False,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Benchmark:
    """Tune an optimizer as the stored baselines were tuned, and place it among them.

    .. code-block:: python

        result = lt.benchmark(torch.optim.Adamax, out="results")
        print(result)  # its place, and how far to trust it
        result.place, result.speed_up, result.ties

    The tasks, the recipe and the seeds are fixed. For your own, use :func:`compare`.

    Args:
        optimizer: A class or function taking ``(params, lr)``.
        name: What the report calls it; by default, its own name. If a baseline has that name,
            "(yours)" is added.
        space: What to tune, as one of :func:`compare`'s ``spaces``, such as
            ``{"lr": (1e-5, 1e-2), "beta": [0.9, 0.99]}``. It adds to the default space, or
            replaces its entries. That holds the learning rate, and the first of ``betas`` or a
            ``momentum`` that is on by default. A second beta above 0.99 becomes the baselines'
            0.95. Of the training options, ``clip`` and ``schedule`` may be set. Unless you give
            ``lr``, a search that ends at the edge of its range is repeated further out.
        trials: How many settings to try on each task; by default, as many as each baseline had.
        create_graph: Give the optimizer gradients that can be differentiated again. One that
            raises an exception without them gets them anyway.
        out: A folder for ``report.html``, ``table.csv`` and the finished runs. The same call
            then does only what is missing.
        workers: Number of processes; by default, all cores.
        progress: Show a bar once the work has taken two seconds.

    Returns:
        A :class:`Benchmark`. It says if the budget or the recipe was not the baselines'.

    Raises:
        ValueError, TypeError: If an argument is bad, or the optimizer fails or diverges in its
            first steps at every learning rate. Both are found before any long work.
        SweepError: If every trial raises an exception later on.
    """
    stored = studies.load("leaderboard")
    name = _name(optimizer, name, stored["runs"]["optimizer"].values.tolist())
    if not isinstance(given := {} if space is None else space, Mapping):
        raise TypeError(
            f'space must map names to ranges, as in {{"lr": (0.001, 1)}}, not {space!r}'
        )
    if trials is not None:
        trials = _checks.integer("trials", trials)
    folder = None if out is None else _folder(out)
    tasks, offered = protocol.TASKS, offer(optimizer, given, create_graph)
    entries = {title: fit(name, offered, task, workers) for title, task in tasks.items()}
    arguments = {title: _arguments(entries[title], tasks[title], trials) for title in tasks}

    def run(title: str, space: Mapping[str, Any]) -> Comparison:
        bar.set_description(title, refresh=False)
        bar.total += _run_count(arguments[title]) * (space is not entries[title].space)
        return compare(
            tasks[title].problem,
            {name: entries[title].optimizer},
            spaces={name: space},
            store=folder and folder / "runs",
            workers=workers,
            progress=False,
            **arguments[title],
        )

    searches = {}
    with _one_bar(sum(map(_run_count, arguments.values())), progress) as bar:
        for title, entry in entries.items():
            is_range = isinstance(entry.space.get("lr"), tuple) and not {"lr", STEP} & set(given)
            # With fewer trials, the outermost often wins though the best lies inside.
            is_thorough = arguments[title]["trials"] >= tasks[title].arguments["trials"]
            searches[title] = search(partial(run, title), entry.space, is_range and is_thorough)

    comparisons = {title: found.comparison for title, found in searches.items()}
    standing = Standing.with_newcomer(stored, protocol.tables(comparisons))
    budget = wording.budget(searches, protocol.default_space(optimizer), given)
    result = Benchmark(name, comparisons, budget, wording.notes(entries, searches), standing)
    if folder is not None:
        result.save(folder)
    return result
