"""`train`, `sweep` and `compare` give what a plain PyTorch loop on the same batches gives."""

import queue
import threading
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import pytorch_optimizer
import torch
from contract_cases import CHECKPOINT, OPTIMIZERS, PROBLEMS, Network, Words, edited
from torch import nn

import lintrans as lt
from lintrans._random import isolated, stream
from lintrans.prompts import Gram

STEPS, BATCH, LR, CLIP = 6, 16, 0.02, 0.3
SHORT = {"steps": STEPS, "batch_size": BATCH}


def plain_loop(problem, make, draw="sample", step=None, clip=CLIP, create_graph=False):
    """Always through the model's own `forward`, unless the batch has no tokens."""
    with isolated(0, "init"):
        model = problem.init(stream(0, "weights"))
    optimizer, data, losses = make(model), stream(0, "training"), []

    def closure():
        model.zero_grad()
        with torch.enable_grad(), warnings.catch_warnings(action="ignore"):
            loss = problem.loss(model, batch)
            loss.backward(create_graph=create_graph)
        if clip:
            nn.utils.clip_grad_norm_(model.parameters(), clip)
        return loss

    with isolated(0, "training"):
        for _ in range(STEPS):
            batch = getattr(problem, draw)(BATCH, data)
            losses.append(closure().item())
            step(optimizer, closure, losses[-1]) if step else optimizer.step()
    return model, losses


def assert_same(run, model, losses):
    np.testing.assert_allclose(run.history["loss"], losses, rtol=1e-4)
    torch.testing.assert_close(run.model.state_dict(), model.state_dict(), rtol=1e-3, atol=1e-5)


def adamw(model):
    return torch.optim.AdamW(model.parameters(), LR, (0.9, 0.9), 1e-6, 0.1)


ADAM = partial(lt.adam, eps=1e-6, weight_decay=0.1)


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_problem_trains_as_in_a_plain_loop(name):
    problem, form = PROBLEMS[name]
    run = lt.train(problem, ADAM, LR, clip=CLIP, **SHORT)
    assert run.form == form
    assert_same(run, *plain_loop(problem, adamw, "prompts" if form == "tokens" else "sample"))


@pytest.mark.parametrize("problem", [lt.Regression(), Network()], ids=["kernel", "autograd"])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer_steps_as_in_a_plain_loop(name, problem):
    factory, by_hand, step = OPTIMIZERS[name]
    make = (lambda model: by_hand(model, LR)) if by_hand else lambda m: factory(m.parameters(), LR)
    run = lt.train(problem, factory, LR, clip=CLIP, **SHORT)
    assert_same(run, *plain_loop(problem, make, step=step))


@pytest.mark.parametrize("name", ["plain", "layer norm", "own prompts", "routed"])
def test_sweep_and_compare_give_what_train_gives(name):
    problem, optimizers = PROBLEMS[name][0], {"a": lt.adam, "b": OPTIMIZERS["hooks"][0]}
    options = SHORT | {"seeds": [0], "eval_samples": 100, "workers": 1}
    grid = lt.sweep(problem, optimizers, [LR], **options)
    found = lt.compare(
        problem, optimizers, lrs=[LR, 2 * LR], tuning_seeds=[1], widen=0, searches=1, **options
    )
    for key, optimizer in optimizers.items():
        for result, lr in ((grid.squeeze(), LR), (found.runs.squeeze(), found.rates[key])):
            run = lt.train(problem, optimizer, lr, **SHORT)
            ours = result.sel(optimizer=key)
            np.testing.assert_allclose(ours["loss"], run.history["loss"], rtol=1e-5)
            assert ours["mean_loss"] == pytest.approx(lt.evaluate(problem, run.model, 100).mean)


def test_shortcuts_can_be_turned_off():
    problem = lt.Regression()
    run = lt.train(problem, ADAM, LR, clip=CLIP, shortcuts=False, **SHORT)
    assert run.form == "tokens"
    assert_same(run, *plain_loop(problem, adamw, "prompts"))
    tokens, target = problem.prompts(100, stream(0, "evaluation"))
    expected = (run.model(tokens) - target).square().mean().item()
    assert lt.evaluate(problem, run.model, 100, shortcuts=False).mean == pytest.approx(expected)


def test_a_patched_class_is_noticed(monkeypatch):
    monkeypatch.setattr(
        lt.LinearTransformer, "forward", lambda self, Z: 0 * self.matrices()[0].sum().expand(len(Z))
    )
    run = lt.train(lt.Regression(), lt.adam, LR, snapshots=[0], **SHORT)
    assert run.form == "tokens" and not run.update_at(0).any()


