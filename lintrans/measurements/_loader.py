"""Reading the caller's batches without changing what they yield next."""

import random
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

import numpy as np
import torch
from torch.utils.data import DataLoader

from lintrans._random import stream
from lintrans.measurements._state import State, parts_of, runs_on
from lintrans.measurements._subject import Batch


@contextmanager
def reading(batches: Iterable[Batch], seed: int) -> Iterator[Iterator[Batch]]:
    """Read in the order that `seed` gives, and then put back all that the loader holds."""
    parts = [] if type(batches) in (list, tuple) else list(parts_of(batches, "batches"))
    seeds = stream(seed, "loader")
    with State(part for _, part in parts):
        for name, part in parts:
            _reseed(part, seeds)
            if isinstance(part, DataLoader) and part.persistent_workers:
                part._iterator = None  # which iter() would rewind under the caller's loop
            elif runs_on(part):
                warnings.warn(
                    f"{name} is an iterator, which cannot be put back: it loses whatever probe "
                    "reads from it. A list of batches, or a plain DataLoader, loses nothing",
                    RuntimeWarning,
                    stacklevel=4,
                )
        with closing(batch for batch in batches) as reader:  # its end may change the loader too
            yield reader


def _reseed(part: object, seeds: torch.Generator) -> None:
    def seed() -> int:
        return int(torch.randint(2**31, (), generator=seeds))

    if isinstance(part, torch.Generator):
        part.manual_seed(seed())
    elif isinstance(part, np.random.Generator):
        part.bit_generator.state = type(part.bit_generator)(seed()).state
    elif isinstance(part, random.Random | np.random.RandomState):
        part.seed(seed())
