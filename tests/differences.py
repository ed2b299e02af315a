"""Central differences as the oracle of gradients."""

import itertools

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
