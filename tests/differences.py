"""Central differences as the oracle of gradients."""

import itertools

import gymnasium as gym
import mujoco
import numpy as np
import torch
from mujoco_oracle import converged

from warpenvs.physics import rollout

STEPS = (1e-6, 1e-7)  # a difference may cross a jump, which two steps seldom both do


def central(function, x, step):
    """The gradient of a function that gives one number for each row of x."""
    return np.stack([(function(x + d) - function(x - d)) / (2 * step) for d in step * np.eye(x.shape[1])], axis=1)


def relative_errors(got, *wanted):
    """For each row, against the nearest of the wanted."""
    return np.min([np.linalg.norm(got - x, axis=1) / (1e-12 + np.linalg.norm(x, axis=1)) for x in wanted], axis=0)


def rounded(*arrays):
    """To float32, so that both sides start from the same numbers."""
    return [np.asarray(x, np.float32).astype(float) for x in arrays]


def mujoco_stepper(model, substeps, sensors=False):
    """From rows of qpos, qvel, act and ctrl to rows of the next qpos, qvel and act, or of the sensors."""
    model = converged(model)
    data = mujoco.MjData(model)
    parts = np.cumsum([model.nq, model.nv, model.na])

    def step(row):
        mujoco.mj_resetData(model, data)
        data.qpos, data.qvel, data.act, data.ctrl = np.split(row, parts)
        mujoco.mj_step(model, data, substeps)
        return data.sensordata.copy() if sensors else np.r_[data.qpos, data.qvel, data.act]

    return lambda rows: np.array([step(row) for row in rows])


def our_stepper(model, substeps, sensors=False):
    """Likewise by `rollout`, on arrays or tensors."""
    ends = np.cumsum([0, model.nq, model.nv, model.na, model.nu])

    def step(rows):
        qpos, qvel, act, ctrl = (rows[:, a:b] for a, b in itertools.pairwise(ends))
        result = rollout(model, qpos, qvel, ctrl[:, None], act=act, substeps=substeps, sensors=sensors, device="cpu")
        join = torch.cat if torch.is_tensor(rows) else np.concatenate
        return result.sensordata[:, 0] if sensors else join(tuple(result), -1)[:, 0]

    return step


def gradient_errors(model, states, substeps, oracle=mujoco_stepper, dtype=torch.float32, sensors=False, steps=STEPS):
    """Of a random sum of what a step gives, by its state and controls, for each of the rows of qpos, qvel and ctrl."""
    rng = np.random.default_rng(0)
    qpos, qvel, ctrl = states
    (rows,) = rounded(np.c_[qpos, qvel, rng.uniform(0.001, 0.015, (len(qpos), model.na)), ctrl])
    given = torch.tensor(rows, dtype=dtype, requires_grad=True)
    after = our_stepper(model, substeps, sensors)(given)
    weights = rng.normal(size=after.shape)
    (got,) = torch.autograd.grad(after, given, torch.tensor(weights, dtype=dtype))
    assert got.isfinite().all()
    reference = oracle(model, substeps, sensors)
    wanted = [central(lambda x: (reference(x) * weights).sum(1), rows, step) for step in steps]
    return relative_errors(got.numpy(), *wanted)


def flat(observation):
    """Along the last axis, after the envs' if it is torch's."""
    parts = list(observation.values()) if isinstance(observation, dict) else [observation]
    if torch.is_tensor(parts[0]):
        return torch.cat([part.reshape(len(part), -1) for part in parts], 1)
    return np.concatenate([np.ravel(part) for part in parts])


def episode_errors(env_id, count=8, steps=3, lead=0, **keywords):
    """Of random sums of observations and rewards, by all actions, against the same rules in NumPy on C MuJoCo.

    Each env is compared along a few random directions. The first `lead` steps only get it moving.
    """
    envs = gym.make_vec(env_id, count, output="torch", device="cpu", differentiable=True, **keywords)
    reference = gym.make(env_id, backend="mujoco", **keywords).unwrapped
    rng = np.random.default_rng(0)
    space = envs.single_action_space
    middle, reach = (space.high + space.low) / 2, (space.high - space.low) / 2
    (actions,) = rounded(middle + reach * rng.uniform(-0.8, 0.8, (lead + steps, count, *space.shape)))
    given = torch.tensor(actions, dtype=torch.float32, requires_grad=True)
    envs.reset(seed=0)
    results = [envs.step(action) for action in given][lead:]
    shown = torch.stack([torch.cat([flat(observation), reward[:, None]], 1) for observation, reward, *_ in results])
    weights = rng.normal(size=shown.shape)
    (got,) = torch.autograd.grad(shown, given, torch.tensor(weights, dtype=torch.float32))
    assert got.isfinite().all()

    def total(env, moves):
        reference.reset(seed=env)
        results = [reference.step(action) for action in actions[:, env] + moves][lead:]
        return (
            np.array([np.r_[flat(observation), reward] for observation, reward, *_ in results]) * weights[:, env]
        ).sum()

    ways = rng.normal(size=(3, lead + steps, *space.shape))
    ways[:, :lead] = 0
    slopes = np.einsum("wta,tea->ew", ways, got.numpy())
    wanted = [
        [[(total(env, step * way) - total(env, -step * way)) / (2 * step) for way in ways] for env in range(count)]
        for step in (1e-2, 1e-3, 1e-4)  # the observations are float32
    ]
    return relative_errors(slopes, *np.array(wanted))
