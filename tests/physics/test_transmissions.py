"""Refsites, slider-cranks, servos on rotations and adhesion, against MuJoCo and closed forms."""

import numpy as np
import pytest
from feature_models import DRIVES, LINKAGE, sticky
from mujoco_oracle import assert_steps_like_mujoco, load
from tiers import sweep

from warpenvs.physics import Simulation
from warpenvs.physics.collision import MAX_CONTACTS

pytestmark = pytest.mark.usefixtures("without_the_optimiser")


@pytest.mark.parametrize("integrator", sweep(["RK4", "implicitfast", "Euler"], quick=["RK4", "implicitfast"]))
def test_transmissions_step_like_mujoco(integrator):
    sensors = "".join(f'<actuatorpos actuator="a{index}"/>' for index in range(10)) * (integrator != "RK4")
    drives = "".join(line.replace(" ", f' name="a{index}" ', 1) for index, line in enumerate(DRIVES.splitlines()))
    rest = f'<option integrator="{integrator}"/><default><geom contype="0"/></default>'
    source = load(LINKAGE, f"{rest}<actuator>{drives}</actuator><sensor>{sensors}</sensor>")
    assert_steps_like_mujoco(source, substeps=10, episode=5, noise=0.7)


@pytest.mark.parametrize("cone", sweep(["pyramidal", "elliptic"], quick=["pyramidal"]))
def test_adhesion_steps_like_mujoco(cone):
    assert np.mean(assert_steps_like_mujoco(sticky(cone), substeps=5, episode=10, noise=0.05) > 0) > 0.3


def test_adhesion_lifts_across_a_gap_what_is_lighter_than_its_force():
    source = load(
        """<body name="magnet" pos="0 0 1"><geom type="box" size=".5 .5 .1" gap=".02"/></body>
        <body pos="0 0 .79"><joint type="slide"/><geom size=".1" mass="2"/></body>""",
        '<actuator><adhesion body="magnet" gain="19.62" ctrlrange="0 2"/></actuator>',
    )
    sim = Simulation(source, 3, "cpu")
    sim.step(np.array([[0.5], [1.0], [1.5]]), 10)
    np.testing.assert_allclose(sim.qvel.numpy()[:, 0], np.array([-0.5, 0, 0.5]) * 9.81 * 0.02, atol=1e-6)
    sim.step(np.array([[0.5], [0.9], [1.5]]), 1000)
    np.testing.assert_allclose(sim.qpos.numpy()[:, 0], [-0.69, -0.69, 0.01], atol=1e-3)


def test_contacts_that_only_adhesion_finds_can_overflow():
    beads = "".join(f'<geom size=".01" pos="{x} 0 0" gap=".1"/>' for x in np.linspace(0, 2, MAX_CONTACTS + 1))
    source = load(
        f'<body name="b" pos="0 0 1"><joint type="slide"/>{beads}</body>',
        '<actuator><adhesion body="b" ctrlrange="0 1"/></actuator>',
    )
    sim = Simulation(source, 2, "cpu")
    sim.set_state(np.array([[0.0], [-0.95]]), np.zeros((2, 1)))
    sim.step()
    assert sim.contact_overflow.numpy().tolist() == [False, True]


@pytest.mark.parametrize("integrator", sweep(["implicitfast", "Euler"], quick=["implicitfast"]))
def test_actuators_add_their_own_armature_and_damping(integrator):
    """Geared, summed over a joint's actuators, and even if their group is switched off."""
    rest = f"""<option integrator="{integrator}" actuatorgroupdisable="1"/><default><geom contype="0"/></default>
    <tendon><spatial name="t"><site site="post"/><site site="left"/></spatial></tendon><actuator>
    <motor joint="ball" gear="2 1 0" armature=".1" damping=".3"/><motor jointinparent="ball" damping=".2" group="1"/>
    <motor joint="free" gear="3 0 1 0 0 0" armature=".2" damping="1"/><motor tendon="t" gear="2" damping="4"/>
    </actuator>"""
    assert_steps_like_mujoco(load(LINKAGE, rest), substeps=10, episode=5, noise=0.7)
