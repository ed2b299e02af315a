"""What the suite's tasks share: where their models are, their episodes, and the keywords that replace wrappers."""

import importlib.util
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import DependencyNotInstalled

from warpenvs import Rng, Sim, Task, Tunable, measured
from warpenvs.checks import checked_count
from warpenvs.render.view import Orbit
from warpenvs.task.built import BuiltTask

_FIRST, _MID, _LAST = range(3)  # dm_env's types of step
_STEP_TYPE = "timestep.step_type"


def model_file(name: str) -> Path:
    """Without importing dm_control, which would look for OpenGL."""
    package = importlib.util.find_spec("dm_control")
    if package is None or package.origin is None:
        raise DependencyNotInstalled("this task's model comes with dm_control: pip install 'warpenvs[dm-control]'")
    return Path(package.origin).parent / "suite" / name


class SuiteTask(Task):
    """A subclass has `score` and `sense`, which are of one of dm_control's steps, and `reset`.

    As a class attribute, its `xml_file` is one of dm_control's files. As a keyword, it is any file.
    """

    episode_length = Tunable(1000)  # in dm_control's steps
    action_repeat: int = 1  # of those in each of the env's, whose reward is their sum
    frame_stack: int | None = None  # the latest observations along a new first axis, the oldest first

    @classmethod
    def __build__(cls, name: str, given: Mapping[str, Any], env_keywords: Iterable[str]) -> BuiltTask:
        keywords = dict(given) if "xml_file" in given else {**given, "xml_file": str(model_file(cls.xml_file))}
        for key, most in (("episode_length", 2**31 - 1), ("action_repeat", 2**31 - 1), ("frame_stack", 1000)):
            if keywords.get(key) is not None:
                checked_count(keywords[key], key, 1, most)
        built = super().__build__(name, keywords, env_keywords)
        built.conventions = replace(
            built.conventions,
            legacy_streams=True,
            observation_space=lambda size: spaces.Box(-np.inf, np.inf, (size,), np.float64),
            scalar_groups=True,
            image_frames=built.keywords["frame_stack"],
            whole_info=(_STEP_TYPE,),
        )
        model = built.rules.model
        free = model.vis.global_
        built.system.orbit = Orbit(1.5 * model.stat.extent, free.azimuth, free.elevation, tuple(model.stat.center))
        return built

    def score(self, sim: Sim, action: Any) -> Any:
        """From 0 to 1."""
        raise NotImplementedError

    def sense(self, sim: Sim) -> dict[str, Any]:
        raise NotImplementedError

    def drive(self, sim: Sim, action: Any) -> None:
        sim.ctrl = action

    def action_space(self) -> spaces.Box:
        low, high = self.model.actuator_ctrlrange.T
        return spaces.Box(low, high, dtype=np.float64)

    def variables(self) -> dict[str, Any]:
        return {"earned": 0.0} if self.action_repeat > 1 else {}

    def apply_action(self, sim: Sim, action: Any, rng: Rng) -> None:
        def earn() -> None:
            sim.vars.earned += self.score(sim, action)

        self.drive(sim, action)
        if self.action_repeat > 1:
            sim.vars.earned = 0.0
            sim.step_ahead(np.minimum(self.action_repeat, self.episode_length - sim.steps) - 1, earn)

    def reward(self, sim: Sim, action: Any) -> Any:
        score = self.score(sim, action)
        return sim.vars.earned + score if self.action_repeat > 1 else score

    def truncated(self, sim: Sim) -> Any:
        return sim.steps >= self.episode_length

    def info(self, sim: Sim) -> dict[str, Any]:
        step_type = np.where(self.truncated(sim), _LAST, np.where(sim.steps > 0, _MID, _FIRST))
        return {"timestep.discount": 1.0, _STEP_TYPE: step_type}

    def observe(self, sim: Sim) -> dict[str, Any]:
        groups = self.sense(sim)
        if self.frame_stack is None:
            return groups
        return {name: measured(np.stack([x]), history=self.frame_stack) for name, x in groups.items()}
