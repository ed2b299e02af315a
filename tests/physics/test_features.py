"""One tiny model per feature: it matches MuJoCo, or it is refused by name."""

import copy

import mujoco
import numpy as np
import pytest
from feature_models import SUPPORTED, TWO_ARMS, arm, driven, thrown
from kernels import run
from mujoco_oracle import assert_steps_like_mujoco, load
from tiers import sweep

from warpenvs.compiler import FLOAT64
from warpenvs.physics import Simulation, UnsupportedModel
from warpenvs.physics.constraint import linalg, solver
from warpenvs.physics.importer import import_model
from warpenvs.physics.parameters import inverse_weights, with_parameters


def assert_matches(feature):
    assert np.count_nonzero(assert_steps_like_mujoco(load(*SUPPORTED[feature]), episode=25, substeps=10)) > 10


@pytest.mark.slow
@pytest.mark.parametrize("feature", SUPPORTED)
def test_feature_matches_mujoco(feature):
    assert_matches(feature)


@pytest.mark.parametrize("feature", SUPPORTED)
def test_feature_matches_mujoco_without_the_optimiser(feature, without_the_optimiser):
    """So that the quick tier can afford every feature."""
    assert_matches(feature)


@pytest.mark.parametrize("feature", sweep(["sphere and cylinder", "connects"], quick=["sphere and cylinder"]))
def test_the_looped_solver_of_large_models_matches_mujoco(feature, monkeypatch):
    """With contacts between bodies, and without."""
    monkeypatch.setattr(linalg, "_MOST_UNROLLED", -1)
    monkeypatch.setattr(linalg, "Factor", None)
    monkeypatch.setattr(solver, "FULL_STEPS", {})  # so that the line search runs too
    assert_matches(feature)


@pytest.mark.slow
def test_force_ranges_without_a_top_match_mujoco(without_the_optimiser):
    source = load(
        TWO_ARMS.replace('name="c"', 'name="c" actuatorfrcrange="-.1 inf"'),
        '<option integrator="implicitfast"/><tendon>'
        '<fixed name="t" actuatorfrclimited="true" actuatorfrcrange="-.1 inf"><joint joint="b" coef="1"/></fixed>'
        '</tendon><actuator><motor joint="a" forcerange="0 inf"/><motor tendon="t"/><velocity joint="c"/></actuator>',
        floor="",
    )
    assert_steps_like_mujoco(source, count=50, episode=25, substeps=10)


def test_randomised_inverse_weights_are_those_of_mj_setconst():
    bodies = TWO_ARMS.replace('name="a"', 'name="a" frictionloss=".1"')
    bodies += '<body pos="1 0 1"><joint type="ball" range="0 20"/><geom size=".1" pos=".1 0 0" conaffinity="0"/></body>'
    source = load(
        bodies,
        '<tendon><spatial name="t" range="0 1"><site site="hook"/><site site="end"/></spatial>'
        '<fixed name="u"><joint joint="c" coef=".1"/></fixed></tendon><equality><joint joint1="b" joint2="c"/>'
        '<tendon tendon1="u"/><weld site1="end" site2="other"/><connect site1="hook" site2="other"/></equality>',
    )
    model, rng, wanted = import_model(source), np.random.default_rng(0), []
    masses, armatures = source.body_mass * rng.uniform(0.3, 3, (5, source.nbody)), rng.uniform(0, 0.1, (5, source.njnt))

    def program(mass, armature):
        return {"weights": inverse_weights(with_parameters(model, {"mass": mass, "armature": armature}))}

    for mass, armature in zip(masses, armatures, strict=True):
        changed = copy.copy(source)
        changed.body_inertia[1:] *= (mass[1:] / source.body_mass[1:])[:, None]
        changed.body_mass, changed.dof_armature = mass, armature[source.dof_jntid]
        mujoco.mj_setConst(changed, mujoco.MjData(changed))
        moving, turning = changed.body_invweight0.T
        dofs, welded = changed.dof_invweight0 * [1, 1, 1, 1, 0, 0], turning * [0, 0, 1, 1, 0]  # those that are used
        wanted.append(np.r_[moving, dofs, welded, changed.tendon_invweight0])
    np.testing.assert_allclose(run(program, masses, armatures, real=FLOAT64)["weights"], wanted, rtol=1e-9)


FLAGS = [
    "equality limit spring clampctrl filterparent eulerdamp",
    "frictionloss damper gravity refsafe",
    "constraint actuation spring damper",
    "contact group",
]


@pytest.mark.parametrize("flags", sweep(FLAGS, quick=FLAGS[:1]))
def test_flags_match_mujoco(flags):
    bodies = arm('range="-5 5" stiffness="1" damping=".1" frictionloss=".1" solreflimit=".003 1"', body='gravcomp=".5"')
    bodies = bodies.replace(
        "</body>", '<body pos=".3 0 .07"><joint name="wrist" type="slide"/><geom size=".04"/></body></body>'
    )
    disabled = " ".join(f'{flag}="disable"' for flag in flags.split() if flag != "group")
    rest = f'<option actuatorgroupdisable="{1 if "group" in flags else 2}"><flag {disabled}/></option>'
    rest += '<equality><joint joint1="wrist"/></equality>'
    rest += '<actuator><motor joint="elbow" ctrlrange="-.1 .1" gear="3"/><motor joint="wrist" group="1"/></actuator>'
    assert_steps_like_mujoco(load(bodies, rest), episode=25, substeps=10)


def option(text):
    return arm(), f"<option {text}/>"


