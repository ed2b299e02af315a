"""`Simulation` far from the origin, where a timestep moves things by less than float32 resolves."""

import numpy as np
import pytest
from mujoco_oracle import load, mujoco_step

from warpenvs.physics import Simulation

BODIES = """<body><freejoint/><geom size=".1"/></body>
<body><joint type="slide" axis="1 0 0"/><geom size=".1"/>
  <body><joint type="slide" axis="0 1 0" range="-5000 5000"/><geom size=".1"/>
    <body><joint name="wheel" axis="0 0 1"/><geom size=".1"/><site pos="1 0 0"/></body></body></body>
<body><joint name="geared"/><geom size=".1"/></body>
<body><joint name="pendulum" axis="0 1 0"/><geom size=".1" pos="0 0 -1"/></body>"""
REST = """<option gravity="0 0 -9.81" integrator="{}"><flag contact="disable"/></option>
<equality><joint joint1="geared" joint2="wheel" solref=".5 1"/></equality>"""
FAR = np.array([1e4, -1e3, 0, 0, 0, 0, 0, 1e4, 4e3, 1e3, 1e3, 2e4 * np.pi + 1e-3])
SLOW = np.array([0.01, 0.002, 0, 0, 0, 0, -0.01, 0.005, 0.01, 0.01, 0])
COASTING = [0, 1, 7, 8, 9, 10]


def far_away(integrator="Euler", count=2):
    model = load(BODIES, REST.format(integrator))
    start = np.tile(model.qpos0 + FAR, (count, 1)), np.tile(SLOW, (count, 1))
    sim = Simulation(model, count, "cpu", threads=1)
    sim.set_state(*start)
    return model, start, sim


@pytest.mark.parametrize("substeps", [1, 10, 1000])
@pytest.mark.parametrize("integrator", ["Euler", pytest.param("RK4", marks=pytest.mark.slow)])
def test_slow_motion_goes_as_far_as_in_mujoco(integrator, substeps):
    model, start, sim = far_away(integrator)
    for _ in range(1000 // substeps):
        sim.step(substeps=substeps)
    want = mujoco_step(model, (*start, np.zeros((2, 0))), 1000)
    np.testing.assert_allclose(sim.qpos.numpy()[:, COASTING], want["qpos"][:, COASTING], rtol=1e-7)
    # The pendulum swings by a quarter of what float32 resolves of its angle.
    np.testing.assert_allclose(sim.qvel.numpy()[:, -1], want["qvel"][:, -1], rtol=1e-3)


def test_a_write_through_the_view_is_taken_as_it_is():
    _, _, sim = far_away()
    sim.step(substeps=7)
    sim.qpos.numpy()[0, COASTING] = 0
    sim.step()
    moved = 0.002 * SLOW[[0, 1, 6, 7, 8, 9]]
    np.testing.assert_allclose(sim.qpos.numpy()[0, COASTING], moved, rtol=1e-3)
    np.testing.assert_allclose(sim.qpos.numpy()[1, COASTING], FAR[COASTING] + 8 * moved, rtol=1e-7)


def test_masks_keep_what_the_view_does_not_show():
    (_, start, sim), twin, mask = far_away(), far_away()[2], np.array([True, False])
    for _ in range(200):
        sim.reset(mask)
        sim.set_state(*start, mask)
        sim.step()
        twin.step()
    for name in ("qpos", "qvel"):
        np.testing.assert_array_equal(getattr(sim, name).numpy()[1], getattr(twin, name).numpy()[1])
    assert sim.qpos.numpy()[1, 0] > FAR[0] == sim.qpos.numpy()[0, 0]
