"""Measuring a task against Gymnasium's. The tests bound these figures, and benchmarks/parity.py prints them."""

import tomllib
from pathlib import Path

import gymnasium as gym
import numpy as np
from batches import make
from mujoco_oracle import scaled_errors

from warpenvs.run.policies import random_actions

RECORDED = tomllib.loads(Path(__file__).with_name("parity_errors.toml").read_text(encoding="utf-8"))
# Of the median and the 99th percentile. Below these, an error says only how the last few operations rounded.
FLOORS = np.finfo(np.float32).eps * np.array([1.0, 3.0])
MARGIN = 3  # other states, or other rounding, move a figure by up to twice its size
# The worst percent also holds the deliberate differences of docs/tasks.md, a few steps in 1,000, so it gets more room.
TAIL_MARGIN = 30

# The widths of an observation's blocks, for the tasks that do not state them.
STRUCTURES = {
    "InvertedDoublePendulum-v5": {"qpos": 5, "qvel": 3, "qfrc_constraint": 1},
    "Reacher-v5": {"qpos": 6, "qvel": 2, "xpos": 2},
    "Pusher-v5": {"qpos": 7, "qvel": 7, "xpos": 9},
}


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


def observation_blocks(task, **keywords):
    """The columns of each kind of quantity. A classic task's observation is one block."""
    reference = gym.make(task, **keywords).unwrapped
    (size,) = reference.observation_space.shape
    structure = STRUCTURES.get(task) or getattr(reference, "observation_structure", {"state": size})
    widths = {name: width for name, width in structure.items() if width and name != "skipped_qpos"}
    ends = np.cumsum(list(widths.values()))
    assert ends[-1] == size, (task, widths)
    return {name: slice(end - width, end) for (name, width), end in zip(widths.items(), ends, strict=True)}


def block_errors(task, got, want, **keywords):
    """Scaled errors in each block of the observations, so that a large force cannot hide a wrong angle."""
    blocks = observation_blocks(task, **keywords)
    return {name: scaled_errors(got[:, columns], want[:, columns]) for name, columns in blocks.items()}


def one_step_errors(task, count=1000, **keywords):
    """Scaled errors in the observation's blocks, the reward and each info key; and how many terminations differ."""
    states, actions, observations, rewards, terminations, infos = reference_steps(task, count, **keywords)
    observation, reward, terminated, _, info = step_from(task, states, actions, **keywords)
    errors = block_errors(task, observation, observations, **keywords)
    errors["reward"] = scaled_errors(reward, rewards)
    errors |= {key: scaled_errors(info[key], [each[key] for each in infos]) for key in infos[0]}
    return errors, np.sum(terminated != terminations)


def figures(errors):
    """The median, the 99th percentile, and the geometric mean of the worst percent, which no one state can decide."""
    worst = np.sort(errors)[-max(len(errors) // 100, 1) :]
    return np.array([*np.percentile(errors, [50, 99]), np.prod(worst ** (1 / len(worst)))])


def bounds(case, name):
    """On the `figures` of one quantity's errors."""
    median, high = np.maximum(RECORDED.get(case, {}).get(name, 0), FLOORS)
    return np.array([MARGIN * median, MARGIN * high, TAIL_MARGIN * high])


def assert_within_bounds(case, errors):
    assert RECORDED.get(case, {}).keys() <= errors.keys()
    for name, each in errors.items():
        np.testing.assert_array_less(figures(each), bounds(case, name), err_msg=f"{name} of {case}")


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
