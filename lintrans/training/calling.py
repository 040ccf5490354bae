"""How to call other people's optimizers: their constructors, their `step`, and their rates."""

import inspect
import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from inspect import Parameter
from typing import Any

from torch import Tensor, nn

from lintrans.optimizers import OptimizerFactory

RATE_NAMES = ("lr", "learning_rate", "step_size", "stepsize", "rate", "eta")
BACKWARD_TWICE = (
    "the optimizer's step must not call backward: that has been done, and the gradient clipped. "
    "Read each weight's grad"
)
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class _Weights(list[Tensor]):
    """A list that `next` can take from, as it can from `model.parameters()`."""

    def __next__(self) -> Tensor:
        return self.pop(0)


def _parameters_of(function: Any) -> Mapping[str, Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # written in C
        return {"args": Parameter("args", Parameter.VAR_POSITIONAL)}


def _rate_name(accepted: Mapping[str, Parameter], others: list[str]) -> str | None:
    """Which parameter takes the rate, given the positional ones that follow the weights."""
    if named := [name for name in RATE_NAMES[:2] if name in accepted]:
        return named[0]
    takes_keywords = any(p.kind is Parameter.VAR_KEYWORD for p in accepted.values())
    if others and (others[0] in RATE_NAMES or accepted[others[0]].default is Parameter.empty):
        return others[0]
    if takes_keywords:
        return "lr"
    return next((name for name in (*RATE_NAMES, *others) if name in accepted), None)


def _construct(factory: OptimizerFactory, model: nn.Module, weights: list[Any], lr: float) -> Any:
    accepted = _parameters_of(factory)
    positional = [name for name, p in accepted.items() if p.kind in _POSITIONAL]
    free = [name for name in positional if name != "model"]
    given: dict[str, Any] = {}
    if "model" in accepted and not isinstance(accepted["model"].default, str):
        given["model"] = model
    if not free and any(p.kind is Parameter.VAR_POSITIONAL for p in accepted.values()):
        first = [model] if positional else [weights]  # a wrapper, which hides what it takes
        by_name = any(p.kind is Parameter.VAR_KEYWORD or p.name == "lr" for p in accepted.values())
        return factory(*first, lr=lr) if by_name else factory(*first, lr)

    if free and (positional[0] != "model" or "param" in free[0]):
        name = free.pop(0)
        given[name] = list(model.named_parameters()) if name.startswith("named_") else weights
    elif "params" in accepted:
        given["params"] = weights
    rate = _rate_name(accepted, free)
    if rate is None or not given:
        raise TypeError(f"optimizer must take (params, lr), not ({', '.join(accepted)})")
    given[rate] = lr
    unnamed = [p for p in accepted.values() if p.kind is Parameter.POSITIONAL_ONLY]
    optimizer = factory(*[given.pop(p.name, p.default) for p in unnamed], **given)
    if rate not in RATE_NAMES and accepted[rate].default is not Parameter.empty:  # a guess
        rates = [group.get("lr", lr) for group in getattr(optimizer, "param_groups", [{}])]
        if lr not in rates:
            raise TypeError(f"optimizer has no parameter lr, and {rate} is not its learning rate")
    return optimizer


def _took_a_weight_for_a_group(error: Exception) -> bool:
    """What PyTorch says to `"key" in weight`, `weight["key"]` and `weight.get("key")`."""
    signs = (
        r"__contains__ only supports|invalid data type 'str'|'Parameter' object has no attribute"
    )
    signs += " '(get|keys|items|setdefault|pop)'"
    line = traceback.extract_tb(error.__traceback__)[-1].line or ""
    indexed = isinstance(error, IndexError) and re.search(r"""\[["']params["']\]""", line)
    return bool(indexed or re.search(signs, str(error)))


def build_optimizer(factory: OptimizerFactory, model: nn.Module, lr: float) -> Any:
    try:
        optimizer = _construct(factory, model, _Weights(model.parameters()), lr)
    except Exception as error:
        if not _took_a_weight_for_a_group(error):
            raise
        raise TypeError(
            "the optimizer wants parameter groups, not weights. Wrap it, as in lambda params, lr: "
            "Mine([{'params': params, ...}], lr), with the keys that it documents"
        ) from error
    if not (hasattr(optimizer, "step") and hasattr(optimizer, "param_groups")):
        raise TypeError(f"optimizer must return a torch.optim.Optimizer, not {optimizer!r}")
    return optimizer


class WantsClosure(Exception):
    """The first `step()` failed for want of its optional closure, or loss."""


def _misses(name: str, error: Exception) -> bool:
    """Whether the error may be about `step`'s argument `name`, and is not just any crash."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    asserted = isinstance(error, AssertionError) and frame.f_locals.get(name, ...) is None
    return asserted or re.search(f"closure|{name}|NoneType", repr(error), re.IGNORECASE) is not None


class StepCall:
    """`optimizer.step()`, with a closure or the loss only if it cannot do without."""

    def __init__(self, optimizer: Any, give_optional: bool) -> None:
        # A scheduler's wrapper of `step` shows the method's `self`.
        accepted = [p for p in _parameters_of(optimizer.step).values() if p.name != "self"]
        named = [p for p in accepted if p.kind not in _VARIADIC]
        optional = [p for p in named if "closure" in p.name] or [
            p for p in named if p.name == "loss"
        ]
        if accepted and not named:  # it passes its arguments on
            by_name = accepted[-1].kind is Parameter.VAR_KEYWORD
            kind = Parameter.KEYWORD_ONLY if by_name else Parameter.POSITIONAL_ONLY
            optional = [Parameter("closure", kind, default=None)]
        self.optimizer, self.is_first = optimizer, True
        self.takes = [p for p in named if p.default is Parameter.empty]
        self.withheld = [p for p in optional[:1] if p not in self.takes]
        if give_optional:
            self.takes, self.withheld = self.takes + self.withheld, []
        if len(closures := [p.name for p in self.takes if p.name != "loss"]) > 1:
            raise TypeError(
                f"the optimizer's step needs {closures}; it can have a closure and loss"
            )
        self.takes_closure = bool(closures)

    def __call__(self, closure: Callable[[], Tensor], loss: Callable[[], Tensor]) -> None:
        unnamed, named = [], {}
        for parameter in self.takes:
            value = loss() if parameter.name == "loss" else closure
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                unnamed.append(value)
            else:
                named[parameter.name] = value
        try:
            self.optimizer.step(*unnamed, **named)
        except Exception as error:
            if self.takes and "does not require grad" in str(error):
                raise TypeError(
                    f"{BACKWARD_TWICE}. For a second derivative, pass create_graph=True ({error})"
                ) from error
            if self.withheld and _misses(self.withheld[0].name, error):
                if self.is_first:
                    raise WantsClosure from error
                error.add_note(f"If step needs its {self.withheld[0].name}, give that no default.")
            for name in {parameter.name for parameter in self.takes} - {"closure", "loss"}:
                error.add_note(f"step requires {name}, so it was given a closure there.")
            raise
        self.is_first = False


def check_schedulable(optimizer: Any) -> None:
    if any(group.get("lr") is None for group in optimizer.param_groups):
        raise TypeError('a schedule needs an optimizer that keeps "lr" in each of its param_groups')
    steps = (getattr(part, "step", None) for part in (optimizer, *vars(optimizer).values()))
    if any(hasattr(step, "_wrapped_by_lr_sched") for step in steps):  # it would overwrite ours
        raise ValueError("schedule must be None for an optimizer that has a scheduler attached")


@contextmanager
def scaled_rates(optimizer: Any, factor: float) -> Iterator[None]:
    """Multiply each rate for one step. What the optimizer does to a rate meanwhile is kept."""
    before = [group["lr"] for group in optimizer.param_groups]
    for group, rate in zip(optimizer.param_groups, before, strict=True):
        group["lr"] = rate * factor
    try:
        yield
    finally:
        for group, rate in zip(optimizer.param_groups, before, strict=False):  # it may add groups
            changed = factor and group["lr"] != rate * factor
            group["lr"] = group["lr"] / factor if changed else rate
