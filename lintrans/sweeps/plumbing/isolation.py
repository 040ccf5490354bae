"""What keeps one run's state, and its mishaps, from reaching another."""

import copy
import gc
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from lintrans.sweeps.plumbing.fingerprint import ATOMS, Hook, hooks_of, library_version
from lintrans.training.recipe import Recipe

FAILURES = (Exception, SystemExit)  # these cost a run; a KeyboardInterrupt stops the sweep
MENDED = (FunctionType, CellType, Tensor)
HOLDERS = (*MENDED, dict, list, tuple, set, partial, MethodType, SimpleNamespace, nn.Module, Recipe)
Value = TypeVar("Value")


@contextmanager
def run_conditions() -> Iterator[None]:
    """One thread, since their number changes a sum's digits, and a console that takes any text."""
    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        console = sys.stdout
        if isinstance(console, io.TextIOWrapper) and console.encoding.lower() != "utf-8":
            undo.callback(console.reconfigure, errors=console.errors)
            console.reconfigure(errors="backslashreplace")
        yield


def register_hooks(weight: Tensor, hooks: tuple[list[Hook], list[Hook]]) -> None:
    for hook in hooks[0]:
        weight.register_hook(hook)
    for hook in hooks[1]:
        weight.register_post_accumulate_grad_hook(hook)


def _is_handle(item: object) -> bool:
    """A lock or an open file, say, or a library's object that is built around one."""
    if isinstance(item, HOLDERS):
        return False
    is_whole = library_version(type(item).__module__) is not None or hasattr(item, "__deepcopy__")
    with suppress(Exception):  # pickling can refuse in any way
        (copy.deepcopy if is_whole else copy.copy)(item)
        return False
    return True


def _lost_by_deepcopy(item: FunctionType | Tensor) -> tuple[Any, ...]:
    if isinstance(item, Tensor):
        return vars(item), hooks_of(item)
    return vars(item), item.__defaults__, item.__kwdefaults__, item.__closure__


def _deep_copy(value: Value, is_shared: Callable[[object], bool]) -> Value:
    """`deepcopy` alone would share a function's closure and defaults, and would give each weight
    its own memory, without its attributes or hooks."""
    memo: dict[int, Any] = {}
    waiting: list[Any] = [value]
    seen: dict[int, Any] = {}  # holds the objects, so that ids stay unique
    while waiting:
        item = waiting.pop()
        if type(item) in ATOMS or isinstance(item, type) or id(item) in seen:
            continue
        seen[id(item)] = item
        is_function = isinstance(item, FunctionType)
        is_library = is_function and library_version(item.__globals__.get("__name__")) is not None
        if is_library or isinstance(item, ModuleType) or is_shared(item):
            memo[id(item)] = item
        elif is_function or isinstance(item, Tensor):
            waiting += _lost_by_deepcopy(item)
        else:
            waiting += gc.get_referents(item)

    # Each is made empty and then filled, since they may refer to one another.
    mended: list[Any] = [o for key, o in seen.items() if isinstance(o, MENDED) and key not in memo]
    memo |= {id(cell): CellType() for cell in mended if isinstance(cell, CellType)}
    for item in mended:
        if isinstance(item, FunctionType):
            cells = tuple(memo[id(cell)] for cell in item.__closure__ or ())
            memo[id(item)] = FunctionType(
                item.__code__, item.__globals__, item.__name__, None, cells
            )
        elif getattr(type(item), "__deepcopy__", None) is nn.Parameter.__deepcopy__:
            memo[id(item)] = type(item)(copy.deepcopy(item.data, memo), item.requires_grad)
        elif isinstance(item, Tensor) and not item.is_leaf:  # an activation that a layer has kept
            memo[id(item)] = item.detach().clone()
    for item in mended:
        twin = copy.deepcopy(item, memo)
        if isinstance(item, CellType):
            for contents in gc.get_referents(item):  # nothing, if it is not yet filled
                twin.cell_contents = copy.deepcopy(contents, memo)
            continue
        attributes, *rest = copy.deepcopy(_lost_by_deepcopy(item), memo)
        vars(twin).update(attributes)
        if isinstance(item, FunctionType):
            twin.__defaults__, twin.__kwdefaults__, _ = rest
        elif item.is_leaf:
            register_hooks(twin, *rest)
    return copy.deepcopy(value, memo)


def own_copy(value: Value) -> Value:
    """It shares with the original only modules, classes, and handles that cannot be copied."""
    with suppress(Exception):  # looking for handles is slow, and most values hold none
        return _deep_copy(value, lambda item: False)
    return _deep_copy(value, _is_handle)
