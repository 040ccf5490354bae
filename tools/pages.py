"""Rewrite what follows from the studies: two pages, and the claims that the package ships."""

import dataclasses
import importlib
import json
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from lintrans import plots, studies
from lintrans.studies.scoring import SMALLEST_RATIO, Claim, Evidence, Verdict, overall
from tools import claims_picture, typeset
from tools.notebooks import ROOT, chapters, read, title

SIDES = {
    Verdict.HOLDS: "for",
    Verdict.FAILS: "against",
    Verdict.INCONCLUSIVE: "undecided",
    Verdict.UNTESTED: "void",
}

SCORECARD_OPENING = """\
# Scorecard

[Ahn et al. (2024)](https://arxiv.org/abs/2310.01082) judge by eye that a linear Transformer
behaves like a real one. Here each of their claims, and each of ours, is put to a test. The verdicts
are computed from the stored results whenever the book is built, by [the rules below](#rules).

<figure class="scorecard">

{pictures}

<figcaption>

Each claim is tested in several cases, and each case has a bar to clear: the smallest effect that
counts. A dot is a case's result as a factor above or below its bar, and a line is its 95% interval;
both stop at a factor of {reach}. Green cases are for the claim, purple ones against it, grey ones
undecided and hollow ones void. The tables below put each claim into words.

</figcaption></figure>
"""

RULES = f"""\
(rules)=
## How a verdict is reached

A claim is split into cases, such as one setting under one convention. Each case has a 95% interval.
Unless the claim names several searches, that is a bootstrap over seeds, and leaves out the luck of
tuning. A case also has a smallest effect that counts: for a ratio, a factor of {SMALLEST_RATIO}
unless its table says otherwise. The case is *for* the claim if the whole interval shows that
effect, *against* if none of it does, and otherwise *undecided*. A test that cannot say, such as a
win over a baseline that did not train, is *void*: it counts on neither side.

| Verdict | Cases |
|---|---|
| **holds** | All are for |
| **holds with conditions** | None is against, and those for at least match the undecided |
| **mixed** | Some are for and some against |
| **does not hold** | Some are against and none for |
| **inconclusive** | None is against, and too few are for |

A *universal* claim, such as "the fastest", does not hold if even one case is against it, and is
inconclusive until all are for it. The intervals are not corrected for the number of cases, so a few
narrow verdicts may be chance.

The rules were not all fixed in advance: the smallest effect, the table above, and the statistic or
the cases of many claims were settled after we had seen the results.

In fairness to the authors: we read their main text and their public code, but did not see their
appendix, which may settle some of what we had to choose. The statistics and thresholds are ours,
and so is the wording of the claims. A verdict is about our runs of their recipe.
"""

STUDIES_OPENING = """\
# Studies

An experiment that is too long for a chapter is a *study*. Its results ship with the package, and
`lintrans.studies.record(NAME)` gives every setting that they were made with.

Each study is one script that needs only the package. In a clone of the repository, the command
under it [runs it again](command_line.md#reproduce-the-books-studies). Anywhere else, download the
script and give its path: `lintrans reproduce depth.py`. To start a project of your own, copy the
nearest script under a new name, and change it.

Costs are CPU time on the machine of the [performance page](performance.md), taken while it was
busy with other work. Runs spread over the cores, so two cores take about half as long. All the
studies together cost {total}.
"""


def script(name: str) -> ModuleType:
    module = importlib.import_module(f"book.studies.{name}")
    if not isinstance(getattr(module, "CHAPTER", None), int):
        raise SystemExit(f"book/studies/{name}.py needs CHAPTER, the number of its chapter.")
    return module


@cache
def claims() -> list[Claim]:
    """Each script's claims on its shipped results: the paper's in order, then ours by chapter."""
    found = []
    for name in studies.names():
        tables = studies.load(name)
        found += [judge(tables) for judge in getattr(script(name), "CLAIMS", [])]
    return sorted(found, key=lambda c: (not _is_papers(c), len(c.label), c.label))


def _is_papers(claim: Claim) -> bool:
    return claim.label.startswith("C")


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines
    )


