"""One tiny model per feature: it matches MuJoCo, or it is refused by name."""

import copy

import mujoco
import numpy as np
import pytest
from kernels import run
from mujoco_oracle import assert_steps_like_mujoco, load
from tiers import sweep

from warpenvs.compiler import FLOAT64
from warpenvs.physics import Simulation, UnsupportedModel
from warpenvs.physics.constraint import linalg, solver
from warpenvs.physics.importer import import_model
from warpenvs.physics.parameters import inverse_weights, with_parameters


def thrown(geom='size=".1"', x=0):
    return f'<body pos="{x} 0 .15" euler="20 30 0"><freejoint/><geom conaffinity="0" {geom}/></body>'


def arm(joint="", geom="", body=""):
    shape = f'<geom name="rod" type="capsule" fromto="0 0 0 .3 0 0" size=".04" {geom}/><site name="tip" pos=".3 0 0"/>'
    return f'<body name="arm" pos="0 0 .1" {body}><joint name="elbow" axis="0 1 0" {joint}/>{shape}</body>'


def pile(lower, upper):
    return "".join(
        f'<body pos="0 0 {z}"><freejoint/><geom {geom}/></body>' for z, geom in ((0.15, lower), (0.45, upper))
    )


def driven(actuators):
    return arm(), f"<actuator>{actuators}</actuator>"


TWO_ARMS = """<site name="hook" pos="0 0 .6"/>
<body pos="0 0 .1"><joint name="a" axis="0 1 0" damping=".01"/><geom size=".05" pos=".2 0 0" conaffinity="0"/>
  <body pos=".2 0 0"><joint name="b" axis="0 .6 .8"/><geom size=".05" pos=".1 0 0" conaffinity="0"/>
    <site name="end" pos=".1 0 0" euler="10 0 0"/></body></body>
<body pos=".5 0 .1"><joint name="c" axis="0 1 0"/><geom size=".05" pos="-.2 0 0" conaffinity="0"/>
  <site name="other" pos="-.2 0 0"/></body>"""

