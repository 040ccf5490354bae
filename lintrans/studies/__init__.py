"""The stored results of the book's long experiments, and what a study's script is written with."""

import json
from pathlib import Path
from typing import Any

from lintrans import _checks
from lintrans._random import stream
from lintrans.studies.lab import RECORD, Lab, Tables
from lintrans.studies.scoring import Claim, Evidence, above, below, within
from lintrans.studies.tables import gap, gap_by_seed, share_closed, speed_ups, stack, with_whole_run
from lintrans.sweeps.plumbing import read_table

__all__ = [
    "Claim",
    "Evidence",
    "Lab",
    "Tables",
    "above",
    "all_claims",
    "below",
    "claim",
    "gap",
    "gap_by_seed",
    "load",
    "names",
    "record",
    "share_closed",
    "speed_ups",
    "stack",
    "stream",
    "with_whole_run",
    "within",
]

RESULTS = Path(__file__).parent / "results"
CLAIMS = RESULTS / "claims.json"


def names(folder: str | Path = RESULTS) -> list[str]:
    """The studies whose results are shipped, or are in ``folder``."""
    return sorted(path.parent.name for path in Path(folder).glob(f"*/{RECORD}"))


def record(name: str, folder: str | Path = RESULTS) -> dict[str, Any]:
    """How a study's results were made: settings, seeds, versions and CPU time."""
    if not names(folder):
        raise ValueError(f"folder {str(folder)!r} holds no results of the study {name!r}")
    _checks.choice("study", name, names(folder))
    return json.loads(Path(folder, name, RECORD).read_bytes())


def load(name: str, folder: str | Path = RESULTS) -> Tables:
    """A study's tables by name: the shipped ones, or those that were reproduced into ``folder``."""
    tables = record(name, folder)["tables"]
    return {table: read_table(Path(folder, name, f"{table}.nc")) for table in tables}


def all_claims() -> list[Claim]:
    """Every row of the scorecard, in its order."""
    return [Claim.from_dict(row) for row in json.loads(CLAIMS.read_bytes())]


def claim(label: str) -> Claim:
    """A row of the scorecard by its label, as it was judged on the shipped results."""
    rows = {row.label: row for row in all_claims()}
    _checks.choice("label", label, list(rows))
    return rows[label]
