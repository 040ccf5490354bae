"""The training loop, for one run or for several that share a seed and so their batches."""

from collections.abc import Callable, Iterable
from contextlib import closing, nullcontext, suppress
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor, nn

from lintrans import _checks
from lintrans._copying import copy_batch, copy_model
from lintrans._random import isolated, stream
from lintrans.gradients import trainable
from lintrans.optimizers import OptimizerFactory
from lintrans.problems import Problem, bulk_sampler, check_model, check_problem, sampler
from lintrans.training.backward import NonFinite, Originals
from lintrans.training.batches import chunks_of_batches, on_use
from lintrans.training.calling import WantsClosure
from lintrans.training.recipe import Recipe
from lintrans.training.run import Run
from lintrans.training.steppers import FlatStepper, make_stepper

STUCK_STEPS = 100  # a run that ends by skipping this many in a row has diverged


def check_run(problem: Problem, optimizer: Any, lr: float, seed: int, recipe: Recipe) -> None:
    check_problem(problem)
    if not callable(optimizer):
        raise TypeError(
            "optimizer must be a class or function taking (params, lr), such as lintrans.adam "
            f"or torch.optim.RMSprop, not {type(optimizer).__name__}"
        )
    _checks.number("lr", lr)
    _checks.integer("seed", seed, minimum=0)
    if callable(check_size := getattr(problem, "check_size", None)):
        check_size("batch_size", recipe.batch_size)


def _memory(model: nn.Module) -> set[int]:
    tensors = (t for t in (*model.parameters(), *model.buffers()) if not t.is_sparse)
    return {tensor.untyped_storage().data_ptr() for tensor in tensors} - {0}


def initial_model(problem: Problem, seed: int, recipe: Recipe) -> nn.Module:
    """The model in the modes that `init` gave it, with weights that no one else holds."""
    return _model_and_originals(problem, seed, recipe)[0]


def _model_and_originals(
    problem: Problem, seed: int, recipe: Recipe
) -> tuple[nn.Module, Originals]:

    def build() -> nn.Module:
        with isolated(seed, "init"):
            model = problem.init(stream(seed, "weights"))
        if not isinstance(model, nn.Module) or not trainable(model):
            raise TypeError("problem.init must return an nn.Module with trainable parameters")
        if any(map(nn.parameter.is_lazy, model.parameters())):
            raise TypeError("problem.init must call a lazy module once, to give it its weights")
        return model

    # Whatever two calls have in common outlives the run: a checkpoint, say.
    other, model = build(), build()
    check_model(problem, model)
    if not _memory(other) & _memory(model):
        return model.to(recipe.device, recipe.dtype), Originals(nn.Module())
    return copy_model(model).to(recipe.device, recipe.dtype), Originals(model)