def test_a_changed_model_gets_tokens_or_refuses_a_gram_batch():
    problem = PROBLEMS["layer norm"][0]
    model, plain = problem.init(stream(0, "weights")), lt.Regression()
    assert not isinstance(problem.sample(4, stream(0, "a")), Gram)
    assert lt.evaluate(plain, model, 100) == lt.evaluate(problem, model, 100)
    with pytest.raises(ValueError, match="needs tokens"):
        plain.loss(model, plain.sample(4, stream(0, "a")))


def test_a_loss_that_expects_tokens_is_told_how_to_get_them():
    class Mine(lt.Regression):
        def loss(self, model, batch):
            tokens, target = batch
            return (model(tokens) - target).abs().mean()

    class Mended(Mine):
        sample = lt.Regression.prompts

    with pytest.raises(ValueError, match=r"sample = lt\.Regression\.prompts"):
        lt.train(Mine(), lt.adam, LR, **SHORT)
    run = lt.train(Mended(), ADAM, LR, clip=CLIP, **SHORT)
    assert run.form == "tokens"
    assert_same(run, *plain_loop(Mended(), adamw))


@pytest.mark.parametrize("optimizer", [torch.optim.SparseAdam, torch.optim.SGD, lt.muon])
def test_sparse_gradients_stay_sparse(optimizer):
    run = lt.train(Words(), optimizer, LR, clip=None, **SHORT)
    assert_same(run, *plain_loop(Words(), lambda m: optimizer(m.parameters(), LR), clip=None))


@pytest.mark.parametrize("mode", ["norm", "coordinate"])
def test_a_sparse_gradient_is_clipped_as_its_dense_twin(mode):
    sparse, dense = (
        lt.train(Words(is_sparse), torch.optim.SGD, 1.0, clip=0.05, clip_mode=mode, **SHORT)
        for is_sparse in (True, False)
    )
    assert_same(sparse, dense.model, dense.history["loss"])


@pytest.mark.parametrize("problem", [lt.Regression(), Network()], ids=["gram", "autograd"])
@pytest.mark.parametrize("optimizer", [pytorch_optimizer.SophiaH, pytorch_optimizer.AdaHessian])
def test_second_derivatives(problem, optimizer):
    run = lt.train(problem, optimizer, 1e-3, clip=None, create_graph=True, **SHORT)
    options = {"clip": None, "create_graph": True}
    assert_same(run, *plain_loop(problem, lambda m: optimizer(m.parameters(), 1e-3), **options))


def test_a_schedule_scales_the_rate_that_the_optimizer_keeps():
    used = []

    class Halving(torch.optim.SGD):
        def step(self):
            used.append(self.param_groups[0]["lr"])
            self.param_groups[0]["lr"] *= 0.5

    lt.train(Network(), Halving, LR, schedule=lambda step: 1 / (1 + step), **SHORT)
    assert used == pytest.approx([LR * 0.5**step / (1 + step) for step in range(STEPS)])


def test_a_schedule_that_ends_early_is_pointed_out():
    with pytest.warns(UserWarning, match="schedule reaches 0 at step 2"):
        lt.train(Network(), lt.adam, LR, schedule=lt.Schedule(2), **SHORT)


def test_a_schedule_and_a_scheduler_do_not_fight_in_silence():
    with pytest.raises(ValueError, match="scheduler attached"):
        lt.train(Network(), OPTIMIZERS["own scheduler"][0], LR, schedule=lt.Schedule(9), **SHORT)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("problem", [lt.Regression(), Network()], ids=["regression", "autograd"])
@pytest.mark.parametrize(
    "step", [lambda _, f: (2 * f()).backward(), lambda _, loss: loss.backward()]
)
def test_a_gradient_is_never_added_twice(step, problem, create_graph):
    mine = type("Mine", (torch.optim.SGD,), {"step": step})
    with pytest.raises(TypeError, match="must not call backward"):
        lt.train(problem, mine, LR, create_graph=create_graph, **SHORT)


def test_a_closure_may_be_differentiated_and_called_again():
    class Curious(torch.optim.SGD):
        def step(self, closure):
            torch.autograd.grad(closure(), self.param_groups[0]["params"])
            super().step(closure)

    run = lt.train(Network(), Curious, LR, clip=CLIP, create_graph=True, **SHORT)
    assert_same(run, *plain_loop(Network(), lambda model: torch.optim.SGD(model.parameters(), LR)))


def test_a_crash_does_not_earn_a_closure():
    class Crashes(torch.optim.SGD):
        def step(self, closure=None):
            return closure() if closure else 1 / 0

    with pytest.raises(ZeroDivisionError):
        lt.train(Network(), Crashes, LR, **SHORT)


def test_a_closure_that_is_missed_only_later_is_explained():
    class Sometimes(torch.optim.SGD):
        def step(self, closure=None):
            self.count = getattr(self, "count", 0) + 1
            return self.count == 3 and closure()

    with pytest.raises(TypeError, match="needs its closure, give that no default"):
        lt.train(Network(), Sometimes, LR, **SHORT)


