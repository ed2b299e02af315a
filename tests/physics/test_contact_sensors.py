"""Contact and limit sensors against MuJoCo's."""

import itertools

import mujoco
import numpy as np
import pytest
from mujoco_oracle import assert_steps_like_mujoco, load, mujoco_results, mujoco_step, visited_states

from warpenvs.physics import Simulation
from warpenvs.physics.derived.queries import _sensors, reading_kernel
from warpenvs.physics.importer import import_model

# Geoms of each order by type and by id, one with a gap, and one that cannot move and has a later id than the rest.
CRAWLER = """<site name="patch" type="box" size=".15 .3 .1" euler="0 0 30"/>
<body name="trunk" pos="0 0 .06"><freejoint/><geom name="spine" type="capsule" size=".05 .15" euler="0 90 0"/>
  <site name="egg" type="ellipsoid" size=".2 .1 .15" pos=".1 0 0"/><site name="can" type="cylinder" size=".12 .1"/>
  <site name="pill" type="capsule" size=".1 .1" euler="0 90 0" pos="-.1 0 0"/><site name="bubble" size=".18"/>
  <body name="leg" pos=".2 0 0"><joint name="knee" axis="0 1 0" range="-3 3" margin=".01"/>
    <geom name="toe" size=".05" pos=".05 0 0" margin=".01" gap=".03"/><geom size=".04" pos=".05 .1 0"/>
    <body name="tail" pos="0 .1 .1"><joint name="wrist" type="ball" range="0 10"/>
      <geom size=".03" pos="0 0 .1" contype="0" conaffinity="0"/><site name="tip" pos="0 0 .1"/>
</body></body></body>
<body name="ball" pos="0 .12 .08"><freejoint/><geom name="ball" size=".08" condim="6"/></body>
<body name="rail" pos="0 0 1"><joint name="tight" type="slide" range="-.02 .02" margin=".03"/>
  <geom size=".03" contype="0" conaffinity="0"/></body>
<body name="post" mocap="true" pos="0 .24 .1"><geom name="post" size=".08"/></body>"""
TENDONS = """<tendon><spatial name="cord" range=".27 .3"><site site="bubble"/><site site="tip"/></spatial>
<fixed name="loose" range="-9 9"><joint joint="knee" coef="1"/></fixed></tendon>"""
MATCHES = [
    "",
    'geom1="toe" geom2="floor"',
    'geom1="floor" geom2="toe"',
    'geom1="spine" geom2="ball"',
    'geom2="ball"',
    'body1="post" body2="ball"',
    'body1="leg"',
    'subtree1="trunk" body2="world"',
    'subtree1="world" subtree2="leg"',
    'site="patch"',
    'site="egg" geom2="floor"',
    'site="can" subtree2="trunk"',
    'site="pill"',
    'site="bubble" body2="ball"',
    'body1="rail"',
]
WITHOUT_FORCES = "found dist pos normal tangent linvel angvel"
EVERYTHING = "found force torque dist pos normal tangent linvel angvel"
LIMITED = [f'joint="{name}"' for name in ("knee", "wrist", "tight")] + ['tendon="cord"', 'tendon="loose"']


def crawler(sensors):
    return load(CRAWLER, f"{TENDONS}<sensor>{''.join(sensors)}</sensor>")


def every_sensor():
    forms = [(WITHOUT_FORCES, "none", 3), ("found dist", "mindist", 2), (EVERYTHING, "maxforce", 2)]
    forms += [("found force torque dist pos normal tangent", "netforce", 1)]
    for match, (data, reduce, num) in itertools.product(MATCHES, forms):
        yield f'<contact {match} data="{data}" reduce="{reduce}" num="{num}" cutoff=".01"/>'
    yield '<contact data="force dist" num="12"/><contact data="dist pos" reduce="netforce" num="2"/>'
    for target, quantity in itertools.product(LIMITED, ("pos", "vel", "frc")):
        yield f"<{target.partition('=')[0]}limit{quantity} {target}/>"


@pytest.mark.slow
def test_every_match_field_and_reduction_and_the_limit_sensors(without_the_optimiser):
    model = crawler(every_sensor())
    visiting = {"count": 300, "episode": 6, "noise": 0.04}
    assert_steps_like_mujoco(model, median=1e-7, **visiting)

    readings = mujoco_step(model, visited_states(model, **visiting), 2, ["sensordata"])["sensordata"]
    silent = [not part.any() for part in np.split(readings, model.sensor_adr[1:], axis=1)]
    assert sum(silent) == 4 + 3  # those of the rail and of the loose tendon


@pytest.mark.usefixtures("optimised_in_the_slow_tier")
def test_a_simulation_reads_them_in_float32():
    foot = """<body name="foot" pos="0 0 .03"><joint name="lift" type="slide" range="-.01 .02"/>
      <joint name="tilt" axis="0 1 0"/><geom type="capsule" size=".05 .2" euler="0 90 0" gap=".02"/></body>"""
    sensors = f"""<contact body1="foot" geom2="floor" data="{EVERYTHING}" reduce="mindist" num="2"/>
      <contact body2="foot" data="found force pos" reduce="netforce"/><contact geom1="floor" data="found dist" num="3"/>
      <jointlimitpos joint="lift"/><jointlimitvel joint="lift"/><jointlimitfrc joint="lift"/>"""
    model = load(foot, f'<option cone="elliptic"/><sensor>{sensors}</sensor>')
    states = visited_states(model, 100, episode=2, noise=0.06)
    sim = Simulation(model, 100, "cpu", threads=1)
    sim.set_state(*states[:2])
    want = mujoco_results(model, states, mujoco.mj_forward, ["sensordata"])["sensordata"]
    np.testing.assert_allclose(sim.sensordata.numpy(), want, rtol=1e-3, atol=1e-3)
    assert set(want[:, 0]) == {0, 1, 2} and want[:, -3:].any(axis=0).all()


def test_more_sensors_add_only_their_outputs_to_a_kernel():
    def lines(count):
        sensors = [f'<contact {match} data="found"/>' for match in MATCHES[:9] * count]
        return reading_kernel(import_model(crawler(sensors)), _sensors)[0].source.count("\n")

    assert lines(11) - lines(1) <= 3 * 90


def test_a_site_that_is_a_mesh_is_refused():
    asset = '<asset><mesh name="m" vertex="0 0 0 1 0 0 0 1 0 0 0 1"/></asset>'
    body = '<body><joint/><geom size="1"/><site name="s" type="mesh" mesh="m"/></body>'
    model = import_model(load(body, f'{asset}<sensor><contact name="c" site="s"/></sensor>'))
    assert model.sensors[0].refusal == "is on a mesh"
