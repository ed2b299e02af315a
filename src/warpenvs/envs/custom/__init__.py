"""Users' own tasks. `sim.py` is what their rules see, and `adapter.py` fits the rules to the kernel."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import parse_env_id, spec
from gymnasium.error import Error

from warpenvs.envs.registry import NAMESPACE, OWN_TASKS, TASKS, Entry, add, import_from_anywhere

if TYPE_CHECKING:
    import mujoco

    from warpenvs.envs.custom.sim import Sim
    from warpenvs.envs.custom.values import Rng


class Task:
    """The rules for one env of a MuJoCo model. A subclass needs `xml_file`, `observe` and `reward`.

    Each public class attribute that holds plain data is a keyword of the env, with that default.

    The methods that take `sim` run once, on stand-ins for the numbers, and become a kernel. So write `np.where` in
    place of an `if` on the state, and keep what must last between steps in `sim.vars`, not in `self`.
    A step is `apply_action`, the physics, `reward`, `info`, `terminated`, `update` and `observe`.
    """

    xml_file: str = ""  # MJCF or URDF; a relative path is looked for beside the class's file and in the working folder
    frame_skip: int = 1  # timesteps of the model in a step
    keyframe: str | None = None  # where `reset` starts; with none, at `qpos0` and at rest

    # These two are there from `setup` on.
    model: mujoco.MjModel
    dt: float  # s

    def edit(self, spec: mujoco.MjSpec) -> None:
        """Change the model before it is compiled."""

    def setup(self) -> None:
        """Work out constants from the keywords and `self.model`."""

    def variables(self) -> Mapping[str, Any]:
        """What each env keeps in `sim.vars`: numbers, bools or arrays, with the values that each reset starts from."""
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

    def update(self, sim: Sim, action: Any, rng: Rng) -> None:
        """Change variables or the state, once the step has been judged and before it is observed."""

    def observe(self, sim: Sim) -> Any:
        """A vector, or a dict of named arrays."""
        raise NotImplementedError


class _Name(str):
    """A task's name. Unpickling it imports the module that registered the task, as a spawned worker must."""

    module: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _registered, (str(self), self.module)


def _registered(name: str, module: str) -> _Name:
    if module not in sys.modules:
        with suppress(ImportError):  # building the env says that there is no such task
            import_from_anywhere(module)
    named = _Name(name)
    named.module = module
    return named


def register(id: str, task: type[Task], max_episode_steps: int = 1000, reward_threshold: float | None = None) -> None:
    """Make a task known under a Gymnasium id, such as "MyRobot-v0", to `make`, `make_vec` and the adapters."""
    if not isinstance(id, str):
        raise TypeError(f'id must be a string, such as "MyRobot-v0", got {id!r}')
    if not (isinstance(task, type) and issubclass(task, Task)):
        raise TypeError(f"task must be a subclass of warpenvs.Task, got {task!r}")
    try:
        parse_env_id(id)
    except Error as error:
        raise ValueError(error) from None
    if ":" in id or id.removeprefix(f"{NAMESPACE}/") in TASKS | OWN_TASKS:
        raise ValueError(f"the id {id!r} {'has a colon' if ':' in id else 'is taken by a task of warpenvs'}")
    if not isinstance(max_episode_steps, numbers.Integral) or max_episode_steps < 1:
        raise ValueError(f"max_episode_steps must be a positive int, got {max_episode_steps!r}")
    for method in ("observe", "reward"):
        if getattr(task, method) is getattr(Task, method):
            raise TypeError(f"{task.__name__} needs a method {method}")
    if task.__init__ is not object.__init__:
        advice = "Class attributes are keywords as they are, and setup() can work out the rest."
        raise TypeError(f"{task.__name__} must not have an __init__ or be a dataclass. {advice}")
    summary = (task.__doc__ or "").strip().partition("\n")[0]
    add(Entry(task, summary, int(max_episode_steps), reward_threshold, id))
    keywords, caller = spec(id).kwargs, sys._getframe(1).f_globals.get("__name__", "__main__")
    keywords["task"] = _registered(keywords["task"], caller if caller in sys.modules else "__main__")
