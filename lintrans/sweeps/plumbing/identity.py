"""A job's name in the store, and the user's modules that it needs on a worker."""

import hashlib
from contextlib import suppress
from functools import partial
from typing import Any

import torch

from lintrans.sweeps.plumbing.fingerprint import Fingerprint, engine_digest
from lintrans.sweeps.plumbing.jobs import Job


def _pieces(part: Any) -> list[Any]:
    """A search makes many partials of one optimizer, whose code need only be read once."""
    return [part.func, part.args, part.keywords] if type(part) is partial else [part]


class Identities:
    """Reads each object once, so that what running leaves in it cannot change a later key."""

    def __init__(self) -> None:
        self._prints: dict[int, tuple[Any, Fingerprint]] = {}  # holds the objects, to keep the ids

    def of(self, piece: Any) -> Fingerprint:
        if id(piece) not in self._prints:
            self._prints[id(piece)] = piece, Fingerprint(piece)
        return self._prints[id(piece)][1]

    def key(self, job: Job) -> str:
        digests = [[self.of(piece).digest for piece in _pieces(part)] for part in job.parts]
        settings = job.lr, job.seed, job.eval_samples, torch.get_default_dtype()
        text = repr((digests, settings, engine_digest(), torch.__version__))
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def readable(self, jobs: list[Job]) -> set[Fingerprint]:
        """The fingerprints of all that can be pickled. Packing will name the rest."""
        prints = set()
        for piece in (piece for job in jobs for part in job.parts for piece in _pieces(part)):
            with suppress(TypeError):
                prints.add(self.of(piece))
        return prints
