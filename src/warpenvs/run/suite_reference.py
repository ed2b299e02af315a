"""dm_control's own env for a task of the suite, through Shimmy, under the wrappers that our keywords stand for."""

from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.error import DependencyNotInstalled

from warpenvs.envs.registry import SUITE_TASKS

_KEYWORDS = {"action_repeat", "frame_stack", "fully_observable"}


def has_suite_reference(task: str, keywords: Mapping[str, Any]) -> bool:
    """Other keywords make a task that dm_control does not have."""
    return task in SUITE_TASKS and keywords.keys() <= _KEYWORDS


def suite_reference(
    task: str, action_repeat: int = 1, frame_stack: int | None = None, **keywords: Any
) -> gymnasium.Env[Any, Any]:
    try:
        env = gymnasium.make(f"shimmy:dm_control/{task}", task_kwargs=keywords, disable_env_checker=True)
    except ImportError as error:
        raise DependencyNotInstalled(f"{error}; the reference needs pip install 'warpenvs[dm-control]'") from None
    # Or each reset of quadruped-escape would start OpenGL, only to hand it the terrain.
    physics = env.get_wrapper_attr("physics")
    physics.__class__ = type("Physics", (type(physics),), {"contexts": None})
    env = _Repeated(env, action_repeat)
    return env if frame_stack is None else gymnasium.wrappers.FrameStackObservation(env, frame_stack)


class _Repeated(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gymnasium.Env[Any, Any], count: int) -> None:
        super().__init__(env)
        self._count = count

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self._count):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info
