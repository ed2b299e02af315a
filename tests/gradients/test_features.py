"""The gradient of each feature of a model, against central differences."""

import mujoco
import numpy as np
import pytest
import torch
from differences import gradient_errors, mujoco_stepper, our_stepper
from feature_models import DRIVES, LINKAGE, SUPPORTED, finger, rangefinders, sensing_robot, shoal, sticky, thrown
from mujoco_oracle import load, visited_states
from tiers import sweep

from warpenvs.cache import Cache
from warpenvs.compiler.runtime import kernel
from warpenvs.geometry import separation
from warpenvs.physics.collision.terrain import exits
from warpenvs.physics.constraint import linalg

pytestmark = pytest.mark.usefixtures("without_the_optimiser")

# Trees that are metres apart meet in one frame, whose rounding is a share of a contact's softness. So these overlap.
CONDIMS = "".join(thrown(f'size=".1" priority="1" condim="{dim}" friction=".7 .02 .01"') for dim in (1, 3, 4, 6))
MODELS = {name: lambda parts=parts: load(*parts) for name, parts in SUPPORTED.items()} | {
    "each condim, in several trees": lambda: load(CONDIMS),
    "wrapping tendons and muscles": finger,
    "fluid ellipsoids": lambda: shoal(0.1),
    "transmissions": lambda: load(LINKAGE, f'<default><geom contype="0"/></default><actuator>{DRIVES}</actuator>'),
    "adhesion": lambda: sticky("pyramidal"),
}
QUICK = ["explicit pair, elliptic", "activations and force ranges", "joint and tendon equalities"]


def assert_close_to_mujocos(model, **options):
    errors = gradient_errors(model, visited_states(model, 100, episode=25, substeps=10), **{"substeps": 2} | options)
    assert np.quantile(errors, 0.9) < 2e-4


@pytest.mark.parametrize("feature", sweep(MODELS, quick=QUICK))
def test_feature_in_float32_against_mujoco(feature):
    assert_close_to_mujocos(MODELS[feature]())


@pytest.fixture
def fresh_traces(monkeypatch):
    """For a test that changes a constant of the physics."""
    monkeypatch.setattr(kernel, "_recent", Cache(64, lambda _: 1))


@pytest.mark.slow
def test_the_looped_solver_of_large_models(fresh_traces, monkeypatch):
    monkeypatch.setattr(linalg, "_MOST_UNROLLED", -1)
    monkeypatch.setattr(linalg, "Factor", None)
    assert_close_to_mujocos(MODELS["spheres, in several trees"]())


def distance_sensors():
    bodies = '<body><freejoint/><geom name="a" type="box" size=".1 .2 .1"/></body>'
    bodies += '<body pos="0 0 .7"><freejoint/><geom name="b" type="capsule" size=".05 .1"/></body>'
    sensors = "".join(f'<{kind} geom1="a" geom2="b" cutoff="9"/>' for kind in ("distance", "normal", "fromto"))
    return load(bodies, f'<option gravity="0 0 0"><flag contact="disable"/></option><sensor>{sensors}</sensor>')


def contact_sensors():
    body = '<body pos="0 0 .1"><freejoint/><geom name="g" size=".1"/><body><joint name="j" range="-1 1"/>'
    sensors = '<contact geom1="g" data="force dist pos normal"/><contact data="force torque" reduce="netforce"/>'
    sensors += '<jointlimitpos joint="j"/><jointlimitvel joint="j"/><jointlimitfrc joint="j"/>'
    return load(f'{body}<geom size=".03" pos=".2 0 0"/></body></body>', f"<sensor>{sensors}</sensor>")


@pytest.mark.slow
@pytest.mark.parametrize("build", [sensing_robot, rangefinders, distance_sensors, contact_sensors])
def test_sensors_in_float32_against_mujoco(build):
    assert_close_to_mujocos(build(), substeps=1, sensors=True)


def pair(first, second):
    """A fixed shape and a free one, in poses that press them a little together."""
    rng = np.random.default_rng(0)
    vertices, heights = (" ".join(map(str, x)) for x in (0.08 * rng.normal(size=42), rng.random(25)))
    rest = f'<asset><mesh name="m" vertex="{vertices}"/>'
    rest += f'<hfield name="h" nrow="5" ncol="5" size=".4 .4 .12 .1" elevation="{heights}"/></asset>'
    rest += '<option ccd_tolerance="1e-14" ccd_iterations="500"/>'
    shapes = {"mesh": 'mesh="m"', "hfield": 'hfield="h"'}
    fixed, free = ('<geom type="{}" {}/>'.format(x, shapes.get(x, 'size=".08 .13 .1"')) for x in (first, second))
    model = load(f"<body><freejoint/>{free}</body>", rest, floor=fixed)
    data, poses = mujoco.MjData(model), []
    while len(poses) < 100:
        data.qpos = np.r_[rng.uniform(-0.3, 0.3, 3), rng.normal(size=4)]
        mujoco.mj_fwdPosition(model, data)
        if data.ncon and -0.005 < data.contact.dist.min() < -0.001:
            poses.append(data.qpos.copy())
    return model, (np.array(poses), 0.1 * rng.normal(size=(100, 6)), np.zeros((100, 0)))


# Where the contact points are not always MuJoCo's, the oracle is our own step in float64.
FLAT_PAIRS = {"box box": mujoco_stepper, "hfield sphere": mujoco_stepper}
FLAT_PAIRS |= dict.fromkeys(["box capsule", "mesh capsule", "mesh box", "hfield capsule", "hfield box"], our_stepper)


@pytest.mark.slow
@pytest.mark.parametrize("shapes", FLAT_PAIRS)
def test_colliders_that_search(shapes):
    errors = gradient_errors(*pair(*shapes.split()), 1, FLAT_PAIRS[shapes], torch.float64, steps=(1e-4, 1e-5, 1e-7))
    assert np.quantile(errors, 0.9) < 2e-4


CURVED_PAIRS = {"box ellipsoid": mujoco_stepper, "cylinder capsule": our_stepper, "hfield cylinder": our_stepper}


@pytest.mark.slow
@pytest.mark.parametrize("shapes", CURVED_PAIRS)
def test_curved_shapes_once_the_search_is_exact(shapes, fresh_traces, monkeypatch):
    monkeypatch.setattr(separation, "TOLERANCE", 1e-13)
    monkeypatch.setattr(separation, "_MAX_APPROACHES", 200)
    monkeypatch.setattr(exits, "_TOLERANCE", 1e-13)
    errors = gradient_errors(*pair(*shapes.split()), 1, CURVED_PAIRS[shapes], torch.float64, steps=(1e-4, 1e-5, 1e-6))
    assert np.quantile(errors, 0.9) < 2e-4


@pytest.mark.slow
def test_curved_shapes_are_as_near_as_the_search_finds_their_normal():
    errors = gradient_errors(*pair("box", "ellipsoid"), 1, steps=(1e-4, 1e-5))
    assert np.median(errors) < 1e-3 and errors.max() < 0.1
