"""Everything about a run but its problem, optimizer, rate and seed."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch

from lintrans import _checks
from lintrans.optimizers import Schedule


@dataclass(frozen=True)
class Recipe:
    """Checked training options. `train` documents them."""

    steps: int = 2000
    batch_size: int = 1000
    clip: float | None = 1.0
    clip_mode: str = "norm"
    schedule: Callable[[int], float] | None = None
    snapshots: Iterable[int] = ()
    nonfinite: str = "stop"
    dtype: torch.dtype | None = None
    device: Any = "cpu"
    create_graph: bool = False
    shortcuts: bool = True

    def __post_init__(self) -> None:
        for name in ("steps", "batch_size"):
            object.__setattr__(self, name, _checks.integer(name, getattr(self, name)))
        _checks.fits_in_memory("steps", 32 * self.steps)
        if self.clip is not None:
            object.__setattr__(self, "clip", _checks.number("clip", self.clip))
        _checks.choice("clip_mode", self.clip_mode, ("norm", "coordinate"))
        _checks.choice("nonfinite", self.nonfinite, ("stop", "skip"))
        if self.schedule is not None and not callable(self.schedule):
            raise TypeError(f"schedule must map a step to a factor, not be {self.schedule!r}")
        if isinstance(self.schedule, Schedule) and self.schedule(self.steps - 1) == 0:
            warnings.warn(
                f"the schedule reaches 0 at step {self.schedule.steps}, so the rest of the "
                f"{self.steps} steps train nothing: give it steps={self.steps}",
                stacklevel=4,
            )
        _checks.flag("create_graph", self.create_graph)
        _checks.flag("shortcuts", self.shortcuts)
        if self.dtype is not None:
            _checks.precision(self.dtype)
        object.__setattr__(self, "device", str(_checks.usable_device(self.device)))

        asked = _checks.listed("snapshots", self.snapshots)
        kept = sorted({_checks.integer("snapshots", step, minimum=0) for step in asked})
        if kept and kept[-1] > self.steps:
            raise ValueError(f"snapshots must not pass steps={self.steps}, as {kept[-1]} does")
        object.__setattr__(self, "snapshots", tuple(kept))

    def rate_factor(self, step: int) -> float:
        if self.schedule is None:
            return 1.0
        return _checks.number(f"schedule({step})", self.schedule(step), strict=False)
