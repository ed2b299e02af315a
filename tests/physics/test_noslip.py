"""The noslip pass, against MuJoCo's and against statics."""

import copy

import mujoco
import numpy as np
import pytest
import warp as wp
from kernels import Compiled, run
from mujoco_oracle import assert_steps_like_mujoco, load, mujoco_results, mujoco_step, scaled_errors, visited_states
from tiers import sweep

from warpenvs.compiler import FLOAT64, INT, List, Table, TraceError, Variable, cast, when, zeros
from warpenvs.compiler.passes.emit import AS_THREADS
from warpenvs.compiler.runtime.device import quiet
from warpenvs.physics import Simulation, UnsupportedModel
from warpenvs.physics.constraint import articulated, solver
from warpenvs.physics.constraint.noslip.blocks import FrictionBlock
from warpenvs.physics.forward import State, forward
from warpenvs.physics.importer import import_model
from warpenvs.physics.integrators import step
from warpenvs.physics.simulation import build_kernel

VISITING = {"episode": 25, "substeps": 10, "noise": 0.01}
SENSORS = """<sensor><touch site="skin"/><accelerometer site="skin"/>
<force site="knuckle"/><torque site="knuckle"/></sensor>"""


def tongs(options, flags="", condim=4, sensors=SENSORS):
    """Two fingers lie on the floor and pinch each other, and a ball rolls against one. Geoms are in no simple order."""
    rubbing = 'frictionloss=".02" damping=".01" armature=".001"'
    return load(
        f"""<body pos=".11 .1 .05"><freejoint/><geom name="ball" size=".05" condim="{condim}"/>
          <site name="skin" size=".06"/></body>
        <body pos="0 0 .04"><joint name="lift" type="slide" {rubbing}/><joint name="turn" {rubbing}/>
          <geom size=".02" contype="0" conaffinity="0"/>
          <body pos="0 .04 0"><joint name="left" axis="0 .3 1" range="-20 20" {rubbing}/><site name="knuckle"/>
            <geom type="capsule" size=".03" fromto="0 0 0 .2 -.01 -.01"/><geom size=".035" pos=".1 0 -.005"/></body>
          <body pos="0 -.04 0"><joint type="ball" damping=".01" armature=".001"/>
            <geom name="right" type="capsule" size=".03" fromto="0 0 0 .2 .02 0"/></body>
        </body>""",
        f"""<option gravity="0 -2 -9.81" {options}><flag {flags}/></option>
        <default><geom friction=".8 .05 .02"/></default>
        <tendon><fixed frictionloss=".03"><joint joint="turn" coef="1"/><joint joint="left" coef="-.5"/></fixed>
        </tendon>
        <actuator><motor joint="left" gear=".5"/><motor joint="turn" gear=".5"/></actuator>{sensors}""",
    )


MODELS = {
    "pyramidal": lambda: tongs('noslip_iterations="3"'),
    "elliptic": lambda: tongs('noslip_iterations="2" cone="elliptic" impratio="3" integrator="implicitfast"', "", 6),
    # Under RK4, MuJoCo's sensors are of the first stage and its forces of the last.
    "stopping early": lambda: tongs('noslip_iterations="30" noslip_tolerance="1e-2" integrator="RK4"', "", 3, ""),
}


@pytest.mark.parametrize("name", sweep([*MODELS], quick=["pyramidal"]))
def test_motion_forces_and_sensors_match_mujoco(name):
    source = MODELS[name]()
    soft = copy.copy(source)
    soft.opt.noslip_iterations = 0
    states = visited_states(source, 200, **VISITING)
    assert np.median(scaled_errors(*(mujoco_step(each, states, 2)["qvel"] for each in (soft, source)))) > 1e-4
    assert_steps_like_mujoco(source, **VISITING)


def test_pairs_are_ranked_as_mujoco_lists_their_contacts():
    rng = np.random.default_rng(0)

    def geom(number):
        kind = rng.choice(["sphere", "capsule", "box"])
        x, y, z = rng.normal(size=3) / 10
        return f'<geom name="g{number}" type="{kind}" size=".1 .1 .1" pos="{x} {y} {z}"/>'

    explicit = "".join(f'<pair geom1="g{a}" geom2="g{b}"/>' for a, b in [(7, 3), (2, 6), (0, 4), (10, 2)])
    for midphase in ["enable", "disable"] * 10:
        bodies = [f"<body><freejoint/>{geom(k)}{geom(k + 1)}<body>{geom(k + 2)}</body></body>" for k in (2, 5, 8)]
        rest = f'<option noslip_iterations="1"><flag midphase="{midphase}"/></option><contact>{explicit}</contact>'
        source = load(f"{geom(0)}<body>{geom(1)}</body>{''.join(bodies)}", rest)
        data = mujoco.MjData(source)
        mujoco.mj_forward(source, data)
        ranks = import_model(source).noslip.ranks
        listed = [ranks[min(geoms), max(geoms)] for geoms in data.contact.geom.tolist()]
        assert len(listed) > 10 and listed == sorted(listed)


