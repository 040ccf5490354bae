"""Weights and gradients as flat vectors, by the fastest route that applies."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import Node

from lintrans.fused import choice
from lintrans.fused.kernel import FusedLoss
from lintrans.problems import Problem
from lintrans.prompts import Gram


def trainable(model: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    """A copy of the entries, outside autograd."""
    with torch.no_grad():
        return torch.cat([tensor.reshape(-1) for tensor in tensors])


def unflatten(flat: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    """Views of `flat` with the shapes of `like`."""
    pieces = flat.split_with_sizes([tensor.numel() for tensor in like])
    return [piece.view(tensor.shape) for piece, tensor in zip(pieces, like, strict=True)]


def assign(parameters: Sequence[Tensor], flat: Tensor) -> None:
    with torch.no_grad():
        for parameter, value in zip(parameters, unflatten(flat, parameters), strict=True):
            parameter.copy_(value)


def checked_loss(problem: Problem, model: nn.Module, batch: Any) -> Tensor:
    try:
        loss = problem.loss(model, batch)
    except Exception as error:
        if isinstance(batch, Gram):
            error.add_note(
                "The batch was (gram, query, target). For a loss that reads (tokens, target), "
                "write `sample = lt.Regression.prompts` in the problem's class."
            )
        raise
    if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
        raise TypeError("problem.loss must return a scalar tensor that depends on the weights")
    return loss


def graph_nodes(tensors: list[Tensor]) -> set[Node]:
    """Every step of the backward pass from `tensors`."""
    seen = set()
    waiting = [tensor.grad_fn for tensor in tensors]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting.extend(following for following, _ in node.next_functions)
    return seen


def weights_reached(loss: Tensor) -> set[int]:
    """The ids of the tensors to which `loss.backward()` would give a gradient."""
    return {id(node.variable) for node in graph_nodes([loss]) if hasattr(node, "variable")}


def gradient_function(
    problem: Problem, model: nn.Module, shortcuts: bool = True
) -> Callable[[Any], tuple[float, Tensor]]:
    """A function from a batch to its loss and flat gradient at the model's current weights."""
    parameters = trainable(model)
    if choice.choose(problem, model, shortcuts).form == "kernel":
        kernel = FusedLoss(model)

        def by_kernel(batch: Any) -> tuple[float, Tensor]:
            loss, gradient = kernel(flatten(parameters).numpy(), batch)
            return loss, torch.from_numpy(gradient)

        return by_kernel

    @torch.enable_grad()
    def by_autograd(batch: Any) -> tuple[float, Tensor]:
        loss = checked_loss(problem, model, batch)
        parts = torch.autograd.grad(loss, parameters, materialize_grads=True)
        return loss.item(), flatten(part.to_dense() if part.is_sparse else part for part in parts)

    return by_autograd
