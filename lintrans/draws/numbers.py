"""Normal and Gamma draws, made from NumPy's SFC64 streams by loops that vectorise.

With the libraries' own samplers, drawing a batch takes several times as long as its gradient. The
methods here are the standard ones: Box and Muller's, and Marsaglia and Tsang's. Only log, exp and
the sines are spelt out, as series good to float32, since a call to the C library blocks
vectorisation.

Each loop serves many batches in one call. A drawing thread that asked for the GIL several times a
batch would cost the training thread more than it saved.
"""

import math
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

import numba
import numpy as np
import torch

from lintrans._jit import jit

f32, i32, u64 = np.float32, np.int32, np.uint64
inline = numba.njit(error_model="numpy", forceinline=True)


@inline
def _uniform(bits: Any) -> Any:
    """In (0, 1], from the upper 31 bits."""
    return (f32(i32(bits >> 1)) + f32(0.5)) * f32(2.0**-31)


@inline
def _log(x: Any) -> Any:
    bits = f32(x).view(i32)
    exponent = i32(bits - 0x3F3504F3) >> 23  # leaves a mantissa between √½ and √2
    mantissa = i32(bits - (exponent << 23)).view(f32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    t = s * s
    series = f32(2) + t * (f32(2 / 3) + t * (f32(2 / 5) + t * (f32(2 / 7) + t * f32(2 / 9))))
    return s * series + f32(i32(exponent)) * f32(math.log(2))


@inline
def _exp(x: Any) -> Any:
    """For x <= 0. It stops at exp(-60), far below anything that matters and above subnormals."""
    x = max(x, f32(-60))
    exponent = i32(x * f32(1 / math.log(2)) - f32(0.5))
    r = x - f32(exponent) * f32(math.log(2))
    tail = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * tail)))
    return series * i32((exponent + 127) << 23).view(f32)


@jit
def _fill_bits(state: Any, words: Any) -> None:
    """What `np.random.SFC64.random_raw` gives from this state, which moves on."""
    a, b, c, counter = state[0], state[1], state[2], state[3]
    for k in range(len(words)):
        word = words[k] = a + b + counter
        a, b, c = b ^ (b >> u64(11)), c + (c << u64(3)), ((c << u64(24)) | (c >> u64(40))) + word
        counter += u64(1)
    state[0], state[1], state[2], state[3] = a, b, c, counter


@jit
def _box_muller(radii: Any, angles: Any, first: Any, second: Any) -> None:
    for k in range(len(first)):
        radius = np.sqrt(f32(-2) * _log(_uniform(radii[k])))
        half = (_uniform(angles[k]) - f32(0.5)) * f32(math.pi / 2)
        t = half * half
        sine = f32(1 / 120) - t * (f32(1 / 5040) - t * f32(1 / 362880))
        sine = half * (f32(1) - t * (f32(1 / 6) - t * sine))
        cosine = np.sqrt(f32(1) - sine * sine)
        # Twice the angle covers half the circle; the spare bit chooses which half.
        radius = radius if angles[k] & 1 else -radius
        first[k] = radius * f32(2) * sine * cosine
        second[k] = radius * (cosine - sine) * (cosine + sine)


@jit
def _fill_normals(states: Any, words: Any, out: Any) -> None:
    """Each row of `out` has two entries for each of `words`, which is scratch space."""
    half, bits = len(words), words.view(np.uint32)
    for stream in range(len(states)):
        _fill_bits(states[stream], words)
        _box_muller(bits[:half], bits[half:], out[stream, :half], out[stream, half:])


@jit
def _propose_gamma(states: Any, words: Any, shapes: Any, normal: Any, out: Any) -> None:
    """One round of rejection sampling for shapes of at least 1. Rejected draws become -1."""
    count, all_bits = out.shape[2], words.view(np.uint32)
    for stream in range(len(states)):
        _fill_bits(states[stream], words)
        for row in range(len(shapes)):
            d = f32(shapes[row] - 1 / 3)
            c = f32(1) / np.sqrt(f32(9) * d)
            xs, bits = normal[stream, row * count :], all_bits[row * count :]
            values = out[stream, row]
            for k in range(count):
                x = xs[k]
                root = f32(1) + c * x
                v = root * root * root
                bound = f32(0.5) * x * x + d * (f32(1) - v + _log(v))
                accepted = (root > 0) & (_log(_uniform(bits[k])) < bound)
                values[k] = d * v if accepted else f32(-1)