@cache
def _chapters() -> dict[int, tuple[str, str, list[typeset.Exhibit]]]:
    """Each chapter's address, title, and figures and tables, by its number."""
    found = {}
    for script in chapters():
        number, notebook = int(script.stem[:2]), read(script.with_suffix(".ipynb"))
        address = f"../chapters/{script.stem}.ipynb"
        found[number] = (address, title(notebook), typeset.exhibits(notebook, number))
    return found


def _chapter(number: int) -> str:
    known = number in _chapters()
    return f"[Chapter {number}]({_chapters()[number][0]})" if known else f"Chapter {number}"


def _figure(claim: Claim) -> str:
    """A link to the figure that shows a claim."""
    address, _, exhibits = _chapters().get(claim.chapter, ("", "", []))
    links = (f"[{x.title}]({address}#{x.address})" for x in exhibits if claim.label in x.shows)
    return next(links, _chapter(claim.chapter))


def _anchor(claim: Claim) -> str:
    return f"claim-{claim.label.lower()}"  # Sphinx would renumber one that starts with a digit


def _link(claim: Claim) -> str:
    return f"[{claim.label}](#{_anchor(claim)})"


def _cases(claim: Claim) -> list[Evidence]:
    return [case for group in claim.groups.values() for case in group]


def _typeset(text: object) -> str:
    """The text, with any number that only a computer would print set as a book sets it."""
    raw = r"-?\b(\d[\d.]*e[-+]\d+|inf|nan)\b|(?<![\w$])-(?=\d)"
    return re.sub(raw, lambda x: "−" if x[0] == "-" else plots.number(x[0], 2), str(text))


def _verdict(claim: Claim, cases: list[Evidence]) -> str:
    verdict = overall(cases, claim.universal)
    if claim.theorem:
        return "agrees" if verdict == Verdict.HOLDS else "does not agree"
    return str(verdict)


def _side(case: Evidence) -> str:
    return SIDES[case.verdict]


def _row(claim: Claim) -> list[str]:
    return [
        _link(claim),
        f"{claim.statement.rstrip('.')}: **{_verdict(claim, _cases(claim))}**. "
        f"<small>{claim.condition} {_figure(claim)}.</small>",
    ]


def _tally(cases: list[Evidence]) -> str:
    counts = Counter(map(_side, cases))
    return ", ".join(f"{counts[side]} {side}" for side in SIDES.values() if counts[side])


def _details(claim: Claim) -> list[str]:
    parts = [
        f"({_anchor(claim)})=\n### {claim.label}. {claim.statement.rstrip('.')}",
        f"**{_verdict(claim, _cases(claim)).capitalize()}.** {claim.statistic} "
        f"{'The claim is universal. ' * claim.universal}See {_figure(claim)}.",
    ]
    summary = f"The cases: {_tally(_cases(claim))}."
    parts.append(f'<details class="details"><summary>\n\n{summary}\n\n</summary>')
    for group, cases in claim.groups.items():
        header = ["Case", "Ours", "Needed", "Counts"]
        rows = [
            [
                f"{case.case} (paper: {case.paper})" if case.paper else case.case,
                _typeset(case.ours),
                _typeset(case.needed),
                f"{_side(case)}: {case.note}" if case.note else _side(case),
            ]
            for case in cases
        ]
        parts.append(f"{group[0].upper()}{group[1:]}: **{_verdict(claim, cases)}**.")
        parts.append(_table(header, rows))
    return [*parts, "</details>"]


def _halves() -> dict[str, tuple[str, dict[str, list[claims_picture.Row]]]]:
    """The picture's two files, each with its title and its rows by chapter."""
    halves: dict[str, tuple[str, dict[str, list[claims_picture.Row]]]] = {
        "_static/scorecard_paper.png": ("The paper's claims", {}),
        "_static/scorecard_ours.png": ("Our own", {}),
    }
    for claim in claims():
        _, rows = list(halves.values())[not _is_papers(claim)]
        heading = f"Chapter {claim.chapter}: {_chapters().get(claim.chapter, ('', ''))[1]}"
        row = (claim.label, _verdict(claim, _cases(claim)), _cases(claim))
        rows.setdefault(textwrap.shorten(heading, 52, placeholder="…"), []).append(row)
    return halves


