"""Sensors against MuJoCo's, in float64."""

import pytest
from feature_models import rangefinders, sensing_robot
from mujoco_oracle import assert_steps_like_mujoco, load

from warpenvs.physics import Simulation, UnsupportedModel


@pytest.mark.usefixtures("optimised_in_the_slow_tier")
def test_joint_frame_imu_touch_force_and_subtree_sensors():
    assert assert_steps_like_mujoco(sensing_robot(), episode=25, substeps=10).any()


@pytest.mark.usefixtures("optimised_in_the_slow_tier")
def test_rangefinders_see_every_kind_of_geom():
    assert_steps_like_mujoco(rangefinders(), episode=2, median=1e-6, noise=0.3)


def test_a_sensor_that_is_not_implemented_is_refused_when_it_is_read():
    sim = Simulation(load("<body><joint/><geom size='1'/></body>", '<sensor><clock name="c"/></sensor>'), 1, "cpu")
    with pytest.raises(UnsupportedModel, match='sensor "c" is of type clock'):
        _ = sim.sensordata
