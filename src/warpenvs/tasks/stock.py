"""The base of the tasks that repeat a reference, with all that they do otherwise than a user's task."""

import copy
import inspect
import typing
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from warpenvs import Sim, Task
from warpenvs.checks import check_names, convert
from warpenvs.task.arithmetic import FUSED
from warpenvs.task.built import BuiltTask
from warpenvs.task.conventions import Conventions
from warpenvs.task.system import System


class StockTask(Task):
    """Its rules are a `Task`'s, under the conventions of Gymnasium's envs.

    - Only annotated attributes are keywords.
    - Actions reach the rules unclipped, so a cost is charged for all of one.
    - Controls do not outlast a step, and steps draw nothing.
    - `update` also runs after a reset and `set_state`, so that it can keep what the next step starts from.
    - Outputs have the reference's types, accidents included.

    Its arithmetic is the physics', since a small task spends much of its step in its rules.
    """

    reset_options: ClassVar[Mapping[str, float]] = {}  # they reach `reset` as keywords; autoresets use these values
    reward_type: ClassVar[type] = np.float64
    info_in_action_dtype: ClassVar[tuple[str, ...]] = ("reward_ctrl",)
    whole_info: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def __build__(cls, name: str, given: Mapping[str, Any], env_keywords: Iterable[str]) -> BuiltTask:
        hints = _keyword_hints(cls)
        check_names(name, "keyword", given, [*hints, *env_keywords], TypeError)
        rules = cls()
        for keyword, hint in hints.items():
            value = convert(keyword, given[keyword], hint) if keyword in given else getattr(cls, keyword)
            setattr(rules, keyword, copy.deepcopy(value))
        system = rules.system()
        rules.dt = system.dt
        rules.setup()
        keywords = {keyword: getattr(rules, keyword) for keyword in hints}
        conventions = Conventions(
            arithmetic=FUSED,
            lints=False,
            clips_actions=False,
            draws_in_steps=False,
            stored=("act", "bodies", "previous"),
            updates_at_once=True,
            step_info=rules.step_info,
            reset_options=cls.reset_options,
            check_reset_options=rules.check_reset_options,
            observation_space=rules.observation_space,
            reward_type=cls.reward_type,
            info_in_action_dtype=cls.info_in_action_dtype,
            whole_info=cls.whole_info,
            attributes=rules.attributes(),
            identity=rules.identity(keywords),
        )
        return BuiltTask(rules, keywords, system, conventions)

    def system(self) -> System:
        """What steps it. This comes before `setup`."""
        raise NotImplementedError

    def identity(self, keywords: dict[str, Any]) -> Hashable:
        """Equal for rules that trace alike."""
        return type(self).__qualname__, type(self).__module__, *keywords.values()

    def attributes(self) -> dict[str, Any]:
        """What scripts can read from the env, beside the keywords."""
        return {}

    def observation_space(self, size: int) -> spaces.Box:
        return spaces.Box(-np.inf, np.inf, (size,), np.float64)

    def check_reset_options(self, **options: float) -> None:
        """Raise `ValueError` for options that make no sense together."""

    def step_info(self, sim: Sim, action: Any) -> dict[str, Any]:
        """Reported after a step only, and no part of the reward."""
        return {}

    @staticmethod
    def has_terminated(sim: Sim) -> Any:
        """At an earlier step of this episode, which only happens without autoreset."""
        return sim._start.episode.has_terminated


def _keyword_hints(task: type[StockTask]) -> dict[str, Any]:
    bases = [base for base in reversed(task.__mro__) if base is not Task]
    hints = {name: hint for base in bases for name, hint in inspect.get_annotations(base).items()}
    return {name: hint for name, hint in hints.items() if typing.get_origin(hint) is not ClassVar}
