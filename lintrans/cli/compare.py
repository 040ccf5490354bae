"""Tune your optimizers beside SGD and Adam, compare them on fresh seeds, and write a report."""

import argparse
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lintrans import _checks
from lintrans.cli.loading import Loader
from lintrans.optimizers import OptimizerFactory, Schedule, adam, sgd
from lintrans.settings import setting
from lintrans.sweeps.comparison import SEARCHES, compare
from lintrans.sweeps.reporting.folder import PAGE, claim
from lintrans.sweeps.result import FILES, save
from lintrans.sweeps.space import Ranges, in_words
from lintrans.sweeps.tuning import CRITERIA
from lintrans.training.recipe import Recipe

BASELINES: dict[str, OptimizerFactory] = {"SGD": sgd, "Adam": adam}
BASELINE_NOTE = (
    "SGD and Adam are the paper's. PyTorch's defaults differ: no momentum, and betas (0.9, 0.999)."
)
DECAYS = {"constant": "none", "linear": "linear", "cosine": "cosine"}
FIRST_TUNING_SEED = 1000
CLIPS, RATES = (1e-5, 1.0), (1e-4, 1.0)
SGD_STEPS, SGD_RATES = (1e-3, 1.0), (1e-3, 10.0)  # a step is the learning rate times the clip
EXAMPLE = """{'Adam': {'lr': (1e-3, 0.3), 'betas': [(0.9, 0.9), (0.9, 0.99)]}}"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "optimizers",
        nargs="*",
        metavar="OPTIMIZER",
        help="MODULE:NAME or FILE.py:NAME of a class or function taking (params, lr)",
    )
    task = parser.add_mutually_exclusive_group().add_argument
    task("--setting", metavar="NAME", help="1 (the default), 2, 3, sphere or nonlinear")
    task("--problem", metavar="FILE.py:NAME", help="your own problem, or a function that makes it")
    add("--out", type=Path, default="comparison", metavar="DIR", help="default: %(default)s")
    add("--steps", type=int, default=Recipe.steps, metavar="N", help="default: %(default)s")
    add("--batch-size", type=int, metavar="N", help="default: the setting's, or 1000")
    add("--clip", type=float, metavar="NORM", help="0 for none (default: the setting's, or 1)")
    add("--schedule", choices=DECAYS, help="how the learning rate decays (default: constant)")
    add("--warmup", type=int, default=0, metavar="N", help="steps of linear warm-up (default: 0)")
    add("--create-graph", action="store_true", help="for optimizers that take second derivatives")
    add("--no-shortcuts", action="store_true", help="use tokens and autograd throughout")
    add("--lrs", type=float, nargs="+", metavar="LR", help="the first grid of learning rates")
    add("--trials", type=int, metavar="N", help="tune the learning rate and the clip together")
    add("--spaces", metavar="FILE.py:NAME", help="what else to tune: a dict, named or written out")
    add("--search-seed", type=int, default=0, metavar="N", help="change it to search afresh")
    add("--searches", type=int, default=SEARCHES, metavar="N", help="default: %(default)s")
    add(
        "--lengths",
        type=int,
        nargs="+",
        default=(),
        metavar="N",
        help="shorter runs: a speed-up",
    )
    add("--seeds", type=int, default=10, metavar="N", help="seeds to report on (default: 10)")
    add("--tuning-seeds", type=int, default=3, metavar="N", help="seeds to tune on (default: 3)")
    add("--criterion", choices=CRITERIA, default="typical", help="what tuning minimises")
    add("--reference", default="Adam", metavar="NAME", help="the baseline (default: Adam)")
    add("--symptoms", action="store_true", help="add noise, conditioning and smoothness")


def _optimizers(references: list[str], load: Loader) -> dict[str, OptimizerFactory]:
    """Each goes by its own name, or by its whole reference if another has that name too."""
    names = [*BASELINES, *(reference.rpartition(":")[2] for reference in references)]
    optimizers = dict(BASELINES)
    for reference, name in zip(references, names[len(BASELINES) :], strict=True):
        optimizers[name if names.count(name) == 1 else reference] = load.optimizer(reference)
    return optimizers


def _task(options: argparse.Namespace, load: Loader) -> tuple[Any, dict[str, Any]]:
    paper = setting(1 if options.setting is None else options.setting)
    problem = paper.problem if options.problem is None else load(options.problem)
    if isinstance(problem, type) or (callable(problem) and not hasattr(problem, "loss")):
        problem = problem()
    training: dict[str, Any] = {
        "steps": options.steps,
        "batch_size": paper.batch_size if options.batch_size is None else options.batch_size,
        "clip": paper.clip if options.clip is None else options.clip or None,
        "create_graph": options.create_graph,
        "shortcuts": not options.no_shortcuts,
    }
    decay = DECAYS[options.schedule or "constant"]
    if options.warmup or decay != "none":
        training["schedule"] = Schedule(options.steps, options.warmup, decay)
    return problem, training


def _default_space(name: str, tunes_clip: bool) -> Ranges:
    if not tunes_clip:
        return {"lr": SGD_RATES if name == "SGD" else RATES}
    return ({"lr*clip": SGD_STEPS} if name == "SGD" else {"lr": RATES}) | {"clip": CLIPS}


def _share_options(spaces: dict[str, Ranges], training: dict[str, Any]) -> None:
    """Where one optimizer searches a training option, move its value into the others' spaces."""
    valid = [name for name, space in spaces.items() if isinstance(space, Mapping)]
    for key in [key for key in training if any(key in spaces[name] for name in valid)]:
        value = training.pop(key)
        for name in valid:
            spaces[name] = {**spaces[name], key: spaces[name].get(key, [value])}


