"""Convex shapes and height fields. Depths are MuJoCo's; where the points may differ, behaviour is what counts."""

import mujoco
import numpy as np
import pytest
from mujoco_oracle import load, mujoco_step, scaled_errors

from warpenvs.physics import Simulation

_RNG = np.random.default_rng(0)
_ROCK = _RNG.normal(size=(150, 3))
_ROCK *= [0.1, 0.13, 0.08] / np.linalg.norm(_ROCK, axis=1, keepdims=True)
_DRUM = [(0.1 * np.cos(a), 0.1 * np.sin(a), z) for a in np.arange(24) * np.pi / 12 for z in (-0.05, 0.05)]


def numbers(values):
    return " ".join(map(str, np.ravel(values)))


MESHES = f'<mesh name="rock" vertex="{numbers(_ROCK)}"/><mesh name="drum" vertex="{numbers(_DRUM)}"/>'
SHAPES = [f'type="{kind}" size=".07 .09 .12"' for kind in ("sphere", "capsule", "ellipsoid", "cylinder", "box")]
SHAPES += ['type="mesh" mesh="rock"', 'type="mesh" mesh="drum"']


def free(geom, position="0 0 0"):
    return f'<body pos="{position}"><freejoint/><geom {geom}/></body>'


@pytest.mark.slow
def test_every_pair_of_shapes_meets_as_deep_and_in_the_same_direction_as_in_mujoco():
    geoms = "".join(f'<geom {shape} pos="{k} 0 0"/>' for k, shape in enumerate(SHAPES))
    model = load(f"{geoms}<body><freejoint/>{geoms}</body>", f"<asset>{MESHES}</asset>", floor="")
    model.opt.ccd_tolerance, model.opt.ccd_iterations = 1e-10, 500
    data, rng, count, states, wanted = mujoco.MjData(model), np.random.default_rng(1), len(SHAPES), [], []
    for a, b in np.repeat(list(np.ndindex(count, count)), 6, axis=0):
        turn, arm, way = rng.normal(size=4), np.zeros(3), rng.normal(size=3)
        mujoco.mju_rotVecQuat(arm, np.array([b, 0.0, 0.0]), turn := turn / np.linalg.norm(turn))
        data.qpos = np.r_[[a, 0, 0] - arm + 0.5 * way / np.linalg.norm(way), turn]
        mujoco.mj_kinematics(model, data)
        gap = mujoco.mj_geomDistance(model, data, a, count + b, 1.0, ends := np.zeros(6))
        data.qpos[:3] -= (ends[3:] - ends[:3]) * (1 + 0.002 / gap)
        mujoco.mj_forward(model, data)
        touching = [x for x in data.contact if {*x.geom} == {a, count + b}]
        deepest = min(touching, key=lambda contact: contact.dist)
        states.append(data.qpos.copy())
        wanted.append((a, count + b, deepest.dist, deepest.frame[:3] * (1 if deepest.geom[0] == a else -1)))
    sim = Simulation(model, len(states), "cpu")
    sim.set_state(np.array(states), np.zeros((len(states), 6)))
    contacts, errors = sim.contacts, []
    rows = zip(wanted, contacts.geom.numpy(), contacts.dist.numpy(), contacts.normal.numpy(), strict=True)
    for (a, b, distance, normal), geoms, distances, normals in rows:
        found = np.flatnonzero((geoms == (a, b)).all(1))
        deepest = found[distances[found].argmin()]
        errors.append([abs(distances[deepest] - distance), np.linalg.norm(normals[deepest] - normal)])
    # Where two corners meet, several directions part the shapes almost equally soon, and either library may take any.
    assert (np.quantile(errors, 0.75, axis=0) < [1e-5, 0.01]).all() and np.max(errors, axis=0)[0] < 0.15 * 0.002


@pytest.mark.slow
def test_a_stack_of_boxes_drums_and_cylinders_stands():
    kinds = ['type="box" size=".12 .1 .05"', 'type="mesh" mesh="drum"', 'type="cylinder" size=".1 .05"'] * 2
    bodies = "".join(free(kind, f"{0.005 * (-1) ** k} 0 {0.05 + 0.101 * k}") for k, kind in enumerate(kinds[:5]))
    model = load(bodies, f'<asset>{MESHES}</asset><option cone="elliptic"/>')
    sim = Simulation(model, 1, "cpu")
    sim.step(substeps=2000)
    assert abs(sim.qpos.numpy()[0] - model.qpos0).max() < 0.015 and abs(sim.qvel.numpy()).max() < 5e-3


@pytest.mark.slow
def test_a_box_slides_as_far_on_a_box_as_friction_allows_at_any_heading():
    table = '<geom type="box" size="3 3 .01" pos="0 0 -.01" friction=".4"/>'
    model = load(
        table + free('type="box" size=".1 .1 .02" friction=".4"', "0 0 .02"), '<option cone="elliptic"/>', floor=""
    )
    sim, headings = Simulation(model, 8, "cpu"), np.arange(8) * 0.4
    sim.set_state(np.tile(model.qpos0, (8, 1)), np.c_[2 * np.cos(headings), 2 * np.sin(headings), np.zeros((8, 4))])
    sim.step(substeps=500)
    np.testing.assert_allclose(np.linalg.norm(sim.qpos.numpy()[:, :2], axis=1), 2**2 / (2 * 0.4 * 9.81), rtol=0.03)


