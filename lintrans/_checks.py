"""Argument checks that name the argument."""

import difflib
import itertools
import math
import numbers
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import torch

# The most that an argument of each name may be. book/training.md states them.
LIMITS = {
    "steps": 10**8,
    "samples": 10**9,
    "eval_samples": 10**9,
    "draws": 10**7,
    "products": 10**6,
    "probes": 10**6,
    "points": 10**6,
    "resamples": 10**6,
    "runs": 10**6,
    "trials": 10**4,
    "workers": 10**4,
    "lanczos_steps": 10**3,
    "searches": 10**3,
}
LONGEST_LIST = 10**6
SURELY_FITS = 2**26  # bytes; asking the system for every small batch would slow training


def integer(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    if int(value) > LIMITS.get(name, math.inf):
        raise ValueError(f"{name} must be at most {LIMITS[name]:,}, not {int(value):,}")
    return int(value)


def number(name: str, value: Any, minimum: float = 0, strict: bool = True) -> float:
    """A finite number above `minimum`, or equal to it if not `strict`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    result = float(value)
    if not math.isfinite(result) or result < minimum or (strict and result == minimum):
        bound = "above" if strict else "at least"
        raise ValueError(f"{name} must be finite and {bound} {minimum}, not {value}")
    return result


def choice(name: str, value: Any, options: Collection[Any]) -> None:
    if isinstance(value, str | numbers.Integral) and value in options:
        return
    close = difflib.get_close_matches(str(value), [str(option) for option in options], n=1)
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}{hint}")


def listed(name: str, values: Any) -> list[Any]:
    """A list, from any iterable but a string. One that never ends is refused."""
    if hasattr(values, "tolist"):
        values = (values[: LONGEST_LIST + 1] if getattr(values, "ndim", 0) else values).tolist()
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list, not {values!r}")
    items = list(itertools.islice(values, LONGEST_LIST + 1))
    if len(items) > LONGEST_LIST:
        raise ValueError(f"{name} must hold at most {LONGEST_LIST:,} items")
    return items


def distinct(name: str, values: Any) -> list[Any]:
    """A non-empty list with no repeats."""
    items = listed(name, values)
    if not items:
        raise ValueError(f"{name} is empty")
    seen: set[Any] = set()
    for item in items:
        try:
            key = item, hash(item)
        except TypeError:  # a list, say
            key = repr(item), 0
        if key in seen:
            raise ValueError(f"{name} holds {item!r} twice")
        seen.add(key)
    return items


def flag(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}")


def precision(dtype: Any) -> None:
    if dtype not in (torch.float32, torch.float64):
        raise ValueError(f"dtype must be torch.float32 or torch.float64, not {dtype!r}")


def usable_device(device: Any) -> torch.device:
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"device {device!r} cannot be used: {cause}") from None
    return torch.device(device)


def _memory() -> int:
    """The least of the machine's memory, the container's, and what `ulimit` leaves."""
    limits, process = [psutil.virtual_memory().total], psutil.Process()
    for file in ("memory.max", "memory/memory.limit_in_bytes"):  # control groups, 2 and 1
        with suppress(OSError, ValueError):  # there is none, or it says "max"
            limits.append(int(Path("/sys/fs/cgroup", file).read_text()))
    if psutil.LINUX:
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                limits.append(limit - taken)
    return min(limits)


def fits_in_memory(name: str, size: float, advice: str = "") -> None:
    """Refuse an allocation of `size` bytes, blaming the argument `name`."""
    if size > SURELY_FITS and size > (memory := _memory()):
        raise ValueError(
            f"{name} is too large: it needs about {size / 2**30:,.1f} GiB of memory, "
            f"more than the {memory / 2**30:.1f} GiB available. {advice}".strip()
        )