def test_an_optimizer_is_given_frozen_weights_too_and_may_thaw_them():
    class Thaws(torch.optim.SGD):
        def step(self):
            super().step()
            self.param_groups[0]["params"][0].requires_grad_()

    problem = edited(Network, lambda model: model[0].weight.requires_grad_(False))
    run = lt.train(problem, Thaws, LR, clip=CLIP, **SHORT)
    assert_same(run, *plain_loop(problem, lambda model: Thaws(model.parameters(), LR)))


def mark(model):
    model[0].bias.frozen = {"why": "a flag for the optimizer"}


def share_memory(model):
    model[2].weight.data = model[0].weight.data[None, :, 1]


def hold_resources(model):
    model.insert(2, nn.BatchNorm1d(4))
    model.lock, model[0].weight.inbox = threading.Lock(), queue.Queue()
    model[0].extras = {"items": (x for x in ()), "calls": torch.zeros(())}


def tie_a_view(model):
    del model[2].weight
    model[2].weight = model[0].weight[None, :, 1]


def close_over_layers(model):
    layers = {"all": list(model)}
    model.forward = lambda x: layers["all"][2](layers["all"][0](x).sin())


def lend_a_layer(model):
    model.helper = SimpleNamespace(lock=threading.Lock(), layer=model[0])
    model.register_forward_hook(lambda model, x, y: y + model.helper.layer(*x)[:, :1])


def negate_gradient(model):
    model[0].weight.register_post_accumulate_grad_hook(lambda w: setattr(w, "grad", -w.grad))


@pytest.mark.parametrize(
    "edit",
    [
        mark,
        share_memory,
        hold_resources,
        negate_gradient,
        tie_a_view,
        close_over_layers,
        lend_a_layer,
    ],
)
def test_a_checkpoint_trains_as_it_would_itself(edit):
    def make(params, lr):
        return torch.optim.SGD([p for p in params if not hasattr(p, "frozen")], lr)

    fresh, problem = edited(Network, edit), Network()
    with isolated(0, "init"):
        checkpoint = fresh.init(None)
    problem.init, before = lambda generator: checkpoint, checkpoint[0].weight.clone()
    run = lt.train(problem, make, LR, clip=CLIP, snapshots=[STEPS], **SHORT)
    assert_same(run, *plain_loop(fresh, lambda model: make(model.parameters(), LR)))
    assert lt.evaluate(problem, run.model_at(STEPS), 50) == lt.evaluate(problem, run.model, 50)
    assert torch.equal(checkpoint[0].weight, before)


def test_code_that_reaches_past_a_checkpoints_copy_is_refused():
    problem, before = Network(), CHECKPOINT[0].weight.clone()
    problem.init = lambda generator: CHECKPOINT
    with pytest.raises(ValueError, match=r"optimizer uses the original of the weight 0\.weight"):
        lt.train(problem, lambda _, lr: lt.sgd(CHECKPOINT.parameters(), lr), LR, **SHORT)
    problem.loss = lambda model, x: model(x).mean() + CHECKPOINT[2].bias.sum()
    with pytest.raises(ValueError, match=r"loss uses the original of the weight 2\.bias"):
        lt.train(problem, lt.sgd, LR, **SHORT)
    assert torch.equal(CHECKPOINT[0].weight, before) and CHECKPOINT[2].bias.grad is None


def test_a_hook_that_is_the_problems_method_still_reaches_the_problem():
    class Watching(Network):
        def keep(self, layer, inputs, output):
            self.hidden = output

        def init(self, generator):
            model = super().init(generator)
            model[0].register_forward_hook(self.keep)
            return model

        def loss(self, model, x):
            return super().loss(model, x) + self.hidden.square().mean()

    problem = Watching()
    model = lt.train(problem, lt.adam, LR, **SHORT).model
    found = lt.evaluate(problem, model, 50).mean
    assert found == problem.loss(model, problem.sample(50, stream(0, "evaluation"))).item()


@pytest.mark.parametrize("trains", [True, False], ids=["frozen", "thawed"])
def test_the_kernel_gives_way_to_a_change_in_mid_run(trains):
    class Switches(torch.optim.SGD):
        def __init__(self, params, lr):
            params, self.count = iter(params) if trains else params, 0
            self.first = next(params).requires_grad_(trains)
            super().__init__([self.first, *params], lr)

        def step(self):
            super().step()
            self.count += 1
            self.first.requires_grad_(trains == (self.count < 2))

    run = lt.train(lt.Regression(), Switches, 1.0, clip=CLIP, snapshots=[2], **SHORT)
    assert run.form == "gram"
    assert_same(run, *plain_loop(lt.Regression(), lambda m: Switches(m.parameters(), 1.0)))


