"""What running a model or reading a loader may change, kept so that it can be put back."""

import random
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class State:
    """The present content of containers, arrays and random generators."""

    def __init__(self, things: Iterable[object]) -> None:
        self._steps = [step for thing in things if (step := _way_back(thing))]

    def restore(self) -> None:
        for step in self._steps:
            step()


def _way_back(thing: Any) -> Callable[[], object] | None:
    if type(thing) in (dict, OrderedDict, defaultdict, Counter, list, set, deque):
        return partial(_refill, thing, thing.copy())
    if isinstance(thing, Tensor):
        return partial(_rewrite, thing, thing.detach().clone())
    if type(thing) is np.ndarray and thing.flags.writeable:
        return partial(np.copyto, thing, thing.copy())
    if type(thing) in (torch.Generator, np.random.RandomState):
        return partial(thing.set_state, thing.get_state())
    if isinstance(thing, np.random.Generator):
        return partial(setattr, thing.bit_generator, "state", thing.bit_generator.state)
    return partial(thing.setstate, thing.getstate()) if type(thing) is random.Random else None


def _refill(holder: dict | set | list | deque, content: dict | set | list | deque) -> None:
    holder.clear()
    (holder.update if isinstance(holder, dict | set) else holder.extend)(content)


def _rewrite(tensor: Tensor, value: Tensor) -> None:
    if tensor.layout != torch.strided or tensor.shape != value.shape:
        tensor.data = value.clone()
    elif not torch.equal(tensor, value):
        tensor.data.copy_(value)  # through .data, so that a backward pass still to come works


def model_state(model: nn.Module, weights: bool = False) -> State:
    """What a forward pass may change: buffers, counters and caches."""
    attributes = [vars(module) for module in model.modules()]
    values = [value for holder in attributes for value in holder.values()]
    return State([*attributes, *values, *model.buffers(), *(model.parameters() if weights else ())])