class Trainer:
    """A run in progress."""

    def __init__(
        self, problem: Problem, optimizer: OptimizerFactory, lr: float, seed: int, recipe: Recipe
    ) -> None:
        self.recipe = recipe
        self._arguments = problem, optimizer, float(lr), seed
        self._start(give_closure=False)
        weight_bytes = sum(parameter.nbytes for parameter in self.model.parameters())
        self.wanted = frozenset(recipe.snapshots)
        _checks.fits_in_memory("snapshots", 2 * len(self.wanted) * weight_bytes)
        self.form = self.stepper.plan.form
        self.modes = {name: module.training for name, module in self.model.named_modules()}
        self.loss, self.norm = np.empty(recipe.steps), np.empty(recipe.steps)
        self.skipped = np.zeros(recipe.steps, bool)
        self.states: dict[int, dict[str, Tensor]] = {}
        self.updates: dict[int, Tensor] = {}
        self.done = 0
        self.diverged_at: int | None = None
        self.error: Exception | None = None

    def _start(self, give_closure: bool) -> None:
        problem, factory, lr, seed = self._arguments
        self.model, originals = _model_and_originals(problem, seed, self.recipe)
        with isolated(seed, "optimizer"):
            arguments = problem, self.model, factory, lr, self.recipe
            self.stepper = make_stepper(*arguments, give_closure, originals)

    def _step(self, batch: Any, rate_factor: float) -> None:
        with suppress(WantsClosure):
            return self.stepper.step(batch, rate_factor)
        self._start(give_closure=True)  # afresh, as the failed step may have changed its state
        self.stepper.step(batch, rate_factor)

    @property
    def active(self) -> bool:
        return self.done < self.recipe.steps and self.diverged_at is None and self.error is None

    def advance(self, batches: Iterable[Any]) -> None:
        for batch in batches:
            step = self.done
            intact = copy_batch(batch) if step == self.recipe.steps - 1 else batch  # a loss may pop
            if step in self.wanted:
                self.states[step], before = self.stepper.state(), self.stepper.weights()
            try:
                self._step(batch, self.recipe.rate_factor(step))
            except NonFinite:
                # Only a bad batch can be skipped. A bad update has spoilt the optimizer's state.
                bad_batch = not np.isfinite([self.stepper.loss, self.stepper.norm]).all()
                if bad_batch and self.recipe.nonfinite == "skip":
                    self.skipped[step] = True
                else:
                    self.diverged_at = step
            self.loss[step], self.norm[step] = self.stepper.loss, self.stepper.norm
            self.done += 1
            if step in self.wanted and self.diverged_at is None:
                self.updates[step] = self.stepper.weights() - before
            if not self.active:
                self._end(intact)
                return

    def _end(self, last_batch: Any) -> None:
        """Reaching the last step is not yet success."""
        self.form = self.stepper.plan.form_of(last_batch)
        if self.diverged_at is not None:
            return
        last_taken = np.flatnonzero(~self.skipped).max(initial=-1)
        if self.done - 1 - last_taken >= min(STUCK_STEPS, self.done / 2):
            self.diverged_at = int(last_taken) + 1
        elif self.recipe.nonfinite == "stop" and not self.stepper.ends_finite(last_batch):
            self.diverged_at = self.done

    def finish(self) -> Run:
        if self.error is not None:
            raise self.error
        state = self.stepper.state()
        if self.diverged_at is None and self.done in self.wanted:
            self.states[self.done] = state
        self.model.load_state_dict(state)
        self.model.zero_grad()
        # A mean would leave NaN out.
        for values in (self.loss, self.norm) if self.diverged_at is not None else ():
            np.nan_to_num(values[self.done - 1 : self.done], False, np.inf, np.inf, -np.inf)
        records = {"loss": self.loss, "grad_norm": self.norm, "skipped": self.skipped}
        history = xr.Dataset(
            {name: ("step", values[: self.done]) for name, values in records.items()},
            coords={"step": np.arange(self.done)},
        )
        outcome = history, self.diverged_at, int(self.skipped.sum())
        return Run(self.model.eval(), *outcome, self.states, self.updates, self.form, self.modes)


def run_together(
    problem: Problem,
    trainers: list[Trainer],
    seed: int,
    on_progress: Callable[[int], Any] = lambda steps: None,
    spare_core: bool = False,
) -> None:
    """Train to the end. An exception stays in its own trainer, whose `finish` raises it.

    The trainers must agree on batch size and dtype. With a `spare_core`, batches may be drawn
    there; the numbers are the same.
    """
    first, draw_ahead = trainers[0], all(t.stepper.plan.shares_batches for t in trainers)
    if len(trainers) > 1 and not draw_ahead:
        for trainer in trainers:
            run_together(problem, [trainer], seed, on_progress, spare_core)
        return
    steps = max(trainer.recipe.steps for trainer in trainers)
    if draw_ahead:
        draw = bulk_sampler(problem, first.model)
    else:
        draw = on_use(sampler(problem, first.model, shortcuts=first.recipe.shortcuts))
    threaded = spare_core and draw_ahead
    chunks = chunks_of_batches(draw, first.recipe.batch_size, steps, seed, threaded)
    with (
        isolated(seed, "training"),
        np.errstate(all="ignore"),
        torch.enable_grad(),
        closing(chunks),
    ):
        while active := [trainer for trainer in trainers if trainer.active]:
            start, (count, batches) = active[0].done, next(chunks)
            for trainer in active:
                # One optimizer's use of the global generators must not reach another run.
                may_draw = draw_ahead and not isinstance(trainer.stepper, FlatStepper)
                with isolated(seed, f"step {start}") if may_draw else nullcontext():
                    try:
                        trainer.advance(batches)
                    except Exception as error:
                        trainer.error = error
            on_progress(count)
