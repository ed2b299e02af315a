"""Scenes against PyBullet on one thread, and their physics against closed forms: python benchmarks/scenes.py

Both engines simulate the same scenes, from the same first states, with the same convex parts, timestep and
coefficients. Runs alternate and are timed in CPU time. Needs `pip install pybullet`.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pybullet
from scipy.spatial.transform import Rotation

import warpenvs  # noqa: F401
from warpenvs.geometry.wavefront import obj_text

FRAMES, FRAME_RATE = 480, 240


def make(task: str, count: int, **keywords: Any) -> Any:
    return gym.make_vec(f"warpenvs/{task}", count, device="cpu", threads=1, autoreset_mode="Disabled", **keywords)


def ours(envs: Any, seed: int) -> tuple[float, list[Any]]:
    """CPU seconds, and every frame's observation."""
    actions, start = np.zeros(envs.action_space.shape, np.float32), time.process_time()
    frames = [envs.reset(seed=seed)[0], *(envs.step(actions)[0] for _ in range(FRAMES))]
    return time.process_time() - start, frames


class Bullet:
    """With its default solver settings, less Kubric's damping and least bounce speed."""

    def __init__(self, task: Any, folder: Path) -> None:
        self.task, self.files = task, [str(folder / f"{name}.obj") for name in task.shape_names]
        for shape, file in zip(task.geometry, self.files, strict=True):
            Path(file).write_text(obj_text(shape.parts))

    def build(self, first: dict[str, Any], env: int) -> list[int]:
        task = self.task
        pybullet.resetSimulation()
        pybullet.setGravity(0, 0, -task.gravity)
        pybullet.setPhysicsEngineParameter(
            fixedTimeStep=task.dt, numSubSteps=task.substeps, restitutionVelocityThreshold=0.05
        )
        floor = pybullet.createMultiBody(0, pybullet.createCollisionShape(pybullet.GEOM_PLANE), useMaximalCoordinates=1)
        pybullet.changeDynamics(floor, -1, lateralFriction=task.floor_friction, restitution=task.floor_restitution)
        bodies = []
        for slot in np.flatnonzero(first["mask"][env]):
            own = {key: values[env, slot].tolist() for key, values in first.items()}
            (mass, friction, restitution), size, pose = own["physics"], own["size"], own["pose"]
            if (shape := task.geometry[int(own["shape"])]).is_ball:
                solid = pybullet.createCollisionShape(pybullet.GEOM_SPHERE, radius=size / 2)
            elif task.shape_names[int(own["shape"])] == "cube":
                solid = pybullet.createCollisionShape(pybullet.GEOM_BOX, halfExtents=[size / 2] * 3)
            else:
                file = self.files[int(own["shape"])]
                solid = pybullet.createCollisionShape(pybullet.GEOM_MESH, fileName=file, meshScale=[size] * 3)
            # Plain rigid bodies, which are faster than the articulated ones that Kubric loads.
            body = pybullet.createMultiBody(mass, solid, -1, pose[:3], [*pose[4:], pose[3]], useMaximalCoordinates=1)
            pybullet.changeDynamics(
                body,
                -1,
                mass=mass,
                lateralFriction=friction,
                restitution=restitution,
                linearDamping=0,
                angularDamping=0,
                localInertiaDiagonal=(mass * size**2 * shape.inertia.diagonal()).tolist(),
            )
            pybullet.resetBaseVelocity(body, own["velocity"][:3], own["velocity"][3:])
            bodies.append(body)
        return bodies

    def run(self, first: dict[str, Any]) -> tuple[float, list[Any]]:
        """CPU seconds of the stepping alone, without building a scene or reading it; and the last positions."""
        seconds, positions = 0.0, []
        for env in range(len(first["mask"])):
            bodies, start = self.build(first, env), time.process_time()
            for _ in range(FRAMES):
                pybullet.stepSimulation()
            seconds += time.process_time() - start
            positions += [pybullet.getBasePositionAndOrientation(body)[0] for body in bodies]
        return seconds, positions

    def depths(self, frames: list[Any], env: int) -> Iterator[float]:
        """How far our bodies overlap at each frame, by Bullet's distance query."""
        bodies = self.build(frames[0], env)
        for body, shape in zip(bodies, frames[0]["shape"][env], strict=False):
            if not self.task.geometry[int(shape)].is_ball:  # a ball is all margin
                pybullet.changeDynamics(body, -1, collisionMargin=0.0)
        for frame in frames:
            for body, pose in zip(bodies, frame["pose"][env].tolist(), strict=False):
                pybullet.resetBasePositionAndOrientation(body, pose[:3], [*pose[4:], pose[3]])
            points = (pybullet.getClosestPoints(a, b, 0.0) for a, b in itertools.combinations(bodies, 2))
            yield max((-point[8] for each in points for point in each), default=0.0)