def _search(options: argparse.Namespace, load: Loader, names: list[str]) -> dict[str, Any]:
    if options.trials is None and options.spaces is None:
        if options.search_seed:
            raise ValueError("--search-seed needs --trials or --spaces")
        return {} if options.lrs is None else {"lrs": options.lrs}
    if options.lrs is not None:
        raise ValueError("--lrs cannot go with --trials or --spaces: give 'lr' in a space")
    spaces = {name: _default_space(name, tunes_clip=options.clip is None) for name in names}
    spaces |= load.mapping("--spaces", options.spaces, EXAMPLE)  # `compare` checks what is in it
    trials = {} if options.trials is None else {"trials": options.trials}
    return {"spaces": spaces, "search_seed": options.search_seed, **trials}


def run(options: argparse.Namespace) -> int:
    load = Loader()
    optimizers = _optimizers(list(dict.fromkeys(options.optimizers)), load)
    problem, training = _task(options, load)
    search = _search(options, load, list(optimizers))
    _share_options(search.get("spaces", {}), training)
    seeds = _checks.integer("--seeds", options.seeds)
    tuning_seeds = _checks.integer("--tuning-seeds", options.tuning_seeds)
    first = max(FIRST_TUNING_SEED, seeds)
    out = claim(options.out, FILES, "--out")
    result = compare(
        problem,
        optimizers,
        reference=options.reference,
        criterion=options.criterion,
        searches=options.searches,
        lengths=options.lengths,
        seeds=range(seeds),
        tuning_seeds=range(first, first + tuning_seeds),
        symptoms=options.symptoms,
        store=out / "runs",
        workers=options.workers,
        progress=not options.quiet,
        **search,
        **training,
    )
    spaces = search.get("spaces", {}).items()
    searched = " ".join(f"{name} searched {in_words(space)}." for name, space in spaces)
    notes = filter(None, [BASELINE_NOTE, searched])
    result = dataclasses.replace(result, notes=[*notes, *result.notes])
    try:
        print(result, flush=True)
    finally:  # as when the pipe is closed
        save(result, out)
    print(f"\nThe report is {out / PAGE}")
    return 0
