"""When autograd's Hessian-vector product needs checking, and the check.

PyTorch's own operations, but for weight norm, have a right second derivative or raise. So only code
that steps outside them is held against differences of gradients.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lintrans.gradients import graph_nodes
from lintrans.measurements._flat import dot, norm
from lintrans.measurements._subject import Batch, Loss

# Relative steps, likeliest first. ReLU needs a short one, so as to cross no kink. A loss that
# rounds to float32 on the way, as most language models' do, needs a long one.
_STEPS = (1e-6, 1e-3, 1e-9, 1e-4, 1e-2)
_AGREEMENT = 2e-3
_USABLE = 1e-2
_EXITS = ("detach", "detach_", "item", "register_hook")

Difference = Callable[[Tensor, float], Tensor]


class _Watching(TorchFunctionMode):
    """Notes whether a value that depends on the weights leaves the graph, and how it is rounded."""

    left_the_graph = False
    rounding = 0.0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        live = any(isinstance(value, Tensor) and value.requires_grad for value in args)
        result = func(*args, **(kwargs or {}))
        if live and getattr(func, "__name__", "") in _EXITS:
            self.left_the_graph = True
        if live and isinstance(result, Tensor) and result.is_floating_point():
            self.left_the_graph |= not torch.is_grad_enabled() or func == Tensor.data.__get__  # type: ignore[attr-defined]
            self.rounding = max(self.rounding, torch.finfo(result.dtype).eps)
        return result


def needs_checking(loss: Loss, model: nn.Module, batch: Batch) -> bool:
    """Whether the loss has a stop-gradient, a hook on a gradient or a hand-written backward."""
    with _Watching() as watch:
        nodes = graph_nodes([loss(model, batch)])
    return (
        watch.left_the_graph
        or any(weight._backward_hooks for weight in model.parameters())
        or any(isinstance(node, torch.autograd.function.FunctionCtx) for node in nodes)
        or any(name in node.name() for node in nodes for name in ("CppNode", "WeightNorm"))
    )


class Differenced(_Watching):
    """The loss that differences are taken of. They treat padding as autograd's gradient does."""

    def __init__(self, loss: Loss) -> None:
        self._loss = loss
        self._rows: dict[Tensor, Tensor] = {}

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        with self:
            return self._loss(model, batch)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = super().__torch_function__(func, types, args, kwargs)
        if func is nn.functional.embedding and (row := kwargs["padding_idx"]) is not None:
            # To autograd this row is a constant, so it stays as it was first seen.
            ids, table = args
            if table.is_leaf:
                first = self._rows.setdefault(table, table.data[row].clone())
                result.data[ids == row % len(table)] = first
        elif getattr(func, "__name__", "") == "softmax" and args and args[0].requires_grad:
            # A huge additive mask rounds a score away, yet autograd still sends it a gradient.
            lost = args[0] + 1 == args[0]
            args[0].register_hook(lambda gradient: gradient.masked_fill(lost, 0))
        return result


def choose_step(
    exact: Tensor | str,
    difference: Difference,
    vector: Tensor,
    parts: Sequence[slice],
    rounding: float,
) -> float | None:
    """None if `exact`, autograd's product with `vector`, stands; or else a step for `difference`.

    Where autograd gave no product, `exact` is the reason. `rounding` is the loss's coarsest.
    """
    trials = [(math.inf, isinstance(exact, str), math.nan)]
    for step in (step for step in _STEPS if rounding / step < _USABLE):
        found = difference(vector, step)
        excess = math.inf if isinstance(exact, str) else _excess(found, exact, parts)
        if excess <= 0:
            return None
        # A difference is no surer than its rounding, nor than its agreement with nearby steps.
        # That is taken over all the weights, since in a few of them errors can agree by chance.
        size = norm(found)
        spread = math.hypot(*(norm(difference(vector, step / by) - found) for by in (1.7, 3)))
        if math.isfinite(doubt := spread / (size or 1.0) + rounding / step):
            trials.append((doubt, excess > 5 * doubt * size, step))
        if doubt < _AGREEMENT / 4:
            break
    doubt, wrong, step = min(trials)
    if not wrong:
        if doubt > _USABLE:
            warnings.warn(
                "the second derivative is autograd's and could not be checked: differences of "
                "gradients do not settle. The loss may have a kink here, or round too coarsely",
                stacklevel=2,
            )
        return None
    fault = exact if isinstance(exact, str) else "differences of gradients contradict it"
    if doubt > _USABLE:
        cause = "differences are too unsteady to stand in for it"
    elif _asymmetry(difference, vector, step) > 10 * doubt + 1e-6:
        cause = (
            "the gradient is not that of any loss, as with a stop-gradient, a straight-through "
            "estimator or gradient reversal, so there is no Hessian"
        )
    else:
        return step
    raise ValueError(
        f"autograd's second derivative of this loss is unusable ({fault}), and {cause}"
    )


def _excess(found: Tensor, exact: Tensor, parts: Sequence[slice]) -> float:
    """Each parameter is allowed an error by its own size, so that a fault in a small one shows."""
    errors = np.array([norm(found[part] - exact[part]) for part in parts])
    sizes = np.array([norm(exact[part]) for part in parts])
    return float((errors - _AGREEMENT * (sizes + 1e-3 * np.linalg.norm(sizes))).max())


def _asymmetry(difference: Difference, vector: Tensor, step: float) -> float:
    other = torch.randn(len(vector), generator=torch.Generator().manual_seed(0)).to(vector)
    there = difference(vector, step)
    return abs(dot(other, there) - dot(vector, difference(other, step))) / (norm(there) or 1.0)