def _picture(path: str, name: str, by_chapter: dict[str, list[claims_picture.Row]]) -> str:
    labels = defaultdict(list)
    for label, verdict, _ in (row for rows in by_chapter.values() for row in rows):
        labels[verdict].append(label)
    verdicts = " ".join(f"{v.capitalize()}: {', '.join(found)}." for v, found in labels.items())
    return f"![{name}, one to a row, as intervals on either side of a bar. {verdicts}]({path})"


def scorecard() -> str:
    pictures = "\n".join(_picture(path, *half) for path, half in _halves().items())
    papers = [claim for claim in claims() if _is_papers(claim)]
    theorems = [claim for claim in claims() if claim.theorem]
    ours = [claim for claim in claims() if claim not in papers + theorems]
    parts = [
        SCORECARD_OPENING.format(pictures=pictures, reach=claims_picture.REACH),
        "## The paper's claims",
        _table(["No.", "Claim, verdict and condition"], map(_row, papers)),
        "## Past the paper",
        "These are our own hypotheses, judged in the same way. Those that failed are kept.",
        _table(["No.", "Hypothesis, verdict and condition"], map(_row, ours)),
        "## Checks of theorems",
        "These are proved, so they are not hypotheses. The numbers check the code and the proofs "
        "against each other.",
        _table(["No.", "Theorem and check"], map(_row, theorems)),
        RULES,
    ]
    sections = {"the paper's claims": papers, "our hypotheses": ours, "the theorems": theorems}
    for heading, rows in sections.items():
        parts.append(f"## Evidence on {heading}")
        parts += [part for claim in rows for part in _details(claim)]
    return "\n\n".join(parts)


def _span(values: Iterable[int]) -> str:
    low, high = min(values := list(values)), max(values)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _cost(seconds: float) -> str:
    minutes = max(1, round(seconds / 60))
    if minutes >= 120:
        return f"{minutes / 60:.1f} CPU-hours"
    return f"{minutes} CPU-minute{'s' * (minutes != 1)}"


def _study(name: str) -> list[str]:
    question, _, description = (script(name).__doc__ or name).partition("\n")
    record = studies.record(name)
    settings = [experiment["settings"] for experiment in record["experiments"].values()]
    # An experiment of one step is there for what it measures.
    steps = [each["steps"] for each in settings if each.get("steps", 1) > 1]
    seeds, tuning = (
        [len(x[key]) for x in settings if key in x] for key in ("seeds", "tuning_seeds")
    )
    more = f", and {_span(tuning)} more for tuning" if tuning else ""
    facts = [f"**Steps:** {_span(steps)}."] if steps else []
    facts += [f"**Seeds:** {_span(seeds)}{more}."] if seeds else []
    facts += [f"**Cost:** {_cost(record['cpu_seconds'])}."]
    facts += [f"**Script:** [{name}.py](studies/{name}.py). See {_chapter(script(name).CHAPTER)}."]
    return [
        f"(study-{name})=\n## {question}",
        description.strip(),
        " ".join(facts),
        f"```bash\nlintrans reproduce {name}\n```",
    ]


def study_table() -> str:
    names = sorted(studies.names(), key=lambda name: script(name).CHAPTER)
    total = _cost(sum(studies.record(name)["cpu_seconds"] for name in names))
    parts = [part for name in names for part in _study(name)]
    return "\n\n".join([STUDIES_OPENING.format(total=total), *parts])


PAGES = {"scorecard": scorecard, "studies": study_table}


def write(name: str, root: Path = ROOT) -> None:
    text = f"{PAGES[name]().strip()}\n\n<!-- Written by tools/pages.py. -->\n"
    (root / "book" / f"{name}.md").write_text(text, "utf-8", newline="\n")
    if name == "scorecard":
        halves = _halves()
        lines = max(len(rows) + sum(map(len, rows.values())) for _, rows in halves.values())
        for path, (heading, rows) in halves.items():
            claims_picture.draw(heading, rows, lines, root / "book" / path)


if __name__ == "__main__":
    for page in PAGES:
        write(page)
    rows = ",\n".join(json.dumps(dataclasses.asdict(claim)) for claim in claims())
    studies.CLAIMS.write_text(f"[\n{rows}\n]\n", "utf-8", newline="\n")
