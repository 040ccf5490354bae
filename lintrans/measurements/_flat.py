"""Flat vectors with an entry for each trainable weight."""

import math

import torch
from torch import Tensor, nn

# PyTorch's float32 norm of 80 million entries is off by half a percent. Short pieces are not.
_PIECE = 2**17


def norm(vector: Tensor) -> float:
    return math.hypot(*torch.stack([piece.norm() for piece in vector.split(_PIECE)]).tolist())


def dot(first: Tensor, second: Tensor) -> float:
    pairs = zip(first.split(_PIECE), second.split(_PIECE), strict=True)
    return sum(torch.stack([a @ b for a, b in pairs]).tolist())


def is_finite(vector: Tensor) -> bool:
    return bool(vector.sum().isfinite() or vector.isfinite().all())  # the sum is the quicker test


def random_signs(size: int, generator: torch.Generator, like: Tensor) -> Tensor:
    return torch.randint(2, (size,), generator=generator, dtype=torch.int8).mul_(2).sub_(1).to(like)


def weight_count(model: nn.Module) -> int:
    return sum(weight.numel() for weight in model.parameters() if weight.requires_grad)


def matrix_slices(model: nn.Module) -> dict[str, slice]:
    """Where each trainable parameter lies in the flat weights."""
    slices, start = {}, 0
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            slices[name] = slice(start, start + parameter.numel())
            start += parameter.numel()
    return slices
