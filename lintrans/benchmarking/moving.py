"""The benchmark's strategy: a joint search, moved along if the best learning rate lies outside."""

import math
from collections.abc import Callable, Iterator

from lintrans.sweeps.design import Design
from lintrans.sweeps.joint import Joint
from lintrans.sweeps.search import Trial
from lintrans.sweeps.space import Ranges
from lintrans.sweeps.tuning import rounded

MOVE, MOST_MOVES = 100.0, 3  # the new range overlaps the old


def _best(search: Joint, name: str) -> float:
    diverged, average = search.best(name).rank
    return math.inf if diverged else average


def _direction(search: Joint, name: str) -> int:
    """Where a better learning rate may lie: -1 below those tried, 1 above, or 0."""
    trials, edge = search.trials[name], search.edges(name).get("lr")
    if _best(search, name) == math.inf:
        return -1
    if len({trial.rank for trial in trials}) == 1:
        return 0
    rates, best = [trial.settings["lr"] for trial in trials], search.best(name).settings["lr"]
    return (edge == "highest" or best == max(rates)) - (edge == "lowest" or best == min(rates))


class Moving(Joint):
    """For one optimizer. It ends with the `ranges` and the trials that held the winner.

    `on_move` is called before each move; without it there is none. `spent` counts every trial.
    """

    def __init__(
        self, design: Design, ranges: Ranges, trials: int, on_move: Callable[[], None] | None
    ) -> None:
        (self.name,) = design.names
        super().__init__(design, {self.name: ranges}, trials, seed=0)
        self.ranges, self.spent, self.on_move = ranges, trials, on_move

    def rounds(self) -> Iterator[list[Trial]]:
        yield from super().rounds()
        name, moved = self.name, self.ranges
        if self.on_move is None or not (direction := _direction(self, name)):
            return
        for _ in range(MOST_MOVES):
            low, high = (rounded(end * MOVE**direction) for end in moved["lr"])
            moved = {**moved, "lr": (low, high)}
            further = Joint(self.design, {name: moved}, self.budget, self.seed)
            self.on_move()
            for trials in further.rounds():
                yield trials
                if further.only_raised(name):  # the optimizer refuses such learning rates
                    return
            self.spent += self.budget
            if _best(further, name) < _best(self, name):
                self.ranges, self.spaces, self.trials = moved, further.spaces, further.trials
            elif _best(self, name) < math.inf:
                return
            if _direction(further, name) != direction:
                return
