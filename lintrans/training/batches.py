"""A run's batches, a chunk of steps at a time."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from lintrans._random import stream

CHUNK_STEPS, CHUNK_PROMPTS = 32, 32_000  # batches drawn ahead: few enough to stay in cache
SMALLEST_THREADED_BATCH = 500  # below it, waiting for the GIL costs more than a thread saves
Chunk = tuple[int, Iterable[Any]]  # how many batches, and the batches


def on_use(sample: Callable[[int, torch.Generator], Any]) -> Callable[..., Iterator[Any]]:
    """A chunk whose batches are each drawn just before their step."""
    return lambda count, size, generator: (sample(size, generator) for _ in range(count))


def _prefetched(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The same chunks. A second thread draws each one while the one before is in use."""
    with ThreadPoolExecutor(1, "lintrans-batches") as thread:
        chunk = next(chunks, None)
        while chunk is not None:
            coming = thread.submit(next, chunks, None)
            yield chunk
            chunk = coming.result()


def chunks_of_batches(
    draw: Callable[[int, int, torch.Generator], Iterable[Any]],
    batch_size: int,
    steps: int,
    seed: int,
    spare_core: bool,
) -> Generator[Chunk, None, None]:
    """`draw(count, batch_size, generator)` gives a chunk, and may run on the `spare_core`."""
    generator = stream(seed, "training")
    length = max(1, min(CHUNK_STEPS, CHUNK_PROMPTS // batch_size))

    def chunks() -> Iterator[Chunk]:
        for start in range(0, steps, length):
            count = min(length, steps - start)
            yield count, draw(count, batch_size, generator)

    pays = spare_core and batch_size >= SMALLEST_THREADED_BATCH and steps > length
    yield from _prefetched(chunks()) if pays else chunks()
