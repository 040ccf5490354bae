"""The private copy of a model that is measured, and the checks that it stands for the original."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any, cast

import torch
from torch import Tensor, nn

from lintrans import _checks
from lintrans._copying import copy_batch, copy_model
from lintrans._random import isolated
from lintrans.fused.choice import choose
from lintrans.gradients import checked_loss, flatten, graph_nodes, trainable, weights_reached
from lintrans.measurements._flat import norm
from lintrans.measurements._state import State, model_parts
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
    parts = [part for each in (model, private) for part in (*model_parts(each), *each.parameters())]

    def loss_of(subject: nn.Module, train: bool = False) -> Tensor:
        with ExitStack() as stack, State(parts), isolated(0):
            if train:
                stack.callback(subject.eval)
                subject.train()
            return checked_loss(problem, subject, copy_batch(batch))

    def gradient_of(subject: nn.Module) -> Tensor:
        with State(parts):
            found = torch.autograd.grad(
                loss_of(subject), trainable(subject), materialize_grads=True
            )
        return flatten(part.to_dense() for part in found)

    loss = loss_of(private)
    reached = weights_reached(loss)
    for name, parameter in model.named_parameters():
        if id(parameter) in reached:
            raise ValueError(
                f"the loss of a copy of the model depends on the original's weight {name}. The "
                "loss must use the model that it is given, and no hook or replaced forward may "
                "hold on to the original"
            )
    if reached.isdisjoint(map(id, trainable(private))):
        raise ValueError("the loss does not depend on the model that it is given")

    steps, loss = len(graph_nodes([loss])), loss.detach()
    original = loss_of(model)
    same_steps, original = len(graph_nodes([original])) == steps, original.detach()
    rounding = min(100 * torch.finfo(trainable(model)[0].dtype).eps, 0.01)
    # A loss that draws from a generator of its own differs from call to call, copy or not.
    if _differ(loss, original, rounding) and not _differ(loss, loss_of(private), rounding):
        raise ValueError(
            f"a copy of the model gives the loss {loss.item():.6g} where the original gives "
            f"{original.item():.6g}; copy.deepcopy must keep everything that its forward pass uses"
        )
    if not same_steps:  # a value that the original left behind is a constant in the copy's loss
        gradient = gradient_of(private)
        if _differ(gradient, gradient_of(model), rounding) and not _differ(
            gradient, gradient_of(private), rounding
        ):
            raise ValueError(
                "a copy of the model has another gradient than the original. The loss must reach "
                "what a hook or a layer keeps through the model that it is given"
            )
    in_eval = not any(module.training for module in model.modules())
    if warn_of_eval and in_eval and _differ(loss, loss_of(private, train=True), 1e-6):
        warnings.warn(
            "the model is in eval mode, where its loss is not the one that is trained; "
            "pass mode='train' to measure that one, or mode='eval' to confirm",
            stacklevel=2,
        )


def _differ(first: Tensor, second: Tensor, tolerance: float) -> bool:
    """Never if either is not finite."""
    gap, *sizes = (norm(vector.flatten()) for vector in (first - second, first, second))
    return gap > tolerance * max(sizes)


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
