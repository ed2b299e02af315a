"""Sensors against MuJoCo's, in float64."""

import numpy as np
import pytest
from mujoco_oracle import assert_steps_like_mujoco, load

from warpenvs.physics import Simulation, UnsupportedModel

ROBOT = """<site name="post" pos="1 0 1" euler="0 30 0"/>
<body name="base" pos="0 0 .2" euler="20 0 200"><freejoint/><geom name="hull" size=".1" conaffinity="0"/>
  <site name="imu" pos=".05 .02 0" euler="10 20 30"/><site name="skin" type="box" size=".2 .2 .05" pos="0 0 -.08"/>
  <body name="leg" pos=".2 0 0"><joint name="knee" axis="0 1 0" range="-30 30"/><geom size=".05" conaffinity="0"/>
    <camera name="eye" pos="0 0 .1" euler="90 0 0"/>
    <body name="cuff" pos=".1 0 0"><geom size=".02" conaffinity="0"/><site name="cuff" euler="0 0 40"/>
      <body name="foot" pos=".1 0 0"><joint name="ankle" type="ball" damping=".01"/>
        <geom size=".05" pos=".05 0 0" conaffinity="0"/><site name="sole" size=".06" pos=".05 0 0"/>
</body></body></body></body>"""
DRIVE = """<tendon><spatial name="t"><site site="imu"/><site site="sole"/></spatial></tendon>
<actuator><position name="a" joint="knee" gear="2"/><motor tendon="t"/></actuator>"""


@pytest.mark.usefixtures("optimised_in_the_slow_tier")
def test_joint_frame_imu_touch_force_and_subtree_sensors():
    targets = {
        'joint="knee"': "jointpos jointvel jointactuatorfrc",
        'joint="ankle"': "ballquat ballangvel",
        'tendon="t"': "tendonpos tendonvel tendonactuatorfrc",
        'actuator="a"': "actuatorpos actuatorvel actuatorfrc",
        'site="imu"': "gyro velocimeter accelerometer magnetometer",
        'site="sole" cutoff="3"': "gyro accelerometer touch",
        'site="skin"': "touch",
        'site="cuff"': "force torque",
        'body="leg"': "subtreecom subtreelinvel subtreeangmom",
        'body="world"': "subtreecom subtreelinvel",
        'objtype="body" objname="foot"': "framepos framequat framelinvel framelinacc frameangacc",
        'objtype="camera" objname="eye" reftype="site" refname="post"': "framepos framequat framexaxis",
        'objtype="geom" objname="hull" reftype="xbody" refname="foot"': "frameyaxis framezaxis framelinvel frameangvel",
    }
    sensors = "".join(f"<{kind} {target}/>" for target, kinds in targets.items() for kind in kinds.split())
    assert assert_steps_like_mujoco(load(ROBOT, f"{DRIVE}<sensor>{sensors}</sensor>"), episode=25, substeps=10).any()


@pytest.mark.usefixtures("optimised_in_the_slow_tier")
def test_rangefinders_see_every_kind_of_geom():
    rng = np.random.default_rng(0)
    heights = " ".join(map(str, rng.random(30)))
    assets = f'<hfield name="h" nrow="5" ncol="6" size="3 3 .3 .1" elevation="{heights}"/>'
    assets += '<mesh name="m" vertex="0 0 0 .9 0 0 0 .9 0 0 0 .9"/>'
    things = ['type="mesh" mesh="m"', 'size="1.5" rgba="1 1 1 0"']
    things += [f'type="{kind}" size=".3 .4 .5"' for kind in ("sphere", "capsule", "ellipsoid", "cylinder", "box")]
    world = '<geom type="hfield" hfield="h" pos="0 0 .01"/><geom size="4" pos="0 0 0"/>' + "".join(
        f'<geom {thing} pos="{np.cos(k)} {np.sin(k)} 1" euler="{30 * k} 20 0"/>' for k, thing in enumerate(things)
    )
    sites = "".join(
        f'<site name="s{k}" zaxis="{x} {y} {z - 0.3}"/>' for k, (x, y, z) in enumerate(rng.normal(size=(20, 3)))
    )
    sensors = "".join(f'<rangefinder site="s{k}"/>' for k in range(20))
    model = load(
        f'{world}<body pos="0 0 1"><freejoint/><geom size=".1"/>{sites}</body>',
        f'<asset>{assets}</asset><sensor>{sensors}</sensor><option gravity="0 0 0"><flag contact="disable"/></option>',
    )
    assert_steps_like_mujoco(model, episode=2, median=1e-6, noise=0.3)


def test_a_sensor_that_is_not_implemented_is_refused_when_it_is_read():
    sim = Simulation(load("<body><joint/><geom size='1'/></body>", '<sensor><clock name="c"/></sensor>'), 1, "cpu")
    with pytest.raises(UnsupportedModel, match='sensor "c" is of type clock'):
        _ = sim.sensordata
