"""What the keywords `differentiable` and `max_gradient_norm` ask for, checked against an env's other keywords."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from warpenvs.checks import convert
from warpenvs.envs.draws import Draws, is_never_drawn
from warpenvs.envs.kernel.engine import Engine
from warpenvs.task.built import BuiltTask

GRADIENT_KEYWORDS = ("differentiable", "max_gradient_norm")


@dataclass(frozen=True)
class GradientOptions:
    differentiable: bool
    max_gradient_norm: float | None

    @staticmethod
    def checked(output: str, differentiable: Any = False, max_gradient_norm: Any = None) -> "GradientOptions":
        differentiable = convert("differentiable", differentiable, bool)
        bound = convert("max_gradient_norm", max_gradient_norm, float | None)
        if differentiable and output != "torch":
            raise ValueError(f'differentiable=True needs output="torch", got {output!r}')
        if bound is not None and not differentiable:
            raise ValueError("max_gradient_norm needs differentiable=True")
        if bound is not None and not bound > 0:
            raise ValueError(f"max_gradient_norm must be positive, or None for no bound, got {bound}")
        return GradientOptions(differentiable, bound)

    def parameters(self, task: BuiltTask, has_images: bool, draws: Mapping[str, Draws]) -> tuple[str, ...] | None:
        """Of those that `randomize` names, the ones that can have gradients; or None if nothing does."""
        if not self.differentiable:
            return None
        task.system.require_gradients()
        if has_images:
            raise ValueError('images have no gradients, so differentiable=True needs observation="state" or "flat"')
        return tuple(sorted(name for name, each in draws.items() if is_never_drawn(each) and name != "mesh"))

    def engine(self, *arguments: Any, **fixed: Any) -> Engine:
        """The arguments are those of `Engine`."""
        if not self.differentiable:
            return Engine(*arguments, **fixed)
        from warpenvs.envs.kernel.differentiable import DifferentiableEngine  # which imports torch

        return DifferentiableEngine(*arguments, max_gradient_norm=self.max_gradient_norm, **fixed)
