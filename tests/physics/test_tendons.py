"""Tendons that wrap, and the muscles that pull them, against MuJoCo and closed forms."""

import copy
import itertools

import mujoco
import numpy as np
import pytest
import warp as wp
from feature_models import GHOSTS, finger
from kernels import run
from mujoco_oracle import assert_steps_like_mujoco, load, scaled_errors

from warpenvs.compiler import FLOAT64, array, zeros
from warpenvs.compiler.runtime.device import quiet
from warpenvs.physics import Simulation, UnsupportedModel
from warpenvs.physics.derived.data import Derived
from warpenvs.physics.importer import import_model
from warpenvs.physics.parameters import inverse_weights, nominal_parameters, with_parameters
from warpenvs.physics.simulation import build_kernel
from warpenvs.physics.smooth import tendons
from warpenvs.physics.smooth.wrapping import Obstacle, wrapped

pytestmark = pytest.mark.usefixtures("without_the_optimiser")


def forward_results(source, fields, **states):
    data, rows = mujoco.MjData(source), []
    for values in zip(*states.values(), strict=True):
        for name, value in zip(states, values, strict=True):
            setattr(data, name, value)
        mujoco.mj_forward(source, data)
        rows.append([getattr(data, field).copy() for field in fields])
    return dict(zip(fields, map(np.array, zip(*rows, strict=True)), strict=True))


def test_every_kind_of_wrap_in_random_poses():
    """The ends, the geoms and a side site each fly on a body of their own."""
    bodies = """<body><freejoint/><geom size=".1"/><site name="start" pos=".1 0 0"/></body>
    <body><freejoint/><geom size=".1"/><body pos="0 .1 0" euler="10 20 30"><site name="end" pos="0 0 .1"/></body></body>
    <body><freejoint/><geom size=".1"/><site name="flying"/></body>
    <body><freejoint/><geom name="sphere" size=".5" pos="0 .1 0"/>
      <body euler="40 0 10"><geom name="cylinder" type="cylinder" size=".4 .1" euler="0 20 0"/></body>
      <site name="outside" pos=".3 .9 .2"/><site name="inside" pos=".1 0 .1"/></body>"""
    sides = ["", *(f'sidesite="{site}"' for site in ("outside", "inside", "flying"))]
    paths = "".join(
        f'<spatial><site site="start"/><geom geom="{geom}" {side}/><site site="end"/></spatial>'
        for geom, side in itertools.product(("sphere", "cylinder"), sides)
    )
    source = load(bodies, f"{GHOSTS}<tendon>{paths}</tendon>")
    model, rng = import_model(source), np.random.default_rng(0)
    qpos = rng.normal(size=(3000, source.nq)) * 0.5
    qvel = rng.normal(size=(3000, source.nv))

    def program(qpos, qvel):
        data = Derived(model, qpos, qvel, zeros(0), None)
        return {"ten_length": data.ten_length, "ten_velocity": data.ten_velocity}

    want = forward_results(source, ["ten_length", "ten_velocity", "ten_wrapnum"], qpos=qpos, qvel=qvel)
    wraps = (want["ten_wrapnum"] > 2).mean(0)
    assert (wraps > 0.03).all() and (wraps < 0.9).all()
    exact = run(program, qpos, qvel, real=FLOAT64)
    single = run(program, qpos.astype(np.float32), qvel.astype(np.float32))
    for field in exact:
        np.testing.assert_allclose(single[field], exact[field], atol=2e-3)
        assert np.quantile(abs(single[field] - exact[field]), 0.99) < 1e-5
        # MuJoCo solves an inside wrap to 1e-6 rad, and takes a guess for one within 1e-3 rad of grazing.
        errors = abs(exact[field] - want[field])
        assert errors[:, [0, 1, 4, 5]].max() < 1e-9
        assert (np.quantile(errors, 0.995, axis=0) < 1e-5).all()


