"""Small problems and optimizers, written as a user would write them."""

from dataclasses import dataclass

import torch
from torch import nn

QUICK = {"steps": 6, "batch_size": 8, "eval_samples": 50, "workers": 1, "progress": False}
ONE_SEARCH = QUICK | {"tuning_seeds": [9], "seeds": [0], "searches": 1}


@dataclass(frozen=True)
class Bowl:
    """Plain descent at rate r multiplies the loss by (1 - r * curvature)^2 each step."""

    curvature: float = 1.0
    offset: float = 0.0

    def init(self, generator):
        start = 1 + torch.rand(2, generator=generator, dtype=torch.float64)
        return nn.ParameterList([start])

    def sample(self, size, generator):
        return None

    def loss(self, model, batch):
        return self.curvature * model[0].square().sum() / 2 + self.offset


class Network:
    """It leans on the global generator, for its initial weights and for dropout."""

    def init(self, generator):
        layers = nn.Linear(3, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.2), nn.Linear(8, 2)
        return nn.Sequential(*layers)

    def sample(self, size, generator):
        x = torch.randn(size, 3, generator=generator)
        return {"x": x, "label": (x[:, 0] > 0).long()}

    def loss(self, model, batch):
        return nn.functional.cross_entropy(model(batch["x"]), batch["label"])


class Descent(torch.optim.Optimizer):
    def __init__(self, params, lr, gain=1.0):
        super().__init__(params, {"lr": lr * gain})

    @torch.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            for p in group["params"]:
                p -= group["lr"] * self.direction(p)

    def direction(self, p):
        return p.grad


class Jittery(Descent):
    def direction(self, p):
        return p.grad + 0.1 * torch.randn_like(p)


class Fragile(Descent):
    def direction(self, p):
        if self.param_groups[0]["lr"] > 0.25:
            raise RuntimeError("too fast")
        return p.grad
