"""Numba compilation with a disk cache that is allowed to fail."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _OptionalCache(FunctionCache):
    """A full disk or a damaged file costs a compilation, and never the work in hand."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling can fail in any way
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def jit(function: Callable[..., Any], nogil: bool = True) -> Any:
    """Compile on first use. The cache is beside the source, or else in the user's cache folder."""
    dispatcher: Any = numba.njit(nogil=nogil, error_model="numpy")(function)
    with suppress(RuntimeError, OSError):  # neither is writable
        dispatcher._cache = _OptionalCache(function)  # all that `enable_caching` does
    return dispatcher
