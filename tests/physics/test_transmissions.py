"""Refsites, slider-cranks, servos on rotations and adhesion, against MuJoCo and closed forms."""

import numpy as np
import pytest
from mujoco_oracle import assert_steps_like_mujoco, load
from tiers import sweep

from warpenvs.physics import Simulation
from warpenvs.physics.collision import MAX_CONTACTS

pytestmark = pytest.mark.usefixtures("without_the_optimiser")


LINKAGE = """<site name="post" pos=".1 0 1" euler="10 20 30"/>
<body pos="0 0 1"><joint name="ball" type="ball" damping=".1"/><geom size=".1" pos=".1 0 0"/>
  <site name="hub" pos="0 .1 0" euler="0 40 0"/>
  <body pos=".2 0 0"><joint axis="0 1 0"/><geom size=".1" pos=".1 0 0"/><site name="left" pos=".2 0 0" euler="30 0 9"/>
  </body>
  <body pos="0 .2 0"><joint axis="1 0 0"/><geom size=".1"/><site name="right" pos="0 .1 .1" euler="0 5 60"/></body>
</body>
<body pos="1 0 1"><joint name="free" type="free"/><geom size=".1"/><site name="loose" pos="0 0 .1"/></body>"""
DRIVES = """<position site="left" refsite="post" gear="1 .5 0 0 0 .3" kp="5" kv=".5"/>
<position site="left" refsite="right" gear="0 1 1 0 0 0" kp="5" kv=".5"/>
<position site="loose" refsite="hub" gear="0 0 0 .1 0 .05" kp="2"/>
<intvelocity site="right" refsite="hub" gear="0 0 0 0 .002 0" kp="900" actrange="-1 1"/>
<position joint="ball" gear=".1 .05 0" kp="20" kv="1"/>
<position joint="ball" gear="0 .1 0" kp="20" timeconst=".01"/>
<intvelocity jointinparent="ball" gear="0 0 .001" kp="900" actrange="-1 1"/>
<motor jointinparent="free" gear="1 2 3 .1 .2 .3"/>
<position cranksite="left" slidersite="hub" cranklength=".5" gear="2" kp="3" kv=".1"/>
<position cranksite="loose" slidersite="right" cranklength=".3" kp="3"/>"""


@pytest.mark.parametrize("integrator", sweep(["RK4", "implicitfast", "Euler"], quick=["RK4", "implicitfast"]))
def test_transmissions_step_like_mujoco(integrator):
    sensors = "".join(f'<actuatorpos actuator="a{index}"/>' for index in range(10)) * (integrator != "RK4")
    drives = "".join(line.replace(" ", f' name="a{index}" ', 1) for index, line in enumerate(DRIVES.splitlines()))
    rest = f'<option integrator="{integrator}"/><default><geom contype="0"/></default>'
    source = load(LINKAGE, f"{rest}<actuator>{drives}</actuator><sensor>{sensors}</sensor>")
    assert_steps_like_mujoco(source, substeps=10, episode=5, noise=0.7)


@pytest.mark.parametrize("cone", sweep(["pyramidal", "elliptic"], quick=["pyramidal"]))
def test_adhesion_steps_like_mujoco(cone):
    """With the world and between bodies, in gaps and out, on a welded body, and on one that touches nothing."""
    bodies = """<body name="pad" pos="0 0 .1"><freejoint/><site name="s"/>
      <geom name="rod" type="capsule" size=".08 .1" euler="0 90 0" margin=".01" gap=".05"/>
      <body name="toe" pos="0 .15 0"><geom size=".06" gap=".03" condim="1" priority="1"/></body></body>
    <body name="ball" pos="0 .05 .28"><freejoint/><geom size=".1" gap=".02"/></body>
    <body name="ghost" pos="0 -.2 .1"><joint type="slide" axis="0 1 0"/>
      <geom name="named" size=".05" contype="0" conaffinity="0"/><body name="bare"/></body>"""
    pulls = "".join(
        f'<adhesion body="{body}" gain="{gain}" ctrlrange="0 1"/>'
        for body, gain in (("pad", 50), ("toe", 20), ("ball", 30), ("bare", 9), ("world", 15))
    )
    flag = '<flag override="enable"/>' * (cone == "elliptic")
    rest = f'<option cone="{cone}" o_margin=".005">{flag}</option>'
    rest += '<contact><pair geom1="rod" geom2="named" gap=".1"/></contact>'
    source = load(bodies, f'{rest}<actuator>{pulls}</actuator><sensor><force site="s"/></sensor>')
    assert np.mean(assert_steps_like_mujoco(source, substeps=5, episode=10, noise=0.05) > 0) > 0.3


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
