"""Runs the benchmark on one optimizer."""

import os
from collections.abc import Mapping
from functools import partial

import xarray as xr

from lintrans import _checks, studies
from lintrans._progress import progress_bar
from lintrans.benchmarking import protocol, wording
from lintrans.benchmarking.entry import fit, offer
from lintrans.benchmarking.moving import Moving
from lintrans.benchmarking.result import FILES, Benchmark
from lintrans.benchmarking.standing import Standing
from lintrans.optimizers import OptimizerFactory
from lintrans.sweeps.plumbing import Executor, shared_bar
from lintrans.sweeps.reporting.folder import claim
from lintrans.sweeps.search import STEP
from lintrans.sweeps.space import Ranges, Space
from lintrans.sweeps.winners import tune_and_run


def _name(optimizer: OptimizerFactory, given: str | None, taken: list[str]) -> str:
    if given is None:
        inner = optimizer.func if isinstance(optimizer, partial) else optimizer
        given = getattr(inner, "__name__", type(inner).__name__).replace("<lambda>", "Yours")
    if not isinstance(given, str):
        raise TypeError(f"name must be text, not {given!r}")
    if not (name := " ".join(given.split())) or not name.isprintable():
        raise ValueError(f"name must be some printable text, not {given!r}")
    return f"{name} (yours)" if name.casefold() in map(str.casefold, taken) else name


def benchmark(
    optimizer: OptimizerFactory,
    *,
    name: str | None = None,
    space: Ranges | None = None,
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
            ``momentum`` that is on by default. A later beta above 0.99 becomes the baselines'.
            Of the training options, ``clip`` and ``schedule`` may be set. Unless you give
            ``lr``, a search that ends at the edge of its range is repeated further out.
        trials: How many settings to try on each task; by default, as many as each baseline had.
        create_graph: Give the optimizer gradients that can be differentiated again. One that
            fails for want of them gets them anyway.
        out: A folder for ``report.html``, ``table.csv`` and the finished runs. The same call
            then does only what is missing. A file of your own there is never replaced.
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
    folder = None if out is None else claim(out, FILES)
    entries = {
        title: fit(offer(name, optimizer, task, given, create_graph), workers)
        for title, task in protocol.TASKS.items()
    }

    def expect(runs: int) -> None:
        bar.total += runs

    searches, comparisons, planned = {}, {}, 0
    for title, entry in entries.items():
        fixed = entry.task.arguments
        count = min(trials or fixed["trials"], Space("space", entry.space).size)
        is_range = isinstance(entry.space.get("lr"), tuple) and not {"lr", STEP} & set(given)
        # With fewer trials, the outermost often wins though the best lies inside.
        may_move = is_range and count >= fixed["trials"]
        each = count * len(fixed["tuning_seeds"])
        on_move = partial(expect, each) if may_move else None
        searches[title] = Moving(entry.design(), entry.space, count, on_move)
        planned += each + len(fixed["seeds"])
    with progress_bar(planned, "", "run", progress) as bar:
        token = shared_bar.set(bar)
        try:
            for title, strategy in searches.items():
                bar.set_description(title, refresh=False)
                fixed = entries[title].task.arguments
                execute = Executor(folder and folder / "runs", workers, progress=False)
                seeds = list(fixed["tuning_seeds"]), list(fixed["seeds"])
                comparisons[title] = tune_and_run(strategy, execute, fixed["criterion"], *seeds)
        finally:
            shared_bar.reset(token)

    runs, tuning = (
        xr.concat([stored[key][list(table)], table], "optimizer", join="outer")
        for key, table in protocol.tables(comparisons).items()
    )
    budget = wording.budget(searches, protocol.default_space(optimizer), given)
    notes = wording.by_task({t: [*entries[t].notes, *comparisons[t].notes] for t in entries})
    result = Benchmark(
        name, comparisons, budget, notes, Standing(runs, tuning, stored["agreement"])
    )
    if folder is not None:
        result.save(folder)
    return result
