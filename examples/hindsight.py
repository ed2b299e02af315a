"""Learn to reach goals from a sparse reward, with Stable-Baselines3's hindsight experience replay.

python examples/hindsight.py
"""

from typing import Any

import numpy as np
import torch
from stable_baselines3 import DDPG, HerReplayBuffer
from stable_baselines3.common.noise import NormalActionNoise

import warpenvs
from warpenvs.adapters.sb3 import make_vec_env

STEPS = 20  # of an episode


class Puck(warpenvs.Task):
    """Slide a puck to a goal. Each step away from it costs 1."""

    xml_file = "puck.xml"
    frame_skip = 5
    near = warpenvs.Tunable(0.1)  # m

    def reset(self, sim: warpenvs.Sim, rng: warpenvs.Rng) -> None:
        sim.qpos = rng.uniform(-0.5, 0.5, 2)
        sim.body("goal").mocap_pos[:2] = rng.uniform(-0.5, 0.5, 2)

    def observe(self, sim: warpenvs.Sim) -> dict[str, Any]:
        return {"observation": sim.qvel, "achieved_goal": sim.qpos, "desired_goal": sim.body("goal").xpos[:2]}

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        """For one pair of goals in the kernel, and for a batch of them in NumPy."""
        return np.where(np.linalg.norm(achieved_goal - desired_goal, axis=-1) < self.near, 0.0, -1.0)

    def reward(self, sim: warpenvs.Sim, action: Any) -> Any:
        return self.compute_reward(sim.qpos, sim.body("goal").xpos[:2], {})

    def info(self, sim: warpenvs.Sim) -> dict[str, Any]:
        return {"is_success": self.reward(sim, None) == 0}


def train(seed: int = 0, hindsight: bool = True, num_envs: int = 16, updates: int = 400) -> DDPG:
    model = DDPG(
        "MultiInputPolicy",
        make_vec_env("Puck-v0", num_envs),
        replay_buffer_class=HerReplayBuffer if hindsight else None,
        learning_starts=4 * STEPS * num_envs,  # hindsight needs episodes that have ended
        buffer_size=20_000,
        learning_rate=3e-3,
        gamma=0.8,
        tau=0.1,
        action_noise=NormalActionNoise(np.zeros(2), np.full(2, 0.3)),
        policy_kwargs={"net_arch": [64, 64]},
        seed=seed,
        device="cpu",
    )
    return model.learn(model.learning_starts + updates * num_envs)


def success_rate(model: DDPG, episodes: int = 200) -> float:
    """The share of episodes that end at their goals."""
    envs = make_vec_env("Puck-v0", episodes, seed=1000)
    observations: Any = envs.reset()
    for _ in range(STEPS):
        observations, _, _, infos = envs.step(model.predict(observations, deterministic=True)[0])
    return float(np.mean([info["is_success"] for info in infos]))


if __name__ == "__main__":
    torch.set_num_threads(1)
    warpenvs.register("Puck-v0", Puck, max_episode_steps=STEPS)
    for hindsight in (True, False):
        rate = success_rate(train(hindsight=hindsight))
        print(f"{'with' if hindsight else 'without'} hindsight, {rate:.0%} of episodes end at their goals")