SUPPORTED = {
    "each primitive on a plane": [
        "".join(
            thrown(f'type="{kind}" size=".08 .11 .05"', x=x)
            for x, kind in enumerate(["sphere", "capsule", "ellipsoid", "cylinder", "box"])
        )
    ],
    "each condim, in several trees": [
        "".join(thrown(f'size=".1" priority="1" condim="{dim}" friction=".7 .02 .01"', x=dim) for dim in (1, 3, 4, 6))
    ],
    "impratio, gravity, margin and gap, under another solver": [
        thrown('size=".1" margin=".03" gap=".02"'),
        '<option impratio="5" gravity="1 -2 -5" solver="PGS" iterations="1"><flag warmstart="disable"/></option>',
    ],
    "mixed softness, direct stiffness, and a time constant under two steps": [
        thrown('size=".1" solref=".05 .6" solimp=".5 .9 .02 .3 3"')
        + thrown('size=".1" solref="-3000 -40"', x=1)
        + thrown('size=".1" priority="1" solref=".001 1" solimp="0 1 0"', x=2)
    ],
    "tilted and upright planes": [
        '<body pos="0 0 .02" euler="10 5 0"><geom type="plane" size="0 0 1"/></body>'
        '<geom type="plane" size="0 0 1" pos="0 .1 0" zaxis="0 -1 0"/>' + thrown()
    ],
    "trees on a fixed base": [
        '<body pos="1 0 0" euler="0 0 40"><geom size=".05" contype="0" conaffinity="0"/>'
        + arm(geom='conaffinity="0"')
        + '<body pos="0 1 .1"><joint type="slide" axis="0 .6 .8"/><geom size=".08" conaffinity="0"/></body></body>'
    ],
    "free joint with armature and damping": [
        '<body pos="0 0 .1"><joint type="free" armature=".3" damping="2"/><geom size=".1" pos=".05 0 0"/></body>'
    ],
    "limits, motors and servos": [
        arm('range="-5 8" solreflimit=".03 .8" solimplimit=".2 .9 .1 .5 1"'),
        '<actuator><motor joint="elbow" gear="3" ctrlrange="-.5 1"/><motor joint="elbow" forcerange="-.2 .4"/>'
        '<position joint="elbow" kp="5" kv=".2" gear="2"/><velocity joint="elbow" kv=".3"/></actuator>',
    ],
    "both limits at once, a spring and a damper": [
        arm('range="3 7" margin=".2" stiffness="3" springref="20" ref="5" damping=".4" armature=".1"')
    ],
    "excluded pair": [
        arm() + '<body name="ball" pos=".1 0 .1"><freejoint/><geom size=".1"/></body>',
        '<contact><exclude body1="arm" body2="ball"/></contact>',
    ],
    "spheres, in several trees": [pile('size=".1"', 'size=".12"')],
    "sphere and capsule, without friction": [pile('size=".1" condim="1"', 'type="capsule" size=".1 .2" condim="1"')],
    "capsules": [pile('type="capsule" size=".05 .3" euler="90 0 0"', 'type="capsule" size=".06 .3" euler="0 90 0"')],
    "sphere and cylinder": [pile('type="cylinder" size=".12 .1"', 'size=".1"')],
    "a fixed capsule and a fixed sphere": [
        '<geom type="capsule" size=".1 1" euler="90 0 0"/><geom size=".15" pos="1 0 -.1"/>'
        + thrown()
        + thrown('type="capsule" size=".05 .2" euler="0 90 0"', x=1)
    ],
    "parallel capsules": [
        '<geom type="capsule" size=".1 .2" euler="90 0 0"/><body pos="0 .1 .25"><joint type="slide" damping="20"/>'
        '<joint type="slide" axis="0 1 0" damping="50"/><geom type="capsule" size=".1 .3" euler="90 0 0"/></body>'
    ],
    "fluid": [
        thrown('type="box" size=".1 .15 .05" pos=".1 0 0"'),
        '<option density="300" viscosity="2" wind="1 2 0"/>',
    ],
    "fixed tendon": [
        arm() + '<body pos="1 0 .1"><joint name="lift" type="slide"/><geom size=".1"/></body>',
        '<tendon><fixed stiffness="30" damping="2" springlength="-.02 .03">'
        '<joint joint="elbow" coef=".5"/><joint joint="lift" coef="-2"/></fixed></tendon>',
    ],
    "ball joints": [
        '<body pos="0 0 .3"><joint name="hip" type="ball" range="0 25" stiffness="1" damping=".05" frictionloss=".1"/>'
        '<geom size=".05" pos=".2 0 0"/><body pos=".2 0 0"><joint type="slide"/><joint type="ball" pos="0 .1 0"/>'
        '<geom size=".05" pos=".1 0 0"/></body></body>',
        '<actuator><motor joint="hip" gear="1 2 3"/></actuator><option integrator="RK4"/>',
    ],
    "free joint with a spring, a motor and a thruster": [
        '<body pos="0 0 .1"><joint name="f" type="free" stiffness="5" frictionloss=".5"/><geom size=".1"/>'
        '<site name="s" pos=".1 0 0" euler="10 20 30"/></body>',
        '<actuator><motor joint="f" gear="5 0 2 0 1 0"/><velocity site="s" gear="0 0 3 0 0 .1"/></actuator>',
    ],
    "elliptic cones of each condim": [
        "".join(thrown(f'size=".1" priority="1" condim="{dim}" friction=".7 .02 .01"', x=dim) for dim in (1, 3, 4, 6)),
        '<option cone="elliptic" impratio="10"/>',
    ],
    "elliptic cones between bodies": [pile('size=".1"', 'size=".12" condim="4"'), '<option cone="elliptic"/>'],
    **{
        f"explicit pair, {cone}": [
            thrown('name="g" type="capsule" size=".05 .1"'),
            f'<option cone="{cone}"/><contact><pair geom1="floor" geom2="g" condim="6" margin=".01" solref=".03 .9" '
            'friction=".3 .9 .01 .002 .004" solreffriction=".05 1"/></contact>',
        ]
        for cone in ("pyramidal", "elliptic")
    },
    "activations and force ranges": (
        arm('actuatorfrcrange="-1 2" frictionloss=".1"'),
        '<option integrator="RK4"/><actuator><general joint="elbow" dyntype="filter" dynprm=".05"/>'
        '<position joint="elbow" timeconst=".01" kp="2"/><intvelocity joint="elbow" actrange="-.01 .02" kp="20"/>'
        '<general joint="elbow" dyntype="filter" dynprm=".1" actearly="true" gaintype="affine" gainprm="1 2 .3"/>'
        "</actuator>",
    ),
    "implicitfast": [
        TWO_ARMS.replace('name="c"', 'name="c" actuatorfrcrange="-.3 .3"')
        + thrown('type="box" size=".05 .1 .15" pos=".03 .02 0"', x=2),
        '<option integrator="implicitfast" timestep=".004"/><tendon>'
        '<fixed name="chain" damping=".3" actuatorfrclimited="true" actuatorfrcrange="-1 1">'
        '<joint joint="a" coef="1"/><joint joint="b" coef="-.5"/></fixed>'
        '<fixed name="across" damping=".1"><joint joint="a" coef="1"/><joint joint="c" coef="1"/></fixed></tendon>'
        '<actuator><position joint="a" kp="5" kv="1" forcerange="-2 2"/><velocity tendon="across" kv=".1"/>'
        '<damper joint="c" kv="1" ctrlrange="0 1"/><velocity tendon="chain" kv="1"/></actuator>',
    ],
    "gravity compensation": [
        arm('actuatorgravcomp="true" actuatorfrcrange="-1 1"', body='gravcomp="1.2"')
        + '<body pos="1 0 .1" gravcomp=".5"><freejoint/><geom size=".1" pos=".1 0 0"/></body>',
        '<actuator><motor joint="elbow"/></actuator>',
    ],
    "site tendons, with limits, friction and force ranges": [
        TWO_ARMS,
        '<tendon><spatial name="t" range=".9 1" frictionloss=".5" stiffness="10" damping="1" actuatorfrcrange="-2 3" '
        'actuatorfrclimited="true"><site site="hook"/><site site="end"/><site site="other"/><pulley divisor="2"/>'
        '<site site="hook"/><site site="other"/></spatial>'
        '<fixed range="-.1 .1"><joint joint="a" coef="1"/><joint joint="c" coef="2"/></fixed></tendon>'
        '<actuator><motor tendon="t" gear="2"/><position tendon="t" kp="3"/></actuator>',
    ],
    "joint and tendon equalities": [
        TWO_ARMS,
        '<tendon><spatial name="t"><site site="hook"/><site site="end"/></spatial>'
        '<fixed name="u"><joint joint="c" coef=".1"/></fixed></tendon><equality><joint joint1="a" joint2="b" '
        'polycoef=".1 -1 .5 .2 .1"/><tendon tendon1="t" tendon2="u"/><joint joint1="c" active="false"/></equality>',
    ],
    "connects": [
        TWO_ARMS + thrown(x=1).replace("<body", '<body name="ball"'),
        '<equality><connect site1="end" site2="other"/><connect body1="ball" anchor=".1 0 .1"/></equality>',
    ],
    "welds and a mocap body": [
        TWO_ARMS
        + '<body name="hand" mocap="true" pos="1 0 .2" euler="0 0 30"><geom size=".1" pos="0 .1 -.1"/></body>'
        + thrown(x=1).replace("<body", '<body name="ball"'),
        '<equality><weld site1="end" site2="other" solref=".05 1"/>'
        '<weld body1="hand" body2="ball" anchor=".1 0 0" torquescale=".3"/></equality>',
    ],
    "spheres and capsules on boxes": [
        '<geom type="box" size="3 3 .1" pos="0 0 -.05" euler="3 0 0"/>'
        + thrown()
        + thrown('type="capsule" size=".05 .2" euler="0 70 0"', x=1)
    ],
    "meshes on a plane, one of which cannot turn": [
        thrown('type="mesh" mesh="m"')
        + '<body pos="1 0 .1"><joint type="slide"/><geom type="mesh" mesh="m" conaffinity="0"/></body>',
        '<asset><mesh name="m" vertex="0 0 0 .2 0 0 0 .2 0 .2 .2 0 .1 .05 .2 0 .1 -.1"/></asset>',
    ],
    "many planes and geoms": [
        '<geom type="plane" size="0 0 1" pos="0 .3 0" zaxis="0 -1 0"/><body pos="0 0 .1"><freejoint/>'
        + "".join(
            f'<geom type="{kind}" size=".03 .05 .04" pos="{x} {x * x} 0" condim="{dim}" priority="1"/>'
            for kind, dim in (("sphere", 1), ("capsule", 3), ("box", 3))
            for x in np.linspace(-0.4, 0.5, 5) + dim / 99
        )
        + "</body>"
    ],
    "override": [
        thrown(),
        '<option o_margin=".02" o_solref=".04 .8" o_friction=".4 .4 0 0 0"><flag override="enable"/></option>',
    ],
}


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