def energy_and_depth(task: Any, frames: list[Any]) -> tuple[float, float]:
    """The highest energy of any scene as a share of its first, and the deepest point under the floor."""
    poses, velocities = (np.array([frame[key] for frame in frames], float) for key in ("pose", "velocity"))
    first, energy, depth = frames[0], np.zeros(poses.shape[:2]), 0.0
    for env, slot in zip(*np.nonzero(first["mask"]), strict=True):
        shape, size = task.geometry[int(first["shape"][env, slot])], first["size"][env, slot]
        pose, velocity = poses[:, env, slot], velocities[:, env, slot]
        turns = Rotation.from_quat(pose[:, 3:], scalar_first=True)
        spin = turns.inv().apply(velocity[:, 3:])
        kinetic = (velocity[:, :3] ** 2).sum(axis=1) + size**2 * (spin @ shape.inertia * spin).sum(axis=1)
        energy[:, env] += first["physics"][env, slot, 0] * (task.gravity * pose[:, 2] + kinetic / 2)
        lowest = -0.5 if shape.is_ball else (turns.as_matrix()[:, 2] @ shape.surface.vertices.T).min(axis=1)
        depth = max(depth, -(pose[:, 2] + size * lowest).min())
    return float((energy[1:] / energy[0]).max()), depth


def staged(shape: str, poses: Any, velocities: Any, steps: int, **material: float) -> Any:
    """The last observation of unit bodies that start with these (envs, bodies, ...) states."""
    (count, bodies, _), floor = poses.shape, {"floor_friction": 1, "floor_restitution": 1}
    keywords = {"min_objects": bodies, "max_objects": bodies, "materials": {"one": {"density": 1, **material}}}
    envs = make("MoviA-v0", count, shapes=shape, size=1, **floor, **keywords)
    envs.reset(seed=0)
    envs.set_state(*(np.pad(x, ((0, 0), (0, 10 - bodies), (0, 0))).reshape(count, -1) for x in (poses, velocities)))
    return [envs.step(np.zeros((count, 30))) for _ in range(steps)][-1][0]


def closed_forms() -> None:
    standing, bounces, slides = np.tile([0, 0, 0.5, 1, 0, 0, 0], (48, 1, 1)), [], []
    drops, speeds = np.linspace(0.02, 0.05, 48), np.tile([2, 4.5, 8], 16)
    for shape, restitution in itertools.product(("sphere", "cube", "cylinder"), (0.15, 0.35, 0.7, 1.0)):
        start = standing + np.outer(drops, np.eye(7)[2])[:, None], -np.outer(speeds, np.eye(6)[2])[:, None]
        last = staged(shape, *start, 8, friction=0.5, restitution=restitution)
        leaving = last["velocity"][:, 0, 2] ** 2 + 20 * (last["pose"][:, 0, 2] - 0.5)
        bounces.append(np.sqrt(leaving / (speeds**2 + 20 * drops)) - restitution)
    headings = 2 * np.pi * np.arange(48) / 48
    velocities = np.pad(2 * np.stack([np.cos(headings), np.sin(headings)], axis=1), ((0, 0), (0, 4)))[:, None]
    for shape, friction in itertools.product(("cube", "cylinder"), (0.12, 0.24, 0.6)):
        last = staged(shape, standing, velocities, FRAMES, friction=friction, restitution=0)
        slides.append(np.linalg.norm(last["pose"][:, 0, :2], axis=1) / (2**2 / (20 * friction)) - 1)
    stack = standing[:1] + np.outer(range(10), np.eye(7)[2])
    stack[0, :, :2] = np.random.default_rng(0).uniform(-0.05, 0.05, (10, 2))
    last = staged("cube", stack, np.zeros((1, 10, 6)), 30 * FRAME_RATE, friction=0.7, restitution=0.5)
    print(
        f"restitution: worst mean off by {abs(np.mean(bounces, 1)).max():.4f}, worst one by {np.abs(bounces).max():.4f}"
    )
    print(f"sliding distance: worst off by {np.abs(slides).max():.2%}")
    print(f"ten stacked boxes: moved {1e3 * abs(last['pose'] - stack)[..., :3].max():.2f} mm in 30 s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["MoviSphere-v0", "MoviA-v0", "MoviB-v0"])
    parser.add_argument("--scenes", type=int, default=80, help="in each round")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    closed_forms()
    pybullet.connect(pybullet.DIRECT)
    for name in arguments.tasks:
        envs, rows = make(name, arguments.scenes), []
        task = envs.unwrapped._engine.task.rules
        with tempfile.TemporaryDirectory() as folder:
            bullet = Bullet(task, Path(folder))
            for round_ in range(arguments.rounds):
                seconds, frames = ours(envs, round_ * arguments.scenes)
                other, positions = bullet.run(frames[0])
                apart = np.linalg.norm(frames[-1]["pose"][frames[0]["mask"] > 0][:, :3] - positions, axis=1)
                overlap = max(max(bullet.depths(frames, env)) for env in range(arguments.scenes))
                rows.append([seconds, other, np.median(apart), *energy_and_depth(task, frames), overlap])
        seconds, other, apart, energy, depth, overlap = np.array(rows).T
        ratios, rates = other / seconds, [arguments.scenes / np.median(each) for each in (seconds, other)]
        print(
            f"{name}: {rates[0]:.0f} scenes per CPU second, PyBullet {rates[1]:.1f}: {np.median(ratios):.1f} times "
            f"({ratios.min():.1f} to {ratios.max():.1f}); bodies end a median {np.median(apart):.2f} m apart\n"
            f"  most energy {energy.max():.6f} of the first; deepest {1e3 * depth.max():.1f} mm in the floor, "
            f"{1e3 * overlap.max():.1f} mm in another body"
        )


if __name__ == "__main__":
    main()
