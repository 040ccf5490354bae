"""The result of the benchmark."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lintrans import studies
from lintrans.benchmarking import wording
from lintrans.benchmarking.standing import Standing
from lintrans.statistics import Interval
from lintrans.sweeps import Comparison
from lintrans.sweeps.plumbing import check_writable, write_atomically
from lintrans.sweeps.reporting import formats

PAGE, TABLE = "report.html", "table.csv"


def leaderboard() -> pd.DataFrame:
    """The stored baselines alone, from the best, as in :meth:`lintrans.Benchmark.to_pandas`."""
    stored = studies.load("leaderboard")
    return Standing(stored["runs"], stored["tuning"], stored["agreement"]).table


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark:
    """What :func:`benchmark` returns. It shows its findings in a notebook or a terminal.

    Attributes:
        name: The optimizer's name in the table.
        comparisons: For each task, the :class:`Comparison` that holds its trials and runs.
        budget: What it searched, and whether that differed from the baselines' budget.
        notes: What else a reader should know: allowances made, settings at an edge, exceptions.
    """

    name: str
    comparisons: dict[str, Comparison]
    budget: str
    notes: list[str]
    _standing: Standing

    @property
    def place(self) -> int:
        """Its place among the baselines by its loss over Adam's; 1 is the best."""
        return int(self._standing.table["place"][self.name])

    @property
    def speed_up(self) -> Interval:
        """Adam's steps over its own to the same training loss, with a 95% interval."""
        return self._standing.speed_up(self.name)

    @property
    def ties(self) -> list[str]:
        """The baselines that it cannot be told from."""
        return self._standing.ties(self.name)

    def to_pandas(self) -> pd.DataFrame:
        """A row for each optimizer, from the best: the contents of ``table.csv``."""
        return self._standing.table.join(self._standing.verdicts(self.name))

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write ``report.html`` and ``table.csv`` to a folder."""
        from lintrans.benchmarking.report import to_html  # Matplotlib is slow to import

        folder = Path(out).expanduser()
        check_writable(folder, "out")
        table = formats.to_csv(self.to_pandas())
        write_atomically(folder / TABLE, table.encode(formats.CSV_ENCODING))
        page = to_html(self._standing, self.name, self._findings(), self.comparisons)
        write_atomically(folder / PAGE, page.encode())

    def _findings(self) -> list[str]:
        return [*wording.findings(self._standing, self.name), self.budget, *self.notes]

    def __str__(self) -> str:
        paragraphs = [*self._findings(), *wording.limits(self._standing)]
        return formats.to_text([wording.board(self._standing)], paragraphs)

    def __repr__(self) -> str:
        return formats.to_text([], self._findings())

    def _repr_html_(self) -> str:
        return formats.to_html([], self._findings())
