"""The paper's two optimizers, research baselines that PyTorch lacks, and a schedule."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.adamw import adamw

from lintrans import _checks

OptimizerFactory = Callable[..., Optimizer]  # called as factory(params, lr)
Share = str | Callable[[Tensor], Tensor]
Live = tuple[dict[str, Any], Tensor, Tensor]  # a parameter group, a weight in it, its gradient


def _decay_rate(name: str, value: float) -> None:
    if _checks.number(name, value, strict=False) >= 1:
        raise ValueError(f"{name} must be below 1, not {value}")


def check_sgd(momentum: float, weight_decay: float) -> None:
    _decay_rate("momentum", momentum)
    _checks.number("weight_decay", weight_decay, strict=False)


def check_adam(betas: tuple[float, float], eps: float, weight_decay: float) -> None:
    if not isinstance(betas, tuple | list) or len(betas) != 2:
        raise TypeError(f"betas must be a pair of numbers, not {betas!r}")
    for beta in betas:
        _decay_rate("betas", beta)
    _checks.number("eps", eps)
    _checks.number("weight_decay", weight_decay, strict=False)


def sgd(
    params: Iterable[Any], lr: float, momentum: float = 0.9, weight_decay: float = 0.0
) -> Optimizer:
    """``torch.optim.SGD`` with the paper's momentum."""
    check_sgd(momentum, weight_decay)
    return torch.optim.SGD(params, lr, momentum=momentum, weight_decay=weight_decay)


def adam(
    params: Iterable[Any],
    lr: float,
    betas: tuple[float, float] = (0.9, 0.9),
    eps: float = 1e-8,
    weight_decay: float = 0.0,
) -> Optimizer:
    """Adam with the paper's betas. Weight decay is decoupled, as in ``torch.optim.AdamW``."""
    check_adam(betas, eps, weight_decay)
    first, second = map(float, betas)
    return torch.optim.AdamW(params, lr, (first, second), eps, weight_decay)


class _Dense(Optimizer):
    """Hands `_update` the weights that have a gradient, outside autograd."""

    def _update(self, live: list[Live]) -> None:
        raise NotImplementedError

    def step(self, closure: Any = None) -> Any:
        loss = None if closure is None else torch.enable_grad()(closure)()
        held = [(group, p) for group in self.param_groups for p in group["params"]]
        with torch.no_grad():
            if live := [(group, p, p.grad.to_dense()) for group, p in held if p.grad is not None]:
                self._update(live)
        return loss


class SharedAdam(_Dense):
    r"""Adam, with one second moment for each set of weights that *share* a step size.

    The update is :math:`-\eta\, \hat m / (\sqrt{\hat v} + \epsilon)`, where :math:`m` averages
    each weight's gradient over time, and :math:`v` averages the mean square gradient of the
    weight's set. Within a set it therefore points where SGD with momentum would.

    Args:
        share: The sets. It is also a key of a parameter group.

            - ``"weight"``: each weight alone, which is Adam.
            - ``"row"`` or ``"column"``: the weights with one first, or one second, index. A
              vector counts as one column.
            - ``"matrix"``: each parameter.
            - ``"model"``: all the weights, of every group that asks for it.
            - A function from a parameter to integer labels of its shape: the weights of that
              parameter with one label. It is called once for each parameter.

    A parameter without a gradient is left out of that step, and of its set's mean.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float,
        betas: tuple[float, float] = (0.9, 0.9),
        eps: float = 1e-8,
        share: Share = "matrix",
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "share": share})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        options = self.defaults | param_group
        _checks.number("lr", options["lr"], strict=False)
        check_adam(options["betas"], options["eps"], 0.0)
        if not callable(options["share"]):
            _checks.choice(
                "share", options["share"], ("model", "matrix", "row", "column", "weight")
            )
        super().add_param_group(param_group)
        if any(p.is_complex() for p in param_group["params"]):
            raise TypeError("SharedAdam takes no complex weights: use torch.view_as_real")

    def _labels(self, p: Tensor, share: Callable[[Tensor], Tensor]) -> Tensor:
        """Numbered from 0, and flat. Not in `state`, which loading would cast to floats."""
        known = vars(self).setdefault("_known_labels", {})
        if (p, share) not in known:
            labels = torch.as_tensor(share(p), device=p.device)
            if labels.shape != p.shape or labels.is_floating_point():
                raise ValueError(
                    f"share must give integer labels of its weight's shape, {tuple(p.shape)}, "
                    f"not {labels.dtype} of shape {tuple(labels.shape)}"
                )
            known[p, share] = labels.flatten().unique(return_inverse=True)[1]
        return known[p, share]

    def _set_means(self, p: Tensor, square: Tensor, share: Share) -> Tensor:
        """The mean of `square` over each weight's set, in a shape that broadcasts."""
        if callable(share):
            labels = self._labels(p, share)
            means = labels.bincount(square.flatten()) / labels.bincount()
            return means[labels].view(p.shape).to(square.dtype)
        over = [axis for axis in range(p.ndim) if axis != {"row": 0, "column": 1}.get(share)]
        return square.mean(over, keepdim=True) if over and share != "weight" else square

    def _update(self, live: list[Live]) -> None:
        pooled = [gradient for group, _, gradient in live if group["share"] == "model"]
        size = sum(gradient.numel() for gradient in pooled)
        overall: Any = sum(gradient.square().sum() / size for gradient in pooled)
        for group, p, gradient in live:
            (first, second), share, state = group["betas"], group["share"], self.state[p]
            square = overall if share == "model" else self._set_means(p, gradient.square(), share)
            if not state:
                zeros = p.new_zeros(square.shape)
                state.update(step=0, mean=torch.zeros_like(p), square=zeros)
            state["step"] += 1
            mean = state["mean"].lerp_(gradient, 1 - first) / (1 - first ** state["step"])
            square = state["square"].lerp_(square.to(p), 1 - second) / (1 - second ** state["step"])
            p.sub_(mean / (square.sqrt() + group["eps"]), alpha=group["lr"])


