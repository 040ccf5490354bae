"""Random streams that are independent of each other and of global state."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from lintrans import _checks


def _derive(seed: int, purpose: str) -> int:
    seed = _checks.integer("seed", seed, minimum=0)
    return int.from_bytes(hashlib.sha256(f"{purpose}:{seed}".encode()).digest()[:4], "little")


def stream(seed: int, purpose: str) -> torch.Generator:
    """A generator that is unrelated to those of other seeds and purposes."""
    return torch.Generator().manual_seed(_derive(seed, purpose))


def _accelerators() -> list[tuple[Any, Any, Any]]:
    """For each kind in use, how to read, set and seed its generators. Reading would start CUDA."""
    cuda, mps = torch.cuda, torch.mps
    found: list[tuple[Any, Any, Any]] = []
    if cuda.is_initialized():
        found.append((cuda.get_rng_state_all, cuda.set_rng_state_all, cuda.manual_seed_all))
    if torch.backends.mps.is_available():
        found.append((mps.get_rng_state, mps.set_rng_state, mps.manual_seed))
    return found


@contextmanager
def isolated(seed: int, purpose: str = "global") -> Iterator[None]:
    """Seed the global generators, then put them back.

    Users' code may draw from them (dropout, default initialisers, noisy optimizers) and must
    still be repeatable.
    """
    derived = _derive(seed, purpose)
    generators: list[tuple[Any, Any, Any]] = [
        (torch.get_rng_state, torch.set_rng_state, torch.default_generator.manual_seed),
        (np.random.get_state, np.random.set_state, np.random.seed),
        (random.getstate, random.setstate, random.seed),
        *_accelerators(),
    ]
    with ExitStack() as undo:
        for read, restore, reseed in generators:
            undo.callback(restore, read())
            reseed(derived)
        yield
