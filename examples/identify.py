"""Find a robot's masses, dampings and friction from a recording of C MuJoCo, starting from values that are 40% wrong.

    python examples/identify.py
    python examples/identify.py --noise 0.001

The recording is cut into short windows. Each is rolled out from its recorded start, so no error has time to grow.
"""

import argparse
import time
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import torch
from torch import Tensor

from warpenvs.physics import rollout

MODELS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"
WINDOWS = 256
STEPS = 4  # of a window
SUBSTEPS = 5  # timesteps of a step


def record(model: mujoco.MjModel, noise: float, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """States, (windows, steps + 1, nq + nv), and their random controls. Velocities get ten times the noise."""
    data = mujoco.MjData(model)
    controls = rng.uniform(-1, 1, (WINDOWS, STEPS, model.nu))
    states = np.zeros((WINDOWS, STEPS + 1, model.nq + model.nv))
    for window in range(WINDOWS):
        if window % 16 == 0:
            mujoco.mj_resetData(model, data)
        states[window, 0] = np.r_[data.qpos, data.qvel]
        for step in range(STEPS):
            data.ctrl = controls[window, step]
            mujoco.mj_step(model, data, SUBSTEPS)
            states[window, step + 1] = np.r_[data.qpos, data.qvel]
    states += np.repeat([noise, 10 * noise], [model.nq, model.nv]) * rng.normal(size=states.shape)
    return torch.tensor(states).float(), torch.tensor(controls).float()


def main(robot: str = "hopper", noise: float = 0.0, iterations: int = 200, seed: int = 0) -> np.ndarray:
    """Returns the relative error of each unknown."""
    rng = np.random.default_rng(seed)
    model = mujoco.MjModel.from_xml_path(str(MODELS / f"{robot}.xml"))
    states, controls = record(model, noise, rng)
    qpos, qvel = states[:, 0].split([model.nq, model.nv], dim=1)

    # The unknowns are logarithms of factors on the true values. All geoms share one, for their friction.
    truth = {
        "mass": model.body_mass,
        "damping": model.dof_damping[model.jnt_dofadr],
        "friction": model.geom_friction[:, 0],
    }
    counts = {"mass": model.nbody, "damping": model.njnt, "friction": 1}
    wrong = {name: np.log(rng.choice([0.6, 1.4], count)) for name, count in counts.items()}
    logs = {name: torch.tensor(values, dtype=torch.float32, requires_grad=True) for name, values in wrong.items()}

    optimizer = torch.optim.Adam(logs.values(), 0.05, (0.8, 0.95))
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.02 ** (1 / iterations))
    for _ in range(iterations):
        parameters = {name: torch.tensor(truth[name]).float() * logs[name].exp() for name in truth}
        result = rollout(model, qpos, qvel, controls, parameters=parameters, substeps=SUBSTEPS)
        misses = torch.cat([result.qpos, result.qvel], dim=2) - states[:, 1:]
        optimizer.zero_grad()
        misses.norm(dim=2).mean().backward()  # not squared, since a contact that comes a timestep late misses by far
        optimizer.step()
        schedule.step()

    errors = {name: values.detach().expm1().abs().numpy() for name, values in logs.items()}
    return np.concatenate([errors[name][truth[name][: counts[name]] > 0] for name in truth])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--robot", default="hopper", help="one of Gymnasium's models")
    parser.add_argument("--noise", type=float, default=0.0, help="the deviation on positions, in m and rad")
    parser.add_argument("--iterations", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    start = time.perf_counter()
    found = main(**vars(parser.parse_args()))
    print(f"{len(found)} unknowns: median error {np.median(found):.3%}, worst {found.max():.3%}")
    print(f"{time.perf_counter() - start:.1f} s")
