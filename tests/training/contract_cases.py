"""What people write: the problems and optimizers that the contract is tested on."""

from functools import partial

import pytorch_optimizer
import torch
from torch import nn
from torch.optim import SGD
from torch.utils.checkpoint import checkpoint

import lintrans as lt


class Network:
    def init(self, generator):
        return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))

    def sample(self, size, generator):
        return torch.randn(size, 3, generator=generator)

    def loss(self, model, x):
        return (model(x) - x.sum(1, keepdim=True).sin()).square().mean()


CHECKPOINT = Network().init(None)


def edited(base, edit):
    class Edited(base):
        def init(self, generator):
            model = super().init(generator)
            edit(model)
            return model

    return Edited()


def with_model(cls):
    class Problem(lt.Regression):
        def init(self, generator):
            return cls(generator=generator)

    return Problem()


class Normed(lt.LinearTransformer):
    def __init__(self, **options):
        super().__init__(**options)
        self.norm = nn.LayerNorm(self.dim + 1)

    def forward(self, Z):
        return super().forward(self.norm(Z))


class OwnGramForm(lt.LinearTransformer):
    def forward_gram(self, gram, query):
        return 2 * super().forward_gram(gram, query)


class Signs(lt.Regression):
    def prompts(self, size, generator):
        tokens, target = super().prompts(size, generator)
        tokens[..., -1].sign_()
        return tokens, target.sign()


class OneBuffer(lt.Regression):
    buffer = lt.Regression().sample(16, torch.Generator())

    def sample(self, size, generator):
        for kept, new in zip(self.buffer, super().sample(size, generator), strict=True):
            kept.copy_(new)
        return self.buffer


class Absolute(lt.Regression):
    def losses(self, model, batch):
        return super().losses(model, batch).sqrt()


class Routed(Network):
    def init(self, generator):
        return nn.ModuleList([nn.Linear(3, 1), nn.Linear(3, 1)])

    def loss(self, model, x):
        return super().loss(model[int(x[0, 0] > 0)], x)


class Slope(Network):
    def loss(self, model, x):
        x = x.clone().requires_grad_()
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        return (slope - x.cos()).square().mean()


class Checkpointed(Network):
    def loss(self, model, x):
        return super().loss(lambda x: checkpoint(model[1:], model[0](x), use_reentrant=True), x)


class Words(Network):
    def __init__(self, sparse=True):
        self.sparse = sparse

    def init(self, generator):
        return nn.Embedding(9, 2, sparse=self.sparse)

    def loss(self, model, x):
        return (model(x.abs().mul(2).long().clamp(max=8)) - 1).square().mean()


class Keeps(nn.Linear):
    def forward(self, x):
        self.kept = {"output": super().forward(x)}
        return self.kept["output"]


def double_forward(model):
    inner = model.forward
    model.forward = lambda x: 2 * inner(x)


def frozen_statistics(model):
    model[1] = nn.Sequential(nn.BatchNorm1d(4).eval(), nn.Dropout(), nn.Tanh())


def head(model, layer=0):
    return model.layers[layer][0]


def relu_layer(model):
    model.layers[1] = lt.LinearTransformer(attention="relu").layers[1]


def regression(edit):
    return edited(lt.Regression, edit)


PROBLEMS = {  # each with the form that it must run in
    "plain": (lt.Regression(), "kernel"),
    "softmax": (lt.Regression(attention="softmax"), "tokens"),
    "frozen weight": (regression(lambda m: head(m).P.requires_grad_(False)), "kernel"),
    "reused buffer": (OneBuffer(), "kernel"),
    "own loss": (Absolute(), "gram"),
    "own Gram form": (with_model(OwnGramForm), "gram"),
    "tied weights": (regression(lambda m: setattr(head(m), "Q", head(m, 1).Q)), "gram"),
    "repeated layer": (regression(lambda m: m.layers.append(m.layers[0])), "gram"),
    "uneven heads": (regression(lambda m: m.layers[0].append(m.layers.pop(1)[0])), "gram"),
    "gradient hook": (regression(lambda m: head(m).Q.register_hook(torch.neg)), "gram"),
    "head hook": (
        regression(lambda m: head(m).register_forward_hook(lambda h, i, o: o[::-1])),
        "gram",
    ),
    "parametrized": (
        regression(
            lambda m: nn.utils.parametrize.register_parametrization(head(m), "Q", nn.Tanh())
        ),
        "gram",
    ),
    "layer norm": (with_model(Normed), "tokens"),
    "own prompts": (Signs(), "tokens"),
    "patched forward": (regression(double_forward), "tokens"),
    "output hook": (regression(lambda m: m.register_forward_hook(lambda m, i, o: 3 * o)), "tokens"),
    "changed layer": (regression(relu_layer), "tokens"),
    "layer hook": (
        regression(lambda m: m.layers[0].register_forward_hook(lambda m, i, o: 2 * o)),
        "tokens",
    ),
    "routed": (Routed(), "autograd"),
    "input derivative": (Slope(), "autograd"),
    "checkpointed": (Checkpointed(), "autograd"),
    "closure": (edited(Network, lambda m: double_forward(m[0])), "autograd"),
    "kept activation": (edited(Network, lambda m: m.append(Keeps(1, 1))), "autograd"),
    "modes": (edited(Network, frozen_statistics), "autograd"),
    "batch norm": (edited(Network, lambda m: m.insert(2, nn.BatchNorm1d(4))), "autograd"),
}


