"""`probe` leaves the caller's batches to go on as they would have, or says that it cannot."""

import random
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.data import (
    BatchSampler,
    ChainDataset,
    DataLoader,
    IterableDataset,
    SubsetRandomSampler,
    TensorDataset,
)

import lintrans as lt

pytestmark = pytest.mark.filterwarnings("error")

ROWS = torch.randn(200, 2, generator=torch.Generator().manual_seed(0))


def seeded():
    return torch.Generator().manual_seed(5)


def probe(batches, seed=0):
    torch.manual_seed(0)
    options = {"parts": ["noise"], "draws": 20, "progress": False, "seed": seed}
    return lt.probe(nn.Linear(2, 1), lambda model, x: model(x).square().mean(), batches, **options)


class Resuming(IterableDataset):
    """Goes on from where its last reader stopped."""

    def __init__(self):
        self.place = {"row": 0}

    def __iter__(self):
        try:
            while True:
                self.place["row"] += 1
                yield ROWS[self.place["row"] % len(ROWS)]
        finally:
            self.place["row"] += 7


class Shuffling:
    """A hand-written loader, which shuffles its own array."""

    def __init__(self, rng):
        self.rng, self.order = rng, np.arange(len(ROWS))

    def __iter__(self):
        self.rng.shuffle(self.order)
        return (ROWS[rows] for rows in self.order.reshape(-1, 4))


@dataclass(slots=True)
class Slotted:
    rng: np.random.Generator
    epoch: int = 0

    def __iter__(self):
        self.epoch += 1
        return iter(np.roll(self.rng.permutation(len(ROWS)), self.epoch).tolist())


class Augmenting(nn.Module):
    def __init__(self):
        super().__init__()
        self.generator = seeded()

    def forward(self, rows):
        return jitter(rows, self.generator)


class Wrapped:
    def __init__(self, loader):
        self.loaders = [loader]

    def __iter__(self):
        yield from self.loaders[0]


def jitter(rows, generator):
    return torch.stack(rows) + torch.randn((), generator=generator)


def closure():
    generator = seeded()
    return DataLoader(ROWS, 4, collate_fn=lambda rows: jitter(rows, generator))


def nested():
    return BatchSampler(SubsetRandomSampler(range(len(ROWS)), seeded()), 4, False)


RANDOM = {
    "the loader's generator": lambda: DataLoader(ROWS, 4, True, generator=seeded()),
    "a batch sampler's sampler": lambda: DataLoader(ROWS, batch_sampler=nested()),
    "a wrapped sampler's sampler": lambda: Wrapped(DataLoader(ROWS, None, sampler=nested())),
    "a partial": lambda: DataLoader(ROWS, 4, collate_fn=partial(jitter, generator=seeded())),
    "a closure": closure,
    "slots": lambda: DataLoader(ROWS, 4, sampler=Slotted(np.random.default_rng(0))),
    "a module": lambda: DataLoader(ROWS, 4, collate_fn=nn.Sequential(Augmenting())),
    "NumPy": lambda: Shuffling(np.random.default_rng(0)),
    "old NumPy": lambda: Shuffling(np.random.RandomState(0)),
    "Python": lambda: Shuffling(random.Random(0)),
}
LOADERS = RANDOM | {"a stream": lambda: DataLoader(ChainDataset([Resuming()]), 4)}


@pytest.mark.parametrize("make", LOADERS.values(), ids=LOADERS)
def test_this_epoch_and_the_next_are_as_without_the_probe(make):
    def read(probing):
        seen, loader = [], make()
        for _ in range(2):
            for step, batch in zip(range(5), loader, strict=False):
                seen.append(batch)
                if probing and step == 2:
                    probe(loader)
        return seen

    assert_close(read(True), read(False), rtol=0, atol=0)


@pytest.mark.parametrize("make", RANDOM.values(), ids=RANDOM)
def test_the_seed_shuffles_a_loader_that_has_a_generator(make):
    loader = make()
    first, again, other = (probe(loader, seed)["loss"].item() for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_persistent_workers_keep_their_place():
    loader = DataLoader(ROWS, 4, num_workers=1, persistent_workers=True)
    running = iter(loader)
    next(running)
    probe(Wrapped(loader))
    assert_close(torch.cat(list(running)), ROWS[4:])
    assert iter(loader) is running


class Holding(IterableDataset):
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        return self.source


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: (row for row in ROWS), "batches"),
        (lambda: iter(DataLoader(ROWS)), "batches"),
        (lambda: Holding(iter(DataLoader(ROWS))), "batches.source"),
        (lambda: DataLoader(Holding(iter(ROWS))), "batches.dataset.source"),
    ],
)
def test_an_iterator_is_named_and_loses_only_what_is_read(make, name):
    with pytest.warns(RuntimeWarning, match=f"^{name} is an iterator") as caught:
        probe(batches := make())
    assert caught[0].filename == __file__
    assert_close(next(iter(batches)).ravel(), ROWS[20])


@pytest.mark.parametrize("label", [torch.nan, 1.0])
def test_expanded_labels_are_put_back(label):
    source = torch.tensor(label)

    def collate(rows):
        source.add_(1)
        return torch.stack([row for row, _ in rows])

    probe(DataLoader(TensorDataset(ROWS, source.expand(len(ROWS))), 4, collate_fn=collate))
    assert_close(source, torch.tensor(label), equal_nan=True)


def test_a_loader_is_put_back_after_an_error():
    loader = DataLoader(Resuming(), 4)
    with pytest.raises(TypeError, match="scalar"):
        lt.probe(nn.Linear(2, 1), lambda model, x: model(x), loader)
    assert loader.dataset.place == {"row": 0}
