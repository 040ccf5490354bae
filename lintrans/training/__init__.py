"""Train any problem with any optimizer."""

from collections.abc import Callable, Iterable

import torch

from lintrans._progress import progress_bar
from lintrans.optimizers import OptimizerFactory
from lintrans.problems import Problem
from lintrans.training.loop import Trainer, check_run, run_together
from lintrans.training.recipe import Recipe
from lintrans.training.run import Run

__all__ = ["Run", "train"]


def train(
    problem: Problem,
    optimizer: OptimizerFactory,
    lr: float,
    *,
    steps: int = Recipe.steps,
    batch_size: int = Recipe.batch_size,
    clip: float | None = Recipe.clip,
    clip_mode: str = Recipe.clip_mode,
    schedule: Callable[[int], float] | None = None,
    seed: int = 0,
    snapshots: Iterable[int] = (),
    nonfinite: str = Recipe.nonfinite,
    dtype: torch.dtype | None = None,
    device: str | torch.device = Recipe.device,
    create_graph: bool = False,
    shortcuts: bool = True,
    progress: bool = True,
) -> Run:
    """Train a fresh model, on a fresh batch each step.

    The result is that of a plain PyTorch loop on the same batches, or an error that says why not.

    Args:
        problem: A :class:`Regression`, or any :class:`Problem`.
        optimizer: A class or function taking ``(params, lr)``. A parameter named ``model`` is
            given the model. Its ``step`` is given a closure, or the ``loss``, if it needs one.
            If it has ``train`` and ``eval`` modes, the weights kept are those of ``eval``.
        lr: The learning rate.
        steps: Number of updates.
        batch_size: Examples in a batch.
        clip: The limit on the gradient, or None for no clipping. The default is the paper's.
        clip_mode: Limit the global ``"norm"``, or each ``"coordinate"``.
        schedule: A function from the step to a factor on the rate, such as a :class:`Schedule`.
        seed: Fixes the initial weights and the batches, whatever the optimizer. Global random
            state is left as it was.
        snapshots: Steps at which to keep the weights and the update.
        nonfinite: On a NaN or infinite loss or gradient, ``"stop"`` and set ``diverged_at``, or
            ``"skip"`` the step and count it. A non-finite update always stops the run.
        dtype: ``torch.float32`` or ``torch.float64``. By default, that of the problem's model:
            float32 for :class:`Regression`.
        device: Where to train. Off the CPU, linear attention uses the Gram form in PyTorch.
        create_graph: Keep the gradient's graph, for an optimizer that takes second derivatives.
        shortcuts: False always draws tokens and uses autograd. The draws then differ, though
            their law does not. ``run.form`` says what ran.
        progress: Show a bar once the run has taken two seconds.
    """
    options = steps, batch_size, clip, clip_mode, schedule, snapshots, nonfinite, dtype, device
    recipe = Recipe(*options, create_graph, shortcuts)
    check_run(problem, optimizer, lr, seed, recipe)
    trainer = Trainer(problem, optimizer, lr, seed, recipe)
    with progress_bar(recipe.steps, "train", "step", progress) as bar:
        run_together(problem, [trainer], seed, bar.update, torch.get_num_threads() > 1)
    return trainer.finish()
