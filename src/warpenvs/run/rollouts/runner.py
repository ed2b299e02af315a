"""Scripted rollouts."""

import contextlib
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from warpenvs.compiler.runtime.buffers import is_array, to_numpy
from warpenvs.envs.inputs import restart_persistent
from warpenvs.envs.vector import WarpVectorEnv
from warpenvs.run.config import RolloutConfig, merged
from warpenvs.run.policies import Policy, is_recording, is_training_run, make_policy, recording
from warpenvs.run.rollouts.minari_export import checked_minari, export_minari
from warpenvs.run.rollouts.statistics import Statistics
from warpenvs.run.rollouts.trajectories import TrajectoryWriter
from warpenvs.run.video import Video, check_video

DEFAULT_STEPS = 1000


@dataclass(kw_only=True)
class BuildSummary(Statistics):
    config: RolloutConfig  # the run's, with this build's `rebuild`
    build_seed: int


@dataclass(kw_only=True)
class Summary(Statistics):
    """Over all builds."""

    task: str
    device: str
    num_envs: int  # no more than a build has episodes
    seed: int
    steps_per_second: float = 0.0
    rebuilds: list[BuildSummary] = field(default_factory=list)


def rollout(config: RolloutConfig, policy: Policy | None = None) -> Summary:
    """Run the envs of a config under its policy, and write the trajectories and the video that it asks for.

    Args:
        config: What to run.
        policy: A function from a batch of NumPy observations to actions, which takes the place of the config's.

    Returns:
        The statistics over all builds. `returns` and `lengths` are of the episodes that ended, and have a `count`,
        `mean`, `std`, `min` and `max`. There are also `steps`, `diverged`, `contact_overflows` and `steps_per_second`.
        `rebuilds` has each build's statistics, with its `config` and `build_seed`.
    """
    return Rollout(config, policy).run()


