"""Makes a study's results, writes them down, and checks that they have not gone stale."""

import inspect
import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from lintrans.studies.definition import Computation, Experiment, Study, TunedIn
from lintrans.sweeps import Comparison, plumbing
from lintrans.sweeps.design import TRAINING_OPTIONS, Design
from lintrans.sweeps.plumbing import describe
from lintrans.training import train
from lintrans.training.recipe import Recipe

OPENING_STEPS = 4
RECORD = "record.json"


def settings(experiment: Experiment | Computation) -> dict[str, Any]:
    """Every argument that shapes the result, defaults included."""
    if isinstance(experiment, Computation):
        return describe({"function": experiment.function, **experiment.arguments})
    parameters = inspect.signature(experiment.function).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    defaults |= {name: getattr(Recipe, name) for name in TRAINING_OPTIONS}
    for incidental in ("store", "workers", "progress", "symptoms"):
        defaults.pop(incidental, None)
    call = {"problem": experiment.problem, "optimizers": dict(experiment.optimizers)}
    return describe({"function": experiment.function, **call, **defaults, **experiment.arguments})


def changed_settings(
    experiment: Experiment | Computation, recorded: Mapping[str, Any]
) -> list[str]:
    """The arguments that differ from a record's, but for new ones left at their defaults."""
    now = json.loads(json.dumps(settings(experiment)))
    names = {*recorded, *experiment.arguments}
    return sorted(name for name in names if now.get(name, ...) != recorded.get(name, ...))


def _openings(result: xr.Dataset | Comparison, experiment: Experiment) -> dict[str, Any]:
    """For each optimizer, the first losses of one of its runs, and which run that was."""
    runs = result.runs if isinstance(result, Comparison) else result
    first = runs["loss"].isel(dict.fromkeys(runs["loss"].dims[1:-1], 0))
    openings = {}
    for name in experiment.optimizers:
        run = first.sel(optimizer=name)
        openings[name] = {
            "lr": run["lr"].item(),
            "seed": run["seed"].item(),
            "axes": {axis: run[axis].item() for axis in experiment.arguments.get("axes", {})},
            "loss": [float(f"{loss:.7g}") for loss in run.values[:OPENING_STEPS]],
        }
        if isinstance(result, Comparison) and "spaces" in experiment.arguments:
            chosen = {key: value for key, value in result.chosen[name].items() if key != "lr"}
            openings[name]["chosen"] = describe(chosen)
    return openings


def rerun_opening(experiment: Experiment, name: str, opening: Mapping[str, Any]) -> np.ndarray:
    """The losses that today's code gives for a recorded opening."""
    options = {k: v for k, v in experiment.arguments.items() if k in TRAINING_OPTIONS}
    axes = experiment.arguments.get("axes")
    design = Design(experiment.problem, experiment.optimizers, axes, 1, options)
    point = tuple(design.coords[axis].index(label) for axis, label in opening["axes"].items())
    if chosen := opening.get("chosen"):
        space = experiment.arguments["spaces"][name]  # it holds the objects that a record describes
        values = {k: next((v for v in space[k] if describe(v) == x), x) for k, x in chosen.items()}
        design, point = design.single(name, values), (0,) * len(values)
    job = design.job(name, opening["lr"], point, opening["seed"])
    options = vars(job.recipe) | {"steps": len(opening["loss"]), "snapshots": ()}
    run = train(job.problem, job.optimizer, job.lr, seed=job.seed, **options)
    return run.history["loss"].values


def _carry_out(
    experiment: Experiment | Computation, earlier: Mapping[str, Any], **execution_options: Any
) -> tuple[Any, float]:
    """An experiment's result, and its CPU seconds in all processes."""
    arguments = dict(experiment.arguments)
    if isinstance(experiment, Computation):
        started = time.process_time()
        return experiment.function(**arguments), time.process_time() - started
    if isinstance(source := arguments.get("lrs"), TunedIn):
        arguments["lrs"] = earlier[source.experiment].rates
    seconds: list[float] = []
    token = plumbing.cpu_seconds.set(seconds)
    try:
        result = experiment.function(
            experiment.problem, experiment.optimizers, **arguments, **execution_options
        )
    finally:
        plumbing.cpu_seconds.reset(token)
    return result, sum(seconds)


def run(
    study: Study, folder: Path, runs: Path | None, workers: int | None = None, progress: bool = True
) -> None:
    """Write the study's tables and record to `folder`, keeping single runs in the store `runs`."""
    results: dict[str, Any] = {}
    records: dict[str, Any] = {}
    for name, experiment in study.experiments().items():
        result, seconds = _carry_out(
            experiment, results, store=runs, workers=workers, progress=progress
        )
        results[name] = result
        records[name] = {
            "settings": settings(experiment),
            "cpu_seconds": round(seconds, 1),
            "notes": result.notes if isinstance(result, Comparison) else [],
            "openings": _openings(result, experiment) if isinstance(experiment, Experiment) else {},
        }

    started = time.process_time()
    tables = study.summarise(results)
    total = time.process_time() - started + sum(r["cpu_seconds"] for r in records.values())
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        plumbing.write_table(folder / f"{name}.nc", table)
    if (folder / RECORD).exists():
        for name in set(json.loads((folder / RECORD).read_text("utf-8"))["tables"]) - set(tables):
            (folder / f"{name}.nc").unlink(missing_ok=True)
    record = {
        "format_version": plumbing.FORMAT_VERSION,
        "versions": plumbing.versions(),
        "cpu_seconds": round(total),
        "tables": list(tables),
        "experiments": records,
    }
    plumbing.write_atomically(folder / RECORD, json.dumps(record).encode() + b"\n")
