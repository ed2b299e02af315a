"""Contacts, scans, rays, Jacobians and the equations of motion, on both back ends, against MuJoCo."""

from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import warpenvs
from warpenvs import quat
from warpenvs.envs.registry import entries

MODEL = mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("yard.xml")))
GRID = np.stack(np.meshgrid(np.linspace(-0.4, 0.4, 4), np.linspace(-0.3, 0.3, 3), 0.0), -1).reshape(-1, 3)
AIMS = np.array([[0, 0, 0.1], [0.2, 0, 0.1], [2, 0.3, 0.3], [-1.1, -0.4, 0.1], [0, 1.1, 0.5], [0.5, -1, 0], [0, 0, 3]])
ABOVE, HILLS = np.array([[0, 0, 1.5], [2, 0.3, 0]])
SIDES = {
    "foot": ({"floor"}, {"foot"}),
    "reversed": ({"belly"}, {"floor"}),
    "anything": ({"floor", "belly"}, {"foot"}),
    "itself": ({"belly", "foot"}, {"belly", "foot"}),
    "listed": ({"floor"}, {"belly", "foot"}),
}


def start(rng):
    qpos = np.hstack([rng.uniform([-0.1, -0.1, 0.08], 0.12), 1, np.zeros(3), 1, np.zeros(6)])
    qpos[4:7] = rng.uniform(-0.05, 0.05, 3)
    qpos[8:] = rng.uniform([-0.1, -0.1, -0.1, -0.08, -0.2, -1], [0.1, 0.1, 0.1, -0.02, 0.2, 1])
    return qpos, rng.uniform(-0.5, 0.5, MODEL.nv)


class Yard(warpenvs.Task):
    xml_file = "yard.xml"
    frame_skip = 2

    def reset(self, sim, rng):
        sim.qpos, sim.qvel = start(rng)

    def contacts(self, sim):
        robot = sim.subtree("trunk")
        return {
            "foot": sim.contact("floor", "foot"),
            "reversed": sim.contact(sim.body("trunk"), sim.geom("floor")),
            "anything": sim.contact("shin"),
            "itself": sim.contact(robot, robot),
            "listed": sim.contact("world", ["belly", MODEL.geom("foot").id]),
        }

    def reward(self, sim, action):
        touches = self.contacts(sim).items()
        forces = {f"{name} {axis}": touch.force[axis] for name, touch in touches for axis in range(3)}
        return forces | {f"{name} 3": touch.normal_force for name, touch in touches}

    def observe(self, sim):
        trunk = sim.body("trunk")
        eye = trunk.xpos + ABOVE
        parts = sim.body("shin"), sim.site("toe"), sim.geom("drum"), sim.geom("floor")
        scan = quat.rotate(trunk.xquat, GRID) + HILLS
        return {name: np.hstack([x.found, x.count, x.dist]) for name, x in self.contacts(sim).items()} | {
            "jacobians": np.stack([np.stack([part.jacp, part.jacr]) for part in parts]),
            "mass": sim.mass_matrix,
            "bias": sim.qfrc_bias,
            "heights": sim.ground_height("hills", scan.reshape(3, 4, 3)),
            "around": sim.ground_height("hills", GRID + HILLS, around=sim.body("trunk")),
            "level": sim.ground_height("floor", scan),
            "rays": sim.raycast(eye, AIMS - eye, exclude=sim.subtree("thigh")),
            "sideways": sim.raycast([[-1, 1.1, 0.5], [-1, 5, 0.5]], [1, 0, 0], ["floor", "cart"]),
        }


@pytest.fixture(scope="module", autouse=True)
def registered():
    registries = [(each, dict(each)) for each in (gym.registry, entries())]
    warpenvs.register("Yard-v0", Yard)
    yield
    for registry, before in registries:
        registry.clear()
        registry.update(before)


def totals(data, first, second):
    """Whether there are any, how many, and the least distance; then the force and the normal force."""
    dists, total, force = [], np.zeros(4), np.zeros(6)
    for index, contact in enumerate(data.contact):
        one, other = (MODEL.geom(geom).name for geom in contact.geom)
        ways = [one in first and other in second, other in first and one in second]
        if any(ways) and contact.efc_address >= 0:
            mujoco.mj_contactForce(MODEL, data, index, force)
            dists.append(contact.dist)
            total += [*(ways[0] - ways[1]) * contact.frame.reshape(3, 3).T @ force[:3], force[0]]
    return [bool(dists), len(dists), min(dists, default=0)], total


def cast(data, origin, direction, geoms):
    model = MODEL.__copy__()
    model.geom_group[:] = 1
    model.geom_group[geoms] = 0
    return mujoco.mj_ray(model, data, origin, direction, np.uint8([1, 0, 0, 0, 0, 0]), True, -1, None)


