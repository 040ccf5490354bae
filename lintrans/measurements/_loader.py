"""Reading the caller's batches without changing what they yield next."""

import inspect
import math
import random
import sys
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from io import IOBase
from threading import Thread
from types import ModuleType, SimpleNamespace

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torch.utils.data.dataloader import _BaseDataLoaderIter

from lintrans._random import stream
from lintrans.measurements._state import State
from lintrans.measurements._subject import Batch

# Anything larger is taken to be data, which reading does not change.
_LONGEST_SEARCHED = 100  # items of a list or dict
_LARGEST_KEPT = 10**7  # entries of an array


@contextmanager
def reading(batches: Iterable[Batch], seed: int) -> Iterator[Iterator[Batch]]:
    """Read in the order that `seed` gives, and then put back all that the loader holds."""
    parts = [] if type(batches) in (list, tuple) else list(_parts(batches))
    state, seeds = State(parts), stream(seed, "loader")
    try:
        for part in parts:
            _reseed(part, seeds)
            if isinstance(part, DataLoader) and part.persistent_workers:
                part._iterator = None  # which iter() would rewind under the caller's loop
        with closing(batch for batch in batches) as reader:  # its end may change the loader too
            yield reader
    finally:
        state.restore()


def _parts(batches: Iterable[Batch]) -> Iterator[object]:
    """The loader and what it holds, at any depth: samplers, data sets, their generators."""
    seen: dict[int, object] = {}
    waiting = deque[tuple[str, object]]([("batches", batches)])
    while waiting:
        name, part = waiting.popleft()
        if id(part) in seen or isinstance(part, type | ModuleType | nn.Module):
            continue
        seen[id(part)] = part
        if _runs_on(part):
            warnings.warn(
                f"{name} is an iterator, which cannot be put back: it loses whatever probe reads "
                "from it. A list of batches, or a plain DataLoader, loses nothing",
                RuntimeWarning,
                stacklevel=5,
            )
        elif not isinstance(part, Tensor | np.ndarray) or math.prod(part.shape) <= _LARGEST_KEPT:
            waiting.extend((name + suffix, inner) for suffix, inner in _inside(part))
            yield from (part, _attributes(part))


def _runs_on(part: object) -> bool:
    """Whether its place in a stream is kept out of reach: in a frame, a file or a thread."""
    if isinstance(part, IOBase):
        return not part.closed and part.readable()
    if isinstance(part, _BaseDataLoaderIter) or (isinstance(part, Iterator) and _is_pythons(part)):
        return True
    return any(isinstance(value, Thread) for value in _attributes(part).values())


def _is_pythons(part: object) -> bool:
    return type(part).__module__.partition(".")[0] in sys.stdlib_module_names


def _attributes(part: object) -> dict[str, object]:
    """None of a logger's, a lock's or a file's, which the whole program shares."""
    if isinstance(part, IOBase) or (_is_pythons(part) and not isinstance(part, SimpleNamespace)):
        return {}
    return getattr(part, "__dict__", {})


def _inside(part: object) -> list[tuple[str, object]]:
    if isinstance(part, dict | list | tuple):
        items = part.items() if isinstance(part, dict) else enumerate(part)
        short = len(part) <= _LONGEST_SEARCHED
        return [(f"[{k!r}]", v) for k, v in items if short or isinstance(v, Dataset | DataLoader)]
    if inspect.ismethod(part):
        return [("", part.__self__)]
    if inspect.isfunction(part):
        with suppress(ValueError):  # one of them is not yet assigned
            return [(f".{k}", v) for k, v in inspect.getclosurevars(part).nonlocals.items()]
    if isinstance(part, partial):
        return [("", part.func), ("", part.args), ("", part.keywords)]
    skipped = "_iterator" if isinstance(part, DataLoader) and part.persistent_workers else None
    return [(f".{k}", v) for k, v in _attributes(part).items() if k != skipped]


def _reseed(part: object, seeds: torch.Generator) -> None:
    def seed() -> int:
        return int(torch.randint(2**31, (), generator=seeds))

    if isinstance(part, torch.Generator):
        part.manual_seed(seed())
    elif isinstance(part, np.random.Generator):
        part.bit_generator.state = type(part.bit_generator)(seed()).state
    elif isinstance(part, random.Random | np.random.RandomState):
        part.seed(seed())