def tendon(attributes):
    return arm(), f'<tendon><fixed name="t" {attributes}><joint joint="elbow" coef="1"/></fixed></tendon>'


def flag(name):
    return arm(), f'<option><flag {name}="enable"/></option>'


def on_a_ball(actuator):
    return '<body><joint name="f" type="ball"/><geom size="1"/></body>', f"<actuator>{actuator}</actuator>"


REFUSED = {
    "513 bodies (the limit is 512)": [arm() + "<body/>" * 511],
    "flexes": ['<flexcomp name="rope" type="grid" dim="1" count="3 1 1"><edge equality="true"/></flexcomp>'],
    "plugins": [
        arm(),
        '<extension><plugin plugin="mujoco.sensor.touch_grid"/></extension><sensor>'
        '<plugin plugin="mujoco.sensor.touch_grid" objtype="site" objname="tip"><config key="size" value="2 2"/>'
        '<config key="fov" value="9 9"/><config key="gamma" value="0"/></plugin></sensor>',
    ],
    'geom "blade" is an SDF': [
        thrown('name="blade" type="sdf" mesh="m"'),
        '<asset><mesh name="m" vertex="0 0 0 1 0 0 0 1 0 0 0 1"/></asset>',
    ],
    "without joints": [""],
    "129 dofs (the limit is 128)": ['<body><joint/><geom size=".1" contype="0"/></body>' * 129],
    "40,000 pairs of geoms": ['<geom size="1"/>' * 199 + "<body><joint/>" + '<geom size="1"/>' * 200 + "</body>"],
    'joint "elbow" has dof_dampingpoly': [arm('damping="1 2"')],
    'joint "elbow" has jnt_stiffnesspoly': [arm('stiffness="1 2"')],
    'joint "elbow" has jnt_springyield': [arm('stiffness="1" springyield="1"')],
    'geom "rod" has geom_adhesion': [arm(geom='adhesion="1"')],
    'geom "rod" has geom_surfacevel': [arm(geom='surfacevel="1 0 0 0 0 0"')],
    'pair "p" has pair_adhesion': [arm(), '<contact><pair name="p" geom1="floor" geom2="rod" adhesion="1"/></contact>'],
    'tendon "t" has tendon_armature': tendon('armature="1"'),
    'tendon "t" has tendon_dampingpoly': tendon('damping="1 2"'),
    'tendon "t" has tendon_stiffnesspoly': tendon('stiffness="1 2"'),
    'tendon "t" has tendon_springyield': tendon('stiffness="1" springyield="1"'),
    'geom "rod" has fluidshape="ellipsoid" under integrator implicitfast': [
        arm(geom='fluidshape="ellipsoid"'),
        '<option integrator="implicitfast" density="1"/>',
    ],
    "integrator implicit ": option('integrator="implicit"'),
    "integrator discrete": option('integrator="discrete"'),
    "option fricmix": option('fricmix="min"'),
    "option solmix": option('solmix="series"'),
    **{f'flag {name}="enable"': flag(name) for name in ("sleep", "diagexact", "speculative")},
    "mjDYN_USER": driven('<general joint="elbow" dyntype="user"/>'),
    'actuator "a" has more than one activation': driven('<general name="a" joint="elbow" dyntype="user" actdim="2"/>'),
    "mjGAIN_DCMOTOR": driven('<dcmotor joint="elbow" motorconst="1" resistance="1"/>'),
    "mjGAIN_PID": driven('<pid joint="elbow" kp="1"/>'),
    "mjGAIN_SO3": on_a_ball('<orientation joint="f"/>'),
    "mjGAIN_USER": driven('<general joint="elbow" gaintype="user"/>'),
    "mjBIAS_USER": driven('<general joint="elbow" biastype="user"/>'),
    'actuator "a" has armature on a tendon': [
        arm(),
        tendon("")[1] + '<actuator><motor name="a" tendon="t" armature="1"/></actuator>',
    ],
    'actuator "a" has actuator_dampingpoly': driven('<motor name="a" joint="elbow" damping="1 2"/>'),
    "actuator_delay": driven('<motor joint="elbow" delay=".01" nsample="5"/>'),
}


@pytest.mark.parametrize("words, parts", REFUSED.items(), ids=REFUSED)
def test_feature_is_refused_by_name(words, parts):
    with pytest.raises(UnsupportedModel) as refusal:
        Simulation(load(*parts), 1, "cpu")
    assert words in str(refusal.value)


def test_a_free_joint_with_uneven_damping_is_refused():
    model = load(thrown())
    model.dof_damping[0] = 1
    with pytest.raises(UnsupportedModel, match="joint 0 has armature or damping that differs"):
        import_model(model)


def test_a_field_that_is_not_known_is_refused(monkeypatch):
    from warpenvs.physics.importer import support

    monkeypatch.setitem(support._KNOWN_FIELDS, "dof", support._KNOWN_FIELDS["dof"].replace("armature", ""))
    assert import_model(load(arm())).nv == 1
    with pytest.raises(UnsupportedModel, match="dof_armature"):
        import_model(load(arm('armature="1"')))


def test_names_stay_out_of_generated_code():
    name = "*/ } system(evil); //"
    sim = Simulation(
        load(f'<body name="{name}"><joint name="{name}"/><geom name="{name}" size=".1"/></body>'), 1, "cpu"
    )
    assert "evil" not in sim._batch.kernel.source


def test_a_path_is_not_a_model():
    with pytest.raises(TypeError, match=r"mujoco\.MjModel\.from_xml_path"):
        Simulation("ant.xml", 1, "cpu")
