"""What envs do around a task's rules. The defaults are the public ones."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from warpenvs.task.arithmetic import STRICT, Arithmetic


@dataclass(frozen=True)
class Conventions:
    """Only `tasks/stock.py` and `tasks/dm_control/base.py` depart from these, to repeat what their references do."""

    arithmetic: Arithmetic = STRICT
    lints: bool = True  # whether the rules are watched for what would be silently lost
    clips_actions: bool = True
    # Steps draw from a stream of their own, so that an episode's length does not change the next one's start.
    draws_in_steps: bool = True
    legacy_streams: bool = False  # whether resets draw as `RandomState(seed)` does, and not as `default_rng(seed)`
    # What lasts between steps beside qpos, qvel and warm_start, under its names in snapshots. The variables are
    # "variables" if the steps come before them, and else "previous".
    stored: tuple[str, ...] = ("act", "ctrl", "mocap", "variables")
    # Whether `update` also runs, with no action, after a reset, `set_state` and a change of parameters.
    updates_at_once: bool = False
    step_info: Callable[[Any, Any], Mapping[str, Any]] = lambda sim, action: {}  # reported after steps only

    # The options of `reset`, with the values that autoresets use. They reach the rule as keywords.
    reset_options: Mapping[str, float] = field(default_factory=dict)
    check_reset_options: Callable[..., None] = lambda **options: None

    # The types of NumPy output.
    observation_space: Callable[[int], spaces.Box] = lambda size: spaces.Box(-np.inf, np.inf, (size,), np.float32)
    scalar_groups: bool = False  # whether a group of the observation that is one number has the shape (), and not (1,)
    image_frames: int | None = None  # how many of a camera's latest images an observation stacks
    reward_type: type = np.float64
    info_in_action_dtype: tuple[str, ...] = ()
    whole_info: tuple[str, ...] = ()

    attributes: Mapping[str, Any] = field(default_factory=dict)  # more that scripts can read from the env
    # Equal for rules that trace alike. None for those that may read anything, which are traced anew for each env.
    identity: Hashable = None

    def typed_info(self, info: dict[str, Any], has_float32_action: bool) -> dict[str, Any]:
        """Gives one env's info the reference's types, in place."""
        for names, kind in (
            (self.info_in_action_dtype if has_float32_action else (), np.float32),
            (self.whole_info, int),
        ):
            for name in names:
                if name in info:
                    info[name] = kind(info[name])
        return info
