"""Measuring a task against Gymnasium's. The tests bound these figures, and benchmarks/parity.py prints them."""

import gymnasium as gym
import numpy as np
from batches import make
from mujoco_oracle import scaled_errors

from warpenvs.run.policies import random_actions


def reference_steps(task, count, **keywords):
    """Along random episodes: each visited state, an action, and the reference's step from there."""
    env, rows = gym.make(task, **{"max_episode_steps": min(200, gym.spec(task).max_episode_steps), **keywords}), []
    inner = env.unwrapped
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(count):
        if hasattr(inner, "data"):
            state = np.concatenate([inner.data.qpos, inner.data.qvel])
            inner.set_state(*np.split(state, [inner.model.nq]))
        else:
            state = np.array(inner.state, dtype=float)
        action = env.action_space.sample()
        observation, reward, terminated, truncated, info = env.step(action)
        rows.append((state, action, observation, reward, terminated, info))
        if terminated or truncated:
            env.reset()
    return [np.array(column) for column in zip(*rows, strict=True)]


def step_from(task, states, actions, **keywords):
    envs = make(task, len(states), **keywords).unwrapped
    envs.reset(seed=0)
    if hasattr(envs, "state"):
        envs.state = states
    else:
        envs.set_state(*np.split(states, [envs.qpos.shape[1]], axis=1))
    return envs.step(actions)


def one_step_errors(task, count=1000, **keywords):
    """Scaled errors in the observation, the reward and each info key; and how many terminations differ."""
    states, actions, observations, rewards, terminations, infos = reference_steps(task, count, **keywords)
    observation, reward, terminated, _, info = step_from(task, states, actions, **keywords)
    compared = {"observation": (observation, observations), "reward": (reward, rewards)}
    compared |= {key: (info[key], [each[key] for each in infos]) for key in infos[0]}
    return {name: scaled_errors(*pair) for name, pair in compared.items()}, np.sum(terminated != terminations)


def our_episodes(task, count, seed, **keywords):
    """The return and length of each env's first episode under random actions, as a (2, count) array."""
    envs = make(task, count, "Disabled", **keywords)
    draw, totals, running = (
        random_actions(envs.single_action_space, count, seed),
        np.zeros((2, count)),
        np.ones(count, bool),
    )
    envs.reset(seed=seed)
    while running.any():
        _, reward, terminated, truncated, info = envs.step(draw())
        assert not np.any(running & (info.get("diverged", False) | info.get("contact_overflow", False)))
        totals += running * np.array([reward, np.ones(count)])
        running &= ~(terminated | truncated)
    return totals


def reference_episodes(task, count, seed, **keywords):
    env, totals = gym.make(task, **keywords), np.zeros((2, count))
    draw = random_actions(env.action_space, env.spec.max_episode_steps, seed)
    for episode in range(count):
        env.reset(seed=seed + episode)
        for action in draw():
            _, reward, terminated, truncated, _ = env.step(action)
            totals[:, episode] += reward, 1
            if terminated or truncated:
                break
    return totals


def standard_scores(ours, theirs):
    """For return and length: the difference of the means, in standard errors."""
    error = np.sqrt(sum(sample.var(axis=1, ddof=1) / sample.shape[1] for sample in (ours, theirs)))
    return (ours.mean(axis=1) - theirs.mean(axis=1)) / np.maximum(error, 1e-9)
