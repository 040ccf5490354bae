"""Whether autograd's Hessian-vector product can be trusted, and if not, which difference can."""

import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from lintrans.measurements._flat import dot, norm

# Relative steps, likeliest first. ReLU needs a short one, so as to cross no kink. A loss that
# rounds to float32 on the way, as most language models' do, needs a long one.
_STEPS = (1e-6, 1e-3, 1e-10, 1e-4, 1e-2)
_SHORTEST_UNCHECKED = 1e-6  # a shorter step can be lost in rounding and still look steady
_AGREEMENT = 2e-3
_USABLE = 1e-2
_RECHECKS = (1.7, 2.3, 3.7)  # divisors of a step, tried before autograd is called wrong

Difference = Callable[[Tensor, float], Tensor]


def choose_step(
    exact: Tensor | str,
    difference: Difference,
    vector: Tensor,
    parts: Sequence[slice],
) -> float | None:
    """None if `exact`, autograd's product with `vector`, is right; or else a step for `difference`.

    Where autograd gave no product, `exact` is the reason.
    """
    if isinstance(exact, Tensor):
        # Each parameter is judged by its own size, so that a fault in a small layer shows.
        sizes = _norms(exact, parts)
        allowed = _AGREEMENT * (sizes + 1e-3 * np.linalg.norm(sizes))
        for step in _STEPS:
            if (_norms(difference(vector, step).sub_(exact), parts) <= allowed).all():
                return None

    # Two steps that agree with each other show how far a difference can itself be trusted.
    trials = []
    for step in (step for step in _STEPS if step >= _SHORTEST_UNCHECKED):
        found = difference(vector, step)
        spread = _norms(difference(vector, step / 3).sub_(found), parts)
        doubt = float(np.linalg.norm(spread)) / (norm(found) or 1.0)
        wrong = isinstance(exact, str)
        if isinstance(exact, Tensor):
            excess = _norms(found - exact, parts) - allowed
            # In a parameter of few entries, two differences can share a rounding error by chance.
            for divisor in _RECHECKS:
                if (excess <= 5 * spread).all():
                    break
                again = _norms(difference(vector, step / divisor).sub_(found), parts)
                spread = np.maximum(spread, again)
            wrong = not (excess <= 5 * spread).all()
        trials.append((doubt if math.isfinite(doubt) else math.inf, wrong, step))
        del found
        if doubt < _AGREEMENT / 10:
            break
    doubt, wrong, step = min(trials)
    if not wrong:
        if doubt > 5 * _USABLE:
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


def _norms(vector: Tensor, parts: Sequence[slice]) -> np.ndarray:
    return np.array([norm(vector[part]) for part in parts])


def _asymmetry(difference: Difference, vector: Tensor, step: float) -> float:
    other = torch.randn(len(vector), generator=torch.Generator().manual_seed(0)).to(vector)
    there = difference(vector, step)
    forth, size = dot(other, there), norm(there)
    del there
    return abs(forth - dot(vector, difference(other, step))) / (size or 1.0)
