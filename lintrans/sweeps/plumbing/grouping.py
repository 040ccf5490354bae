"""Which runs go to a worker together. It changes the cost of a sweep, and none of its numbers."""

import math
from collections import defaultdict

from lintrans.fused.choice import choose
from lintrans.sweeps.plumbing.isolation import FAILURES, run_conditions
from lintrans.sweeps.plumbing.jobs import Job
from lintrans.training.loop import initial_model

LARGEST_GROUP = 20  # runs that share batches finish together, so this bounds what a kill loses
DECIDE_BATCHES = "batch_size", "dtype", "device", "shortcuts", "create_graph"
Group = dict[int, Job]  # by position in the list of jobs


def _can_share_batches(job: Job) -> bool:
    try:
        problem, _, recipe, _ = job.own_copy().parts
        with run_conditions():
            model = initial_model(problem, job.seed, recipe)
            return choose(problem, model, recipe.shortcuts, recipe.create_graph).shares_batches
    except FAILURES:  # the run itself will report it
        return False


def groups_of(jobs: Group, workers: int) -> list[Group]:
    """In the kernel, runs of one seed draw their batches once for all."""
    shares: dict[tuple[object, ...], bool] = {}
    families = defaultdict(list)
    for index, job in jobs.items():
        kind = id(job.problem), *(getattr(job.recipe, name) for name in DECIDE_BATCHES)
        if kind not in shares:
            shares[kind] = _can_share_batches(job)
        families[(kind, job.seed) if shares[kind] else index].append((index, job))
    groups, left_over = [], len(families) % workers
    for place, family in enumerate(families.values()):
        # The last families are split among the workers that would otherwise stand idle.
        sharers = workers // left_over if place >= len(families) - left_over else 1
        parts = max(math.ceil(len(family) / LARGEST_GROUP), sharers)
        groups += [dict(family[start::parts]) for start in range(min(parts, len(family)))]
    return groups
