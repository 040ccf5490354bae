"""Run studies, and compare their results with those that ship with the package."""

import argparse
import sys
from pathlib import Path
from types import ModuleType

from lintrans import _checks, studies
from lintrans.cli.agreement import opening_faults, table_faults
from lintrans.cli.loading import Loader
from lintrans.cli.messages import say, summary
from lintrans.sweeps.plumbing import check_writable

WHERE = (
    "The studies' scripts are not installed with the package. Work in a clone of the repository, "
    "which has them in book/studies/, or download one from the book's Studies page and give its "
    "path: lintrans reproduce NAME.py"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    which = "a name, or a script's path (default: all of the book's, which takes hours)"
    add("studies", nargs="*", metavar="STUDY", help=which)
    add("--list", action="store_true", help="list the studies with their CPU time, and run nothing")
    add("--out", type=Path, default="reproduced", metavar="DIR", help="default: %(default)s")


def _in_clone() -> dict[str, Path]:
    """The scripts of the clone that we are in, or else of the one that this code is in."""
    for root in (Path.cwd(), *Path.cwd().parents, Path(__file__).parents[2]):
        if (root / "lintrans").is_dir() and (found := sorted(root.glob("book/studies/[!_.]*.py"))):
            return {path.stem: path for path in found}
    return {}


def _scripts(asked: list[str]) -> dict[str, Path | None]:
    """By the study's name. Outside a clone, a shipped study has none."""
    known = {**(_in_clone() or dict.fromkeys(studies.names(studies.RESULTS)))}
    found: dict[str, Path | None] = {}
    for word in asked:
        if not word.endswith(".py"):
            _checks.choice("STUDY, unless it is the path of a .py file,", word, known)
        name, path = Path(word).stem, known.get(word, Path(word).expanduser().resolve())
        if found.setdefault(name, path) != path:
            raise ValueError(
                f"two scripts are called {name}, and would share one folder of results"
            )
    return found or known


def _load(path: Path) -> ModuleType:
    return sys.modules[Loader()(f"{path}:run").__module__]


def _minutes(name: str) -> float | None:
    is_shipped = name in studies.names(studies.RESULTS)
    return studies.record(name, studies.RESULTS)["cpu_seconds"] / 60 if is_shipped else None


def _list(scripts: dict[str, ModuleType | None]) -> None:
    width = max(map(len, [*scripts, "study"]))
    print(f"{'study':{width}}  chapter  CPU minutes  question")
    for name, script in sorted(scripts.items(), key=lambda item: getattr(item[1], "CHAPTER", 0)):
        cost = "not run" if (minutes := _minutes(name)) is None else f"{minutes:.1f}"
        question = ((script and script.__doc__) or "").strip().partition("\n")[0]
        print(f"{name:{width}}  {getattr(script, 'CHAPTER', ''):>7}  {cost:>11}  {question}")
    print(f"{'all':{width}}  {'':7}  {sum(_minutes(name) or 0 for name in scripts):11.1f}")
    print("Runs share the cores, so two cores take about half as long.")
    if None in scripts.values():
        print(WHERE)


def _agrees(name: str, out: Path) -> bool:
    if name not in studies.names(studies.RESULTS):
        print(
            f"{name}: saved in {out / name}. No result ships, so there is nothing to compare with"
        )
        return True
    ours, shipped = studies.load(name, out), studies.load(name, studies.RESULTS)
    if list(ours) == list(shipped) and all(ours[key].equals(shipped[key]) for key in ours):
        print(f"{name}: identical to the shipped results")
        return True
    faults = opening_faults(studies.record(name, out), studies.record(name, studies.RESULTS))
    faults += table_faults(ours, shipped)
    verdict = "DIFFERS from" if faults else "agrees, though not to the digit, with"
    print(f"{name}: {verdict} the shipped results", *faults, sep="\n  ")
    return not faults


def _reproduce(name: str, script: ModuleType, out: Path, options: argparse.Namespace) -> bool:
    minutes = _minutes(name)
    cost = "" if minutes is None else f", about {minutes:.1f} CPU minutes from the start"
    print(f"{name}: running{cost}", flush=True)
    lab = studies.Lab(store=out / "runs", workers=options.workers, progress=not options.quiet)
    lab.save(script.run(lab), out / name)
    agrees = _agrees(name, out)
    for judge in getattr(script, "CLAIMS", []):
        claim = judge(studies.load(name, out))
        print(f"  {claim.label}. {claim.statement}: {claim.verdict()}")
    return agrees


def _check_out(out: Path, names: list[str]) -> None:
    for name in names:
        if (out / name).resolve().is_relative_to(studies.RESULTS.resolve()):
            raise ValueError("--out must not be the folder of the shipped results")
        if (out / name).exists() and name not in studies.names(out):
            raise ValueError(f"{out / name} exists and holds no study: choose another --out")
    check_writable(out, "--out")


def run(options: argparse.Namespace) -> int:
    paths = _scripts(options.studies)
    if options.list:
        _list({name: _load(path) if path else None for name, path in paths.items()})
        return 0
    scripts = {name: _load(path) for name, path in paths.items() if path}
    if scripts.keys() != paths.keys():
        raise ValueError(WHERE)
    if options.workers is not None:
        _checks.integer("--workers", options.workers)
    out = options.out.expanduser()
    _check_out(out, list(scripts))
    failed = []
    for name, script in scripts.items():
        try:
            if not _reproduce(name, script, out, options):
                failed.append(name)
        except Exception as error:  # a missing extra or data set must not stop the other studies
            if options.debug or len(scripts) == 1:
                raise
            say(f"error: {name}: {summary(error)}")
            failed.append(name)
    if failed:
        say(f"error: not reproduced: {', '.join(failed)}")
    return 1 if failed else 0
