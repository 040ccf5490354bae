"""Image classification with a small convolutional network."""

import hashlib
import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from lintrans import _checks
from lintrans.real import repeats

_HELD_OUT_EVERY = 10
_CHANNELS = (8, 16)
_HIDDEN = 32


class Layer(nn.Module):
    """A matrix with He's initialisation, and a bias."""

    def __init__(self, inputs: int, outputs: int, generator: torch.Generator) -> None:
        super().__init__()
        weight = torch.randn(outputs, inputs, generator=generator) * math.sqrt(2 / inputs)
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight, self.bias)


class Convolution(Layer):
    """3 x 3 with stride 2. The kernel is kept as a matrix so that matrix optimizers act on it."""

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.weight.unflatten(1, (-1, 3, 3))
        return nn.functional.conv2d(x, kernel, self.bias, stride=2, padding=1)


@dataclass(frozen=True, eq=False)
class ImageClassifier:
    """Classify grey `images` (count, height, width; bytes) by `labels` (0, 1, ...).

    The network is two strided convolutions and two dense layers, with GELU between them so that
    it is smooth. The loss is cross-entropy in nats. Every tenth image is held out, and is
    scored unless it repeats a training image.
    """

    loss_unit = "nats"

    images: np.ndarray = field(repr=False)
    labels: np.ndarray = field(repr=False)
    checksum: str = field(init=False)

    def __post_init__(self) -> None:
        images, labels = np.asarray(self.images), np.asarray(self.labels)
        if images.ndim != 3 or images.dtype != np.uint8 or 0 in images.shape[1:]:
            raise ValueError(
                "images must be a uint8 array shaped (count, height, width), "
                f"not {images.dtype} shaped {images.shape}"
            )
        if len(images) < _HELD_OUT_EVERY:
            raise ValueError(f"images must number at least {_HELD_OUT_EVERY}, not {len(images)}")
        if labels.shape != (len(images),) or labels.dtype.kind not in "iu" or labels.min() < 0:
            raise ValueError(f"labels must be {len(images)} integers from 0 up, one for each image")
        labels = labels.astype(np.int64)
        digest = hashlib.sha256(str(images.shape).encode() + images.tobytes() + labels.tobytes())
        object.__setattr__(self, "images", images)
        object.__setattr__(self, "labels", labels)
        object.__setattr__(self, "checksum", digest.hexdigest()[:12])

    def init(self, generator: torch.Generator) -> nn.Module:
        """A fresh network."""
        first, second = _CHANNELS
        pixels = math.prod(math.ceil(side / 4) for side in self.images.shape[1:])
        return nn.Sequential(
            Convolution(9, first, generator),
            nn.GELU(),
            Convolution(9 * first, second, generator),
            nn.GELU(),
            nn.Flatten(),
            Layer(second * pixels, _HIDDEN, generator),
            nn.GELU(),
            Layer(_HIDDEN, int(self.labels.max()) + 1, generator),
        )

    def sample(
        self, size: int, generator: torch.Generator, dtype: torch.dtype = torch.float32
    ) -> tuple[Tensor, Tensor]:
        """Training images, shaped (size, 1, height, width) and scaled to [-1, 1], and labels."""
        count = len(self.images) - len(self.images) // _HELD_OUT_EVERY
        self.check_size("size", size)
        draw = torch.randint(count, (size,), generator=generator)
        return self._batch(draw + draw // (_HELD_OUT_EVERY - 1), dtype)  # steps over each tenth

    def held_out(
        self, size: int, generator: torch.Generator, dtype: torch.dtype = torch.float32
    ) -> tuple[Tensor, Tensor]:
        """Held-out images and labels."""
        rows = self._fresh_rows
        repeats.check_enough("images", len(rows) / (len(self.images) // _HELD_OUT_EVERY))
        self.check_size("size", size)
        draw = torch.randint(len(rows), (size,), generator=generator)
        return self._batch(rows[draw], dtype)

    @cached_property
    def _fresh_rows(self) -> Tensor:
        held = range(_HELD_OUT_EVERY - 1, len(self.images), _HELD_OUT_EVERY)
        seen = {image.tobytes() for row, image in enumerate(self.images) if row not in held}
        return torch.tensor([row for row in held if self.images[row].tobytes() not in seen])

    def check_size(self, name: str, size: int) -> None:
        """Refuse a number of images that cannot fit in memory, blaming the argument `name`."""
        each = 32 * self.images[0].size  # bytes, with the activations
        _checks.fits_in_memory(f"{name}={size}", _checks.integer(name, size) * each)

    def _batch(self, rows: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        images = torch.from_numpy(self.images[rows.numpy()]).to(dtype) / 127.5 - 1
        return images.unsqueeze(1), torch.from_numpy(self.labels[rows.numpy()])

    def losses(self, model: nn.Module, batch: tuple[Tensor, Tensor]) -> Tensor:
        """The loss on each image."""
        images, labels = batch
        return nn.functional.cross_entropy(model(images), labels, reduction="none")

    def loss(self, model: nn.Module, batch: tuple[Tensor, Tensor]) -> Tensor:
        """The mean loss of the batch."""
        return self.losses(model, batch).mean()
