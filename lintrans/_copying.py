"""Copies of a model or a batch that behave as the original does, and share no tensors with it."""

import copy
import gc
import operator
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.data import Dataset

Model = TypeVar("Model", bound=nn.Module)
Copies = dict[int, Any]  # `deepcopy`'s memo: from an original's id to what stands for it
_NOT_DATA = type | ModuleType | FunctionType | nn.Module | Dataset  # a batch may point to these


class _Detaching(TorchFunctionMode):
    """`deepcopy` refuses a tensor inside a graph, such as an activation that a layer has kept."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not Tensor.__deepcopy__ or args[0].is_leaf:
            return func(*args, **(kwargs or {}))
        tensor, copies = args
        if not isinstance(tensor._base, nn.Parameter):
            return tensor.detach().clone()
        with torch.enable_grad():  # a view of a weight, such as a tied transpose
            layout = tensor.shape, tensor.stride(), tensor.storage_offset()
            return copy.deepcopy(tensor._base, copies).as_strided(*layout)


def _rebound(value: Any, copies: Copies) -> Any:
    """`deepcopy` leaves functions alone, so a closure would go on using the original's layers."""
    if id(value) in copies:
        return copies[id(value)]
    if isinstance(value, MethodType) and id(value.__self__) in copies:
        return MethodType(value.__func__, copies[id(value.__self__)])
    if type(value) not in (FunctionType, list, tuple, dict):
        return value
    copies[id(value)] = value  # it may refer to itself
    if not isinstance(value, FunctionType):
        items = list(value.values() if type(value) is dict else value)
        new = [_rebound(item, copies) for item in items]
        if any(map(operator.is_not, new, items)):
            pairs = zip(value, new, strict=True)
            copies[id(value)] = dict(pairs) if type(value) is dict else type(value)(new)
        return copies[id(value)]
    cells = list(value.__closure__ or ())
    for index, cell in enumerate(cells):
        with suppress(ValueError):  # not yet filled
            if (moved := _rebound(cell.cell_contents, copies)) is not cell.cell_contents:
                cells[index] = CellType(moved)
    defaults = tuple(_rebound(default, copies) for default in value.__defaults__ or ())
    before = (*(value.__closure__ or ()), *(value.__defaults__ or ()))
    if all(new is old for new, old in zip((*cells, *defaults), before, strict=True)):
        return value
    function = FunctionType(value.__code__, value.__globals__, None, defaults, tuple(cells))
    function.__kwdefaults__, function.__dict__ = value.__kwdefaults__, dict(vars(value))
    copies[id(value)] = function
    return function


def _uncopyable(values: Iterable[Any], parts: Copies) -> Iterator[Any]:
    """Locks, open files and whatever holds one, inside any plain container."""
    for value in values:
        if type(value) in (dict, list, tuple):
            yield from _uncopyable(value.values() if type(value) is dict else value, parts)
        elif id(value) not in parts and parts.keys() & map(
            id, getattr(value, "__dict__", {}).values()
        ):
            yield from _uncopyable(vars(value).values(), parts)  # it holds a layer, so it is copied
        else:
            try:
                copy.deepcopy(value, parts.copy())
            except Exception:  # pickling can refuse in any way
                yield value


def _deep_copy(model: Model, copies: Copies) -> Model:
    """`deepcopy` alone gives each weight memory of its own, and drops its attributes."""
    weights = [p for p in model.parameters() if type(p).__deepcopy__ is nn.Parameter.__deepcopy__]
    for weight in weights:
        copies[id(weight)] = type(weight)(copy.deepcopy(weight.data, copies), weight.requires_grad)
    twin = copy.deepcopy(model, copies)
    for weight in weights:
        copies[id(weight)].__dict__.update(copy.deepcopy(vars(weight), copies))
    return twin


def _tables(model: nn.Module) -> Iterator[dict[Any, Any]]:
    """Where a model keeps functions: among its modules' attributes and hooks."""
    for module in model.modules():
        hooks = [table for name, table in vars(module).items() if name.endswith("_hooks")]
        yield from (vars(module), *(table for table in hooks if isinstance(table, dict)))


def copy_model(model: Model) -> Model:
    """A lock or an open file stays the original's. So does a hook's owner outside the model."""
    parts = {id(part): part for part in (*model.modules(), *model.parameters(), *model.buffers())}
    methods = {id(v): v for t in _tables(model) for v in t.values() if isinstance(v, MethodType)}
    with _Detaching():
        try:
            twin = _deep_copy(model, copies := methods.copy())
        except Exception:
            shared = _uncopyable(map(vars, parts.values()), parts | methods)
            twin = _deep_copy(model, copies := methods | {id(value): value for value in shared})
    kept = {key: copies.pop(key) for key in methods}  # `_rebound` has the last word on these
    for table in _tables(twin):
        for name, value in table.items():
            if isinstance(value, FunctionType) or id(value) in kept:
                table[name] = _rebound(value, copies)
    for old, new in zip(model.parameters(), twin.parameters(), strict=True):
        if not new.is_leaf:  # as TorchScript's own copy leaves it
            new.detach_().requires_grad_(old.requires_grad)
        for hook in (old._backward_hooks or {}).values():  # which a copied weight loses
            new.register_hook(_rebound(hook, copies))
        for hook in (old._post_accumulate_grad_hooks or {}).values():
            new.register_post_accumulate_grad_hook(_rebound(hook, copies))
    return twin


def copy_batch(batch: Any, dtype: torch.dtype | None = None) -> Any:
    """A batch that a loss may pop from or write to, with its floating tensors in `dtype`."""
    copies: Copies = {}
    waiting, seen = [batch], {}
    while waiting:
        if id(item := waiting.pop()) in seen:
            continue
        seen[id(item)] = item
        if isinstance(item, Tensor):
            precision = dtype if item.is_floating_point() else None
            twin = item.detach().to(precision, copy=True)
            copies[id(item)] = twin.requires_grad_(item.requires_grad and item.is_leaf)
        elif isinstance(item, _NOT_DATA) or not _can_be_copied(item):
            copies[id(item)] = item
        else:
            waiting += gc.get_referents(item)
    return copy.deepcopy(batch, copies)


def _can_be_copied(item: object) -> bool:
    try:
        copy.copy(item)
    except Exception:  # a lock or an open file, say, and pickling can refuse in any way
        return False
    return True
