"""Models of many geoms and bodies: their kernels do not grow with them, and they still move as in MuJoCo."""

import runpy
from pathlib import Path

import mujoco
import numpy as np
import pytest
from mujoco_oracle import load, mujoco_step, scaled_errors, visited_states
from tiers import sweep

from warpenvs.physics import Simulation
from warpenvs.physics.importer import import_model
from warpenvs.physics.simulation import build_kernel

BENCHMARK = runpy.run_path(Path(__file__).parent.parent.parent / "benchmarks" / "build_time.py")


@pytest.mark.parametrize("scene", sweep(["obstacles", "cluster", "tiles"], quick=["obstacles"]))
def test_a_kernel_has_no_lines_for_each_geom(scene):
    models = (mujoco.MjModel.from_xml_string(BENCHMARK["model_text"](scene, count)) for count in (80, 240))
    small, large = (build_kernel(import_model(model)).source.count("\n") for model in models)
    assert large - small < 240 - 80


def crowd():
    """A ball among more static geoms, mocap bodies and planes than are written out, in turned and nested frames."""
    rng = np.random.default_rng(0)

    def pose(spread=0.4):
        return 'pos="{} {} {}" euler="{} {} {}"'.format(*rng.uniform(-spread, spread, 3), *rng.uniform(-90, 90, 3))

    def rods(count):
        return "".join(f'<geom type="capsule" size=".01 .05" {pose(0.2)}/>' for _ in range(count))

    shelves = "".join(f"<body {pose()}>{rods(3)}<body {pose(0.1)}>{rods(3)}</body></body>" for _ in range(10))
    hands = "".join(
        f'<body mocap="true" {pose()}>{rods(1)}<body {pose(0.1)}>{rods(1)}</body></body>' for _ in range(18)
    )
    ways = rng.normal(size=(26, 3))
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    walls = "".join(
        '<geom type="plane" size="0 0 1" pos="{} {} {}" zaxis="{} {} {}"/>'.format(*-0.4 * x, *x) for x in ways
    )
    return load(f'{rods(9)}{shelves}{hands}{walls}<body><freejoint/><geom size=".06"/></body>', floor="")


@pytest.mark.usefixtures("optimised_in_the_slow_tier")
def test_a_crowd_of_geoms_is_met_as_in_mujoco():
    source = crowd()
    states = qpos, qvel, _ = visited_states(source, 400, episode=10, noise=0.25)
    sim = Simulation(source, len(qpos), "cpu")
    sim.set_state(qpos, qvel)
    sim.step(substeps=10)
    want = mujoco_step(source, states, 10, ("qvel", "nefc"))
    errors = scaled_errors(sim.qvel.numpy(), want["qvel"])
    assert np.mean(want["nefc"] > 0) > 0.2 and np.quantile(errors, 0.98) < 1e-3


@pytest.mark.slow
def test_height_fields_of_one_grid_keep_their_own_heights_and_sizes():
    tiles = range(-13, 13)
    field = '<hfield name="h{}" nrow="2" ncol="2" size=".5 {} {} .1" elevation="{}"/>'
    fields = "".join(field.format(k, 0.3 + 0.005 * k, 0.1 + 0.005 * k, ("0 1 0 1", "1 1 0 0")[k % 2]) for k in tiles)
    geoms = "".join(f'<geom type="hfield" hfield="h{k}" pos="{2 * k} 0 0" euler="0 0 {10 * k}"/>' for k in tiles)
    source = load(f'{geoms}<body><freejoint/><geom size=".05"/></body>', f"<asset>{fields}</asset>", floor="")
    sim, data = Simulation(source, len(tiles), "cpu"), mujoco.MjData(source)
    mujoco.mj_kinematics(source, data)
    above = np.array([[2 * k + 0.1, 0.05, 1] for k in tiles])
    heights = [1 - mujoco.mj_rayHfield(source, data, k, at, np.array([0.0, 0, -1])) for k, at in enumerate(above)]
    starts = np.c_[above[:, :2], np.add(heights, 0.045), np.tile([1, 0, 0, 0], (len(tiles), 1))]
    sim.set_state(starts, np.zeros((len(tiles), 6)))
    contacts = sim.contacts
    for tile, start in enumerate(starts):
        data.qpos = start
        mujoco.mj_forward(source, data)
        assert tile in contacts.geom.numpy()[tile, 0]
        assert contacts.dist.numpy()[tile].min() == pytest.approx(data.contact.dist.min(), abs=1e-5)
