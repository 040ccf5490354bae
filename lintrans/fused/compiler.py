"""Compiles the kernel for one size, and keeps it on disk."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.extending import intrinsic

from lintrans._jit import jit
from lintrans.fused.passes import Passes
from lintrans.fused.simd import Matrix, constant

VECTOR_BYTES = 32  # fixed, so that sums are taken in one order on every processor


@intrinsic(prefer_literal=True)
def _run_passes(typing_context: Any, size: Any, active: Any, arrays: Any, backward: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        gram, query, target, output, scale, weights, gradient, workspace = (
            context.make_array(kind)(context, builder, builder.extract_value(arguments[2], index))
            for index, kind in enumerate(arrays)
        )
        side, lanes = size.literal_value, VECTOR_BYTES * 8 // arrays[0].dtype.bitwidth
        vector = ir.VectorType(context.get_data_type(arrays[0].dtype), lanes)
        batch = builder.extract_value(target.shape, 0)

        def square(array: Any, entry: Any, shared: bool = False) -> Matrix:
            row = side * entry if isinstance(entry, int) else builder.mul(constant(side), entry)
            return Matrix(builder, vector, array.data, (side, side), (row, entry), shared)

        passes = Passes(
            square(weights, 1, shared=True),
            square(gradient, lanes),
            square(workspace, lanes),
            layers=builder.extract_value(weights.shape, 0),
            heads=builder.extract_value(weights.shape, 1),
            m=active.literal_value,
        )
        with cgutils.for_range(builder, builder.sdiv(batch, constant(lanes))) as loop:
            G, z, y, out = (
                square(array, batch).shifted(loop.index, lanes)
                for array in (gram, query, target, output)
            )
            passes.forward(G, z[:1].T, out[:1, :1])
            with builder.if_then(arguments[3]):
                passes.backward(out[:1, :1], y[:1, :1], square(scale, 1, shared=True)[:1, :1])

    if not all(isinstance(value, types.IntegerLiteral) for value in (size, active)):
        return None
    return types.void(size, active, arrays, backward), emit


class _Announcement(event.Listener):
    """Numba sends this event only when it compiles, not when it finds the code on disk."""

    def __init__(self, message: str) -> None:
        self.message = message

    def on_start(self, event: Any) -> None:
        if self.message:
            print(self.message, file=sys.stderr, flush=True)
        self.message = ""

    def on_end(self, event: Any) -> None:
        pass


@cache
def compiled(dim: int, block: bool, dtype: str) -> Callable[..., float]:
    """The kernel for one dimension, kind of weights and precision; any depth, heads and batch."""
    size, active = dim + 1, dim if block else dim + 1

    def kernel(
        gram: np.ndarray,
        query: np.ndarray,
        target: np.ndarray,
        output: np.ndarray,
        scale: np.ndarray,
        weights: np.ndarray,
        lanes: np.ndarray,
        workspace: np.ndarray,
        gradient: np.ndarray,
        backward: bool,
    ) -> float:
        arrays = (gram, query, target, output, scale, weights, lanes, workspace)
        _run_passes(size, active, arrays, backward)  # type: ignore[call-arg]
        for entry in range(len(gradient)):
            total = 0.0
            for lane in range(lanes.shape[1]):
                total += lanes[entry, lane]
                lanes[entry, lane] = 0
            gradient[entry] = total
        squares = 0.0
        for prompt in range(len(target)):
            squares += (np.float64(output[prompt]) + target[prompt]) ** 2
        return squares

    # Numba names its cache files after the function. A name for each size keeps processes that
    # compile at once out of each other's files, and the digest retires code from older sources.
    files = [Path(__file__).with_stem(name) for name in ("compiler", "passes", "simd")]
    sources = b"".join(path.read_bytes() for path in files)
    digest = hashlib.sha256(sources).hexdigest()[:8]
    kernel.__name__ = kernel.__qualname__ = f"kernel_{size}_{active}_{dtype}_{digest}"

    number = numba.from_dtype(np.dtype(dtype))
    ranks = (3, 2, 1, 1, 1, 5, 2, 1, 1)
    signature = (*(types.Array(number, rank, "C") for rank in ranks), types.boolean)
    dispatcher = jit(kernel)
    kept = ", once." if dispatcher.stats.cache_path else ". Set NUMBA_CACHE_DIR to keep it on disk."
    message = (
        f"lintrans: compiling the kernel for dim={dim}, {'block' if block else 'full'} weights, "
        f"{dtype}. This takes a few seconds{kept}"
    )
    with event.install_listener("numba:compile", _Announcement(message)):
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher
