"""The result of training."""

from dataclasses import dataclass, field, replace

import xarray as xr
from torch import Tensor, nn

from lintrans._copying import copy_model


@dataclass(frozen=True, eq=False)
class Run:
    """What :func:`train` returns. Step t means the weights before update t.

    Attributes:
        model: The final weights, or the last finite ones if the run diverged, in eval mode.
        history: Over ``step``: the batch's ``loss``, its ``grad_norm`` before clipping, and
            whether the step was ``skipped``. It ends at the step that stopped the run, if one did,
            where a loss that is not a number counts as infinite.
        diverged_at: The step whose loss, gradient or update was not finite, or None. It is
            ``steps`` if the last update made the loss so. A run that skips all of its last 100
            steps, or the whole second half of a shorter one, diverged where that began.
        skipped: How many steps ``nonfinite="skip"`` left out.
        form: What computed the gradients: ``"kernel"``, ``"gram"`` or ``"tokens"`` for a
            :class:`Regression`, and ``"autograd"`` for any other problem.
    """

    model: nn.Module = field(repr=False)
    history: xr.Dataset = field(repr=False)
    diverged_at: int | None
    skipped: int
    _states: dict[int, dict[str, Tensor]] = field(repr=False)
    _updates: dict[int, Tensor] = field(repr=False)
    form: str = "autograd"
    _modes: dict[str, bool] = field(default_factory=dict, repr=False)

    @property
    def snapshots(self) -> list[int]:
        """The steps whose weights were kept. A diverged run lacks the later ones."""
        return sorted(self._states)

    def _check_kept(self, step: int) -> None:
        if step not in self._states:
            reason = f"pass snapshots=[{step}] to train"
            if self.diverged_at is not None and step > self.diverged_at:
                reason = f"the run diverged at step {self.diverged_at}"
            raise ValueError(f"step {step} was not kept: {reason}")

    def model_at(self, step: int, *, training: bool = False) -> nn.Module:
        """A copy of the model at a kept step: in eval mode, or in the modes it was trained in."""
        self._check_kept(step)
        model = copy_model(self.model)
        model.load_state_dict(self._states[step])
        for name, module in model.named_modules() if training else ():
            module.training = self._modes.get(name, True)
        return model

    def update_at(self, step: int) -> Tensor:
        """The change made at a kept step, flat, over the trainable parameters in order."""
        self._check_kept(step)
        if step not in self._updates:
            raise ValueError(f"step {step} has no update: the run ended there")
        return self._updates[step].clone()


def keeping(run: Run, steps: list[int]) -> Run:
    """The same run with only these of its snapshots."""
    return replace(
        run, _states={step: run._states[step] for step in run.snapshots if step in steps}
    )
