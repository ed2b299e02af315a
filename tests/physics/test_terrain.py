"""Height fields as solids. A convex one is also a mesh, whose depths MuJoCo finds without meeting a seam."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
from kernels import Compiled
from mujoco_oracle import load
from scipy.spatial.transform import Rotation

from warpenvs.compiler import INT, Array, Table, cast, when, zeros
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.shapes import Shape, Solid
from warpenvs.geometry.spatial import Pose, quaternion_matrix
from warpenvs.physics import Simulation
from warpenvs.physics.collision import MOST_NUMBERS
from warpenvs.physics.collision.terrain import Terrain, capsule_contacts, solid_contacts
from warpenvs.physics.importer import import_model

CELLS = 20
HALF, TOP, BASE = 0.5, 0.3, 0.1
X, Y = np.meshgrid(*[np.linspace(-1, 1, CELLS + 1)] * 2)
CONVEX = {
    "slab": np.full_like(X, 0.2),
    "ramp": 0.5 + 0.25 * X + 0.125 * Y,
    "roof": 1 - 0.9 * abs(X),
    "diagonal roof": 1 - 0.45 * abs(X - Y),
    "dome": 1 - 0.4 * (X**2 + Y**2),
    "pyramid": 1 - 0.45 * np.maximum.reduce([abs(X), abs(Y), abs(X - Y)]),
}


def numbers(values):
    return " ".join(map(str, np.ravel(values)))


_ROCK = np.random.default_rng(0).normal(size=(40, 3))
_ROCK *= [0.1, 0.13, 0.08] / np.linalg.norm(_ROCK, axis=1, keepdims=True)
SHAPES = {kind: f'type="{kind}" size=".07 .09 .12"' for kind in ("sphere", "capsule", "ellipsoid", "cylinder", "box")}
SHAPES |= {
    "rock": 'type="mesh" mesh="rock"',
    "bead": 'size=".005"',
    "die": 'type="box" size=".005 .005 .005"',
    "rod": 'type="capsule" size=".005 .4"',
    "plate": 'type="box" size=".6 .4 .006"',
    "disc": 'type="cylinder" size=".3 .005"',
}


UPRIGHT, LYING = [1, 0, 0, 0], [0.5**0.5, 0, 0.5**0.5, 0]  # the latter along x


def world(heights, base=BASE):
    """Each shape is a free body that meets only the field. Geom 1 is the field's convex hull, which meets nothing."""
    hull = np.dstack([HALF * X, HALF * Y, TOP * heights]).reshape(-1, 3)
    hull = np.r_[hull, [(x, y, -base) for x in (-HALF, HALF) for y in (-HALF, HALF)]]
    assets = f'<hfield name="h" nrow="{CELLS + 1}" ncol="{CELLS + 1}" size="{HALF} {HALF} {TOP} {base}"/>'
    assets += f'<mesh name="rock" vertex="{numbers(_ROCK)}"/><mesh name="hull" vertex="{numbers(hull)}"/>'
    bodies = "".join(f'<body pos="0 0 9"><freejoint/><geom {x} conaffinity="0"/></body>' for x in SHAPES.values())
    floor = '<geom type="hfield" hfield="h"/><geom type="mesh" mesh="hull" contype="0" conaffinity="0"/>'
    model = load(bodies, f'<asset>{assets}</asset><option ccd_tolerance="1e-10" ccd_iterations="500"/>', floor=floor)
    model.hfield_data[:] = heights.ravel()
    return model


