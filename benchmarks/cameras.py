"""The ray caster's speed on one thread, and how far its images are from dm_control's own.

python benchmarks/cameras.py speed
MUJOCO_GL=osmesa python benchmarks/cameras.py likeness [--picture FILE]
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import mujoco
import numpy as np
from dm_control import suite
from dm_control.mujoco import Physics
from PIL import Image
from robots import find

from warpenvs.compiler.runtime.buffers import HostBuffers
from warpenvs.compiler.runtime.device import resolve_device
from warpenvs.physics.importer import import_model
from warpenvs.render.camera import Camera
from warpenvs.render.scene import Changes
from warpenvs.render.view import Orbit

SIDE = 84
ROBOTS = {  # each filling the view
    "unitree_go1": Orbit(1.0, 120, -20, (0, 0, 0.2)),
    "franka_emika_panda": Orbit(1.3, 120, -20, (0.25, 0, 0.4)),
}
TASKS = """acrobot-swingup ball_in_cup-catch cartpole-swingup cheetah-run dog-run finger-turn_easy fish-swim hopper-hop
humanoid-walk manipulator-bring_ball pendulum-swingup point_mass-easy quadruped-walk reacher-easy swimmer-swimmer6
walker-walk""".split()  # noqa: SIM905
STATES, STRIDE = 8, 20  # the steps between two


def camera(model: mujoco.MjModel, view: int | Orbit, count: int, side: int = SIDE, samples: int = 1) -> Camera:
    buffers = HostBuffers(resolve_device("cpu"))
    return Camera(model, import_model(model), view, (count, side, side), buffers, 1, samples, Changes())


def episode(task: str, count: int) -> Iterator[Physics]:
    """At some moments under random actions."""
    env, rng = suite.load(*task.split("-"), {"random": 0}), np.random.default_rng(0)
    env.reset()
    bounds = env.action_spec()
    for _ in range(count):
        yield env.physics
        for _ in range(STRIDE):
            env.step(rng.uniform(bounds.minimum, bounds.maximum))


def scenes() -> Iterator[tuple[str, mujoco.MjModel, int | Orbit, np.ndarray]]:
    """Each with a pose for each image."""
    for task in ("walker-walk", "cheetah-run", "humanoid-walk"):
        models, poses = zip(*[(each.model.ptr, each.data.qpos.copy()) for each in episode(task, 48)], strict=True)
        yield task, models[0], 0, np.array(poses).T
    for robot, view in ROBOTS.items():
        model = mujoco.MjModel.from_xml_path(str(find(f"{robot}/scene.xml")))
        poses = np.tile(model.key_qpos[0], (8, 1))
        hinges = model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE]
        poses[:, hinges] += np.random.default_rng(0).uniform(-0.3, 0.3, (8, len(hinges)))
        yield robot, model, view, poses.T


def seconds_each(lens: Camera, qpos: np.ndarray, channel: str, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        lens.draw(qpos, [channel])
        times.append(time.process_time() - start)
    return float(np.median(times)) / qpos.shape[1]


def speed() -> None:
    print("| Scene | Triangles | `rgb` per second | `depth` per second | 480x480 frame |\n|---|---|---|---|---|")
    for name, model, view, qpos in scenes():
        small = camera(model, view, qpos.shape[1])
        rates = " | ".join(f"{1 / seconds_each(small, qpos, channel, 15):,.0f}" for channel in ("rgb", "depth"))
        frame = seconds_each(camera(model, view, 1, 480, 2), qpos[:, :1], "rgb", 3)
        print(f"| {name} | {model.nmeshface:,} | {rates} | {1000 * frame:.0f} ms |", flush=True)


def likeness(picture: Path | None) -> None:
    print("| Task | Mean difference |\n|---|---|")
    pairs = []
    for task in TASKS:
        seen = [(each.model.ptr, each.data.qpos.copy(), each.render(SIDE, SIDE, 0)) for each in episode(task, STATES)]
        models, poses, theirs = zip(*seen, strict=True)
        ours = camera(models[0], 0, STATES).draw(np.array(poses).T, ["rgb"])["rgb"]
        print(f"| {task} | {abs(ours - np.array(theirs, float)).mean():.1f} |", flush=True)
        pairs.append(np.vstack([theirs[1], ours[1]]))
    if picture:
        Image.fromarray(np.vstack([np.hstack(pairs[:8]), np.hstack(pairs[8:])])).save(picture, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "likeness"])
    parser.add_argument("--picture", type=Path, help="for dm_control's frames, each above ours")
    given = parser.parse_args()
    if given.measure == "speed":
        speed()
    else:
        likeness(given.picture)


if __name__ == "__main__":
    main()