class Keywords(SGD):
    def __init__(self, params, gamma=0.5, **options):
        super().__init__(params, momentum=gamma, **options)


class KeywordClosure(SGD):
    def step(self, *, closure):
        self.zero_grad()
        super().step(closure)


class OtherArgument(SGD):
    def step(self, times=2):
        for _ in range(times):
            super().step()


class PassesOn(OtherArgument):
    def step(self, *arguments, **options):
        super().step(*arguments, **options)


class Polyak(SGD):
    def step(self, loss):
        self.param_groups[0]["lr"] = 0.01 * float(loss)
        super().step()


class HoldsGradients(SGD):
    """Keeps the last gradient without a copy, and replaces `.data`."""

    def step(self):
        for p in self.param_groups[0]["params"]:
            last = self.state[p].get("last", p.grad)
            p.data = p.data - self.param_groups[0]["lr"] * (2 * p.grad - last)
            self.state[p]["last"] = p.grad


class EditsFirst(SGD):
    def step(self, closure=None):
        for p in self.param_groups[0]["params"]:
            p.grad.mul_(-2)
        super().step(closure)


class Insists(SGD):
    """Its closure looks optional, and it has counted the step before it finds out."""

    def step(self, closure=None):
        self.count = getattr(self, "count", 0) + 1
        assert closure is not None
        self.zero_grad(set_to_none=False)
        closure()
        self.param_groups[0]["lr"] /= self.count
        super().step()


class OptionalLoss(Polyak):
    def step(self, loss=None):
        super().step(loss)


class WrapsLineSearch(torch.optim.LBFGS):
    def step(self, *arguments, **options):
        super().step(*arguments, **options)


class Twice(SGD):
    """With a closure, its second half would see a new gradient."""

    def step(self, closure=None):
        super().step(closure)
        super().step(closure)


def scheduled(params, lr):
    optimizer = SGD(params, lr)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step))
    optimizer.register_step_post_hook(lambda *_: scheduler.step())
    return optimizer


class Extragradient(SGD):
    def step(self, closure):
        super().step()
        super().step(closure)


def hooking(params, lr):
    params = list(params)
    params[0].register_hook(torch.neg)
    return SGD(params, lr)


def by_hand(model, lr):
    return SGD(model.parameters(), lr)


def with_closure(optimizer, closure, loss):
    optimizer.step(closure=closure)


def by_name(named_parameters, lr):
    return SGD([p for name, p in named_parameters if "0" in name], lr)


def first_layers(model, lr):
    return by_name(model.named_parameters(), lr)


OPTIMIZERS = {  # the factory; then, if they are unusual, how a plain loop builds and steps it
    "normalised": (lt.NormalizedDescent, None, None),
    "muon": (lt.muon, None, None),
    "RMSprop": (partial(torch.optim.RMSprop, eps=1e-4), None, None),
    "LBFGS": (partial(torch.optim.LBFGS, max_iter=2), None, with_closure),
    "keywords": (Keywords, lambda model, lr: Keywords(model.parameters(), lr=lr), None),
    "positional": (lambda weights, size, /: SGD(weights, size), None, None),
    "other name": (
        lambda params, beta=0.0, learning_rate=1: SGD(params, learning_rate),
        by_hand,
        None,
    ),
    "wrapper": (lambda *arguments, **options: SGD(*arguments, **options), None, None),
    "model first": (first_layers, first_layers, None),
    "model last": (lambda params, lr, model: first_layers(model, lr), first_layers, None),
    "named weights": (by_name, first_layers, None),
    "Adam-mini": (pytorch_optimizer.AdamMini, pytorch_optimizer.AdamMini, None),
    "keyword closure": (KeywordClosure, None, with_closure),
    "other argument": (OtherArgument, None, None),
    "passes on": (PassesOn, None, None),
    "takes the loss": (Polyak, None, lambda optimizer, closure, loss: optimizer.step(loss)),
    "holds gradients": (HoldsGradients, None, None),
    "edits first": (EditsFirst, None, None),
    "insists": (Insists, None, with_closure),
    "optional loss": (OptionalLoss, None, lambda optimizer, closure, loss: optimizer.step(loss)),
    "wraps a line search": (partial(WrapsLineSearch, max_iter=2), None, with_closure),
    "optional closure": (Twice, None, None),
    "own scheduler": (scheduled, None, None),
    "extragradient": (Extragradient, None, with_closure),
    "hooks": (hooking, None, None),
}
