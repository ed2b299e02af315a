"""What a `Simulation` takes and shows beside qpos and qvel, on one model that has something of everything."""

import mujoco
import numpy as np
import pytest
import torch
import warp as wp
from mujoco_oracle import converged, load, scaled_errors, visited_states

from warpenvs.physics import Simulation

COUNT = 24
BODIES = """<body name="pad" mocap="true" pos="1 0 .1"><geom type="capsule" size=".1 .2" euler="0 90 0"/></body>
<body pos="0 0 .098"><freejoint/><geom size=".1" pos=".02 0 0"/><site name="skin" size=".2"/></body>
<body pos="0 1 .1"><joint name="j" axis="0 1 0"/><geom size=".05" pos=".2 0 0" conaffinity="0"/></body>"""
REST = """<actuator><position joint="j" kp="2" timeconst=".02"/></actuator>
<sensor><touch site="skin"/><accelerometer site="skin"/></sensor>
<keyframe><key name="resting" qpos="0 0 .099 1 0 0 0 .3"/>
  <key name="on the pad" qpos="0 -1 .49 1 0 0 0 -.2" qvel="0 0 0 1 0 0 2" act=".5" ctrl=".7" mpos="0 -1 .3"/>
</keyframe>"""


pytestmark = pytest.mark.usefixtures("optimised_in_the_slow_tier")


@pytest.fixture(scope="module")
def model():
    return converged(load(BODIES, REST))


def moving(model):
    """A simulation in varied states, and MuJoCo's data for each."""
    qpos, qvel, _ = visited_states(model, COUNT, episode=4, substeps=20)
    act = np.linspace(-1, 1, COUNT)[:, None]
    sim, datas = Simulation(model, COUNT, "cpu"), [mujoco.MjData(model) for _ in range(COUNT)]
    sim.set_state(qpos, qvel, act=act)
    put(datas, qpos=qpos, qvel=qvel, act=act)
    return sim, datas


def put(datas, **fields):
    for name, rows in fields.items():
        for data, row in zip(datas, rows, strict=True):
            setattr(data, name, row)


def everything(sim):
    names = ["qpos", "qvel", "act", "xpos", "xquat", "site_xpos", "geom_bounds", "sensordata"]
    arrays = {name: getattr(sim, name) for name in names} | vars(sim.contacts)
    return {name: values.numpy().copy() for name, values in arrays.items()}


def assert_shows(sim, model, datas):
    """That all of a simulation's values are those of `mj_forward`."""
    got = everything(sim)
    for env, data in enumerate(datas):
        mujoco.mj_forward(model, data)
        assert got["count"][env] == data.ncon and (got["geom"][env, data.ncon :] == -1).all()
        for index, contact in enumerate(data.contact):
            (row,) = np.flatnonzero((np.sort(got["geom"][env]) == sorted(contact.geom)).all(1))
            mujoco.mj_contactForce(model, data, index, force := np.zeros(6))
            sign, axes = 1 if got["geom"][env, row, 0] == contact.geom[0] else -1, contact.frame.reshape(3, 3)
            for name, want in {"pos": contact.pos, "dist": contact.dist, "normal": sign * axes[0]}.items():
                np.testing.assert_allclose(got[name][env, row], want, atol=1e-4, err_msg=name)
            np.testing.assert_allclose(got["force"][env, row], sign * force[:3] @ axes, atol=0.02, rtol=1e-3)
        reach = model.geom_size[1:, :1] + model.geom_size[1:, 1:2] * abs(data.geom_xmat[1:, 2::3])
        corners = np.stack([data.geom_xpos[1:] - reach, data.geom_xpos[1:] + reach], 1)
        np.testing.assert_allclose(got["geom_bounds"][env, 1:], corners, atol=1e-5)
    for name in ("qpos", "qvel", "act", "xpos", "xquat", "site_xpos", "sensordata"):
        errors = scaled_errors(got[name], [getattr(data, name) for data in datas])
        assert errors.max() < (1e-3 if name == "sensordata" else 1e-4), name


def test_applied_forces_act_for_one_call(model):
    (sim, datas), rng = moving(model), np.random.default_rng(0)
    ctrl, qfrc, xfrc = (rng.normal(size=(COUNT, *shape)) for shape in ([1], [model.nv], [model.nbody, 6]))
    for forces in ({"qfrc_applied": qfrc, "xfrc_applied": torch.tensor(xfrc)}, {"xfrc_applied": wp.array(xfrc)}, {}):
        sim.step(ctrl, 3, **forces)
        put(datas, ctrl=ctrl, qfrc_applied=qfrc * ("qfrc_applied" in forces), xfrc_applied=xfrc * bool(forces))
        for data in datas:
            mujoco.mj_step(model, data, 3)
        assert_shows(sim, model, datas)


def test_a_mocap_body_pushes_from_where_it_is_put(model):
    (sim, datas), mask = moving(model), np.arange(COUNT) % 3 > 0
    pos = sim.qpos.numpy()[:, None, :3] + [0, 0.15, 0.1]
    quat = np.tile([2.0, 0, 0, 0.4], (COUNT, 1, 1))
    sim.set_mocap(pos, mask=mask)
    sim.set_mocap(quat=quat)
    sim.step(substeps=3)
    put(datas, mocap_pos=np.where(mask[:, None, None], pos, model.body_pos[1]), mocap_quat=quat)
    for data in datas:
        mujoco.mj_step(model, data, 3)
    assert_shows(sim, model, datas)
    assert ((sim.contacts.geom.numpy() == 1).any((1, 2)) == mask).mean() > 0.8


@pytest.mark.parametrize("keyframe, index", [(None, -1), (0, 0), ("on the pad", 1)])
def test_a_masked_reset_shows_the_new_state_and_spares_the_others(model, keyframe, index):
    sim, fresh, mask = moving(model)[0], Simulation(model, COUNT, "cpu"), np.arange(COUNT) % 3 == 0
    sim.set_mocap(np.tile([0.0, 0.15, 0.2], (COUNT, 1, 1)))
    sim.step(np.ones((COUNT, 1)), 5, qfrc_applied=np.ones((COUNT, model.nv)))
    before = everything(sim)
    sim.reset(mask, keyframe=keyframe)
    fresh.reset(keyframe=keyframe)
    datas, after, new = [mujoco.MjData(model) for _ in range(COUNT)], everything(sim), everything(fresh)
    for data in datas:
        mujoco.mj_resetDataKeyframe(model, data, index)
    assert_shows(fresh, model, datas)
    for name, values in after.items():
        np.testing.assert_array_equal(values[mask], new[name][mask], err_msg=name)
        np.testing.assert_array_equal(values[~mask], before[name][~mask], err_msg=name)


@pytest.mark.parametrize(
    "mistake, words",
    [
        (lambda sim: sim.reset(keyframe="home"), "no keyframe 'home'.*resting"),
        (lambda sim: sim.reset(keyframe=2), "no keyframe 2"),
        (lambda sim: sim.set_mocap(np.zeros((2, 3))), r"pos must have shape \(2, 1, 3\)"),
        (lambda sim: sim.step(xfrc_applied=np.zeros((2, 6))), r"xfrc_applied must have shape \(2, 4, 6\)"),
        (lambda sim: sim.set_state(sim.qpos, sim.qvel, act=np.zeros(2)), "act must have shape"),
    ],
)
def test_a_mistake_is_named(model, mistake, words):
    with pytest.raises(ValueError, match=words):
        mistake(Simulation(model, 2, "cpu"))
