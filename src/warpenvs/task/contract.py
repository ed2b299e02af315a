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

    The methods that take `sim` are the rules. They run while the env is built, on stand-ins for the numbers, and what
    they compute becomes a kernel. So write `np.where` in place of an `if` on the state, and keep what must last between
    steps in `sim.vars`, not in `self`.

    A step runs `apply_action`, the physics, `reward`, `info`, `terminated`, `truncated`, `update` and `observe`. Only
    `reset`, `apply_action` and `update` may change `sim`.

    Attributes:
        xml_file: The path of the MJCF or URDF model. A relative path is looked for beside the class's file, and then in
            the working folder.
        package_dir: The folder in which the packages of a model's `package://` paths are looked for first.
        frame_skip: The number of the model's timesteps in one step of the env.
        keyframe: The name of the keyframe that `reset` starts from. With None, it starts at `qpos0` and at rest.
        model: The compiled model. It is there from `setup` on.
        dt: The duration of one step, in seconds. It is there from `setup` on.
    """

    xml_file: str = ""
    package_dir = ""
    frame_skip: int = 1
    keyframe: str | None = None

    model: mujoco.MjModel
    dt: float

    @classmethod
    def __build__(cls, name: str, given: Mapping[str, Any], env_keywords: Iterable[str]) -> BuiltTask:
        """Internal, and so named because a subclass may use any ordinary name."""
        from warpenvs.task.building import build

        return build(cls, name, given, env_keywords)

    def edit(self, spec: mujoco.MjSpec) -> None:
        """Change the model before it is compiled.

        Args:
            spec: The parsed model file, to be changed in place.
        """

    def setup(self) -> None:
        """Work out constants from the keywords, `self.model` and `self.dt`, and keep them in `self`.

        The rules may read what this stores, but may not change it.
        """

    def variables(self) -> Mapping[str, Any]:
        """Declare what each env keeps between steps, in `sim.vars`.

        Returns:
            Bools, ints, floats or arrays by name, with the values that each reset starts from. Each keeps its type and
            shape. One that is wrapped in `Persistent` outlives resets.
        """
        return {}

    def terrain(self, rng: np.random.Generator) -> Mapping[str, Any]:
        """Draw the model's height fields anew for each build.

        Args:
            rng: A NumPy generator that is seeded from the build seed.

        Returns:
            The heights of fields by name, each (nrow, ncol) and from 0 to 1. All envs of a batch share them.
        """
        return {}

    def action_space(self) -> spaces.Box | spaces.Discrete:
        """Declare the actions of one env.

        Returns:
            A `Box` of vectors or a `Discrete`. The default is the actuators' control ranges, with -1 to 1 for those
            that have none.
        """
        limited = self.model.actuator_ctrllimited[:, None]
        low, high = np.where(limited, self.model.actuator_ctrlrange, (-1, 1)).astype(np.float32).T
        return spaces.Box(low, high)

    def reset(self, sim: Sim, rng: Rng) -> None:
        """Turn the keyframe into the start of an episode.

        Args:
            sim: The env, at the keyframe and with its variables at their first values, except the persistent ones.
            rng: The env's stream for resets, which is `numpy.random.default_rng(seed)` for the env's seed.
        """

    def apply_action(self, sim: Sim, action: Any, rng: Rng) -> None:
        """Set controls and forces for the coming step. The default is `sim.ctrl = action`.

        Args:
            sim: The env, before the step's physics.
            action: The env's action, clipped to its space.
            rng: The env's stream for steps, which is separate from that for resets.
        """
        sim.ctrl = action

    def reward(self, sim: Sim, action: Any) -> Any:
        """Score the step that has just been taken. Every task must define this.

        Args:
            sim: The env, after the step's physics.
            action: The step's action, clipped to its space.

        Returns:
            A number, or a dict of named terms that add up to the reward and are also reported in `info`.
        """
        raise NotImplementedError

    def info(self, sim: Sim) -> Mapping[str, Any]:
        """Report values in the env's `info`, after each reset and each step.

        Args:
            sim: The env, after the reset or the step's physics.

        Returns:
            Numbers or vectors by name. They are reported as floats, and may be NaN or infinite.
        """
        return {}

    def terminated(self, sim: Sim) -> Any:
        """Test whether the episode has ended, as by a fall. By default it never has.

        Args:
            sim: The env, after the step's physics.

        Returns:
            One bool.
        """
        return False

    def truncated(self, sim: Sim) -> Any:
        """Test whether the episode is cut short, as by the time limit, so that its last state still has a value.

        Args:
            sim: The env, after the step's physics.

        Returns:
            One bool. The env's time limit applies whatever this returns.
        """
        return False

    def update(self, sim: Sim, action: Any, rng: Rng) -> None:
        """Change variables or the state, once the step has been judged and before it is observed.

        Args:
            sim: The env, as `reward` and `terminated` saw it.
            action: The step's action, clipped to its space.
            rng: The env's stream for steps.
        """

    def observe(self, sim: Sim) -> Any:
        """Build the observation, after each reset and each step. Every task must define this.

        Args:
            sim: The env, after `reset` or `update`.

        Returns:
            A vector, or a dict of named arrays for a `Dict` space. `measured` gives any part of it noise, a delay and a
            history.
        """
        raise NotImplementedError
