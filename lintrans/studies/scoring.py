"""The scorecard's rules: how intervals become verdicts."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import xarray as xr

from lintrans.statistics import Interval

SMALLEST_RATIO = 1.1  # a ratio nearer to 1 than this is too small to count


class Verdict(StrEnum):
    HOLDS = "holds"
    CONDITIONAL = "holds with conditions"
    MIXED = "mixed"
    FAILS = "does not hold"
    INCONCLUSIVE = "inconclusive"
    UNTESTED = "cannot say"


@dataclass(frozen=True)
class Evidence:
    """One case of a claim: its name, the interval ``ours``, what was ``needed``, and the verdict.

    ``paper`` is the published value, and ``note`` says why a test could not say. ``bounds`` is
    what was needed, as the two ends of a range.
    """

    case: str
    ours: Interval
    verdict: Verdict
    needed: str
    paper: str = ""
    note: str = ""
    bounds: tuple[float, float] = (-math.inf, math.inf)

    def unless(self, void: bool, reason: str) -> "Evidence":
        """If ``void``, the test cannot say: the case counts neither for nor against."""
        return dataclasses.replace(self, verdict=Verdict.UNTESTED, note=reason) if void else self

    def over(self, baseline: xr.Dataset, untrained: float | None = None) -> "Evidence":
        """A win over ``baseline``, one optimizer's runs over seeds, counts only if it trained.

        It did if most seeds end with a training loss that is lower, by the smallest effect, than
        ``untrained``: by default their first.
        """
        loss = baseline["loss"]
        start = loss.isel(step=0) if untrained is None else untrained
        trained = (SMALLEST_RATIO * loss.isel(step=-1) < start).mean().item() > 0.5
        lost = self.verdict == Verdict.FAILS
        return self.unless(not trained and not lost, "the baseline did not train")


def _verdict(holds: bool, fails: bool) -> Verdict:
    return Verdict.HOLDS if holds else Verdict.FAILS if fails else Verdict.INCONCLUSIVE


def _check_effect(threshold: float) -> None:
    if threshold in (0, 1):
        raise ValueError(f"threshold must be the smallest effect that counts, not {threshold}")


def above(
    case: str, ours: Interval, threshold: float = SMALLEST_RATIO, paper: str = ""
) -> Evidence:
    """Holds if the whole interval is above the threshold, and fails if none of it is."""
    _check_effect(threshold)
    verdict = _verdict(ours.low > threshold, ours.high <= threshold)
    bounds = (threshold, math.inf)
    return Evidence(case, ours, verdict, f"above {threshold:.3g}", paper, bounds=bounds)


def below(
    case: str, ours: Interval, threshold: float = 1 / SMALLEST_RATIO, paper: str = ""
) -> Evidence:
    """Holds if the whole interval is below the threshold, and fails if none of it is."""
    _check_effect(threshold)
    verdict = _verdict(ours.high < threshold, ours.low >= threshold)
    bounds = (-math.inf, threshold)
    return Evidence(case, ours, verdict, f"below {threshold:.3g}", paper, bounds=bounds)


def within(case: str, ours: Interval, low: float, high: float, paper: str = "") -> Evidence:
    """Holds if the whole interval is inside the range, and fails if none of it is."""
    verdict = _verdict(low <= ours.low and ours.high <= high, ours.high < low or ours.low > high)
    return Evidence(case, ours, verdict, f"{low:.3g} to {high:.3g}", paper, bounds=(low, high))


def overall(evidence: Iterable[Evidence], universal: bool = False) -> Verdict:
    """The verdict on several cases. A universal claim needs all of them, and one refutes it."""
    count = Counter(item.verdict for item in evidence)
    in_favour = count[Verdict.HOLDS]
    if count[Verdict.FAILS]:
        return Verdict.MIXED if in_favour and not universal else Verdict.FAILS
    if in_favour and in_favour == count.total():
        return Verdict.HOLDS
    enough = in_favour >= max(1, count[Verdict.INCONCLUSIVE]) and not universal
    return Verdict.CONDITIONAL if enough else Verdict.INCONCLUSIVE


@dataclass(frozen=True)
class Claim:
    """A row of the scorecard.

    Attributes:
        label: Its number there.
        chapter: Where the experiment is.
        statement: The claim, in one sentence.
        statistic: What is measured, and on how many seeds.
        groups: Its cases, in named groups.
        condition: Where the claim holds and where it does not, in words.
        universal: It says "always" or "the fastest", so one case against refutes it.
        theorem: It is proved. The cases check the code, and are no evidence for a hypothesis.
    """

    label: str
    chapter: int
    statement: str
    statistic: str
    groups: Mapping[str, list[Evidence]]
    condition: str = ""
    universal: bool = False
    theorem: bool = False

    @classmethod
    def from_dict(cls, row: Mapping[str, Any]) -> "Claim":
        """The claim again, after ``dataclasses.asdict`` and JSON."""

        def case(ours: list[float], verdict: str, bounds: Any, **words: str) -> Evidence:
            return Evidence(
                ours=Interval(*ours), verdict=Verdict(verdict), bounds=(*bounds,), **words
            )

        groups = {name: [case(**each) for each in cases] for name, cases in row["groups"].items()}
        return cls(**{**row, "groups": groups})

    def evidence(self) -> Mapping[str, list[Evidence]]:
        """The cases, by group."""
        return self.groups

    def verdict(self, group: str | None = None) -> Verdict:
        """The verdict on one group of cases, or on all."""
        chosen = self.groups.values() if group is None else [self.groups[group]]
        return overall((case for cases in chosen for case in cases), self.universal)

    def case(self, group: str, name: str) -> Evidence:
        """One case, by the names that the scorecard prints."""
        return {case.case: case for case in self.groups[group]}[name]
