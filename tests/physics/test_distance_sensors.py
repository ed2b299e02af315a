"""The distance, normal and fromto sensors against MuJoCo's."""

import itertools

import mujoco
import numpy as np
import pytest
from mujoco_oracle import load, mujoco_results

from warpenvs.physics import Simulation, UnsupportedModel

SHAPES = {kind: f'type="{kind}" size=".08 .12 .1"' for kind in ("sphere", "capsule", "ellipsoid", "cylinder", "box")}
SHAPES["mesh"] = 'type="mesh" mesh="m"'
REST = """<option ccd_tolerance="1e-10" ccd_iterations="500"/><default><geom contype="0" conaffinity="0"/></default>
<asset><mesh name="m" vertex="0 0 0 .3 0 0 0 .2 0 0 0 .25 .2 .2 .1"/></asset>"""
COUNT = 200


def body(name):
    geoms = "".join(
        f'<geom name="{name} {kind}" {shape} pos="{0.1 * np.cos(k)} {0.1 * np.sin(k)} 0" euler="{40 * k} 20 0"/>'
        for k, (kind, shape) in enumerate(SHAPES.items())
    )
    site = f'<site name="{name}" type="{"box" if name == "a" else "capsule"}" size=".05 .1 .15" euler="10 0 30"/>'
    return f'<body name="{name}"><freejoint/>{geoms}{site}</body>'


def ends():
    for first, second in itertools.combinations_with_replacement(SHAPES, 2):
        yield f'geom1="b {second}" geom2="a {first}" cutoff="10"'
    for kind in SHAPES:
        yield f'geom1="floor" geom2="b {kind}" cutoff="10"'
    yield 'body1="a" body2="b" cutoff=".1"'
    yield 'body1="a" body2="world" cutoff=".2"'
    yield 'geom1="a sphere" geom2="b box"'
    yield 'site1="a" site2="b" cutoff="1"'
    yield 'site1="b" geom2="floor" cutoff="1"'
    yield 'body1="empty" body2="a" cutoff="1"'


@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.usefixtures("optimised_in_the_slow_tier")
def test_every_pair_of_shapes_and_bodies_sites_and_cutoffs(offset):
    sensors = "".join(f"<distance {each}/><normal {each}/><fromto {each}/>" for each in ends())
    model = load(f'{body("a")}{body("b")}<body name="empty"/>', f"{REST}<sensor>{sensors}</sensor>")
    rng = np.random.default_rng(0)
    qpos = np.c_[rng.uniform(-0.3, 0.3, (2 * COUNT, 3)), rng.normal(size=(2 * COUNT, 4))].reshape(COUNT, 14)
    states = qpos, np.zeros((COUNT, 12)), np.zeros((COUNT, 0))
    want = mujoco_results(model, states, mujoco.mj_forward, ["sensordata"])["sensordata"].reshape(COUNT, -1, 10)
    sim = Simulation(model, COUNT, "cpu", threads=1)
    sim.set_state(qpos + offset * (np.arange(14) % 7 == 0), states[1])
    got = sim.sensordata.numpy().reshape(want.shape)

    want[..., 4::3] += offset * want[..., 4:].any(axis=2, keepdims=True)
    errors = abs(got - want)
    assert (want[..., 0] < 0).mean() > 0.1
    assert errors[..., 0].max() < 2e-4
    # Where two directions or places are all but as near, either may be given.
    assert np.quantile(errors[..., 1:4].max(axis=2), 0.95, axis=0).max() < np.radians(2)
    assert np.quantile(errors[..., 4:].max(axis=2), 0.95, axis=0).max() < 3e-3


def test_a_distance_to_a_height_field_is_refused():
    rest = '<asset><hfield name="h" nrow="2" ncol="2" size="1 1 1 1"/></asset>'
    rest += '<sensor><distance name="d" body1="world" body2="b"/></sensor><option><flag contact="disable"/></option>'
    model = load('<body name="b"><joint/><geom size="1"/></body>', rest, floor='<geom type="hfield" hfield="h"/>')
    with pytest.raises(UnsupportedModel, match='sensor "d" measures to a height field'):
        _ = Simulation(model, 1, "cpu").sensordata
