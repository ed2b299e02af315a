"""`Simulation` as users call it, in float32."""

import numpy as np
import pytest
import torch
import warp as wp
from mujoco_oracle import gymnasium_model, load, mujoco_step, scaled_errors, visited_states
from tiers import sweep

from warpenvs.physics import Simulation
from warpenvs.physics.collision import MAX_CONTACTS


@pytest.fixture(scope="module")
def ant():
    return gymnasium_model("ant")


def stepped(model, qpos, qvel, ctrl, substeps=5):
    sim = Simulation(model, len(qpos), "cpu")
    sim.set_state(qpos, qvel)
    sim.step(ctrl, substeps)
    return sim


@pytest.mark.parametrize("name", sweep(["half_cheetah", "ant"], quick=["ant"]))
def test_a_step_matches_mujoco(name):
    model = gymnasium_model(name)
    states = visited_states(model, 1000)
    sim, want = stepped(model, *states), mujoco_step(model, states, 5)
    for got, field in ((sim.qpos, "qpos"), (sim.qvel, "qvel")):
        errors = scaled_errors(got.numpy(), want[field])
        assert np.median(errors) < 1e-5 and np.percentile(errors, 99) < 1e-3


def test_distance_from_the_origin_changes_nothing(ant):
    qpos, qvel, ctrl = visited_states(ant, 100)
    far = qpos + 1e4 * (np.arange(ant.nq) < 2)
    np.testing.assert_array_equal(*(stepped(ant, start, qvel, ctrl).qvel.numpy() for start in (qpos, far)))


def test_substeps_equal_repeated_steps(ant):
    qpos, qvel, ctrl = visited_states(ant, 40)
    at_once, one_by_one = stepped(ant, qpos, qvel, ctrl, 3), stepped(ant, qpos, qvel, ctrl, 1)
    one_by_one.step(ctrl)
    one_by_one.step(ctrl)
    np.testing.assert_array_equal(at_once.qpos.numpy(), one_by_one.qpos.numpy())


@pytest.mark.slow
def test_a_thrown_ball_follows_its_parabola():
    model = load('<body pos="0 0 10"><freejoint/><geom size=".1"/></body>', '<option integrator="RK4"/>')
    sim = stepped(model, model.qpos0[None], [[2.0, 0, 3.0, 0, 0, 0]], None, 500)
    np.testing.assert_allclose(sim.qpos.numpy()[0, :3], [2, 0, 10 + 3 - 9.81 / 2], atol=1e-4)


def test_views_are_live_and_masks_spare_the_others(ant):
    qpos, qvel, ctrl = visited_states(ant, 21)
    sim, twin, mask = stepped(ant, qpos, qvel, ctrl), stepped(ant, qpos, qvel, ctrl), np.arange(21) % 4 == 0
    view = sim.qpos
    assert isinstance(view, wp.array) and view.shape == (21, 15) and sim.qvel.shape == (21, 14)

    sim.reset(torch.tensor(mask))
    np.testing.assert_array_equal(view.numpy()[mask], np.float32([ant.qpos0] * 6))
    assert not sim.qvel.numpy()[mask].any()
    sim.set_state(wp.array(qpos, device="cpu"), torch.tensor(qvel), wp.array(mask, device="cpu"))
    sim.step(torch.tensor(ctrl, requires_grad=True), 5)
    np.testing.assert_array_equal(view.numpy()[mask], twin.qpos.numpy()[mask])
    twin.step(ctrl.tolist(), 5)
    np.testing.assert_array_equal(view.numpy()[~mask], twin.qpos.numpy()[~mask])


def test_one_simulation_can_be_set_from_anothers_views(ant):
    source, copy = stepped(ant, *visited_states(ant, 5)), Simulation(ant, 5, "cpu")
    copy.set_state(source.qpos, source.qvel)
    np.testing.assert_array_equal(copy.qvel.numpy(), source.qvel.numpy())


def test_nan_stays_in_its_env_and_a_reset_clears_it(ant):
    qpos, qvel, ctrl = visited_states(ant, 16)
    bad = np.arange(16) == 3
    clean, dirty = stepped(ant, qpos, qvel, ctrl), stepped(ant, qpos, np.where(bad[:, None], np.nan, qvel), ctrl)
    np.testing.assert_array_equal(dirty.qvel.numpy()[~bad], clean.qvel.numpy()[~bad])
    for sim in (clean, dirty):
        sim.reset(bad)
        sim.step(ctrl, 30)
    np.testing.assert_array_equal(dirty.qvel.numpy(), clean.qvel.numpy())


def test_contacts_past_the_capacity_set_that_envs_flag():
    balls = "".join(f'<geom size=".1" pos="{k % 9} {k // 9} 0"/>' for k in range(MAX_CONTACTS + 1))
    model = load(f'<body pos="0 0 .09"><freejoint/>{balls}</body>')
    lifted = model.qpos0 + np.outer([0, 1], np.eye(7)[2])
    sim = stepped(model, lifted, np.zeros((2, 6)), None, 1)
    assert sim.contact_overflow.numpy().tolist() == [True, False]