@pytest.fixture(scope="module")
def collide():
    """The colliders alone. Gives the distances, and the normals, of one shape's contacts in each of some poses."""
    model = import_model(world(CONVEX["slab"]))

    def program(row):
        shape = Table([Shape.of(geom, geom.pose, model.assets) for geom in model.geoms[2:]])[cast(row[7], INT)]
        shape = replace(shape, pose=Pose(row[:3], quaternion_matrix(row[3:7])) @ shape.pose)
        terrain, found = Terrain(model.assets, 0), Array([zeros(4) + 9.0] * MOST_NUMBERS)
        solid = Solid(shape, list(GeomType)[4:8], model.assets)
        for is_round, meetings in enumerate(
            (solid_contacts(terrain, solid, row[8]), capsule_contacts(terrain, shape, row[8]))
        ):
            with when((shape.type <= int(GeomType.CAPSULE)) == bool(is_round)):
                for meeting in meetings:
                    found[meeting.number].set(np.hstack([meeting.distance, meeting.normal]))
        return {"found": np.stack([found[number].get() for number in range(MOST_NUMBERS)])}

    compiled = Compiled(program, np.zeros((1, 9), np.float32), tables=model.assets.tables)

    def collide(heights, name, poses, margin=0.0):
        compiled.tables["heights"] = heights.astype(np.float32).reshape(-1, 1)
        rows = np.c_[np.array(poses), np.tile([list(SHAPES).index(name), margin], (len(poses), 1))]
        found = compiled(rows.astype(np.float32))["found"]
        return found[..., 0], found[..., 1:]

    return collide


def touching(model, name, count, distance, spread=0.6):
    """Poses at about that distance from the hull, from above and all around, with MuJoCo's distances and normals."""
    rng, data, body, ends = np.random.default_rng(1), mujoco.MjData(model), list(SHAPES).index(name), np.zeros(6)
    pose, radius, rows = data.qpos[7 * body :][:7], model.geom_rbound[2 + body], []

    def gap():
        mujoco.mj_kinematics(model, data)
        return mujoco.mj_geomDistance(model, data, 1, 2 + body, 9, ends)

    for index in range(count):
        way = rng.normal(size=3)
        pose[:3] = *rng.uniform(-spread, spread, 2), TOP + radius + 0.02
        if index % 2 and spread > HALF:
            pose[:3] = (radius + 0.8) * way / np.linalg.norm(way)
        pose[3:] = Rotation.random(random_state=rng).as_quat()
        share = 1 - rng.uniform(0.2, 1) * distance / gap()
        pose[:3] -= share * (ends[3:] - ends[:3])
        found = gap()
        rows.append((pose.copy(), found, (ends[3:] - ends[:3]) / found))
    return map(np.array, zip(*rows, strict=True))


def deepest(distances, normals):
    return distances.min(1), normals[np.arange(len(normals)), distances.argmin(1)]


@pytest.mark.parametrize("field", CONVEX)
def test_depths_and_normals_are_true_at_faces_edges_walls_and_base(collide, field):
    model = world(CONVEX[field])
    for name in SHAPES:
        poses, want, want_normals = touching(model, name, 60, -0.002)
        got, normals = deepest(*collide(CONVEX[field], name, poses))
        errors, cosines = abs(got - want), (normals * want_normals).sum(1)
        # MuJoCo now and then stops short on an ellipsoid.
        # Where a corner meets a corner there are several ways out, and the one found may not be the shortest.
        share = 1 if name in ("sphere", "capsule", "bead", "rod") else 0.9
        assert np.mean(errors < 1e-4) >= share and errors.max() < 1e-3, name
        assert np.mean(cosines > np.cos(np.radians(2))) >= (share if name != "rock" else 0.8), name


@pytest.mark.parametrize("field", ["slab", "pyramid"])
def test_a_margin_finds_what_is_near_and_nothing_else_does(collide, field):
    model = world(CONVEX[field])
    for name in SHAPES:
        poses, want, _ = touching(model, name, 60, 0.003)
        assert collide(CONVEX[field], name, poses)[0].min() > 0, name
        got = collide(CONVEX[field], name, poses, margin=0.005)[0].min(1)
        assert np.mean(abs(got - want) < 1e-4) >= 0.9 and got.max() < 0.005, name


def test_the_seams_of_a_ramp_give_no_other_normal(collide):
    model = world(CONVEX["ramp"])
    for name in SHAPES.keys() - {"rod", "plate", "disc"}:
        poses, want, want_normals = touching(model, name, 60, -0.003, spread=0.25)
        distances, normals = collide(CONVEX["ramp"], name, poses)
        np.testing.assert_allclose(distances.min(1), want, atol=1e-5)
        assert abs(normals - want_normals[:, None])[distances < 0].max() < 1e-3, name