@partial(jit, nogil=False)  # too brief to be worth losing the GIL for
def _redraw_rejected(rng: Any, shapes: Any, values: Any) -> None:
    for row in range(len(shapes)):
        for k in range(values.shape[1]):
            if values[row, k] < 0:
                values[row, k] = rng.standard_gamma(shapes[row])


@jit
def _scale_by_uniform_power(states: Any, words: Any, out: Any, row: int, power: float) -> None:
    bits = words.view(np.uint32)
    for stream in range(len(states)):
        _fill_bits(states[stream], words)
        values = out[stream, row]
        for k in range(len(values)):
            values[k] *= _exp(_log(_uniform(bits[k])) * f32(power))


def _words(count: int) -> np.ndarray:
    """Room for the bits of `count` draws."""
    return np.empty((count + 1) // 2, u64)


class _PerThread(threading.local):
    """One generator that takes on each stream's state: Numba is slow to meet a new one."""

    def __init__(self) -> None:
        self.rng: Any = np.random.Generator(np.random.SFC64(0))


_per_thread = _PerThread()


class Draws:
    """Arrays of random numbers, drawn in float32 so that both precisions see the same ones.

    The first axis runs over `batches`. Each has its own stream, so it is the same if drawn alone.
    """

    LARGEST_SHAPE = 1000  # beyond it float32 cannot resolve the acceptance bound

    def __init__(self, generator: torch.Generator, dtype: torch.dtype, batches: int = 1) -> None:
        seeds = torch.randint(2**62, (batches,), generator=generator).tolist()
        self._states = np.array([np.random.SFC64(seed).state["state"]["state"] for seed in seeds])
        self.batches, self.dtype = batches, np.float32 if dtype == torch.float32 else np.float64

    def streams(self) -> Iterator[np.random.Generator]:
        """Each batch's stream in turn, for NumPy's samplers. It moves on by what they use."""
        rng, spare = _per_thread.rng, {"has_uint32": 0, "uinteger": 0}
        for state in self._states:
            rng.bit_generator.state = {"bit_generator": "SFC64", "state": {"state": state}, **spare}
            yield rng
            state[:] = rng.bit_generator.state["state"]["state"]

    def _normal(self, count: int) -> np.ndarray:
        """An even number for each batch: `count`, or one more."""
        out = np.empty((self.batches, count + count % 2), f32)
        _fill_normals(self._states, _words(count), out)
        return out

    def normal(self, *shape: int) -> np.ndarray:
        count = math.prod(shape)
        values = np.ascontiguousarray(self._normal(count)[:, :count], self.dtype)
        return values.reshape(self.batches, *shape)

    def gamma(self, shapes: np.ndarray, count: int) -> np.ndarray:
        """(batches, len(shapes), count) draws of unit scale."""
        out, each = np.empty((self.batches, len(shapes), count), f32), len(shapes) * count
        # A Gamma(a) draw is a Gamma(a + 1) draw times a uniform to the power 1/a.
        listed = shapes.tolist()
        small = [row for row, shape in enumerate(listed) if shape < 1]
        raised = shapes + (shapes < 1) if small else shapes
        if max(listed) <= self.LARGEST_SHAPE:
            _propose_gamma(self._states, _words(each), raised, self._normal(each), out)
        else:
            out.fill(-1)
        for rng, values in zip(self.streams(), out, strict=True):
            _redraw_rejected(rng, raised, values)
        for row in small:
            _scale_by_uniform_power(self._states, _words(count), out, row, 1 / listed[row])
        return out.astype(self.dtype, copy=False)