@pytest.mark.parametrize(
    "mistake, error, words",
    [
        (lambda sim: sim.step(np.zeros((3, 7))), ValueError, r"ctrl must have shape \(3, 8\)"),
        (lambda sim: sim.step(np.zeros((3, 8)), 0), ValueError, "substeps"),
        (lambda sim: sim.step(np.zeros((3, 8), complex)), TypeError, "ctrl must hold real numbers"),
        (lambda sim: sim.set_state(np.zeros((3, 15)), np.zeros((3, 15))), ValueError, "qvel must have shape"),
        (lambda sim: sim.reset(np.ones(3)), TypeError, "mask must hold bools"),
        (lambda sim: sim.reset([0, 1]), TypeError, "mask must be a NumPy, torch or Warp array"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(ant, mistake, error, words):
    sim = stepped(ant, *visited_states(ant, 3))
    before = sim.qpos.numpy().copy()
    with pytest.raises(error, match=words):
        mistake(sim)
    np.testing.assert_array_equal(sim.qpos.numpy(), before)


@pytest.mark.parametrize("friction", sweep([0, 0.001, 0.05], quick=[0.001]))
def test_a_slippery_box_slides_as_in_mujoco(friction):
    box = '<body pos="0 0 .2" euler="10 20 0"><freejoint/><geom type="box" size=".1 .1 .1"/></body>'
    model = load(box, f'<default><geom friction="{friction} 0 0"/></default>')
    start = model.qpos0[None], np.eye(6)[:1], np.zeros((1, 0))
    want = mujoco_step(model, start, 500)["qpos"]
    np.testing.assert_allclose(stepped(model, *start, 500).qpos.numpy()[:, :3], want[:, :3], atol=2e-3)


@pytest.mark.slow
def test_a_heavy_body_does_not_loosen_the_solve_for_a_light_one():
    heavy = '<body pos="5 0 1"><freejoint/><geom size="1" mass="1000" conaffinity="0"/></body>'
    model = load(
        heavy + '<body pos="0 0 .1"><freejoint/><geom type="box" size=".1 .1 .1" mass=".001" conaffinity="0"/></body>'
    )
    states = visited_states(model, 1000)
    errors = scaled_errors(stepped(model, *states, 1).qvel.numpy(), mujoco_step(model, states, 1)["qvel"])
    assert np.percentile(errors, 99) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("cone", ["pyramidal", "elliptic"])
def test_impratio_100_and_a_mass_ratio_of_1000_stay_finite_and_near_mujoco(cone):
    balls = "".join(
        f'<body pos="0 0 {z}"><freejoint/><geom size=".1" mass="{mass}"/></body>'
        for z, mass in ((0.1, 0.01), (0.3, 10))
    )
    model = load(balls, f'<option cone="{cone}" impratio="100"/>')
    states = visited_states(model, 500, episode=25, noise=0.01)
    sim = stepped(model, *states, 1)
    errors = scaled_errors(sim.qvel.numpy(), mujoco_step(model, states, 1)["qvel"])
    assert np.median(errors) < 1e-4 and np.percentile(errors, 90) < 1e-3
    sim.step(substeps=1000)
    assert np.isfinite(sim.qvel.numpy()).all() and abs(sim.qpos.numpy()).max() < 100


@pytest.mark.slow
def test_a_capsule_comes_to_rest_flat_on_a_cylinder():
    capsule = '<body pos="0 0 .14" euler="0 88 0"><freejoint/><geom type="capsule" size=".03 .1"/></body>'
    model = load('<geom type="cylinder" size=".3 .1"/>' + capsule, floor="")
    start = model.qpos0[None], np.zeros((1, 6)), np.zeros((1, 0))
    sim = stepped(model, *start, 1000)
    np.testing.assert_allclose(sim.qpos.numpy()[:, 2], mujoco_step(model, start, 1000)["qpos"][:, 2], atol=3e-4)
    assert abs(sim.qvel.numpy()[0, :3]).max() < 0.01


@pytest.mark.slow
def test_a_hopper_folded_through_itself():
    """In a plane, segments cross exactly, and leave rounding errors for a direction."""
    model, rng = gymnasium_model("hopper"), np.random.default_rng(0)
    qpos = np.hstack([np.tile([0, 3, 0], (500, 1)), rng.uniform([-2.6, -2.6, -0.7], [-1.5, -2.2, 0.7], (500, 3))])
    states = qpos, np.zeros((500, 6)), np.zeros((500, 3))
    want = mujoco_step(model, states, 1, ("qvel", "ncon"))
    errors = scaled_errors(stepped(model, *states, 1).qvel.numpy(), want["qvel"])
    assert np.count_nonzero(want["ncon"]) > 100 and np.percentile(errors, 99) < 1e-3