def test_a_corner_that_enters_a_steep_step_is_not_thrown_onto_it(collide):
    step = 1.0 * (X > 0.05)  # it rises from x = 0 to 0.05
    normal = np.array([-TOP, 0, 0.05]) / np.hypot(TOP, 0.05)
    rng, poses = np.random.default_rng(0), []
    for turn in Rotation.random(100, random_state=rng):
        on_face = np.array([0.025, rng.uniform(-0.2, 0.2), 0.5 * TOP])
        corner = turn.apply(-np.sign(turn.inv().apply(normal)) * 0.005)
        poses.append([*(on_face - 0.002 * normal - corner), *np.roll(turn.as_quat(), 1)])
    got, normals = deepest(*collide(step, "die", poses))
    np.testing.assert_allclose(got, -0.002, atol=1e-6)
    np.testing.assert_allclose(normals, np.tile(normal, (100, 1)), atol=1e-5)


def test_a_ball_near_the_edge_of_a_step_is_not_pushed_off_it(collide):
    poses = [[-x, 0.01, TOP + 0.069, *UPRIGHT] for x in np.linspace(0, 0.012, 25)]
    distances, normals = collide(1.0 * (X < 0.05), "sphere", poses)
    assert abs(normals[distances < 0] - [0, 0, 1]).max() < 1e-3


def test_a_ball_touches_each_side_of_a_pit_and_of_a_groove(collide):
    pit = np.maximum(np.maximum(X, Y), 0)
    slope = np.arctan(TOP / HALF)
    distances, _ = collide(1.0 * (abs(X) > 0.05), "sphere", [[0, 0.01, TOP + np.sqrt(0.069**2 - 0.05**2), *UPRIGHT]])
    np.testing.assert_allclose(distances[distances < 0], [-0.001] * 2, atol=1e-6)
    back = -0.069 * np.tan(slope / 2)
    distances, _ = collide(pit, "sphere", [[back, back, 0.069, *UPRIGHT]])
    np.testing.assert_allclose(distances[distances < 0], [-0.001] * 3, atol=1e-6)


def test_a_plate_that_has_sunk_past_its_thickness_is_still_held(collide):
    for heights in (1.0 * (abs(X) + abs(Y) < 0.05), 1.0 * (abs(X) < 0.05)):  # a spike, and a knife's edge
        for name, half in (("plate", 0.006), ("disc", 0.005)):
            turn = Rotation.from_euler("y", 20, degrees=True)
            up = turn.apply([0, 0, 1.0])
            pose = [*([0, 0, TOP] + (half - 0.02) * up), *np.roll(turn.as_quat(), 1)]
            got, normals = deepest(*collide(heights, name, [pose]))
            np.testing.assert_allclose([*got, *normals[0]], [-0.02, *up], atol=1e-4)


def test_rangefinders_see_the_walls_and_the_base():
    rng = np.random.default_rng(0)
    field = f'<hfield name="h" nrow="4" ncol="5" size=".5 .4 .4 .2" elevation="{numbers(rng.random(20))}"/>'
    body = '<body><freejoint/><geom size=".01"/><site name="s"/></body>'
    rest = f'<asset>{field}</asset><sensor><rangefinder site="s"/></sensor><option><flag contact="disable"/></option>'
    model = load(body, rest, floor='<geom type="hfield" hfield="h" euler="10 0 30"/>')
    qpos = np.c_[rng.uniform(-0.7, 0.7, (2000, 3)), Rotation.random(2000, random_state=rng).as_quat()]
    data, want = mujoco.MjData(model), []
    for data.qpos in qpos:
        mujoco.mj_forward(model, data)
        want.append(data.sensordata[0])
    sim = Simulation(model, len(qpos), "cpu")
    sim.set_state(qpos, np.zeros((len(qpos), 6)))
    assert np.count_nonzero(np.array(want) > 0) > 400
    np.testing.assert_allclose(sim.sensordata.numpy()[:, 0], want, atol=1e-4)


