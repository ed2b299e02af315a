"""One tiny model per feature: it matches MuJoCo, or it is refused by name."""

import numpy as np
import pytest
from mujoco_oracle import assert_steps_like_mujoco, load

from warpenvs.physics import Simulation, UnsupportedModel
from warpenvs.physics.importer import import_model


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


SUPPORTED = {
    "sphere": [thrown()],
    "capsule": [thrown('type="capsule" size=".05 .1"')],
    "ellipsoid": [thrown('type="ellipsoid" size=".05 .1 .15"')],
    "cylinder": [thrown('type="cylinder" size=".1 .05"')],
    "box": [thrown('type="box" size=".1 .15 .05"')],
    "each condim, in several trees": [
        "".join(thrown(f'size=".1" priority="1" condim="{dim}" friction=".7 .02 .01"', x=dim) for dim in (1, 3, 4, 6))
    ],
    "impratio": [thrown(), '<option impratio="5"/>'],
    "margin and gap": [thrown('size=".1" margin=".03" gap=".02"')],
    "mixed softness": [thrown('size=".1" solref=".05 .6" solimp=".5 .9 .02 .3 3"') + thrown('size=".1"', x=1)],
    "direct stiffness": [thrown('size=".1" solref="-3000 -40"')],
    "time constant under two steps": [thrown('size=".1" priority="1" solref=".001 1" solimp="0 1 0"')],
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
    "limits": [arm('range="-5 8" solreflimit=".03 .8" solimplimit=".2 .9 .1 .5 1"')],
    "both limits at once": [arm('range="-2 2" margin=".2"')],
    "spring and damper": [arm('stiffness="3" springref="20" ref="5" damping=".4" armature=".1"')],
    "gravity": [thrown(), '<option gravity="1 -2 -5"/>'],
    "excluded pair": [
        arm() + '<body name="ball" pos=".1 0 .1"><freejoint/><geom size=".1"/></body>',
        '<contact><exclude body1="arm" body2="ball"/></contact>',
    ],
    "motors": driven('<motor joint="elbow" gear="3" ctrlrange="-.5 1"/><motor joint="elbow" forcerange="-.2 .4"/>'),
    "servos": driven('<position joint="elbow" kp="5" kv=".2" gear="2"/><velocity joint="elbow" kv=".3"/>'),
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
    "another solver": [thrown(), '<option solver="PGS" iterations="1"><flag warmstart="disable"/></option>'],
}


@pytest.mark.parametrize("parts", SUPPORTED.values(), ids=SUPPORTED)
def test_feature_matches_mujoco(parts):
    assert np.count_nonzero(assert_steps_like_mujoco(load(*parts), episode=25, substeps=10)) > 10


def option(text):
    return arm(), f"<option {text}/>"


MESH = '<asset><mesh name="m" vertex="0 0 0 .1 0 0 0 .1 0 0 0 .1"/></asset>'

REFUSED = {
    'joint "hip" is a ball joint': ['<body><joint name="hip" type="ball"/><geom size=".1"/></body>'],
    "free joint with stiffness": ['<body><joint type="free" stiffness="1"/><geom size=".1"/></body>'],
    "without joints": [""],
    'joint "elbow" has dof_frictionloss': [arm('frictionloss=".1"')],
    'joint "elbow" has dof_dampingpoly': [arm('damping="1 2"')],
    'joint "elbow" has jnt_stiffnesspoly': [arm('stiffness="1 2"')],
    'joint "elbow" has jnt_springyield': [arm('stiffness="1" springyield="1"')],
    'joint "elbow" has jnt_actfrclimited': [arm('actuatorfrcrange="-1 1"')],
    'body "arm" has body_gravcomp': [arm(body='gravcomp="1"')],
    'geom "rod" has geom_adhesion': [arm(geom='adhesion="1"')],
    'geom "rod" has geom_surfacevel': [arm(geom='surfacevel="1 0 0 0 0 0"')],
    'plane-mesh contact, as between geom "floor" and geom "m"': [thrown('name="m" type="mesh" mesh="m"'), MESH],
    'capsule-box contact, as between geom "rod" and geom 1': ['<geom type="box" size="1 1 1"/>' + arm()],
    "mocap": [arm() + '<body mocap="true"/>'],
    "equality": [arm(), '<equality><joint joint1="elbow"/></equality>'],
    "tendon_limited": [arm(), '<tendon><fixed range="0 1"><joint joint="elbow" coef="1"/></fixed></tendon>'],
    "tendon_armature": [arm(), '<tendon><fixed armature="1"><joint joint="elbow" coef="1"/></fixed></tendon>'],
    'tendon "t" has tendon_type': [
        '<site name="hook"/>' + arm(),
        '<tendon><spatial name="t"><site site="hook"/><site site="tip"/></spatial></tendon>',
    ],
    'geom "rod" has geom_fluid': [arm(geom='fluidshape="ellipsoid"')],
    "explicit contact pairs": [arm(), '<contact><pair geom1="floor" geom2="rod"/></contact>'],
    "integrator implicitfast": option('integrator="implicitfast"'),
    "mjCONE_ELLIPTIC": option('cone="elliptic"'),
    "option noslip_iterations": option('noslip_iterations="2"'),
    "option fricmix": option('fricmix="min"'),
    "option disableactuator": option('actuatorgroupdisable="0"'),
    'flag gravity="disable"': [arm(), '<option><flag gravity="disable"/></option>'],
    'flag override="enable"': [arm(), '<option><flag override="enable"/></option>'],
    "mjTRN_SITE": driven('<motor site="tip"/>'),
    "mjDYN_FILTER": driven('<general joint="elbow" dyntype="filter"/>'),
    "mjGAIN_AFFINE": driven('<general joint="elbow" gaintype="affine"/>'),
    "mjBIAS_USER": driven('<general joint="elbow" biastype="user"/>'),
    'actuator "a" has actuator_armature': driven('<motor name="a" joint="elbow" armature="1"/>'),
    'actuator "a" has actuator_damping': driven('<motor name="a" joint="elbow" damping="1"/>'),
    "actuator_delay": driven('<motor joint="elbow" delay=".01" nsample="5"/>'),
    "drives a free joint": [
        '<body><freejoint name="f"/><geom size="1"/></body>',
        '<actuator><motor joint="f"/></actuator>',
    ],
}


@pytest.mark.parametrize("words, parts", REFUSED.items(), ids=REFUSED)
def test_feature_is_refused_by_name(words, parts):
    with pytest.raises(UnsupportedModel) as refusal:
        Simulation(load(*parts), 1, "cpu")
    assert words in str(refusal.value)


def test_a_field_that_is_not_known_is_refused(monkeypatch):
    from warpenvs.physics import support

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
