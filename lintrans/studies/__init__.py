"""The book's long experiments. Their results ship with the package."""

import importlib
import json
import pkgutil
from pathlib import Path
from types import ModuleType
from typing import Any

import xarray as xr

from lintrans import _checks
from lintrans.studies import topics
from lintrans.studies.definition import Study
from lintrans.studies.gaps import gap, gap_by_seed, share_closed, speed_ups
from lintrans.studies.running import RECORD
from lintrans.studies.scoring import Claim
from lintrans.sweeps import plumbing

__all__ = ["claim", "gap", "gap_by_seed", "load", "names", "record", "share_closed", "speed_ups"]

RESULTS = Path(__file__).parent / "results"


def names() -> list[str]:
    """The studies' names."""
    modules = pkgutil.iter_modules(topics.__path__)
    return [module.name for module in modules]


def topic(name: str) -> ModuleType:
    _checks.choice("study", name, names())
    return importlib.import_module(f"{topics.__name__}.{name}")


def definition_of(name: str) -> Study:
    return topic(name).STUDY


def all_claims() -> list[Claim]:
    """The paper's claims in order, then the book's own by chapter."""
    found = [row for name in names() for row in getattr(topic(name), "CLAIMS", [])]
    return sorted(found, key=lambda c: (c.label[0] != "C", len(c.label), c.label))


def claim(label: str) -> Claim:
    """A row of the scorecard by its label, such as ``"C3"`` or ``"13a"``."""
    rows = {row.label: row for row in all_claims()}
    _checks.choice("label", label, list(rows))
    return rows[label]


def record(name: str, folder: str | Path = RESULTS) -> dict[str, Any]:
    """How a study's results were made: settings, seeds, versions and CPU time."""
    _checks.choice("study", name, names())
    path = Path(folder) / name / RECORD
    if not path.is_file():
        raise ValueError(f"folder {str(folder)!r} holds no results of the study {name!r}")
    return json.loads(path.read_text("utf-8"))


def load(name: str, folder: str | Path = RESULTS) -> dict[str, xr.Dataset]:
    """A study's tables by name: the shipped ones, or those that were reproduced into ``folder``."""
    tables = record(name, folder)["tables"]
    return {table: plumbing.read_table(Path(folder) / name / f"{table}.nc") for table in tables}
