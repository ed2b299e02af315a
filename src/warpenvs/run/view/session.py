"""Envs under a policy, as the viewer runs them. It knows nothing of the browser."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.envs.vector import WarpVectorEnv
from warpenvs.run.policies import Policy
from warpenvs.run.train.terms import term_names
from warpenvs.run.view.mirror import Floats, Mirror
from warpenvs.run.view.pushes import Push, velocity_change

HISTORY = 200  # steps of rewards that are kept


class ViewSession:
    """The envs have NumPy output, and reset at the step after an episode's last."""

    def __init__(self, envs: WarpVectorEnv, policy: Policy) -> None:
        self.envs = envs
        self.mirror = Mirror(envs)
        self.dt: float = envs._engine.task.system.dt
        keys = envs._engine.program.info_keys
        self.term_names = term_names(envs)
        self.info_names = [key.name for key in keys if key.name not in self.term_names]
        self.pushes: dict[int, Push] = {}  # by the browser that makes each
        self._policy = policy
        self.reset()

    def reset(self) -> None:
        """Start each env's next episode."""
        count = self.envs.num_envs
        self._observation, self.info = self.envs.reset()
        self._ended = np.zeros(count, dtype=bool)
        self.steps = np.zeros(count, dtype=int)  # of each env's episode
        self.sums = np.zeros((count, 1 + len(self.term_names)))  # over the episode: the reward, then its terms
        self.history: deque[Floats] = deque([np.zeros_like(self.sums)], HISTORY)  # likewise, of each step
        self.pushes.clear()
        self.mirror.read()

    def step(self) -> None:
        actions = self._policy(self._observation)
        for push in self.pushes.values():
            self._apply(push)
        self._observation, reward, terminated, truncated, self.info = self.envs.step(actions)
        rewards = np.column_stack([reward, *map(self.reported, self.term_names)])
        self.history.append(rewards)
        self.sums = np.where(self._ended[:, None], 0.0, self.sums + rewards)
        self.steps = np.where(self._ended, 0, self.steps + 1)
        self._ended = terminated | truncated
        # A new episode's body is elsewhere, and the spring would tear it from its start.
        self.pushes = {client: push for client, push in self.pushes.items() if not self._ended[push.env]}
        self.mirror.read(np.asarray(actions))

    def reported(self, name: str) -> NDArray[Any]:
        """Each env's latest value of a key of `info`, or zeros if none reported it."""
        return self.info.get(name, np.zeros(self.envs.num_envs))

    def _apply(self, push: Push) -> None:
        self.mirror.forward(push.env)
        qvel = self.envs.qvel
        qvel[push.env] += velocity_change(self.mirror.model, self.mirror.data, push, self.dt)
        self.envs.set_state(self.envs.qpos, qvel, np.arange(self.envs.num_envs) == push.env)
