"""Scenes against closed-form mechanics, SciPy and MuJoCo. All share one kernel."""

import itertools

import mujoco
import numpy as np
import pytest
from batches import make
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

G = 10.0


class Lab:
    """Envs of `count` like bodies of size 1 and density 1, put where a test wants them."""

    def __init__(self, shape, envs, count=1, friction=0.0, restitution=0.0, **keywords):
        material = {"density": 1.0, "friction": friction, "restitution": restitution}
        keywords = {
            "size": 1.0,
            "floor_friction": 1.0,
            "floor_restitution": 1.0,
            "materials": {"m": material},
        } | keywords
        self.envs = make("MoviA-v0", envs, "Disabled", shapes=shape, min_objects=count, max_objects=count, **keywords)
        self.first, _ = self.envs.reset(seed=0)
        self.pose, self.velocity, self.force = (np.zeros((envs, self.envs.slots, width)) for width in (7, 6, 3))
        self.pose[..., 3] = 1

    def run(self, steps):
        """Poses and velocities, by step, env and slot."""
        count = self.envs.num_envs
        self.envs.set_state(self.pose.reshape(count, -1), self.velocity.reshape(count, -1))
        results = [self.envs.step(self.force.reshape(count, -1)) for _ in range(steps)]
        assert not any({"diverged", "contact_overflow"} & info.keys() for *_, info in results)
        return [np.array([each[0][key] for each in results], float) for key in ("pose", "velocity")]


def turns(poses):
    return Rotation.from_quat(poses[..., 3:], scalar_first=True)


def yawed(angles):
    return Rotation.from_rotvec(np.outer(angles, [0, 0, 1])).as_quat(scalar_first=True)


@pytest.mark.parametrize("shape", ["sphere", "cube", "cylinder"])
@pytest.mark.parametrize("restitution", [0.0, 0.15, 0.35, 0.7, 1.0])
def test_every_bounce_has_the_restitution_asked_for(shape, restitution):
    lab = Lab(shape, 24, friction=0.5, restitution=restitution)
    lab.pose[:, 0, 2], lab.velocity[:, 0, 2] = 0.5 + np.linspace(0.02, 0.05, 24), -np.tile([2, 4.5, 8], 8)
    pose, velocity = lab.run(8)
    arrival = np.sqrt(lab.velocity[:, 0, 2] ** 2 + 2 * G * (lab.pose[:, 0, 2] - 0.5))
    departure = np.sqrt(velocity[-1, :, 0, 2] ** 2 + 2 * G * np.maximum(pose[-1, :, 0, 2] - 0.5, 0))
    np.testing.assert_allclose(departure / arrival, restitution, atol=0.02)


@pytest.mark.parametrize("shape", ["sphere", "cube"])
def test_two_bodies_keep_their_momentum_and_multiply_their_restitution(shape):
    lab = Lab(shape, 8, 2, restitution=0.8, gravity=0, size=(0.7, 1.4), size_steps=0)
    lab.pose[:, :2, :3], lab.velocity[:, 0, 0] = [[0, 0, 3], [1.6, 0, 3]], 6
    speeds, mass = lab.run(60)[1][-1, :, :2, 0], lab.first["physics"][:, :2, 0]
    np.testing.assert_allclose((speeds[:, 1] - speeds[:, 0]) / 6, 0.64, atol=0.01)
    np.testing.assert_allclose((mass * speeds).sum(axis=1), 6 * mass[:, 0], rtol=1e-4)


@pytest.mark.parametrize("shape", ["cube", "cylinder", "gear"])
@pytest.mark.parametrize("friction", [0.12, 0.24, 0.6])
def test_sliding_distance_at_any_heading(shape, friction):
    lab, headings = Lab(shape, 16, friction=friction), np.linspace(0, 2 * np.pi, 16, endpoint=False)
    way = np.stack([np.cos(headings), np.sin(headings)], axis=1)
    lab.pose[:, 0, 2], lab.velocity[:, 0, :2] = 0.15 if shape == "gear" else 0.5, 2 * way
    lab.pose[:, 0, 3:] = yawed(np.random.default_rng(0).uniform(0, 7, 16))
    distance = 2**2 / (2 * friction * G)
    np.testing.assert_allclose(lab.run(420)[0][-1, :, 0, :2], distance * way, atol=0.01 * distance)


def test_a_sliding_ball_ends_up_rolling_at_five_sevenths_of_its_speed():
    lab = Lab("sphere", 1, friction=0.5)
    lab.pose[0, 0, 2], lab.velocity[0, 0, 0] = 0.5, 7
    np.testing.assert_allclose(lab.run(150)[1][-1, 0, 0], [5, 0, 0, 0, 10, 0], atol=0.01)


def test_forces_are_clipped_and_must_beat_static_friction():
    lab = Lab("cube", 3, friction=0.4, max_force=4.5)
    lab.pose[:, 0, 2], lab.force[:, 0, 1] = 0.5, [3.9, 4.2, 1000]
    np.testing.assert_allclose(lab.run(240)[1][-1, :, 0, 1], [0, 0.2, 0.5], atol=0.005)