class _RescaledMomentum(_Dense):
    """Heavy-ball momentum on a gradient whose size has been thrown away."""

    def __init__(self, params: Iterable[Any], lr: float, momentum: float = 0.9) -> None:
        _checks.number("lr", lr)
        _decay_rate("momentum", momentum)
        super().__init__(params, {"lr": lr, "momentum": momentum})

    def _rescale(self, gradients: list[Tensor]) -> list[Tensor]:
        raise NotImplementedError

    def _update(self, live: list[Live]) -> None:
        directions = self._rescale([gradient for _, _, gradient in live])
        for (group, p, _), direction in zip(live, directions, strict=True):
            state = self.state[p]
            if "velocity" in state:
                direction.add_(state["velocity"], alpha=group["momentum"])
            state["velocity"] = direction
            p.sub_(direction, alpha=group["lr"])


class SignDescent(_RescaledMomentum):
    r"""Sign descent with momentum: :math:`v \leftarrow \beta v + \operatorname{sign}(g)`, then
    :math:`\theta \leftarrow \theta - \eta v`."""

    def _rescale(self, gradients: list[Tensor]) -> list[Tensor]:
        return [gradient.sign() for gradient in gradients]


class NormalizedDescent(_RescaledMomentum):
    r"""Normalised descent with momentum: :math:`v \leftarrow \beta v + g / \lVert g \rVert`, then
    :math:`\theta \leftarrow \theta - \eta v`. The norm is over all the weights together."""

    def _rescale(self, gradients: list[Tensor]) -> list[Tensor]:
        entries = torch.cat([gradient.reshape(-1) for gradient in gradients])
        norm = float(torch.linalg.vector_norm(entries, dtype=torch.float64))
        return [gradient / (norm or 1.0) for gradient in gradients]


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value roughly to 1."""
    tall = matrix.shape[0] > matrix.shape[1]
    X = (matrix.T if tall else matrix) / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        A = X @ X.T
        X = torch.addmm(X, torch.addmm(A, A, A, beta=-4.7750, alpha=2.0315), X, beta=3.4445)
    return X.T if tall else X


class _Muon(_Dense):
    def __init__(self, params: Iterable[Any], lr: float, momentum: float) -> None:
        _checks.number("lr", lr)
        _decay_rate("momentum", momentum)
        super().__init__(params, {"lr": lr, "momentum": momentum})

    def _step_matrix(self, p: Tensor, gradient: Tensor, lr: float, momentum: float) -> None:
        average = self.state[p].setdefault("average", torch.zeros_like(p))
        nesterov = gradient.lerp(average.lerp_(gradient, 1 - momentum), momentum)
        p.sub_(_orthogonalised(nesterov), alpha=lr * 0.2 * max(p.shape) ** 0.5)

    def _step_other(self, p: Tensor, gradient: Tensor, lr: float) -> None:
        state = self.state[p]
        if not state:
            state.update(step=torch.zeros(()), mean=torch.zeros_like(p), square=torch.zeros_like(p))
        tensors: Any = [p], [gradient], [state["mean"]], [state["square"]], [], [state["step"]]
        options = {"beta1": 0.9, "beta2": 0.9, "eps": 1e-8, "weight_decay": 0.0}
        adamw(*tensors, lr=lr, amsgrad=False, maximize=False, **options)  # type: ignore[arg-type]

    def _update(self, live: list[Live]) -> None:
        for group, p, gradient in live:
            if p.ndim == 2:
                self._step_matrix(p, gradient, group["lr"], group["momentum"])
            else:
                self._step_other(p, gradient, group["lr"])


def muon(params: Iterable[Any], lr: float, momentum: float = 0.95) -> Optimizer:
    """Muon on the matrices and :func:`adam` on any other weights, at one rate and without decay.

    The update is that of ``torch.optim.Muon`` with ``adjust_lr_fn="match_rms_adamw"``, but in the
    weights' own precision: PyTorch's uses bfloat16, which most CPUs emulate slowly.
    """
    return _Muon(params, lr, momentum)


@dataclass(frozen=True)
class Schedule:
    """A factor on the rate: a linear warm-up, then an optional decay that reaches 0 at ``steps``.

    ``decay`` is ``"none"``, ``"linear"`` or ``"cosine"``. Any function from a step to a factor
    can be used in its place.
    """

    steps: int
    warmup: int = 0
    decay: str = "cosine"

    def __post_init__(self) -> None:
        if _checks.integer("warmup", self.warmup, 0) >= _checks.integer("steps", self.steps):
            raise ValueError(f"warmup must be below steps={self.steps}, not {self.warmup}")
        _checks.choice("decay", self.decay, ("none", "linear", "cosine"))

    def __call__(self, step: int) -> float:
        if step < self.warmup:
            return (step + 1) / self.warmup
        done = min(1.0, (step - self.warmup) / (self.steps - self.warmup))
        if self.decay == "cosine":
            return (1 + math.cos(math.pi * done)) / 2
        return 1 - done if self.decay == "linear" else 1.0