def test_a_wrap_has_its_closed_form_length_while_it_lifts_off():
    """In float32, where an arc of almost nothing must not be taken for a whole turn."""
    heights = np.r_[1 + np.arange(-200, 200) * 6e-8, np.linspace(-3, 3, 400)].astype(np.float32)

    def program(height):
        ends = [array([x, height[0], z]) for x, z in ((-2.0, 0.0), (2.0, 3.0))]
        above = Obstacle(False, 1.0, array([0.0, 2.0, 0.0]), np.False_)
        within = Obstacle(False, 1.0, zeros(3), np.True_)
        return {"lengths": array([wrapped(*ends, obstacle).length for obstacle in (above, within)])}

    y = heights.astype(float)
    arc = np.pi / 2 - np.arctan2(y, 2) - np.arccos(1 / np.hypot(2, y))
    over = np.where(y < 1, 2 * (np.sqrt(3 + y**2) + arc), 4)
    through = 2 * np.hypot(2, np.maximum(abs(y) - 1, 0))
    np.testing.assert_allclose(run(program, heights[:, None])["lengths"], np.hypot([over, through], 3).T, rtol=1e-6)


def test_wraps_in_line_with_the_centre_take_mujocos_side():
    bodies = """<site name="start" pos="2 0 0"/><site name="up" pos="0 0 3"/><site name="back" pos="0 -3 0"/>
    <site name="centre"/><site name="far" pos="-2 3 0"/>
    <geom name="sphere" size="1"/><geom name="cylinder" type="cylinder" size="1 1"/>
    <body pos="-2 0 0"><freejoint/><geom size=".1"/><site name="end"/></body>"""
    sides = ["", *(f'sidesite="{site}"' for site in ("up", "back", "centre"))]
    paths = "".join(
        f'<spatial><site site="{start}"/><geom geom="{geom}" {side}/><site site="end"/></spatial>'
        for start, geom, side in itertools.product(("start", "centre", "far"), ("sphere", "cylinder"), sides)
    )
    source = load(bodies, f"{GHOSTS}<tendon>{paths}</tendon>")
    model = import_model(source)
    qpos, qvel = np.tile(source.qpos0, (3, 1)), np.eye(6)[:3]

    def program(qpos, qvel):
        data = Derived(model, qpos, qvel, zeros(0), None)
        return {"ten_length": data.ten_length, "ten_velocity": data.ten_velocity}

    got = run(program, qpos, qvel, real=FLOAT64)
    for field, want in forward_results(source, list(got), qpos=qpos, qvel=qvel).items():
        np.testing.assert_allclose(got[field], want, atol=1e-5)


@pytest.mark.parametrize("integrator", ["Euler", "RK4", "implicitfast"])
def test_a_muscled_finger_steps_like_mujoco(integrator, monkeypatch):
    if integrator == "implicitfast":  # with its straight stretches in a loop too
        monkeypatch.setattr(tendons, "_MOST_UNROLLED", 0)
    rows = assert_steps_like_mujoco(finger(integrator), substeps=10, episode=10, noise=0.6, median=1e-7)
    assert len(set(rows)) > 1


def test_muscles_over_the_whole_of_their_curves():
    source = finger()
    model, rng = import_model(source), np.random.default_rng(0)
    states = {
        "qpos": rng.uniform(-1, 1, (1000, source.nq)),
        "qvel": rng.normal(size=(1000, source.nv)) * rng.uniform(0, 5, (1000, 1)),
        "ctrl": rng.uniform(-0.3, 1.3, (1000, source.nu)),
        "act": rng.uniform(-0.3, 1.3, (1000, source.na)),
    }

    def program(qpos, qvel, ctrl, act):
        driven = Derived(model, qpos, qvel, ctrl, None, act).actuation
        return {"actuator_force": driven.forces, "act_dot": driven.act_rate}

    got = run(program, *states.values(), real=FLOAT64)
    for field, want in forward_results(source, list(got), **states).items():
        assert np.quantile(scaled_errors(got[field], want), 0.99) < 1e-7


