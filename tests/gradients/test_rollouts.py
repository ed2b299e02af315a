"""`rollout`, against `mujoco.rollout` and differences."""

import copy

import mujoco
import mujoco.rollout
import numpy as np
import pytest
import torch
from differences import central, relative_errors
from host_reads import no_host_reads
from mujoco_oracle import converged, load, visited_states

from warpenvs.physics import Simulation, UnsupportedModel, rollout

pytestmark = pytest.mark.usefixtures("without_the_optimiser")

LEG = """<body pos="0 0 .12"><joint type="slide" axis="1 0 0" damping=".1"/><joint type="slide" damping=".2"/>
  <geom name="hip" size=".1" conaffinity="0" friction="1.2"/><site name="imu"/>
  <body><joint name="knee" axis="0 1 0" range="-20 20" damping=".05" armature=".01"/>
    <geom size=".05" pos=".2 0 -.05" conaffinity="0" friction=".6"/></body></body>"""
REST = """<actuator><position joint="knee" kp="3" kv=".1" timeconst=".02"/></actuator>
<sensor><accelerometer site="imu"/><jointpos joint="knee"/></sensor>"""


@pytest.fixture(scope="module")
def model():
    return load(LEG, REST)


@pytest.fixture
def given(model):
    """qpos, qvel, and the controls of 6 steps."""
    qpos, qvel, _ = visited_states(model, 20, episode=10, substeps=10, noise=0.02)
    return qpos, qvel, np.random.default_rng(0).uniform(-1, 1, (20, 6, 1))


def tensors(*arrays, dtype=torch.float64):
    return [torch.tensor(x, dtype=dtype, requires_grad=True) for x in arrays]


def test_states_and_sensors_are_those_of_mujoco_rollout(model, given):
    qpos, qvel, ctrl = given
    act = np.full((20, 1), 0.1)
    exact = converged(model)
    states, sensors = mujoco.rollout.rollout(exact, mujoco.MjData(exact), np.c_[np.zeros(20), qpos, qvel, act], ctrl)
    result = rollout(model, *given, act=act, sensors=True)
    np.testing.assert_allclose(np.concatenate([*result], 2), states[..., 1:], atol=1e-8)
    np.testing.assert_allclose(result.sensordata, sensors, atol=1e-6)
    assert not result.contact_overflow.any()

    held = rollout(model, qpos, qvel, ctrl[:, :2], sensors=True, substeps=3)
    repeated = rollout(model, qpos, qvel, ctrl[:, :2].repeat(3, 1), sensors=True)
    np.testing.assert_allclose(held.qvel, repeated.qvel[:, 2::3], atol=1e-8)
    np.testing.assert_allclose(held.sensordata, repeated.sensordata[:, ::3], atol=1e-6)

    shared = rollout(model, qpos[0], qvel[:1].tolist(), ctrl, act=[0.1], sensors=True)
    np.testing.assert_array_equal(shared.qpos[0], result.qpos[0])
    assert rollout(model, qpos[0], qvel[0], ctrl[0], sensors=True).qpos.shape == (1, 6, 3)


NOMINAL = {"mass": "body_mass", "damping": "dof_damping", "armature": "dof_armature"}


def some_parameters(model):
    return {name: getattr(model, field) for name, field in NOMINAL.items()} | {"friction": model.geom_friction[:, 0]}


def test_gradcheck(model, given):
    names = list(some_parameters(model))

    def function(qpos, qvel, ctrl, act, *values):
        return tuple(
            rollout(model, qpos, qvel, ctrl, act=act, parameters=dict(zip(names, values, strict=True)), substeps=2)
        )

    qpos, qvel, ctrl = (x[5:8] for x in given)
    inputs = tensors(qpos, qvel[0], ctrl[:, :3], [0.1], *some_parameters(model).values())
    assert torch.autograd.gradcheck(function, inputs, eps=1e-7, atol=1e-5, rtol=1e-4)


