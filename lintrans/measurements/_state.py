"""What running a model or reading a loader may change, kept so that it can be put back."""

import inspect
import math
import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from io import IOBase
from threading import Thread
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torch.utils.data.dataloader import _BaseDataLoaderIter

GENERATORS = torch.Generator | np.random.Generator | np.random.RandomState | random.Random
# Anything larger is taken to be data, which does not change.
_LONGEST_SEARCHED = 100  # items of a list or dict
_LARGEST_KEPT = 10**7  # entries of an array
_PASSED_OVER = type | ModuleType | nn.Parameter | torch.optim.Optimizer


class State:
    """The present content of containers, slots, arrays and random generators."""

    def __init__(self, things: Iterable[object]) -> None:
        self._steps = [step for thing in things if (step := _way_back(thing))]

    def restore(self) -> None:
        for step in self._steps:
            step()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        self.restore()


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
    if type(thing) is random.Random:
        return partial(thing.setstate, thing.getstate())
    return partial(_reassign, thing, slots) if (slots := _slots(thing)) else None


def _refill(holder: dict | set | list | deque, content: dict | set | list | deque) -> None:
    holder.clear()
    (holder.update if isinstance(holder, dict | set) else holder.extend)(content)


def _reassign(holder: object, slots: dict[str, object]) -> None:
    for name in _slots(holder).keys() - slots:
        object.__delattr__(holder, name)
    for name, value in slots.items():
        object.__setattr__(holder, name, value)


def _rewrite(tensor: Tensor, value: Tensor) -> None:
    """Through `data`, so that a backward pass still to come works."""
    if tensor.layout != torch.strided or tensor.shape != value.shape:
        tensor.data = value.clone()
    elif not (torch.equal(tensor, value) or torch.allclose(tensor, value, 0, 0, equal_nan=True)):
        once = tuple(slice(None if stride else 1) for stride in tensor.stride())  # if expanded
        tensor.data[once] = value[once]


def parts_of(whole: object, name: str = "") -> Iterator[tuple[str, object]]:
    """An object and what it holds, at any depth, each with the path to it."""
    seen: dict[int, object] = {}
    waiting = deque([(name, whole)])
    while waiting:
        name, part = waiting.popleft()
        is_data = isinstance(part, Tensor | np.ndarray) and math.prod(part.shape) > _LARGEST_KEPT
        if id(part) in seen or isinstance(part, _PASSED_OVER) or is_data:
            continue
        seen[id(part)] = part
        yield name, part
        if not runs_on(part):
            yield name, _attributes(part)
            waiting.extend((name + suffix, inner) for suffix, inner in _inside(part))


def runs_on(part: object) -> bool:
    """Whether its place in a stream is kept out of reach: in a frame, a file or a thread."""
    if isinstance(part, IOBase):
        return not part.closed and part.readable()
    if isinstance(part, _BaseDataLoaderIter) or (isinstance(part, Iterator) and _is_pythons(part)):
        return True
    return any(isinstance(value, Thread) for value in (_attributes(part) | _slots(part)).values())


def _is_pythons(part: object) -> bool:
    return type(part).__module__.partition(".")[0] in sys.stdlib_module_names


def _attributes(part: object) -> dict[str, object]:
    """None of a logger's, a lock's or a file's, which the whole program shares."""
    if isinstance(part, IOBase) or (_is_pythons(part) and not isinstance(part, SimpleNamespace)):
        return {}
    return getattr(part, "__dict__", {})


def _slots(part: object) -> dict[str, object]:
    has_slots = hasattr(type(part), "__slots__") and not _is_pythons(part)
    state = object.__getstate__(part) if has_slots else None
    return state[1] if isinstance(state, tuple) else {}


def _inside(part: object) -> list[tuple[str, object]]:
    if isinstance(part, dict | list | tuple):
        items = part.items() if isinstance(part, dict) else enumerate(part)
        wanted = object if len(part) <= _LONGEST_SEARCHED else Dataset | DataLoader | nn.Module
        return [(f"[{k!r}]", v) for k, v in items if isinstance(v, wanted)]
    if inspect.ismethod(part):
        return [("", part.__self__)]
    if inspect.isfunction(part):
        with suppress(ValueError):  # one of them is not yet assigned
            return [(f".{k}", v) for k, v in inspect.getclosurevars(part).nonlocals.items()]
    if isinstance(part, partial):
        return [("", part.func), ("", part.args), ("", part.keywords)]
    skipped = "_iterator" if isinstance(part, DataLoader) and part.persistent_workers else None
    return [(f".{k}", v) for k, v in (_attributes(part) | _slots(part)).items() if k != skipped]


def model_parts(model: nn.Module) -> list[object]:
    """What a forward pass may change: buffers, counters and caches, in helpers and hooks too."""
    tables = [vars(module) for module in model.modules()]
    own = (value for table in tables for value in table.values())  # of any size
    parts = (*tables, *own, *model.buffers(), *(part for _, part in parts_of(model)))
    return list({id(part): part for part in parts}.values())