def test_a_cones_friction_meets_the_conditions_of_a_minimum():
    """Inside the ball no slip is left, and on it the slip is opposite to the force."""
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(200, 5, 8)) * [[1], [1], [0.1], [0.01], [0.01]]
    mobilities = roots @ roots.transpose(0, 2, 1)
    slips = rng.normal(size=(200, 5))
    radii = 10 ** rng.uniform(-2, 5, (200, 1))

    def program(mobility, slip, radius):
        return {"forces": FrictionBlock(mobility.reshape(5, 5), slip, zeros(5)).within_ball(radius)}

    forces = run(program, mobilities.reshape(200, -1), slips, radii, real=FLOAT64)["forces"]
    left = slips + np.einsum("nij,nj->ni", mobilities, forces)
    inside = np.linalg.norm(forces, axis=1) < radii[:, 0] * (1 - 1e-9)
    assert 20 < inside.sum() < 180
    np.testing.assert_allclose(left[inside], 0, atol=1e-9)
    opposite = -left / np.linalg.norm(left, axis=1, keepdims=True).clip(1e-300)
    np.testing.assert_allclose((forces / radii)[~inside], opposite[~inside], atol=1e-6)


def test_friction_loss_holds_a_load_below_it_and_takes_its_force_off_a_larger_one():
    slider = '<body><joint name="x" type="slide" axis="1 0 0" frictionloss="2"/><geom size=".1" mass="1"/></body>'
    rest = '<option noslip_iterations="1"/><actuator><motor joint="x"/></actuator>'
    sim = Simulation(load(slider, rest, floor=""), 3, "cpu")
    sim.step(np.array([[1.9], [-1.0], [5.0]]), substeps=500)
    np.testing.assert_allclose(sim.qvel.numpy()[:, 0], [0, 0, 3], atol=1e-6, rtol=1e-4)


@pytest.mark.slow
def test_a_box_on_a_slope_does_not_creep_in_float32():
    box = '<body pos="0 0 .1"><freejoint/><geom type="box" size=".2 .2 .1"/></body>'
    source = load(box, '<option gravity="3 0 -9" noslip_iterations="10" noslip_tolerance="0"/>')
    sim = Simulation(source, 1, "cpu")
    sim.step(substeps=1000)
    assert abs(sim.qvel.numpy()).max() < 1e-5
    np.testing.assert_allclose(
        sim.contacts.force.numpy()[0].sum(0), -source.body_mass[1] * source.opt.gravity, atol=0.01
    )
    source.opt.noslip_iterations = 0
    data = mujoco.MjData(source)
    mujoco.mj_step(source, data, 1000)
    assert data.qvel[0] > 1e-4


@pytest.mark.slow
def test_an_env_has_the_same_bits_beside_any_others_and_as_a_thread():
    source = tongs('noslip_iterations="3" cone="elliptic"', 'island="disable"')
    model = import_model(source)
    qpos, qvel, ctrl = (x.astype(np.float32) for x in visited_states(source, 100, **VISITING))

    def program(qpos, qvel, ctrl):
        return {"qacc": forward(model, State(qpos, qvel, zeros(model.nv)), ctrl).acceleration}

    in_lanes = Compiled(program, qpos, qvel, ctrl)
    together = in_lanes(qpos, qvel, ctrl)["qacc"]
    want = mujoco_results(source, (qpos, qvel, ctrl), mujoco.mj_forward, ["qacc"])["qacc"]
    assert np.median(scaled_errors(together[:, 3:], want[:, 3:])) < 1e-4  # the first three are in other axes
    order = np.random.default_rng(0).permutation(100)
    np.testing.assert_array_equal(in_lanes(qpos[order], qvel[order], ctrl[order])["qacc"], together[order])
    np.testing.assert_array_equal(run(program, qpos, qvel, ctrl, lanes=AS_THREADS)["qacc"], together)