def test_gradients_by_parameters_are_mujocos(model, given):
    """With the constants that `mj_setConst` derives from them. Two of the frictions tie with the floor's, or lose."""
    model = copy.copy(model)
    nominal = some_parameters(model)
    weights = np.random.default_rng(1).normal(size=(20, 6, model.nv))

    def total(rows):
        values = dict(zip(nominal, np.split(rows[0], np.cumsum([len(x) for x in nominal.values()])[:-1]), strict=True))
        changed = converged(model)
        changed.body_inertia[1:] *= (values["mass"][1:] / model.body_mass[1:])[:, None]
        changed.body_mass[1:], changed.geom_friction[:, 0] = values["mass"][1:], values["friction"]
        changed.dof_damping, changed.dof_armature = values["damping"], values["armature"]
        mujoco.mj_setConst(changed, data := mujoco.MjData(changed))
        start = np.c_[np.zeros(20), *given[:2], np.zeros(20)]
        states, _ = mujoco.rollout.rollout(changed, data, start, given[2].repeat(2, 1))
        return np.array([(states[:, 1::2, 1 + model.nq : -1] * weights).sum()])

    for frictions in ([1.0, 1.2, 0.6], [1.0, 1.0, 1.0]):
        values = nominal | {"friction": np.array(frictions)}
        inputs = dict(zip(values, tensors(*values.values()), strict=True))
        (rollout(model, *given, parameters=inputs, substeps=2).qvel * torch.tensor(weights)).sum().backward()
        got = np.concatenate([x.grad for x in inputs.values()])
        np.testing.assert_allclose(got, central(total, np.concatenate([*values.values()])[None], 1e-7)[0], 1e-4, 1e-5)


@pytest.mark.slow
def test_gradients_by_every_other_parameter_are_those_of_differences(model, given):
    known = {"inertia": np.ones(3), "size": np.ones(3), "gain": [3.0], "kp": [3.0], "kd": [0.1], "qpos0": np.zeros(3)}
    known |= {"gravity": model.opt.gravity, "frictionloss": np.full(3, 0.05), "com": model.body_ipos}
    known |= {name: getattr(model, name) for name in ("body_pos", "body_quat", "geom_pos", "geom_size")}
    known |= {"site_pos": model.site_pos}

    def function(*values):
        parameters = dict(zip(known, values, strict=True))
        result = rollout(model, given[0][5:8], given[1][5:8], given[2][5:8, :2], parameters=parameters, sensors=True)
        return result.qvel, result.sensordata

    assert torch.autograd.gradcheck(function, tensors(*known.values()), eps=1e-7, atol=1e-4, rtol=1e-4)


def gradients_in_float32(model, qpos, qvel, ctrl, rows=slice(None), **options):
    inputs = tensors(qpos, qvel, ctrl, dtype=torch.float32)
    with no_host_reads():
        result = rollout(model, *inputs, **options)
        (result.qvel[rows].square().sum() + result.qpos[rows, :, 1:].sum()).backward()
    assert result.qpos.dtype == torch.float32
    return np.concatenate([x.grad.reshape(len(x), -1) for x in inputs], 1)


def test_a_gradient_depends_on_no_neighbour_and_no_distance(model, given):
    together = gradients_in_float32(model, *given)
    np.testing.assert_array_equal(gradients_in_float32(model, *(x[7:8] for x in given), threads=1), together[7:8])

    qpos, qvel, ctrl = (x.copy() for x in given)
    qvel[::2] = np.nan
    qpos[:, 0] += 1e4
    beside_nan = gradients_in_float32(model, qpos, qvel, ctrl, rows=slice(1, None, 2))
    np.testing.assert_array_equal(beside_nan[1::2], together[1::2])
    assert not beside_nan[::2].any()  # the loss has left them out


def test_a_loss_that_cancels_its_own_gradient_leaves_none_for_earlier_steps():
    coasting = load('<body pos="0 0 1"><joint type="slide" axis="1 0 0"/><geom size=".1"/></body>')
    (qvel,) = tensors([2.0])
    speeds = rollout(coasting, [0.0], qvel, np.zeros((3, 0))).qvel
    (speeds[0, 2] - speeds[0, 1]).backward()
    assert qvel.grad.item() == 0


@pytest.mark.slow
def test_steps_that_are_too_long_for_a_tape_solve_again(model, given):
    qpos, qvel, ctrl = given
    long = gradients_in_float32(model, qpos, qvel, ctrl[:, :1], substeps=1100)
    inputs = tensors(qpos, qvel, ctrl[:, :1], dtype=torch.float32)
    short = rollout(model, *inputs[:2], inputs[2].expand(-1, 1100, -1))
    (short.qvel[:, -1].square().sum() + short.qpos[:, -1, 1:].sum()).backward()
    assert np.median(relative_errors(long, np.concatenate([x.grad.reshape(20, -1) for x in inputs], 1))) < 1e-3


