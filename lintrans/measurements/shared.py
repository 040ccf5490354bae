"""Several optimizers' directions, compared at the same weights."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor, nn

from lintrans import _checks
from lintrans.gradients import assign, flatten
from lintrans.measurements._flat import weight_count
from lintrans.measurements._parts import Request
from lintrans.measurements.symptoms import at_snapshots
from lintrans.optimizers import OptimizerFactory
from lintrans.problems import Problem
from lintrans.training import train
from lintrans.training.calling import build_optimizer


def shared_smoothness(
    problem: Problem,
    optimizers: Mapping[str, OptimizerFactory],
    *,
    path: str,
    lr: float,
    snapshots: Iterable[int],
    batch_size: int = 1000,
    mode: str = "train",
    seed: int = 0,
    **options: Any,
) -> xr.Dataset:
    r"""Train with the optimizer named ``path``, and ask each optimizer where it would go.

    Every optimizer sees the same weights and the same (clipped) gradients at every step, so only
    the rule that turns gradients into a direction differs. Optimizers that need a closure cannot
    take part. ``options`` go to :func:`~lintrans.train`.

    Over ``direction`` and ``snapshot``, on the fixed batch of :func:`smoothness_along`:
    ``smoothness`` is :math:`u^\top H u` for the unit update :math:`u`, and ``slope`` is
    :math:`-u^\top \nabla f`, which is positive downhill. Both are NaN after a divergence.
    """
    _checks.choice("path", path, optimizers)
    _checks.choice("mode", mode, ("train", "eval"))
    steps = sorted(
        _checks.integer("snapshots", t, 0) for t in _checks.distinct("snapshots", snapshots)
    )
    if options.get("nonfinite", "stop") != "stop":
        raise ValueError("nonfinite must be 'stop': a skipped step has no direction")
    followers: dict[str, _Follower] = {}

    def leader(params: Iterable[nn.Parameter], lr: float) -> torch.optim.Optimizer:
        weights = list(params)
        for name, optimizer in optimizers.items():
            followers[name] = _Follower(optimizer, weights, lr, set(steps))
        leading = build_optimizer(optimizers[path], nn.ParameterList(weights), lr)
        for follower in followers.values():
            leading.register_step_pre_hook(follower.step)
        return leading

    options = {"steps": steps[-1] + 1, "batch_size": batch_size, "seed": seed} | options
    run = train(problem, leader, lr=lr, snapshots=steps, **options)
    at = at_snapshots(problem, run, Request([], weight_count(run.model), seed=0), batch_size, mode)
    values = np.full((2, len(followers), len(steps)), np.nan)
    for column, step in enumerate(steps):
        if all(step in follower.updates for follower in followers.values()):
            found = at(step, {name: follower.updates[step] for name, follower in followers.items()})
            values[:, :, column] = found["smoothness"], found["slope"]
    dims = ("direction", "snapshot")
    return xr.Dataset(
        {"smoothness": (dims, values[0]), "slope": (dims, values[1])},
        coords={"direction": list(followers), "snapshot": steps},
    )


class _Follower:
    """An optimizer that keeps its state along another's path; its own steps are thrown away."""

    def __init__(
        self,
        optimizer: OptimizerFactory,
        leader: list[nn.Parameter],
        lr: float,
        keep: set[int],
    ) -> None:
        self.leader, self.keep, self.count = leader, keep, 0
        self.weights = [nn.Parameter(weight.detach().clone()) for weight in leader]
        self.optimizer = build_optimizer(optimizer, nn.ParameterList(self.weights), lr)
        self.updates: dict[int, Tensor] = {}

    @torch.no_grad()
    def step(self, *_: Any) -> None:
        start = flatten(self.leader)
        assign(self.weights, start)
        for own, led in zip(self.weights, self.leader, strict=True):
            own.grad = None if led.grad is None else led.grad.clone()
        self.optimizer.step()
        if self.count in self.keep:
            self.updates[self.count] = flatten(self.weights) - start
        self.count += 1
