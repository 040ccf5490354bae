"""Remake the book's stored results, and compare them with those that ship with the package."""

import argparse
from pathlib import Path

from lintrans import _checks, studies
from lintrans.cli.agreement import opening_faults, table_faults
from lintrans.cli.messages import say, summary
from lintrans.studies import running
from lintrans.sweeps.plumbing import check_writable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("studies", nargs="*", metavar="STUDY", help="default: all of them, which takes hours")
    add("--list", action="store_true", help="list the studies with their CPU time, and run nothing")
    add("--out", type=Path, default="reproduced", metavar="DIR", help="default: %(default)s")


def _minutes(name: str) -> float:
    return studies.record(name, studies.RESULTS)["cpu_seconds"] / 60


def _list(names: list[str]) -> None:
    width = max(map(len, [*names, "study"]))
    print(f"{'study':{width}}  chapter  CPU minutes  question")
    defined = {name: studies.definition_of(name) for name in names}
    for name, study in sorted(defined.items(), key=lambda item: item[1].chapter):
        print(f"{name:{width}}  {study.chapter:7}  {_minutes(name):11.1f}  {study.question}")
    print(f"{'all':{width}}  {'':7}  {sum(map(_minutes, names)):11.1f}")
    print("Runs share the cores, so two cores take about half as long.")


def _reproduce(name: str, out: Path, options: argparse.Namespace) -> bool:
    study, shipped = studies.definition_of(name), studies.load(name, studies.RESULTS)
    print(f"{name}: remaking, about {_minutes(name):.1f} CPU minutes from the start", flush=True)
    running.run(study, out / name, out / "runs", options.workers, not options.quiet)
    ours = studies.load(name, out)
    if list(ours) == list(shipped) and all(ours[key].equals(shipped[key]) for key in ours):
        print(f"{name}: identical to the shipped results", flush=True)
        return True
    faults = opening_faults(study, studies.record(name, studies.RESULTS))
    faults += table_faults(ours, shipped)
    verdict = "DIFFERS from" if faults else "agrees, though not to the digit, with"
    print(f"{name}: {verdict} the shipped results", *faults, sep="\n  ", flush=True)
    return not faults


def run(options: argparse.Namespace) -> int:
    names = list(dict.fromkeys(options.studies)) or studies.names()
    for name in names:
        _checks.choice("STUDY", name, studies.names())
    if options.list:
        _list(names)
        return 0
    if options.workers is not None:
        _checks.integer("--workers", options.workers)
    out = options.out.expanduser()
    if any((out / name).resolve().is_relative_to(studies.RESULTS.resolve()) for name in names):
        raise ValueError("--out must not be the folder of the shipped results")
    check_writable(out, "--out")
    failed = []
    for name in names:
        try:
            if not _reproduce(name, out, options):
                failed.append(name)
        except Exception as error:  # a missing extra or data set must not stop the other studies
            if options.debug or len(names) == 1:
                raise
            say(f"error: {name}: {summary(error)}")
            failed.append(name)
    if failed:
        say(f"error: not reproduced: {', '.join(failed)}")
    return 1 if failed else 0