def expected(data):
    """What follows from the state itself."""
    posed = mujoco.MjData(MODEL)
    posed.qpos, posed.qvel = data.qpos, data.qvel
    mujoco.mj_forward(MODEL, posed)
    jacobians = np.zeros((4, 2, 3, MODEL.nv))
    mujoco.mj_jacBody(MODEL, posed, *jacobians[0], MODEL.body("shin").id)
    mujoco.mj_jacSite(MODEL, posed, *jacobians[1], MODEL.site("toe").id)
    mujoco.mj_jacGeom(MODEL, posed, *jacobians[2], MODEL.geom("drum").id)
    mass = np.zeros((MODEL.nv, MODEL.nv))
    mujoco.mj_fullM(MODEL, posed, mass)
    trunk = posed.body("trunk")
    scan = GRID @ trunk.xmat.reshape(3, 3).T + HILLS
    eye = trunk.xpos + ABOVE
    heading = Rotation.from_euler("z", Rotation.from_quat(trunk.xquat, scalar_first=True).as_euler("xyz")[2])
    ahead = trunk.xpos + heading.apply(GRID + HILLS)
    seen = ~np.isin(MODEL.geom_bodyid, [MODEL.body("thigh").id, MODEL.body("shin").id])
    return {
        "jacobians": jacobians,
        "mass": mass,
        "bias": posed.qfrc_bias,
        "heights": np.reshape([2 - cast(posed, [x, y, 2], [0, 0, -1], [1]) for x, y, _ in scan], (3, 4)),
        "around": [2 - cast(posed, [x, y, 2], [0, 0, -1], [1]) for x, y, _ in ahead],
        "level": np.zeros(len(GRID)),
        "rays": [cast(posed, eye, aim - eye, seen) for aim in AIMS],
        "sideways": [cast(posed, [-1, y, 0.5], [1, 0, 0], [0, MODEL.geom("drum").id]) for y in (1.1, 5)],
    }


@pytest.mark.parametrize(("backend", "tolerance"), [("mujoco", 1e-6), ("warp", 1e-4)])
@pytest.mark.usefixtures("optimised_in_the_slow_tier")
def test_what_rules_sense_is_what_mujoco_gives(backend, tolerance):
    env = gym.make("Yard-v0", backend=backend, disable_env_checker=True)
    found = {name: set() for name in SIDES}

    def compare(observed, data):
        contacts = {name: totals(data, *sides)[0] for name, sides in SIDES.items()}
        for name, want in (expected(data) | contacts).items():
            np.testing.assert_allclose(observed[name], want, tolerance, tolerance, err_msg=name)
        for name in SIDES:
            found[name].add(contacts[name][0])

    for seed in range(30):
        data = mujoco.MjData(MODEL)
        data.qpos, data.qvel = start(np.random.default_rng(seed))
        mujoco.mj_forward(MODEL, data)
        compare(env.reset(seed=seed)[0], data)
        data.ctrl = 0.5
        mujoco.mj_step(MODEL, data, 2)
        observed, *_, info = env.step(np.float32([0.5]))
        compare(observed, data)
        for name, sides in SIDES.items():
            want = totals(data, *sides)[1]
            got = [info[f"{name} {axis}"] for axis in range(4)]
            np.testing.assert_allclose(got, want, atol=10 * tolerance * (1 + want[3]), err_msg=name)
    assert all(each == {False, True} for each in found.values())


def eager(observe):
    gym.registry.pop("Mistaken-v0", None)
    warpenvs.register("Mistaken-v0", type("Mistaken", (Yard,), {"observe": lambda self, sim: observe(sim)}))
    return gym.make("Mistaken-v0", backend="mujoco")


@pytest.mark.parametrize(
    ("observe", "words"),
    [
        (lambda sim: sim.contact("flor", "foot"), "no geom or body 'flor'. Did you mean 'floor'"),
        (lambda sim: sim.contact("trunk"), "both a geom and a body"),
        (lambda sim: sim.contact("floor", "cart"), "never collide"),
        (lambda sim: sim.contact(sim.site("toe")), "got a site"),
        (lambda sim: sim.ground_height("hills", np.zeros((3, 5))), "takes points of shape"),
        (lambda sim: sim.raycast(np.zeros(2), np.ones(3)), "takes vectors of shape"),
        (lambda sim: sim.raycast(np.zeros(3), np.ones(3), "ghost"), "wholly transparent"),
    ],
)
def test_a_mistake_is_named(observe, words):
    with pytest.raises((TypeError, ValueError), match=words):
        eager(observe)
