"""The private copy of a model that is measured, and the checks that it stands for the original."""

import copy
import dataclasses
import math
import sys
import warnings
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.autograd.graph import Node
from torch.utils._pytree import tree_map

from lintrans import _checks
from lintrans._copying import copy_model
from lintrans._random import isolated
from lintrans.fused.choice import choose
from lintrans.gradients import checked_loss, trainable
from lintrans.measurements._state import model_state
from lintrans.problems import Problem

Batch = Any  # only the loss looks inside
Loss = Callable[[Any, Batch], Tensor]


def without_shortcuts(loss: Loss) -> Problem:
    """A problem of which only the loss is known."""
    return cast(Problem, SimpleNamespace(loss=loss))


def private_copy(problem: Problem, model: nn.Module, batch: Batch, mode: str | None) -> nn.Module:
    """A copy in `mode`, whose loss on `batch` is the original's and owes nothing to its weights."""
    if mode is not None:
        _checks.choice("mode", mode, ("train", "eval"))
    check_model(model)
    with plain_autograd(model):
        private = copy_model(model)
        if choose(problem, model).form != "kernel":  # which reads the weights and nothing else
            _check_copy(problem, model, private, batch, warn_of_eval=mode is None)
    return private if mode is None else private.train(mode == "train")


def check_model(model: nn.Module) -> None:
    if not isinstance(model, nn.Module) or not trainable(model):
        raise TypeError("model must be an nn.Module with trainable parameters")
    if isinstance(model, nn.parallel.DistributedDataParallel):
        raise TypeError("model is wrapped in DistributedDataParallel; pass model.module")
    kinds = {kind.__module__ for module in model.modules() for kind in type(module).__mro__}
    if any(kind.startswith("torch.distributed") and "fsdp" in kind for kind in kinds):
        raise TypeError("model is sharded by FSDP; load its full state dict into a plain model")
    for name, parameter in model.named_parameters():
        if parameter.is_complex():
            raise TypeError(
                f"the weight {name} is complex, and only real weights can be measured; "
                "store its two parts with torch.view_as_real"
            )


def _check_copy(
    problem: Problem, model: nn.Module, private: nn.Module, batch: Batch, warn_of_eval: bool
) -> None:
    def loss_of(subject: nn.Module, train: bool = False) -> Tensor:
        with ExitStack() as stack, isolated(0):
            for each in (model, private):
                stack.callback(model_state(each, weights=True).restore)
            if train:
                stack.callback(subject.eval)
                subject.train()
            return checked_loss(problem, subject, copy_batch(batch))

    loss = loss_of(private)
    reached = {id(node.variable) for node in graph_nodes([loss]) if hasattr(node, "variable")}
    for name, parameter in model.named_parameters():
        if id(parameter) in reached:
            raise ValueError(
                f"the loss of a copy of the model depends on the original's weight {name}. The "
                "loss must use the model that it is given, and no hook or replaced forward may "
                "hold on to the original"
            )
    if reached.isdisjoint(map(id, trainable(private))):
        raise ValueError("the loss does not depend on the model that it is given")

    def differs(other: Tensor, tolerance: float) -> bool:
        first, second = loss.item(), other.item()
        return math.isfinite(first + second) and not math.isclose(first, second, rel_tol=tolerance)

    loss, original = loss.detach(), loss_of(model).detach()
    rounding = min(100 * torch.finfo(trainable(model)[0].dtype).eps, 0.01)
    # A loss that draws from a generator of its own differs from call to call, copy or not.
    if differs(original, rounding) and not differs(loss_of(private), rounding):
        raise ValueError(
            f"a copy of the model gives the loss {loss.item():.6g} where the original gives "
            f"{original.item():.6g}; copy.deepcopy must keep everything that its forward pass uses"
        )
    in_eval = not any(module.training for module in model.modules())
    if warn_of_eval and in_eval and differs(loss_of(private, train=True), 1e-6):
        warnings.warn(
            "the model is in eval mode, where its loss is not the one that is trained; "
            "pass mode='train' to measure that one, or mode='eval' to confirm",
            stacklevel=2,
        )


def graph_nodes(tensors: list[Tensor]) -> set[Node]:
    """Every step of the backward pass from `tensors`."""
    seen = set()
    waiting = [tensor.grad_fn for tensor in tensors]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting.extend(following for following, _ in node.next_functions)
    return seen


@contextmanager
def plain_autograd(model: nn.Module) -> Iterator[None]:
    """Whatever surrounds the call: gradients on, and neither autocast nor torch.compile."""
    with torch.inference_mode(False), torch.enable_grad(), ExitStack() as stack:
        if torch.amp.is_autocast_available(device := next(model.parameters()).device.type):
            stack.enter_context(torch.autocast(device, enabled=False))
            stack.callback(torch.clear_autocast_cache)  # of a model's own casts of its weights
        # Nothing is compiled unless Dynamo was imported, and importing it takes seconds.
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


def copy_batch(batch: Batch, dtype: torch.dtype | None = None) -> Batch:
    """A batch that a loss may pop from or write to, with its floating tensors in `dtype`."""

    def convert(item: Batch) -> Batch:
        if isinstance(item, Tensor):
            return item.detach().to(dtype if item.is_floating_point() else None, copy=True)
        if isinstance(item, MutableMapping):  # such as a tokenizer's output
            mapping = copy.copy(item)
            for key in item:
                mapping[key] = copy_batch(item[key], dtype)
            return mapping
        if dataclasses.is_dataclass(item) and not isinstance(item, type):
            item = copy.copy(item)
            for field in dataclasses.fields(item):
                object.__setattr__(item, field.name, copy_batch(getattr(item, field.name), dtype))
        return item

    return tree_map(convert, batch)