def test_randomised_sizes_move_wraps_and_gains_scale_peak_forces():
    source = finger()
    model, rng = import_model(source), np.random.default_rng(0)
    size = np.where(source.body_treeid < 0, 1.0, rng.uniform(0.8, 1.2, source.nbody))
    qpos, act = rng.uniform(-0.5, 0.5, (50, source.nq)), rng.uniform(0, 1, (50, source.na))
    gain = nominal_parameters(model)["gain"] * [2, 1, 3, 1, 1]

    def program(qpos, act, size, gain):
        changed = with_parameters(model, {"size": size, "gain": gain})
        data = Derived(changed, qpos, zeros(model.nv), zeros(model.nu), None, act)
        return {"actuator_force": data.actuation.forces, "flexor_weight": inverse_weights(changed)[-1]}

    got = run(program, qpos, act, np.tile(size, (50, 1)), np.tile(gain, (50, 1)), real=FLOAT64)
    changed = copy.copy(source)
    changed.body_pos *= size[source.body_parentid, None]
    changed.body_ipos *= size[:, None]
    changed.body_mass *= size**3
    changed.body_inertia *= size[:, None] ** 5
    changed.site_pos *= size[source.site_bodyid, None]
    changed.geom_pos *= size[source.geom_bodyid, None]
    changed.geom_size *= size[source.geom_bodyid, None]
    changed.actuator_gainprm[:3, 2] = changed.actuator_biasprm[:3, 2] = gain[:3]
    mujoco.mj_setConst(changed, mujoco.MjData(changed))
    want = forward_results(changed, ["actuator_force"], qpos=qpos, act=act)
    assert gain[0] == pytest.approx(2 * 30 / source.actuator_acc0[0])
    np.testing.assert_allclose(got["actuator_force"], want["actuator_force"], atol=1e-7)
    np.testing.assert_allclose(got["flexor_weight"], changed.tendon_invweight0[-1], rtol=1e-5)


@pytest.mark.slow
def test_a_finger_has_the_same_bits_alone_and_beside_others():
    """An inside wrap iterates, and its neighbours may need more trips or have diverged."""
    source, rng = finger(), np.random.default_rng(0)
    qpos, ctrl = rng.uniform(-1, 1, (20, source.nq)), rng.uniform(0, 1, (20, source.nu))
    qpos[3] = np.nan

    def stepped(rows):
        sim = Simulation(source, len(rows), "cpu")
        sim.set_state(qpos[rows], np.zeros((len(rows), source.nv)))
        sim.step(ctrl[rows], 50)
        return np.hstack([sim.qpos.numpy(), sim.act.numpy()])

    crowd = stepped(range(20))
    assert np.isfinite(np.delete(crowd, 3, axis=0)).all()
    np.testing.assert_array_equal(np.vstack([stepped([row]) for row in range(20)]), crowd)


@pytest.mark.slow
def test_a_finger_compiles_for_sm_90(tmp_path):
    module = build_kernel(import_model(finger("implicitfast"))).warp_kernel.module
    with quiet():
        wp.compile_aot_module(module, arch=90, module_dir=tmp_path, use_ptx=False)
    (cubin,) = tmp_path.glob("*.cubin")
    assert cubin.read_bytes().startswith(b"\x7fELF")


@pytest.mark.slow
def test_more_wraps_and_muscles_add_no_square_roots_to_the_kernel():
    few, many = (build_kernel(import_model(finger(copies=copies))).source for copies in (33, 40))
    assert few.count("sqrt") == many.count("sqrt")


def test_a_muscle_whose_optimal_length_is_out_of_its_range_is_refused():
    source = finger()
    source.actuator_gainprm[0, 4] = 1.1
    with pytest.raises(UnsupportedModel, match='actuator "first" is a muscle without lmin < 1 < lmax'):
        Simulation(source, 1, "cpu")


def test_a_spool_is_refused():
    source = finger()
    source.wrap_type[1] = mujoco.mjtWrap.mjWRAP_SPOOL
    with pytest.raises(UnsupportedModel, match='tendon "extensor0" has wrap_type = mjWRAP_SPOOL'):
        Simulation(source, 1, "cpu")
