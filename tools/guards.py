"""Run studies whole at toy size, and compare their tables and arguments with recorded ones.

A difference means that a study, or the code under it, has changed, so its shipped results may be
stale. Remake them with `lintrans reproduce`, or make sure that they stand, and then pass --record.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from lintrans import studies
from lintrans.sweeps.plumbing import read_table, write_table
from tools.notebooks import ROOT
from tools.pages import script

Arguments = dict[str, dict[str, Any]]  # as the study asks for them, by experiment

RECORDED = ROOT / "tests" / "data" / "guards"
TOLERANCE = 0.005  # of a value; another processor moves one by far less
ROUND_OFF = 1e-9


def toy_run(name: str) -> tuple[studies.Tables, Arguments]:
    lab = studies.Lab(toy=True, workers=1, progress=False)
    with tempfile.TemporaryDirectory() as folder:
        lab.save(script(name).run(lab), Path(folder, name))
        tables, record = studies.load(name, folder), studies.record(name, folder)
    arguments = {label: each["settings"] for label, each in record["experiments"].items()}
    return tables, {"full size": record["sizes"], **arguments}


def recorded(name: str) -> tuple[studies.Tables, Arguments]:
    tables = {path.stem: read_table(path) for path in sorted((RECORDED / name).glob("*.nc"))}
    return tables, json.loads((RECORDED / name / "arguments.json").read_bytes()) if tables else {}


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


def table_faults(ours: studies.Tables, before: studies.Tables) -> Iterator[str]:
    """Every recorded value must come again. A variable that is new makes nothing stale."""
    for name in sorted({*ours} ^ {*before}):
        yield f"the table {name} is {'new' if name in ours else 'no longer made'}"
    for name in sorted({*ours} & {*before}):
        for key, variable in before[name].variables.items():
            if key not in ours[name].variables:
                yield f"{name}: {key} is no longer made"
            elif difference := _difference(ours[name].variables[key], variable):
                yield f"{name}: {key} {difference}"


def argument_faults(ours: Arguments, before: Arguments) -> Iterator[str]:
    """The tables cannot show a change in what toy size cuts short, such as the number of steps."""
    for label in sorted({*ours} ^ {*before}):
        yield f"the experiment {label!r} is {'new' if label in ours else 'no longer made'}"
    for label in sorted({*ours} & {*before}):
        for key, value in before[label].items():
            if ours[label].get(key) != value:
                yield f"{label}: {key} is {ours[label].get(key)}, not {value}"


def faults(name: str, tables: studies.Tables, arguments: Arguments) -> list[str]:
    old_tables, old_arguments = recorded(name)
    return [*table_faults(tables, old_tables), *argument_faults(arguments, old_arguments)]


def record(name: str, tables: studies.Tables, arguments: Arguments) -> None:
    shutil.rmtree(RECORDED / name, ignore_errors=True)
    (RECORDED / name).mkdir(parents=True)
    for table, values in tables.items():
        write_table(RECORDED / name / f"{table}.nc", values)
    (RECORDED / name / "arguments.json").write_bytes(json.dumps(arguments).encode() + b"\n")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.guards", description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help="default: all")
    parser.add_argument("--record", action="store_true", help="keep today's values as the record")
    arguments, failed = parser.parse_args(), False
    if unknown := set(arguments.studies) - set(studies.names()):
        parser.error(f"no study is called {min(unknown)}: choose from {', '.join(studies.names())}")
    for name in arguments.studies or studies.names():
        started = time.process_time()
        toy = toy_run(name)
        is_first = arguments.record and not (RECORDED / name).exists()
        found = [] if is_first else faults(name, *toy)
        if arguments.record:
            record(name, *toy)
        outcome = "recorded" if arguments.record else "DIFFERS" if found else "agrees"
        seconds = time.process_time() - started
        print(f"{name}: {outcome} ({seconds:.1f} CPU seconds)", *found, sep="\n  ", flush=True)
        failed |= bool(found) and not arguments.record
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