def test_a_loss_may_use_up_its_batch():
    class Greedy(Network):
        def sample(self, size, generator):
            return {"x": super().sample(size, generator)}

        def loss(self, model, batch):
            return super().loss(model, batch.pop("x").div_(2))

    run = lt.train(Greedy(), ADAM, LR, clip=CLIP, **SHORT)
    assert_same(run, *plain_loop(Greedy(), adamw))
    options = SHORT | {"clip": CLIP, "snapshots": [0], "eval_samples": 50, "workers": 1}
    grid = lt.sweep(Greedy(), {"Adam": ADAM}, [LR], [0], **options)
    expected = Greedy().loss(run.model, Greedy().sample(50, stream(0, "evaluation")))
    assert grid["mean_loss"].item() == pytest.approx(expected.item())


def test_a_forward_pass_that_changes_the_model_runs_once_a_step():
    def drift(model):
        model[0].register_forward_hook(lambda layer, x, y: layer.bias.data.add_(0.1) is None or y)

    problem = edited(Network, drift)
    assert_same(lt.train(problem, ADAM, LR, clip=CLIP, **SHORT), *plain_loop(problem, adamw))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_torchscript_checkpoint_trains():
    problem = Network()
    with isolated(0, "init"):
        checkpoint = torch.jit.script(problem.init(None))
    problem.init = lambda generator: checkpoint
    assert_same(lt.train(problem, ADAM, LR, clip=CLIP, **SHORT), *plain_loop(Network(), adamw))


def inside_backward(params, lr):
    for weight in params:
        weight.register_post_accumulate_grad_hook(lambda w: setattr(w, "grad", None))
    return torch.optim.SGD(params, lr)


@pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")
@pytest.mark.parametrize(
    ("factory", "cause"),
    [
        (lambda params: lt.sgd(params, 0.1), r"must take \(params, lr\)"),
        (lambda params, momentum=0.9: lt.sgd(params, 0.1, momentum), "momentum is not its"),
        (type("Two", (torch.optim.SGD,), {"step": lambda self, a, b: None}), "step needs"),
        (
            type("Epochs", (torch.optim.SGD,), {"step": lambda self, epoch: epoch + 1}),
            "requires epoch",
        ),
        (pytorch_optimizer.Muon, "wants parameter groups"),
        (lambda groups, lr: lt.sgd([g["params"] for g in groups], lr), "wants parameter groups"),
        (
            lambda groups, lr: lt.sgd([g.get("params") for g in groups], lr),
            "wants parameter groups",
        ),
        (inside_backward, "hook takes each gradient"),
    ],
)
def test_an_optimizer_that_cannot_be_called_is_refused(factory, cause):
    with pytest.raises(TypeError, match=cause):
        lt.train(Network(), factory, LR, **SHORT)


@pytest.mark.parametrize("shares", ["model", "weight", "memory"])
def test_what_init_holds_on_to_is_not_trained(shares):
    def borrow(model):
        weight = CHECKPOINT[0].weight
        model[0].weight = weight if shares == "weight" else nn.Parameter(weight.data)

    problem = edited(Network, borrow)
    if shares == "model":
        problem.init = lambda generator: CHECKPOINT
    before = CHECKPOINT[0].weight.clone()
    run = lt.train(problem, lt.adam, LR, **SHORT)
    assert torch.equal(CHECKPOINT[0].weight, before) and CHECKPOINT.training
    assert not torch.equal(run.model[0].weight, before)


@pytest.mark.parametrize("name", ["closure", "kept activation", "input derivative", "modes"])
def test_a_snapshot_is_the_model_of_its_step(name):
    problem = PROBLEMS[name][0]
    run = lt.train(problem, lt.adam, LR, snapshots=[2], **SHORT)
    short = lt.train(problem, lt.adam, LR, steps=2, batch_size=BATCH)
    assert lt.evaluate(problem, run.model_at(2), 100) == lt.evaluate(problem, short.model, 100)
    modes = [module.training for module in problem.init(None).modules()]
    assert [module.training for module in run.model_at(2, training=True).modules()] == modes


def test_a_run_that_never_steps_or_ends_at_infinity_has_diverged():
    class NoGradient(Network):
        def loss(self, model, x):
            return super().loss(model, x) + (0 * model[0].bias).sqrt().sum()

    assert lt.train(NoGradient(), lt.adam, LR, nonfinite="skip", **SHORT).diverged_at == 0
    for optimizer in (lt.sgd, torch.optim.SGD):
        assert lt.train(lt.Regression(), optimizer, 1e20, steps=1).diverged_at == 1
        assert (
            lt.train(lt.Regression(), optimizer, 1e20, nonfinite="skip", **SHORT).diverged_at == 1
        )
