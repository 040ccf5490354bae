"""The loss on one batch, as a function of the flat weights of a private copy of the model."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from lintrans._copying import copy_batch, copy_model
from lintrans._random import isolated, stream
from lintrans.fused.choice import choose
from lintrans.fused.kernel import FusedLoss
from lintrans.gradients import assign, flatten, gradient_function, graph_nodes, trainable, unflatten
from lintrans.measurements._flat import is_finite, matrix_slices
from lintrans.measurements._second_derivative import Differenced, choose_step, needs_checking
from lintrans.measurements._state import State, model_parts
from lintrans.measurements._subject import (
    Batch,
    plain_autograd,
    private_copy,
    without_shortcuts,
)
from lintrans.problems import Problem
from lintrans.prompts import Tokens

_KERNEL_STEP = 1e-6

Block = Sequence[int]  # places in the list of trainable parameters


class _Route(NamedTuple):
    """How products are taken: on `twin` if there is one, and by differences if there is a step."""

    twin: "Surface | None" = None
    step: float | None = None


class Surface:
    """Gradients and Hessian-vector products of a copy of the model, in `dtype`.

    Every evaluation starts from the same buffers and random state, so dropout draws the same masks.
    """

    def __init__(
        self, problem: Problem, model: nn.Module, batch: Batch, dtype: torch.dtype
    ) -> None:
        self.problem, self.dtype = problem, dtype
        self.on_product: Callable[[], object] = lambda: None
        with plain_autograd(model):
            self.model, self.batch = copy_model(model), batch
            if trainable(model)[0].dtype != dtype:
                # Not `to`, which would drop the imaginary part of a complex buffer.
                self.model = self.model.double() if dtype == torch.float64 else self.model.float()
                self.batch = copy_batch(batch, dtype)
            self.parameters = trainable(self.model)
            for weight in self.parameters:  # to autograd, weights that share memory are separate
                weight.data = weight.data.clone()
            self.weights = flatten(self.parameters)
        self.parts = list(matrix_slices(model).values())
        self.size = len(self.weights)
        self._scale = max(float(self.weights.square().mean().sqrt()), 0.01)
        self._kernel = None
        if choose(problem, self.model).form == "kernel" and dtype == torch.float64:
            self._kernel = FusedLoss(self.model)
            self.batch = Tokens(*self.batch).to_gram() if len(batch) == 2 else self.batch
            self.loss = self._kernel(self.weights.numpy(), self.batch)[0]
        else:
            self._state = State(model_parts(self.model))
            with self._at(self.weights) as batch:
                self.loss = problem.loss(self.model, batch).item()
        self.gradient = self.gradient_at(self.weights)
        self.finite = is_finite(self.gradient)

    @contextmanager
    def _at(self, weights: Tensor) -> Iterator[Batch]:
        """Set the weights, and give a batch to use once."""
        self.__dict__.pop("_graph", None)  # changing the weights spoils it
        # Fused softmax attention has no second derivative.
        with plain_autograd(self.model), isolated(0), sdpa_kernel(SDPBackend.MATH):
            self._state.restore()
            assign(self.parameters, weights)
            yield copy_batch(self.batch)

    def gradient_at(self, weights: Tensor) -> Tensor:
        if self._kernel:
            return torch.from_numpy(self._kernel(weights.numpy(), self.batch)[1])
        with self._at(weights) as batch:
            return gradient_function(self.problem, self.model)(batch)[1]

    def product(self, vector: Tensor, block: Block | None = None) -> Tensor:
        """The Hessian, or its `block` on the diagonal, times a flat vector."""
        twin, step = self._route
        self.on_product()
        if not self.finite:
            return torch.full_like(vector.to(self.weights), torch.nan)
        source = twin or self
        vector = vector.to(source.weights)
        if step is None:
            return source._by_autograd(vector, block).to(self.weights)
        parts = [slice(0, self.size)] if block is None else [self.parts[i] for i in block]
        whole = torch.zeros_like(source.weights)
        for part, piece in zip(parts, vector.split([p.stop - p.start for p in parts]), strict=True):
            whole[part] = piece
        found = source._by_difference(whole, step)
        return torch.cat([found[part] for part in parts]).to(self.weights)

    def _by_difference(self, vector: Tensor, step: float) -> Tensor:
        step *= self._scale
        length = float(vector.norm() if self._kernel else vector.abs().max()) or 1.0
        ahead = self.gradient_at((vector * (step / length)).add_(self.weights))
        ahead -= self.gradient_at((vector * (-step / length)).add_(self.weights))
        return ahead.mul_(length / (2 * step))

    @cached_property
    def _graph(self) -> list[Tensor]:
        with self._at(self.weights) as batch:
            loss = self.problem.loss(self.model, batch)
            parts = torch.autograd.grad(
                loss, self.parameters, create_graph=True, materialize_grads=True
            )
            return [part.to_dense() for part in parts]

    def _by_autograd(self, vector: Tensor, block: Block | None = None) -> Tensor:
        places = range(len(self.parameters)) if block is None else block
        inputs = [self.parameters[i] for i in places]
        pairs = zip((self._graph[i] for i in places), unflatten(vector, inputs), strict=True)
        curved = [(part, piece) for part, piece in pairs if part.requires_grad]
        if not curved:  # the loss is linear in these weights
            return torch.zeros_like(vector)
        outputs, pieces = zip(*curved, strict=True)
        # Checkpointed layers run forward again here.
        with plain_autograd(self.model), sdpa_kernel(SDPBackend.MATH):
            parts = torch.autograd.grad(
                outputs, inputs, pieces, retain_graph=True, materialize_grads=True
            )
        return flatten(part.to_dense() for part in parts)

    def _attempt(self, vector: Tensor) -> Tensor | str:
        """Autograd's product, or why there is none."""
        try:
            found = self._by_autograd(vector)
        except torch.cuda.OutOfMemoryError:
            raise
        except RuntimeError as error:
            return str(error).splitlines()[0]
        if any(node.name().endswith("::Error") for node in graph_nodes(self._graph)):
            return "a layer is marked once_differentiable"
        return found if is_finite(found) else "it is not finite"

    @cached_property
    def _route(self) -> _Route:
        # Two fused gradients cost far less than a second backward pass. That loss is a
        # polynomial, so their central difference is right to about eight digits.
        if self._kernel or not self.finite:
            return _Route(step=_KERNEL_STEP if self._kernel else None)
        vector = torch.randn(self.size, generator=stream(0, "second derivative"))
        with self._at(self.weights) as batch:
            doubtful = needs_checking(self.problem.loss, self.model, batch)
        works = isinstance(self._attempt(vector.to(self.weights)), Tensor)
        if works and not doubtful:
            return _Route()
        watch = Differenced(self.problem.loss)
        with self._at(self.weights) as batch:
            twin, _ = first_finite(without_shortcuts(watch.loss), self.model, batch, torch.float64)
        exact = twin._attempt(vector := vector.to(twin.weights))
        step = choose_step(exact, twin._by_difference, vector, self.parts, watch.rounding)
        return _Route() if works and step is None else _Route(twin, step)

    @property
    def method(self) -> str:
        """How products are taken, in words."""
        twin, step = self._route
        precision = str((twin or self).dtype).removeprefix("torch.")
        return f"{'autograd' if step is None else 'differences'} in {precision}"

    def size_of(self, block: Block | None) -> int:
        return self.size if block is None else sum(self.parameters[i].numel() for i in block)

    def vector(self, name: str, value: Tensor | ArrayLike) -> Tensor:
        """A caller's flat vector, checked and moved beside the weights."""
        vector = torch.as_tensor(value, dtype=self.weights.dtype).to(self.weights.device)
        if vector.shape != self.weights.shape:
            raise ValueError(
                f"{name} must be flat with one entry per trainable weight, ({self.size},), "
                f"not {tuple(vector.shape)}"
            )
        return vector.detach()