def has_moved(poses, starts):
    return (abs(poses - starts) > [1e-3] * 3 + [0.02] * 4).any(-1)


REST_STEPS = 2000
RESTS = {  # a shape's pose and the height of its centre
    "box": (UPRIGHT, 0.12),
    "cylinder": (UPRIGHT, 0.09),
    "capsule": (LYING, 0.07),
    "die": (UPRIGHT, 0.005),
    "plate": (UPRIGHT, 0.006),
    "disc": (UPRIGHT, 0.005),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("heights", "rim", "names"),
    [
        (np.ones_like(X), 0.5, list(RESTS)),
        (1.0 * (X < 0.25), 0.1, list(RESTS)),
        ((np.rint(10 * X) % 2 == 0) * (X < 0.25) * 1.0, 0.1, ["plate", "disc"]),
        ((np.rint(10 * X) % 2 == 0) * (np.rint(10 * Y) % 2 == 0) * (X < 0.25) * 1.0, 0.1, ["plate", "disc"]),
    ],
    ids=["border", "kerb", "ridges", "spikes"],
)
def test_shapes_rest_up_to_the_rim_wherever_mujocos_do(heights, rim, names):
    model, rng, count = world(heights), np.random.default_rng(0), 16
    qpos = np.zeros((count, len(SHAPES), 7))
    qpos[:] = 3, 0, -1, *UPRIGHT
    qpos[:, 0] = 0, 0, TOP + 0.07, *UPRIGHT  # the first body's frame is the shared one, so it stays near
    tried = [list(SHAPES).index(name) for name in names]
    for body, name in zip(tried, names, strict=True):
        turn, height = RESTS[name]
        inside = np.linspace(0.1, 1, count) * min(0.2, model.geom_rbound[2 + body])
        headings = Rotation.from_rotvec(np.outer(rng.uniform(-0.5, 0.5, count), [0, 0, 1]))
        qpos[:, body, :3] = np.c_[rim - inside, rng.uniform(-0.1, 0.1, count), np.full(count, TOP + height)]
        qpos[:, body, 3:] = (headings * Rotation.from_quat(turn, scalar_first=True)).as_quat(scalar_first=True)
    sim = Simulation(model, count, "cpu")
    sim.set_state(qpos.reshape(count, -1), np.zeros((count, model.nv)))
    sim.step(substeps=REST_STEPS)
    moved = has_moved(sim.qpos.numpy().reshape(qpos.shape), qpos)[:, tried]
    assert moved.mean() < 0.2
    for env, place in np.argwhere(moved):
        body, data = tried[place], mujoco.MjData(model)
        data.qpos[7 * body :][:7] = qpos[env, body]
        data.qpos[2::7] -= 100.0 * (np.arange(len(SHAPES)) != body)
        mujoco.mj_step(model, data, REST_STEPS)
        assert has_moved(data.qpos[7 * body :][:7], qpos[env, body]), (names[place], env)


@pytest.mark.slow
def test_a_wheel_bounces_off_a_kerb_as_in_mujoco():
    field = '<asset><hfield name="h" nrow="9" ncol="201" size="2 .4 .05 .1"/></asset>'
    joints = '<joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/><joint axis="0 1 0"/>'
    wheel = f'<body pos="-.3 .013 .1">{joints}<geom type="cylinder" size=".1 .03" zaxis="0 1 0" mass="1"/></body>'
    model = load(wheel, field, floor='<geom type="hfield" hfield="h"/>')
    model.hfield_data[:] = np.tile(np.arange(201) > 100, 9)
    sim, data = Simulation(model, 1, "cpu"), mujoco.MjData(model)
    data.qvel = 0.6, 0, 6
    sim.set_state(data.qpos[None], data.qvel[None])
    sim.step(substeps=750)
    mujoco.mj_step(model, data, 750)
    assert data.qvel[0] < 0
    np.testing.assert_allclose(sim.qpos.numpy()[0, :2], data.qpos[:2], atol=0.02)
