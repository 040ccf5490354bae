"""The benchmark's result in words."""

import math
from collections.abc import Iterable, Mapping

import pandas as pd

from lintrans.benchmarking import protocol
from lintrans.benchmarking.entry import OPEN_TO_CHANGE
from lintrans.benchmarking.moving import Moving
from lintrans.benchmarking.protocol import REFERENCE
from lintrans.benchmarking.standing import Standing, is_called
from lintrans.statistics import Interval
from lintrans.sweeps.reporting.report import Section
from lintrans.sweeps.reporting.summary import WORKING_FACTOR, bounds_of
from lintrans.sweeps.space import Ranges, in_words


def _number(value: float, digits: int = 3) -> str:
    return "-" if math.isnan(value) else f"{float(f'{value:.{digits}g}'):g}"


def _interval(found: Iterable[float]) -> str:
    return "{} [{}, {}]".format(*map(_number, found))


def _listed(names: list[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def headline(standing: Standing, name: str) -> str:
    return f"{name} takes place {standing.table['place'][name]} of {len(standing.table)}"


def _on_record(standing: Standing, ratio: Interval) -> str:
    if not is_called(ratio):
        return f"The interval includes 1, so there is no verdict against {REFERENCE}."
    record = standing.track_record(ratio)
    if not record.total:
        return f"No published pair had a verdict of this size ({record.size}) to check."
    return (
        f"Verdicts of this size ({record.size}) agreed with published language-model results on "
        f"{record.right} of {record.total} pairs of optimizers, and on {record.right_unseen} of "
        f"the {record.total_unseen} among them that the benchmark was not designed on."
    )


def findings(standing: Standing, name: str) -> list[str]:
    row, ties, scores = standing.table.loc[name], standing.ties(name), standing.runs["score"]
    told = f"cannot tell it from {_listed(ties, 'or')}" if ties else "tell it from every baseline"
    place = f"{headline(standing, name)}. These runs {told}."
    if row["diverged"]:
        lost = f"{row['diverged']} of its {scores.sel(optimizer=name).size} reported runs"
        place += f" It diverged in {lost}, which count as infinitely bad."
    ratio, pairs = standing.ratios[name, REFERENCE], scores.sel(optimizer=[name, REFERENCE])
    parts = (f"{_number(protocol.verdict(*pairs.loc[t]).estimate)} on {t}" for t in standing.tasks)
    factor, usual = (
        row["working_lr_factor"],
        standing.table["working_lr_factor"].drop(name).median(),
    )
    return [
        place,
        f"Its final loss is {_interval(ratio)} times {REFERENCE}'s ({', '.join(parts)}). "
        + _on_record(standing, ratio),
        f"Its speed-up over {REFERENCE} on {protocol.SPEED_TASK} is "
        f"{_interval(standing.speed_ups[name])}. The decaying schedule draws this towards 1.",
        "It has no range of working learning rates: it had only one, or did not learn."
        if math.isnan(factor)
        else f"Its working learning rates span a factor of {_number(factor, 2)}. The baselines' "
        f"median is {_number(usual, 2)}, and wider is easier to tune.",
    ]


def by_task(texts: Mapping[str, list[str]]) -> list[str]:
    """What holds on every task is said once."""
    said = []
    for text in dict.fromkeys(text for found in texts.values() for text in found):
        tasks = [task for task, found in texts.items() if text in found]
        said.append(text if len(tasks) == len(texts) else f"On {_listed(tasks)}: {text}")
    return said


def _departures(found: Moving, allowed: int) -> list[str]:
    reasons = []
    if found.spent > found.budget:
        reasons.append("The search ended at an edge, and was repeated further out.")
    if found.spent != allowed:
        reasons.append(f"Trials: {found.spent}, against each baseline's {allowed}.")
    if changed := [key for key in OPEN_TO_CHANGE if key in found.ranges]:
        reasons.append(f"It did not share their {_listed(changed)}.")
    return reasons


def budget(searches: Mapping[str, Moving], default: Ranges, given: Ranges) -> str:
    allowed = {title: task.arguments["trials"] for title, task in protocol.TASKS.items()}
    reasons = by_task({t: _departures(found, allowed[t]) for t, found in searches.items()})
    if any(in_words({key: given[key]}) != in_words({key: default.get(key, [])}) for key in given):
        reasons.append("Its space was your own, and the work of choosing that is not counted.")
    if not reasons:
        reasons = by_task({title: [f"It had {count} trials."] for title, count in allowed.items()})
        opening = "Its budget was the same as the baselines'."
    else:
        opening = "Its budget differed from the baselines'."
    spaces = by_task({t: [f"It searched {in_words(s.ranges)}."] for t, s in searches.items()})
    if set(default) | set(given) == {"lr"}:
        spaces.append("The baselines also tuned a momentum: if it has one, put it in a space.")
    return " ".join([opening, *reasons, *spaces])


def limits(standing: Standing) -> Section:
    called = standing.agreement.dropna("size", subset=["low"]).sum("size")
    paragraphs = [
        "Do not take this for a language-model result. Of the published orders that the benchmark "
        f"was not designed on, it got {int(called['right_unseen'])} right, got "
        f"{int(called['total_unseen'] - called['right_unseen'])} wrong and did not call "
        f"{int(standing.agreement['total_unseen'].sum() - called['total_unseen'])}. Those pairs "
        "share optimizers, so they are not independent trials, and an optimizer of a new kind may "
        "fare worse.",
        "Do not trust a narrow lead, even over Adam. A search of so few trials can miss the best "
        "momentum, and Adam's did on tokens.",
        "Do not trust it on long memories: its runs are short, and it underrates AdEMAMix. Ranking "
        "matrix methods first, then adaptive ones, then SGD, does nearly as well as it does.",
        "Do not trust the size of a lead, which is far larger here than at scale, nor the chosen "
        "settings. Steps are counted, not seconds or memory. No baseline has weight decay.",
        "The published orders are for dense Transformers of 130M to 1.2B weights with large "
        "batches, warm-up and decay. They say nothing of small batches or of fine-tuning.",
        "Intervals are 95% bootstrap intervals over paired seeds. They do not cover the luck of "
        "tuning, or many comparisons: if you try variants until one wins, expect less of it.",
    ]
    return Section(paragraphs=paragraphs, title="What not to trust")


def board(standing: Standing) -> Section:
    table, loss = standing.table, f"loss over {REFERENCE}'s"
    cells = table[["place"]].copy()
    cells[loss] = list(map(_interval, bounds_of(table, "ratio")))
    cells["speed-up"] = list(map(_interval, bounds_of(table, "speed_up")))
    cells["working range"] = [
        f"{_number(x, 2)}x" if x > 0 else "-" for x in table["working_lr_factor"]
    ]
    cells.loc[REFERENCE, [loss, "speed-up"]] = "1"
    explanation = (
        f"The place is by the held-out {loss}, as a geometric mean over the tasks and a median "
        f"over the seeds. The speed-up is {REFERENCE}'s steps over the optimizer's, to the same "
        f"training loss on {protocol.SPEED_TASK}. The working range is the span of the learning "
        f"rates tried that came within a factor of {WORKING_FACTOR} of its best loss, on the task "
        "where it is narrowest. So few trials give it only roughly."
    )
    return Section([cells], [explanation], title="The leaderboard")


def verdicts(standing: Standing, name: str) -> Section:
    rows = {}
    for other, verdict in standing.verdicts(name)["yours_is"].items():
        ratio = standing.ratios[name, other]
        size, *counts = standing.track_record(ratio)
        records = ["{} of {}".format(*pair) if size else "-" for pair in (counts[:2], counts[2:])]
        rows[other] = [verdict, _interval(ratio), *records]
    columns = ["yours is", "your loss over its", "was right", "on unseen"]
    explanation = (
        'A pair is called only if the interval excludes 1. "Was right" counts the published pairs '
        'of language-model optimizers on which a verdict of that size had the right order. "On '
        'unseen" counts only those that the benchmark was not designed on.'
    )
    cells = pd.DataFrame.from_dict(rows, "index", columns=columns)
    return Section([cells], [explanation], title="Yours against each baseline")