def _shares(total: int, parts: int) -> list[int]:
    return [total // parts + (part < total % parts) for part in range(parts)]


def _name(policy: Any) -> str:
    named = policy if hasattr(policy, "__qualname__") else type(policy)
    return f"{named.__module__}:{named.__qualname__}"


class Rollout:
    """Checks and builds everything at once, so that a mistake or a compilation comes before any progress is shown."""

    def __init__(self, config: RolloutConfig, policy: Policy | None = None) -> None:
        self._policy_name = config.policy if policy is None else _name(policy)
        if policy is None and is_training_run(config.policy):
            from warpenvs.run.train.policy import TrainedPolicy  # other policies need not wait for torch to load

            policy = trained = TrainedPolicy(config.policy, config.task)
            config = replace(config, keywords=merged(trained.keywords, config.keywords))
        self._config = config
        self._builds = [config.for_rebuild(config.rebuild + k) for k in range(config.num_rebuilds)]
        self.limits = self._limits(replays=policy is None and is_recording(config.policy))
        count = config.num_envs if config.episodes is None else min(config.num_envs, self.limits[0])
        if config.video is not None:
            check_video(config.video, config.video_envs, count)
        if config.minari is not None:
            checked_minari(config.minari)
        self._writer = None if config.save is None else TrajectoryWriter(Path(config.save))
        keywords: dict[str, Any] = config.env_keywords()
        keywords |= {"num_envs": count, "render_mode": config.video and "rgb_array"}
        self._envs = envs = WarpVectorEnv(task=config.task, autoreset_mode="SameStep", observation="flat", **keywords)
        self._policy = lambda build: policy or make_policy(build, envs.single_action_space, count)
        self._policy(config)
        self._video = None
        if config.video is not None:
            self._video = Video(config.video, config.video_envs, envs.metadata["render_fps"])
            envs.render()[0]

    def _limits(self, replays: bool) -> list[int]:
        """Each build's number of episodes, or else of steps."""
        config = self._config
        limits = _shares(config.episodes or config.steps or max(DEFAULT_STEPS, len(self._builds)), len(self._builds))
        if not replays or config.episodes is not None:
            return limits
        lengths = [len(np.atleast_1d(recording(build))) for build in self._builds]
        if not all(lengths) or (config.steps and any(np.less(lengths, limits))):
            raise ValueError(
                f"{config.policy} has {min(lengths)} steps for a build, and the rollout needs {max(limits)}"
            )
        return limits if config.steps else lengths

    def run(self, advance: Callable[[int], None] = lambda _: None) -> Summary:
        """`advance` is told of each step, or of each episode if those are the limit."""
        config = self._config
        envs = self._envs
        summary = Summary(task=config.task, device=envs.device, num_envs=envs.num_envs, seed=config.seed)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(envs.close)
            folder = config.save
            if folder is None and config.minari is not None:
                folder = str(Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "trajectories")
                self._writer = TrajectoryWriter(Path(folder))
            for output in (self._writer, self._video):
                if output is not None:
                    cleanup.callback(output.discard)
            for index, (build, limit) in enumerate(zip(self._builds, self.limits, strict=True)):
                if index:
                    envs.rebuild()
                    restart_persistent(envs)
                summary.rebuilds.append(BuildSummary(config=build, build_seed=envs.build_seed))
                self._run_build(build, limit, (summary, summary.rebuilds[-1]), advance)
            if self._writer is not None:
                self._writer.finish(asdict(config) | {"policy": self._policy_name})
            if self._video is not None:
                self._video.finish()
            if folder is not None and config.minari is not None:
                export_minari(folder, config.minari)
        summary.steps_per_second = envs.num_envs * summary.steps / summary.seconds
        return summary

    def _run_build(self, build: RolloutConfig, limit: int, totals: tuple[Statistics, ...], advance: Any) -> None:
        envs = self._envs
        policy = self._policy(build)
        by_episodes = build.episodes is not None
        # Each env owes its first so many episodes. Taking the first to end in any env would favour short ones.
        owed = np.array(_shares(limit, envs.num_envs)) if by_episodes else np.full(envs.num_envs, limit + 1)
        earned = np.zeros(envs.num_envs)
        lasted = np.zeros(envs.num_envs, dtype=int)
        observations, _ = envs.reset()
        if self._writer is not None:
            self._writer.start_build(build.rebuild, observations)
        while owed.any() if by_episodes else totals[-1].steps < limit:
            actions = policy(observations)
            counted = owed > 0
            actions = to_numpy(actions) if is_array(actions) else actions
            start = time.perf_counter()
            try:
                observations, rewards, terminated, truncated, info = envs.step(actions)
            except (TypeError, ValueError) as error:
                raise ValueError(f"the policy {self._policy_name} gave wrong actions: {error}") from None
            seconds = time.perf_counter() - start
            ended = counted & (terminated | truncated)
            earned = earned + rewards * counted
            lasted = lasted + counted
            owed = owed - ended
            for each in totals:
                each.steps = each.steps + 1
                each.seconds = each.seconds + seconds
                each.returns.add(earned[ended])
                each.lengths.add(lasted[ended])
                each.diverged += int(np.sum(counted & info.get("diverged", False)))
                each.contact_overflows += int(np.sum(counted & info.get("contact_overflow", False)))
            earned[ended] = lasted[ended] = 0
            if self._writer is not None:
                final = list(info["final_obs"][info["_final_obs"]]) if "final_obs" in info else []
                by_step = {"rewards": rewards, "terminated": terminated, "truncated": truncated, "counted": counted}
                actions = np.asarray(actions, dtype=envs.single_action_space.dtype)
                self._writer.add_step(observations, final, actions=actions, **by_step)
            if self._video is not None:
                self._video.add(envs.render())
            advance(int(ended.sum()) if by_episodes else 1)
        for each in totals:
            each.unfinished_returns.add(earned[lasted > 0])
