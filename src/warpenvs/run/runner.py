"""Stepping a batch with random actions, and summing up its episodes."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler.launch import MAX_ENVS, checked_count
from warpenvs.envs.registry import task_name
from warpenvs.envs.vector import WarpVectorEnv
from warpenvs.run.policies import random_actions
from warpenvs.run.video import Video, check_video


@dataclass
class Spread:
    """Running statistics, in constant memory. All but the count are None while it is zero."""

    count: int = 0
    mean: float | None = None
    std: float | None = None
    min: float | None = None
    max: float | None = None

    def add(self, values: NDArray[Any]) -> None:
        if not len(values):
            return
        share, shift = len(values) / (self.count + len(values)), float(values.mean()) - (self.mean or 0.0)
        variance = (1 - share) * ((self.std or 0.0) ** 2 + share * shift**2) + share * float(values.var())
        self.count, self.mean, self.std = self.count + len(values), (self.mean or 0.0) + share * shift, variance**0.5
        self.min = min(float(values.min()), math.inf if self.min is None else self.min)
        self.max = max(float(values.max()), -math.inf if self.max is None else self.max)


@dataclass(frozen=True)
class Summary:
    task: str
    device: str
    num_envs: int
    steps: int
    seed: int
    returns: Spread  # of the episodes that ended
    lengths: Spread
    unfinished_returns: Spread  # so far, of the episodes that were still running
    diverged: int  # episodes
    contact_overflows: int  # env steps
    seconds: float  # in `step`
    steps_per_second: float


class Rollout:
    """Builds the envs at once, so that a mistake or a compilation comes before any progress is shown."""

    def __init__(
        self,
        task: str,
        num_envs: int,
        steps: int,
        seed: int,
        device: str,
        threads: int | None,
        video: str | None = None,
        video_envs: Sequence[int] = (0,),
    ) -> None:
        self._task, self._steps, self._seed = task_name(task), checked_count(steps, "steps", 1, 2**62), seed
        if video is not None:
            check_video(video, video_envs, checked_count(num_envs, "num_envs", 1, MAX_ENVS))
        options: dict[str, Any] = {"device": device, "threads": threads, "render_mode": video and "rgb_array"}
        self._envs = WarpVectorEnv(task=self._task, num_envs=num_envs, seed=seed, **options)
        self._video = None if video is None else Video(video, video_envs, self._envs.metadata["render_fps"])
        if video is not None:
            self._envs.render()[0]

    def run(self, on_step: Callable[[], None] = lambda: None) -> Summary:
        if self._video is None:
            return self._run(on_step)
        video, finished = self._video, False

        def film() -> None:
            video.add(self._envs.render())
            on_step()

        try:
            summary, finished = self._run(film), True
        finally:
            video.close(keep=finished)
        return summary

    def _run(self, on_step: Callable[[], None]) -> Summary:
        envs, count = self._envs, self._envs.num_envs
        policy = random_actions(envs.single_action_space, count, self._seed)
        returns, lengths, unfinished = Spread(), Spread(), Spread()
        earned, lasted, ended = np.zeros(count), np.zeros(count, dtype=int), np.zeros(count, dtype=bool)
        seconds, diverged, overflows = 0.0, 0, 0
        envs.reset()
        for _ in range(self._steps):
            actions, start = policy(), time.perf_counter()
            _, reward, terminated, truncated, info = envs.step(actions)
            seconds += time.perf_counter() - start
            earned += reward
            lasted += ~ended  # the step after an episode's end only resets
            ended = terminated | truncated
            returns.add(earned[ended])
            lengths.add(lasted[ended])
            earned[ended] = lasted[ended] = 0
            diverged += int(np.sum(info.get("diverged", 0)))
            overflows += int(np.sum(info.get("contact_overflow", 0)))
            on_step()
        unfinished.add(earned[lasted > 0])
        return Summary(
            task=self._task,
            device=envs.device,
            num_envs=count,
            steps=self._steps,
            seed=self._seed,
            returns=returns,
            lengths=lengths,
            unfinished_returns=unfinished,
            diverged=diverged,
            contact_overflows=overflows,
            seconds=seconds,
            steps_per_second=count * self._steps / seconds,
        )