def first_finite(
    problem: Problem, model: nn.Module, batch: Batch, wanted: torch.dtype
) -> tuple[Surface, list[str]]:
    """In the `wanted` precision, or else one nearer the model's, or float64; and what failed."""
    own, failures = trainable(model)[0].dtype, []
    for dtype in dict.fromkeys(
        [wanted, torch.promote_types(own, torch.float32), own, torch.float64]
    ):
        try:
            surface = Surface(problem, model, batch, dtype)
        except Exception as error:  # a model may object to a cast in any way
            if dtype == own:
                raise
            failures.append(f"the loss fails in {dtype} with {error!r}")
            continue
        if surface.finite:
            break
        failures.append(f"the gradient is not finite in {dtype}")
    return surface, failures


def surface_in(problem: Problem, model: nn.Module, batch: Batch, dtype: torch.dtype) -> Surface:
    """As `first_finite`, with a warning unless that is `dtype`."""
    surface, failures = first_finite(problem, model, batch, dtype)
    if not surface.finite:
        warnings.warn(f"curvature is NaN, as {failures[0]}", RuntimeWarning, stacklevel=2)
    elif failures:
        warnings.warn(f"measuring in {surface.dtype}, as {failures[0]}", stacklevel=2)
    return surface


def surface_of(problem: Problem, model: nn.Module, batch: Batch, mode: str | None) -> Surface:
    """The surface of a caller's model, in float64 if it can be."""
    return surface_in(problem, private_copy(problem, model, batch, mode), batch, torch.float64)
