"""What is to be viewed: a training run or a task, as envs and the policy that drives them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from warpenvs.checks import suggestion
from warpenvs.envs.building import build_task
from warpenvs.envs.rendering import CAMERA_KEYWORDS
from warpenvs.envs.vector import WarpVectorEnv
from warpenvs.run.config import EnvConfig, RolloutConfig, config_from, merged
from warpenvs.run.policies import Policy, is_recording, make_policy
from warpenvs.run.train.checkpoint import Checkpoint
from warpenvs.run.train.evaluation import _policy

DEFAULT_ENVS = 4
MOST_ENVS = 256  # each is posed on the host, and sent to the browser, for every frame
_SCRIPTED = ("random", "zero", "controller")
_KEPT_OF_A_RUN = ("task", "keywords", "max_episode_steps", "seed", "rebuild")  # as by `warpenvs eval`


@dataclass(frozen=True)
class ViewSource:
    config: EnvConfig
    scripted: str | None  # the policy, unless it is the run's
    checkpoint: Checkpoint | None  # the run's

    def envs(self) -> WarpVectorEnv:
        return WarpVectorEnv(task=self.config.task, observation="flat", **self.config.env_keywords())

    def policy(self, envs: WarpVectorEnv) -> Policy:
        if self.scripted is None:
            assert self.checkpoint is not None
            return _policy(self.checkpoint, envs)
        config = RolloutConfig(**vars(self.config), policy=self.scripted)
        return make_policy(config, envs.single_action_space, envs.num_envs)


def view_source(run_or_task: str, overrides: Mapping[str, Any], policy: str | None = None) -> ViewSource:
    """`overrides` are keys of `EnvConfig`. Mistakes are found here, before anything is compiled."""
    if policy is not None and is_recording(policy):
        kinds = f"{', '.join(_SCRIPTED)} or module:function"
        raise ValueError(f"there is no policy {policy!r}.{suggestion(policy, _SCRIPTED)} Give {kinds}.")
    values: dict[str, Any] = {"task": run_or_task}
    checkpoint = None
    if _is_path(run_or_task):
        checkpoint = Checkpoint.read(run_or_task)
        trained = checkpoint.config()
        values = {name: getattr(trained, name) for name in _KEPT_OF_A_RUN}
        if values["max_episode_steps"] == -1:
            del values["max_episode_steps"]
    elif policy is None:
        policy = "random"
    try:
        config = config_from(merged(values | {"num_envs": DEFAULT_ENVS}, overrides), EnvConfig)
    except TypeError as error:
        raise ValueError(error) from None
    if config.num_envs > MOST_ENVS:
        raise ValueError(f"the viewer shows at most {MOST_ENVS} envs, got num_envs={config.num_envs}")
    keywords = {name: value for name, value in config.keywords.items() if name not in CAMERA_KEYWORDS}
    if build_task(config.task, keywords, ()).system.mj_model is None:
        raise ValueError(f"{config.task} has no MuJoCo model to view; to watch it, use rollout or eval with --video")
    return ViewSource(config, policy, checkpoint)


def _is_path(text: str) -> bool:
    """A run that is not there should be reported as that, and not as an unknown task."""
    has_folder = os.sep in text.rpartition(":")[2].removeprefix("warpenvs/")
    return has_folder or os.path.exists(os.path.expanduser(text))
