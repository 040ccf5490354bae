"""Run studies whole at toy size, and compare their tables with recorded ones.

A difference means that the code under a study has changed, so its shipped results may be stale.
Remake them with `lintrans reproduce`, or make sure that they stand, and then pass --record.
"""

import argparse
import copy
import dataclasses
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import xarray as xr

from lintrans import studies
from lintrans.studies import running
from lintrans.studies.definition import Computation, Experiment
from lintrans.sweeps import compare, plumbing
from tools.notebooks import ROOT

RECORDED = ROOT / "tests" / "data" / "guards"
LIMITS = {"steps": 8, "batch_size": 64, "eval_samples": 64}  # too few steps for chaos to set in
TRIALS = 2
TOLERANCE = 0.005  # of a value; another processor moves one by far less
ROUND_OFF = 1e-9


def _first(values: Any, count: int) -> Any:
    if isinstance(values, Mapping):
        return {name: _first(each, count) for name, each in values.items()}
    return list(values)[:count]


def shrunk(experiment: Experiment | Computation) -> Experiment | Computation:
    """The same call with few steps, seeds, trials and examples."""
    if isinstance(experiment, Computation):
        return experiment
    small = copy.copy(experiment)
    small.arguments = arguments = dict(experiment.arguments)
    for name, limit in LIMITS.items():
        if name not in (arguments.get("axes") or {}):
            arguments[name] = min(arguments.get(name, limit), limit)
    arguments["seeds"] = _first(arguments.get("seeds", range(2)), 2)
    if "snapshots" in arguments:
        arguments["snapshots"] = sorted(
            {min(t, arguments["steps"]) for t in arguments["snapshots"]}
        )
    if experiment.function is compare:
        arguments["tuning_seeds"] = _first(arguments.get("tuning_seeds", [1000]), 1)
        if "spaces" in arguments:
            arguments["trials"] = TRIALS
        else:
            arguments.update(lrs=_first(arguments["lrs"], TRIALS), refine=0, widen=0)
    return small


def toy_tables(name: str) -> dict[str, xr.Dataset]:
    """What `shrunk` cannot reach, a module of the studies lists in `TOY`: its constants, small."""
    study = studies.definition_of(name)
    toy = dataclasses.replace(
        study, experiments=lambda: {k: shrunk(each) for k, each in study.experiments().items()}
    )
    with ExitStack() as stack:
        for path, module in list(sys.modules.items()):
            if path.startswith(f"{studies.__name__}.") and "TOY" in vars(module):
                stack.enter_context(mock.patch.multiple(module, **module.TOY))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        running.run(toy, folder / name, None, workers=1, progress=False)
        return studies.load(name, folder)


def recorded_tables(name: str) -> dict[str, xr.Dataset]:
    return {path.stem: plumbing.read_table(path) for path in sorted((RECORDED / name).glob("*.nc"))}


def _difference(ours: xr.Variable, recorded: xr.Variable) -> str | None:
    if dict(ours.sizes) != dict(recorded.sizes):
        return f"is over {dict(ours.sizes)}, not {dict(recorded.sizes)}"
    new, old = ours.transpose(*recorded.dims).values, recorded.values
    if "f" in (new.dtype.kind, old.dtype.kind):
        same = np.isclose(new, old, TOLERANCE, ROUND_OFF, equal_nan=True)
    else:
        same = np.asarray(new == old)
    if same.all():
        return None
    return f"differs in {(~same).sum()} of {same.size}: {new[~same][0]}, not {old[~same][0]}"


def faults(ours: Mapping[str, xr.Dataset], recorded: Mapping[str, xr.Dataset]) -> Iterator[str]:
    """Every recorded value must come again. A variable that is new makes nothing stale."""
    for name in sorted({*ours} ^ {*recorded}):
        yield f"the table {name} is {'not recorded' if name in ours else 'no longer made'}"
    for name in sorted({*ours} & {*recorded}):
        for key, variable in recorded[name].variables.items():
            if key not in ours[name].variables:
                yield f"{name}: {key} is no longer made"
            elif difference := _difference(ours[name].variables[key], variable):
                yield f"{name}: {key} {difference}"


def record(name: str, tables: Mapping[str, xr.Dataset]) -> None:
    shutil.rmtree(RECORDED / name, ignore_errors=True)
    (RECORDED / name).mkdir(parents=True)
    for table, values in tables.items():
        plumbing.write_table(RECORDED / name / f"{table}.nc", values)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.guards", description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help="default: all")
    parser.add_argument("--record", action="store_true", help="keep today's values as the record")
    arguments, failed = parser.parse_args(), False
    if unknown := set(arguments.studies) - set(studies.names()):
        parser.error(f"no study is called {min(unknown)}: choose from {', '.join(studies.names())}")
    for name in arguments.studies or studies.names():
        started = time.process_time()
        tables = toy_tables(name)
        found = list(faults(tables, recorded_tables(name)))
        if arguments.record:
            record(name, tables)
        outcome = "recorded" if arguments.record else "DIFFERS" if found else "agrees"
        seconds = time.process_time() - started
        print(f"{name}: {outcome} ({seconds:.1f} CPU seconds)", *found, sep="\n  ", flush=True)
        failed |= bool(found) and not arguments.record
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