@pytest.mark.slow
def test_the_pass_compiles_for_sm_90(tmp_path):
    ball = '<body><joint type="slide" frictionloss="1"/><joint axis="1 0 0"/><geom size=".1"/></body>'
    kernel = build_kernel(import_model(load(2 * ball, '<option cone="elliptic" noslip_iterations="2"/>')))
    with quiet():
        wp.compile_aot_module(kernel.warp_kernel.module, arch=90, module_dir=tmp_path, use_ptx=False)
    (cubin,) = tmp_path.glob("*.cubin")
    assert cubin.read_bytes().startswith(b"\x7fELF")


@pytest.mark.slow
@pytest.mark.parametrize("cone", ["pyramidal", "elliptic"])
def test_the_primal_form_is_close_to_mujocos(cone):
    """MuJoCo leaves its first solve unconverged, so the two agree only as far as that allows."""
    options = f'cone="{cone}" impratio="2" noslip_tolerance="0" noslip_iterations='
    source = tongs(options + '"2"', 'primalnoslip="enable"', condim=3)
    model, states = import_model(source), visited_states(source, 200, **VISITING)

    def program(qpos, qvel, ctrl):
        result = step(model, State(qpos, qvel, zeros(model.nv)), ctrl, 2)
        return {"qvel": result.state.qvel, "qfrc_constraint": result.derived.qfrc_constraint}

    got = run(program, *states)
    want = mujoco_step(source, states, 2, got)
    others = [tongs(options + '"2"', condim=3), tongs(options + '"1"', 'primalnoslip="enable"', condim=3)]
    for other in (mujoco_step(each, states, 2, got) for each in others):
        for field in got:
            ours, apart = (np.quantile(scaled_errors(x[field], want[field]), [0.5, 0.9]) for x in (got, other))
            assert (ours < apart / 10).all(), field


@pytest.mark.parametrize("method", ["Newton", "CG", "PGS"])
def test_the_primal_flag_acts_where_it_does_in_mujoco(method):
    sources = [tongs(f'noslip_iterations="2" solver="{method}"', flag) for flag in ("", 'primalnoslip="enable"')]
    datas = [mujoco.MjData(source) for source in sources]
    for source, data in zip(sources, datas, strict=True):
        mujoco.mj_step(source, data, 50)
    assert import_model(sources[1]).noslip.primal == (datas[0].qvel != datas[1].qvel).any()


def test_a_tolerance_that_is_no_number_is_refused():
    source = tongs('noslip_iterations="2"')
    source.opt.noslip_tolerance = np.nan
    with pytest.raises(UnsupportedModel, match="noslip_tolerance"):
        import_model(source)


@pytest.mark.slow
def test_the_recursion_matches_mujoco_with_contacts_between_trees(monkeypatch):
    """As it serves DeepMind Control's dog and its ball."""
    monkeypatch.setattr(articulated, "_MANY_DOFS", 6)
    monkeypatch.setattr(solver, "JointSpace", None)
    leg = '<body><joint axis="0 1 0" frictionloss=".01"/><geom type="capsule" size=".04" fromto="0 0 0 .2 0 0"/></body>'
    bodies = f"""<body pos="0 0 .05"><freejoint/><geom size=".05"/>{leg}</body>
        <body pos=".1 .08 .05" euler="10 20 30"><freejoint/><geom size=".05"/></body>"""
    source = load(bodies)
    data, between_trees = mujoco.MjData(source), 0
    for data.qpos in visited_states(source, 200, episode=5, noise=0.01)[0]:
        mujoco.mj_forward(source, data)
        between_trees += np.count_nonzero(data.contact.geom.min(1) > 0)
    assert between_trees > 50
    assert_steps_like_mujoco(source, episode=5, noise=0.01)


def test_a_sorted_list_gives_each_lane_its_records_by_key_and_ties_as_pushed():
    rng = np.random.default_rng(0)
    keys = rng.integers(0, 5, 12).tolist()
    x = rng.uniform(-1, 1, (50, 12))

    def program(x):
        kept = List(limit=8)
        for number, (key, value) in Table(list(zip(keys, x, strict=True))).numbered():
            with when(value > 0):
                kept.push((key, number, cast(value, INT)))
        with pytest.raises(TraceError, match="same in every lane"):
            kept.sorted_by(lambda record: record[2])
        digest = Variable(0.0)
        for _, number, _ in kept.sorted_by(lambda record: record[0])():
            digest.set(13 * digest.get() + (number + 1))
        return {"digest": digest.get()}

    def in_python(row):
        numbers = sorted(np.flatnonzero(row > 0)[:8].tolist(), key=keys.__getitem__)
        return sum((number + 1) * 13**power for power, number in enumerate(reversed(numbers)))

    np.testing.assert_array_equal(run(program, x, real=FLOAT64)["digest"], [*map(in_python, x)])
