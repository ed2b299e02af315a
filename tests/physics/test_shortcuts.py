"""Bounds, sleeping pairs and the hulls' cells skip work. None may lose a contact."""

import mujoco
import numpy as np
import pytest
from kernels import Compiled
from mujoco_oracle import load
from scipy.spatial.transform import Rotation
from tiers import sweep

from warpenvs.compiler import zeros
from warpenvs.geometry.hulls import hull_tables
from warpenvs.geometry.spatial import Pose
from warpenvs.physics.collision.bounds import Bound
from warpenvs.physics.forward import State
from warpenvs.physics.importer import import_model
from warpenvs.physics.integrators import step

ROCK = np.random.default_rng(0).normal(size=(300, 3)) * [0.02, 0.05, 0.01]
DRUM = [(0.1 * np.cos(a), 0.1 * np.sin(a), z) for a in np.arange(40) * np.pi / 20 for z in (-0.05, 0.05)]
MESHES = "<asset>{}</asset>".format(
    "".join(f'<mesh name="m{k}" vertex="{" ".join(map(str, np.ravel(x)))}"/>' for k, x in enumerate((ROCK, DRUM)))
)
ROUND = ['type="sphere" size=".05"', 'type="capsule" size=".03 .12"']
FLAT = ['type="cylinder" size=".08 .02"', 'type="box" size=".1 .03 .05"', 'type="mesh" mesh="m0"']


def test_the_gap_between_bounds_is_no_more_than_the_distance_in_mujoco():
    shapes = [*ROUND, *FLAT, 'type="ellipsoid" size=".03 .1 .05"']
    source = load("".join(f"<body><freejoint/><geom {shape}/></body>" for shape in 2 * shapes), MESHES, floor="")
    bounds = [Bound.of(geom) for geom in import_model(source).geoms]
    data, rng, shortfalls = mujoco.MjData(source), np.random.default_rng(0), []
    for spread in np.geomspace(1e-5, 3, 30):  # from all but parallel
        turns = Rotation.from_rotvec(spread * rng.normal(size=(len(bounds), 3))).as_quat(scalar_first=True)
        data.qpos = np.c_[rng.normal(size=(len(bounds), 3)) * 0.2, turns].ravel()
        mujoco.mj_kinematics(source, data)
        placed = [x.placed(Pose(data.geom_xpos[k], data.geom_xmat[k].reshape(3, 3))) for k, x in enumerate(bounds)]
        both = Bound.around(placed[:2], np.eye(3)[0])
        for a, b in zip(*np.triu_indices(len(bounds), 1), strict=True):
            distance = max(mujoco.mj_geomDistance(source, data, a, b, 10.0, None), 0.0)
            assert placed[a].rough_gap(placed[b]) <= placed[a].gap(placed[b]) + 1e-9 <= distance + 1e-6
            assert a > 1 or both.gap(placed[b]) <= distance + 1e-6
            if a % len(shapes) < len(ROUND) and b % len(shapes) < len(ROUND) and distance > 0:
                shortfalls.append(distance - placed[a].gap(placed[b]))
    assert max(shortfalls) < 1e-3  # round shapes are their own bounds


@pytest.mark.parametrize("kind", ["sphere", "capsule", "ellipsoid", "cylinder", "box"])
def test_a_geom_whose_size_was_edited_has_the_box_of_one_that_was_made_so(kind):
    body = '<body><freejoint/><geom type="{}" size="{}"/></body>'
    edited, made = (load(body.format(kind, size), floor="") for size in (".1 .1 .1", ".2 .3 .4"))
    edited.geom_size = made.geom_size
    np.testing.assert_allclose(import_model(edited).geoms[0].box.ravel(), made.geom_aabb[0])


def collides_in_mujoco(source, qvel, steps):
    data = mujoco.MjData(source)
    data.qvel = qvel
    while not data.ncon and data.time < steps * source.opt.timestep:
        mujoco.mj_step(source, data)
    return data.ncon > 0


@pytest.mark.parametrize("shapes", sweep(["round", "flat"], quick=["round"]))
def test_pairs_that_sleep_change_no_bit(shapes, monkeypatch):
    """Clusters of geoms fly and spin into each other and a post, in one launch."""
    kinds = ROUND if shapes == "round" else FLAT
    cluster = "".join(f'<geom {kinds[k % len(kinds)]} pos="{0.1 * k} 0 0" condim="1"/>' for k in range(4))
    welded = f'<body pos="0 .1 0" euler="0 40 0"><geom {kinds[0]} condim="1"/></body>'
    bodies = "".join(f'<body pos="{x} 0 0"><freejoint/>{cluster}{welded}</body>' for x in (-0.8, 0.6))
    source = load(f'<geom {kinds[1]} condim="1"/>{bodies}', f'{MESHES}<option gravity="0 0 0"/>', floor="")
    model, rng = import_model(source), np.random.default_rng(0)

    def program(qpos, qvel):
        return {"qvel": step(model, State(qpos, qvel, zeros(model.nv)), zeros(0), 150).state.qvel}

    def compiled():
        return Compiled(program, qpos, qvel, tables=model.assets.tables)

    qpos = np.tile(source.qpos0, (100, 1)).astype(np.float32)
    qvel = (rng.normal(size=(100, 12)) * np.tile([0.3, 0.3, 0.3, 9, 9, 9], 2)).astype(np.float32)
    qvel[:, [0, 6]] += [4, -4]
    sleeping, order = compiled(), rng.permutation(100)
    got = sleeping(qpos, qvel)["qvel"]
    np.testing.assert_array_equal(sleeping(qpos, qvel[order])["qvel"], got[order])
    for gap in ("gap", "rough_gap"):
        monkeypatch.setattr(Bound, gap, lambda *_: -1.0)
    np.testing.assert_array_equal(got, compiled()(qpos, qvel)["qvel"])
    assert np.mean([collides_in_mujoco(source, velocities, 150) for velocities in qvel]) > 0.8


@pytest.mark.parametrize("mesh", [0, 1])
def test_each_cell_of_a_hull_lists_the_farthest_vertex_in_all_its_directions(mesh):
    source = load('<geom type="mesh" mesh="m0"/><geom type="mesh" mesh="m1"/>', MESHES)
    hulls, tables = hull_tables(source, [0, 1])
    vertices = source.mesh_vert[source.mesh_vertadr[mesh] :][: source.mesh_vertnum[mesh]]
    side, rng = hulls[mesh].resolution, np.random.default_rng(0)
    for cell, (axis, negative, row, column) in enumerate(np.ndindex(3, 2, side, side), hulls[mesh].first_cell):
        across = (np.r_[rng.uniform(size=(8, 2)), list(np.ndindex(2, 2))] + (row, column)) * 2 / side - 1
        ways = np.roll(np.c_[np.full(len(across), 1 - 2 * negative), across], axis, 1)
        first, count = tables["hull_cells"][cell]
        listed = tables["hull_points"][first : first + count, :3]
        np.testing.assert_allclose((listed @ ways.T).max(0), (vertices @ ways.T).max(0), atol=1e-7)