def test_ten_boxes_stack():
    count = 10
    lab, rng = Lab("cube", 4, count, friction=0.7, restitution=0.5, max_episode_steps=-1), np.random.default_rng(0)
    lab.pose[..., 2] = 0.5 + np.arange(count)
    lab.pose[1:, :, :2] = rng.uniform(-0.05, 0.05, (3, count, 2))
    lab.pose[2:, :, 3:] = yawed(rng.uniform(0, 7, 2 * count)).reshape(2, count, 4)
    start = lab.pose[..., :3].copy()
    lab.pose[3, :, 2] += 0.005 * (1 + np.arange(count))  # this one is dropped
    pose, velocity = lab.run(720)
    assert abs(pose[-1, ..., :3] - start).max() < 0.01 and abs(velocity[-1]).max() < 0.01


def test_a_free_body_tumbles_by_eulers_equations():
    lab = Lab("torus", 1, gravity=0)
    lab.pose[0, 0, 2], lab.velocity[0, 0, 3:] = 5, [3, -4, 8]
    inertia = lab.envs._engine.task.rules.geometry[0].inertia

    def rates(_, y):
        turn, spin = y[:9].reshape(3, 3), y[9:]
        return [*np.cross(turn, spin).ravel(), *np.linalg.solve(inertia, np.cross(inertia @ spin, spin))]

    want = solve_ivp(rates, (0, 1), [*np.eye(3).ravel(), 3, -4, 8], rtol=1e-9, atol=1e-9).y[:9, -1].reshape(3, 3)
    np.testing.assert_allclose(turns(lab.run(240)[0][-1, 0, 0]).as_matrix(), want, atol=1e-3)


def test_a_ball_falls_through_a_pipe_and_not_through_its_wall():
    envs = make("MoviA-v0", 64, "Disabled", shapes="pipe sphere", min_objects=2, max_objects=2, size=(0.5, 2))
    first, _ = envs.reset(seed=0)
    wanted = (first["shape"][:, :2] == [0, 1]) & (first["size"][:, :2] == [2, 0.5])
    through, onto = np.flatnonzero(wanted.all(axis=1))[:2]
    pose = np.zeros((64, 10, 7))
    pose[..., 3], pose[:, 0, 2], pose[:, 1, 2], pose[onto, 1, 0] = 1, 0.8, 2.2, 0.82
    pose[~wanted.all(axis=1), 1, 0] = 9
    envs.set_state(pose.reshape(64, -1), np.zeros((64, 60)))
    last = [envs.step(np.zeros((64, 30))) for _ in range(300)][-1][0]["pose"]
    assert last[through, 1, 2] < 0.4 and last[onto, 1, 2] == pytest.approx(1.85, abs=0.02)


def thrown(task, count, **keywords):
    envs = make(task, count, "Disabled", **keywords)
    frames = [envs.reset(seed=7)[0], *(envs.step(np.zeros((count, 30)))[0] for _ in range(480))]
    poses, velocities = (np.array([frame[key] for frame in frames], float) for key in ("pose", "velocity"))
    return envs._engine.task.rules.geometry, frames[0], poses, velocities


ELASTIC = {
    "floor_restitution": 1,
    "floor_friction": 1,
    "materials": {"m": {"density": 1, "friction": 1, "restitution": 1}},
}


@pytest.mark.parametrize(("task", "keywords"), [("MoviA-v0", {}), ("MoviB-v0", {}), ("MoviB-v0", ELASTIC)])
def test_energy_never_exceeds_its_start_and_nothing_sinks_into_the_floor(task, keywords):
    shapes, first, poses, velocities = thrown(task, 24, **keywords)
    energy = np.zeros(poses.shape[:2])
    for env, slot in zip(*np.nonzero(first["mask"]), strict=True):
        shape, size, pose = shapes[int(first["shape"][env, slot])], first["size"][env, slot], poses[:, env, slot]
        speed, spin = velocities[:, env, slot, :3], turns(pose).inv().apply(velocities[:, env, slot, 3:])
        kinetic = (speed**2).sum(axis=1) + size**2 * (spin @ shape.inertia * spin).sum(axis=1)
        energy[:, env] += first["physics"][env, slot, 0] * (G * pose[:, 2] + kinetic / 2)
        assert (pose[:, 2:3] + size * turns(pose).as_matrix()[:, 2] @ shape.surface.vertices.T).min() > -0.01
    assert (energy[1:] <= energy[0]).all()


@pytest.mark.parametrize("task", ["MoviA-v0", "MoviB-v0"])
def test_mujoco_finds_no_overlap_at_the_start_and_none_of_a_centimetre_later(task):
    shapes, first, poses, _ = thrown(task, 6, min_objects=10)
    touches = 0
    for env in range(6):
        spec = mujoco.MjSpec()
        for slot, (index, size) in enumerate(zip(first["shape"][env].astype(int), first["size"][env], strict=True)):
            (body := spec.worldbody.add_body()).add_freejoint()
            for name, part in zip(map(f"{slot}_{{}}".format, itertools.count()), shapes[index].parts, strict=False):
                spec.add_mesh(name=name, uservert=size * part.vertices.ravel())
                ball = {"type": mujoco.mjtGeom.mjGEOM_SPHERE, "size": [size / 2, 0, 0]}
                solid = ball if shapes[index].is_ball else {"type": mujoco.mjtGeom.mjGEOM_MESH, "meshname": name}
                body.add_geom(margin=0, **solid)
        data = mujoco.MjData(model := spec.compile())
        for frame, pose in enumerate(poses[:, env]):
            data.qpos = pose.ravel()
            mujoco.mj_kinematics(model, data), mujoco.mj_collision(model, data)
            assert data.contact.dist.min(initial=0) > -0.01 and (frame or not data.ncon)
            touches += data.ncon
    assert touches
