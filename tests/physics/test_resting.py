"""Each shape, put at rest anywhere on each other, stays wherever MuJoCo's does."""

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from warpenvs.physics import Simulation

STEPS = 5000  # 10 s
STILL = 0.001  # m: how far any point of a body may move
SPACING = 3.0  # m, between the supports


def prism(name, sides, x, y, z):
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    corners = [(x * np.cos(a), y * np.sin(a), height) for a in angles for height in (-z, z)]
    return f'<mesh name="{name}" vertex="{" ".join(map(str, np.ravel(corners)))}"/>'


ROOT2 = 2**0.5
MESHES = "".join(
    [
        prism("slab", 4, 0.6 * ROOT2, 0.4 * ROOT2, 0.01),
        prism("table", 48, 0.4, 0.4, 0.015),
        prism("post", 20, 0.03, 0.03, 0.05),
        prism("brick", 4, 0.03 * ROOT2, 0.02 * ROOT2, 0.01),
        prism("drum", 24, 0.05, 0.05, 0.03),
    ]
)
# Each with the half sizes of the place on it, and whether that is round.
SUPPORTS = [
    ('type="box" size=".5 .3 .01"', 0.5, 0.3, False),
    ('type="box" size=".02 .03 .05"', 0.02, 0.03, False),
    ('type="mesh" mesh="slab"', 0.6, 0.4, False),
    ('type="mesh" mesh="table"', 0.4, 0.4, True),
    ('type="mesh" mesh="post"', 0.03, 0.03, True),
    ('type="cylinder" size=".5 .01"', 0.5, 0.5, True),
    ('type="cylinder" size=".04 .05"', 0.04, 0.04, True),
    ('type="cylinder" size=".3 .4" zaxis="1 0 0"', 0.4, 1e-4, False),
    ('type="capsule" size=".2 .3" zaxis="1 0 0"', 0.3, 1e-4, False),
    ('type="sphere" size=".5"', 1e-3, 1e-3, True),
    ('type="ellipsoid" size=".6 .5 .02"', 0.1, 0.1, True),
]
FLAT = 7  # of those, the first
BODIES = [
    'type="sphere" size=".02"',
    'type="capsule" size=".008 .04" zaxis="1 0 0"',
    'type="ellipsoid" size=".05 .03 .01"',
    'type="cylinder" size=".035 .02"',
    'type="cylinder" size=".009 .032" zaxis="1 0 0"',
    'type="box" size=".015 .015 .015"',
    'type="box" size=".15 .1 .004"',
    'type="mesh" mesh="brick"',
    'type="mesh" mesh="drum"',
]


def scene(supports, bodies):
    fixed = "".join(f'<geom {SUPPORTS[k][0]} pos="{SPACING * k} 0 0" contype="0"/>' for k in supports)
    free = "".join(f'<body><freejoint/><geom {BODIES[k]} conaffinity="0"/></body>' for k in bodies)
    return mujoco.MjModel.from_xml_string(
        f"<mujoco><asset>{MESHES}</asset><worldbody>{fixed}{free}</worldbody></mujoco>"
    )


def place_on(support, rng):
    """Half are in its outer tenth."""
    _, x, y, is_round = SUPPORTS[support]
    angle = rng.uniform(0, 2 * np.pi)
    way = np.array([np.cos(angle), np.sin(angle)])
    way /= 1 if is_round else abs(way).max()
    share = rng.uniform(0.9, 1) if rng.random() < 0.5 else rng.random() ** 0.5
    return [SPACING * support, 0] + share * way * [x, y]


def put_down(model, place, rng):
    """The qpos of a body that just touches, at any heading."""
    turn = Rotation.from_rotvec([0, 0, rng.uniform(0, 2 * np.pi)]).as_quat(scalar_first=True)
    data = mujoco.MjData(model)
    data.qpos = [*place, 0.7, *turn]
    for _ in range(30):
        mujoco.mj_kinematics(model, data)
        data.qpos[2] -= mujoco.mj_geomDistance(model, data, 0, 1, 1.0, None) - 1e-5
    return data.qpos.astype(np.float32).astype(float)


def travel(radius, start, end):
    """The most that a point of a body has moved, for small turns."""
    shift, turn = np.split(end - start, [3], axis=-1)
    return np.linalg.norm(shift, axis=-1) + 2 * radius * np.linalg.norm(turn, axis=-1)


def mujoco_travel(model, start):
    """The farthest that it gets."""
    data = mujoco.MjData(model)
    data.qpos = start
    most = 0.0
    for _ in range(20):
        mujoco.mj_step(model, data, STEPS // 20)
        if (most := max(most, travel(model.geom_rbound[1], start, data.qpos))) > STILL:
            break
    return most


def restless(supports, bodies, rounds, seed=0):
    """How many of our bodies stayed, and those that moved where MuJoCo's stayed."""
    rng = np.random.default_rng(seed)
    alone = {(support, body): scene([support], [body]) for support in supports for body in bodies}
    envs = np.repeat(supports, rounds)
    # An env's bodies pass through each other, and share a place, so each has the precision that it would have alone.
    places = [(support, place_on(support, rng)) for support in envs]
    starts = np.array([[put_down(alone[support, body], place, rng) for body in bodies] for support, place in places])
    model = scene(supports, bodies)
    sim = Simulation(model, len(envs), "cpu", threads=1)
    sim.set_state(starts.reshape(len(envs), -1), np.zeros((len(envs), model.nv)))
    qpos, qvel, moved = sim.qpos.numpy(), sim.qvel.numpy(), 0.0
    for _ in range(STEPS // 50):
        sim.step(substeps=50)
        moved = np.maximum(moved, travel(model.geom_rbound[len(supports) :], starts, qpos.reshape(starts.shape)))
        # What falls is put back, before it spins so fast that its env diverges.
        fell = moved > 10 * STILL
        qpos[fell.repeat(7, axis=1)], qvel[fell.repeat(6, axis=1)] = starts[fell].ravel(), 0
    faults = []
    for env, k in np.argwhere(~(moved <= 2 * STILL)):
        support, body, start = envs[env], bodies[k], starts[env, k]
        if (theirs := mujoco_travel(alone[support, body], start)) <= STILL:
            faults.append(f"{BODIES[body]} on {SUPPORTS[support][0]} at {start}: {moved[env, k]} m, not {theirs}")
    return np.count_nonzero(moved <= STILL), faults


def test_what_lies_on_a_small_cap_or_a_thin_slab_stays():
    stayed, faults = restless([2, 6], [4, 5], 8)
    assert faults == [] and stayed > 16


@pytest.mark.slow
def test_every_shape_stays_on_every_flat_face_up_to_its_rim():
    stayed, faults = restless(range(FLAT), range(len(BODIES)), 16)
    assert faults == [] and stayed > 700