def test_jacobians_are_those_of_mjd_transition_fd():
    bodies = '<body pos="0 0 .1"><freejoint/><geom size=".1" pos=".03 0 0"/></body>'
    bodies += '<body pos="0 0 1"><joint name="ball" type="ball"/><geom size=".1" pos=".1 0 0" conaffinity="0"/></body>'
    model = load(bodies, '<actuator><general joint="ball" gear="1 2 3" dyntype="filter" dynprm=".1"/></actuator>')
    qpos, qvel, ctrl = visited_states(model, 40, episode=20, substeps=10, noise=0.02)
    sim = Simulation(model, 40, "cpu")
    sim.set_state(qpos, qvel, act=ctrl / 2)
    before = sim.qpos.numpy().copy()
    got = np.concatenate([x.numpy() for x in sim.jacobians(ctrl)], 2)
    np.testing.assert_array_equal(sim.qpos.numpy(), before)

    exact = converged(model)
    data, want = mujoco.MjData(exact), []
    for state in zip(before, sim.qvel.numpy(), sim.act.numpy(), ctrl, strict=True):
        data.qpos, data.qvel, data.act, data.ctrl = state
        mujoco.mj_normalizeQuat(exact, data.qpos)
        mujoco.mjd_transitionFD(exact, data, 1e-7, True, a := np.zeros((19, 19)), b := np.zeros((19, 1)), None, None)
        want.append(np.c_[a, b])
    assert np.quantile(relative_errors(got.reshape(40, -1), np.reshape(want, (40, -1))), 0.9) < 2e-5


@pytest.mark.slow
def test_jacobians_of_several_timesteps_are_the_product_of_single_ones(model, given):
    qpos, qvel, ctrl = given
    sim = Simulation(model, 20, "cpu")
    sim.set_state(qpos, qvel)
    got = np.concatenate([x.numpy() for x in sim.jacobians(ctrl[:, 0], substeps=3)], 2)
    want = np.tile(np.eye(7, 8), (20, 1, 1))
    for _ in range(3):
        by_state, by_ctrl = (x.numpy() for x in sim.jacobians(ctrl[:, 0]))
        want = by_state @ want
        want[..., 7:] += by_ctrl
        sim.step(ctrl[:, 0])
    assert np.quantile(relative_errors(got.reshape(20, -1), want.reshape(20, -1)), 0.9) < 2e-4


def test_noslip_is_refused_only_when_gradients_are_asked_for(given):
    model = load(LEG, REST + '<option noslip_iterations="3"/>')
    with pytest.raises(UnsupportedModel, match="gradients through option noslip_iterations = 3"):
        rollout(model, *tensors(*given))
    with torch.no_grad():
        assert rollout(model, *tensors(*given)).qpos.isfinite().all()
    with pytest.raises(UnsupportedModel, match="noslip_iterations"):
        Simulation(model, 1, "cpu").jacobians()


def test_a_second_derivative_is_refused(model, given):
    inputs = tensors(*given, dtype=torch.float32)
    with pytest.raises(RuntimeError, match="create_graph"):
        torch.autograd.grad(rollout(model, *inputs).qpos.sum(), inputs, create_graph=True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model": "leg.xml"}, "expected a mujoco.MjModel"),
        ({"qpos": np.zeros((20, 4))}, r"qpos must have shape \(20, 3\)"),
        ({"qvel": np.zeros((19, 3))}, "one positive number of rollouts.*'qvel': 19"),
        ({"ctrl": np.zeros(6)}, r"ctrl must have the shape \(N, T, 1\) or \(T, 1\)"),
        ({"ctrl": np.zeros((20, 0, 1))}, "ctrl's number of steps"),
        ({"ctrl": np.zeros((20, 6, 1), bool)}, "ctrl must hold real numbers"),
        ({"ctrl": np.broadcast_to(0.0, (20, 2**30, 1))}, "20 envs need at least"),
        ({"parameters": {"masses": 1}}, "masses.*mass"),
        ({"parameters": {"mass": [0, 1, -1]}}, "mass would be -1"),
        ({"parameters": {"mass": np.ones(2)}}, r"mass must have shape \(3,\)"),
        ({"parameters": {"com": np.ones((3, 3))}}, "com can change only for bodies that move"),
        ({"parameters": ["mass"]}, "parameters must be a dict"),
        ({"substeps": 0}, "substeps"),
        ({"device": "tpu"}, "device 'tpu' is not available"),
    ],
)
def test_mistakes_are_named(model, given, change, words):
    arguments = dict(zip(("model", "qpos", "qvel", "ctrl"), (model, *given), strict=True))
    with pytest.raises((ValueError, TypeError, MemoryError), match=words):
        rollout(**arguments | change)
