"""The contract of every task. Importing it loads neither Warp nor MuJoCo."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

if TYPE_CHECKING:
    import mujoco

    from warpenvs.task.built import BuiltTask
    from warpenvs.task.rng import Rng
    from warpenvs.task.sim import Sim


class Task:
    """The rules for one env of a MuJoCo model. A subclass needs `xml_file`, `observe` and `reward`.

    Each public class attribute that holds plain data or a `Tunable` is a keyword of the env, with that default.

    The methods that take `sim` run once, on stand-ins for the numbers, and become a kernel. So write `np.where` in
    place of an `if` on the state, and keep what must last between steps in `sim.vars`, not in `self`.
    A step is `apply_action`, the physics, `reward`, `info`, `terminated`, `truncated`, `update` and `observe`.
    """

    xml_file: str = ""  # MJCF or URDF; a relative path is looked for beside the class's file and in the working folder
    package_dir = ""  # where the packages of a model's `package://` paths are looked for first
    frame_skip: int = 1  # timesteps of the model in a step
    keyframe: str | None = None  # where `reset` starts; with none, at `qpos0` and at rest

    # These two are there from `setup` on.
    model: mujoco.MjModel
    dt: float  # s

    @classmethod
    def __build__(cls, name: str, given: Mapping[str, Any], env_keywords: Iterable[str]) -> BuiltTask:
        """Internal, and so named because a subclass may use any ordinary name."""
        from warpenvs.task.building import build

        return build(cls, name, given, env_keywords)

    def edit(self, spec: mujoco.MjSpec) -> None:
        """Change the model before it is compiled."""

    def setup(self) -> None:
        """Work out constants from the keywords and `self.model`."""

    def variables(self) -> Mapping[str, Any]:
        """What each env keeps in `sim.vars`: numbers, bools or arrays, with the values that each reset starts from.

        One that is wrapped in `Persistent` outlives resets.
        """
        return {}

    def terrain(self, rng: np.random.Generator) -> Mapping[str, Any]:
        """New data for height fields, by name, for each build. Each is (nrow, ncol), from 0 to 1."""
        return {}

    def action_space(self) -> spaces.Box | spaces.Discrete:
        """By default the actuators' control ranges, and -1 to 1 for those that have none."""
        limited = self.model.actuator_ctrllimited[:, None]
        low, high = np.where(limited, self.model.actuator_ctrlrange, (-1, 1)).astype(np.float32).T
        return spaces.Box(low, high)

    def reset(self, sim: Sim, rng: Rng) -> None:
        """Turn the keyframe into the start of an episode."""

    def apply_action(self, sim: Sim, action: Any, rng: Rng) -> None:
        """Set controls and forces for the coming step. The action has been clipped to its space."""
        sim.ctrl = action

    def reward(self, sim: Sim, action: Any) -> Any:
        """A number, or a dict of named terms that add up to it and also go into `info`."""
        raise NotImplementedError

    def info(self, sim: Sim) -> Mapping[str, Any]:
        """Numbers or vectors to report, after a reset and after a step."""
        return {}

    def terminated(self, sim: Sim) -> Any:
        return False

    def truncated(self, sim: Sim) -> Any:
        """Whether the episode is cut short, as by the time limit: its last state still has a value."""
        return False

    def update(self, sim: Sim, action: Any, rng: Rng) -> None:
        """Change variables or the state, once the step has been judged and before it is observed."""

    def observe(self, sim: Sim) -> Any:
        """A vector, or a dict of named arrays. `measured` gives any part of it noise, a delay and a history."""
        raise NotImplementedError