@pytest.mark.slow
def test_a_gripper_holds_a_cube_only_if_friction_can():
    fingers = "".join(
        f'<body pos="{0.031 * side} 0 1"><joint name="f{side}" type="slide" axis="{-side} 0 0" damping="5"/>'
        '<geom type="box" size=".01 .015 .015" mass=".1" friction=".5"/></body>'
        for side in (-1, 1)
    )
    rest = '<actuator><motor joint="f1"/></actuator><equality><joint joint1="f1" joint2="f-1"/></equality>'
    rest += '<option cone="elliptic" impratio="10" integrator="implicitfast"/>'
    sim = Simulation(
        load(fingers + free('type="box" size=".02 .02 .02" mass=".1" friction=".5"', "0 0 1"), rest), 2, "cpu"
    )
    sim.step(np.array([[6.0], [1.5]]), 500)  # the cube's weight takes 2 N
    held, dropped = sim.qpos.numpy()[:, 4]
    assert held > 0.99 and dropped < 0.1


@pytest.fixture(scope="module")
def on_terrain():
    """Each shape, dropped on a flat corner and on bumps. One body carries them all, far enough apart."""
    heights = np.random.default_rng(2).random((41, 41))
    heights[:, :20] = 0
    field = f'<hfield name="h" nrow="41" ncol="41" size="4 4 .06 .1" elevation="{numbers(heights)}"/>'
    asset = f"<asset>{MESHES}{field}</asset>"
    bodies = "".join(
        free(f'{shape} conaffinity="0" condim="6" friction="1 .02 .02"', f"0 {k - 3} .3")
        for k, shape in enumerate(SHAPES)
    )
    model = load(bodies, asset, floor='<geom type="hfield" hfield="h"/>')
    rng, qpos = np.random.default_rng(3), np.tile(model.qpos0.reshape(-1, 7), (8, 1, 1))
    qpos[..., 0], qpos[..., 3:] = np.array([-2.03, 2.03] * 4)[:, None], rng.normal(size=(8, len(SHAPES), 4))
    sim = Simulation(model, 8, "cpu")
    sim.set_state(qpos.reshape(8, -1), np.zeros((8, model.nv)))
    sim.step(substeps=2500)
    return model, sim


def test_every_shape_comes_to_rest_on_a_height_field(on_terrain):
    model, sim = on_terrain
    data, depths = mujoco.MjData(model), []
    for qpos in sim.qpos.numpy():
        data.qpos = qpos
        data.qpos[2::7] -= 0.002
        mujoco.mj_forward(model, data)
        depths += [-min([x.dist for x in data.contact if geom in x.geom], default=0) for geom in range(1, model.ngeom)]
    assert min(depths) > 0.0015 and np.median(depths) < 0.003 and max(depths) < 0.006
    assert np.quantile(abs(sim.qvel.numpy()), 0.9) < 0.05 and not sim.contact_overflow.numpy().any()


def test_a_ball_across_the_seams_of_a_height_field_is_pushed_as_in_mujoco(on_terrain):
    model, rng, count = on_terrain[0], np.random.default_rng(4), 300
    data, qpos = mujoco.MjData(model), np.tile(model.qpos0, (count, 1))
    mujoco.mj_kinematics(model, data)
    for row in qpos:
        above = np.r_[rng.uniform(1, 3), rng.uniform(-3.9, -3.1), 1.0]
        height = 1 - mujoco.mj_rayHfield(model, data, 0, above, np.array([0, 0, -1.0]))
        row[:3] = *above[:2], height + 0.07 - rng.uniform(0, 0.01)
    states = qpos, rng.normal(size=(count, model.nv)) * 0.1, np.zeros((count, 0))
    sim, want = Simulation(model, count, "cpu"), mujoco_step(model, states, 1, ("qvel", "ncon"))
    sim.set_state(*states[:2])
    sim.step()
    errors = scaled_errors(sim.qvel.numpy()[:, :6], want["qvel"][:, :6])
    assert np.count_nonzero(want["ncon"] > 1) > 100 and np.median(errors[want["ncon"] > 1]) < 1e-3
    assert np.percentile(errors, 90) < 2e-2


def test_bounds_are_tight(on_terrain):
    model, sim = on_terrain
    bounds, data = sim.geom_bounds.numpy(), mujoco.MjData(model)
    np.testing.assert_allclose(bounds[::2, 1:, 0, 2], 0, atol=1e-3)  # on the flat
    data.qpos = sim.qpos.numpy()[1]
    mujoco.mj_kinematics(model, data)
    rock = model.mesh_vert[: model.mesh_vertnum[0]] @ data.geom_xmat[6].reshape(3, 3).T + data.geom_xpos[6]
    np.testing.assert_allclose(bounds[1, 6], [rock.min(0), rock.max(0)], atol=1e-5)
