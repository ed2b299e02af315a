"""Ellipsoid fluid shapes and implicit drag, against MuJoCo."""

import mujoco
import numpy as np
import pytest
from feature_models import shoal
from kernels import run
from mujoco_oracle import assert_steps_like_mujoco, load, mujoco_results, scaled_errors

from warpenvs.compiler import FLOAT32, FLOAT64, zeros
from warpenvs.physics.importer import import_model
from warpenvs.physics.parameters import with_parameters
from warpenvs.physics.smooth.dynamics import Load, joint_space
from warpenvs.physics.smooth.fluid import with_fluid
from warpenvs.physics.smooth.kinematics import from_tree_axes, kinematics, to_tree_axes

pytestmark = pytest.mark.usefixtures("without_the_optimiser")


@pytest.mark.parametrize(("real", "scale", "tolerance"), [(FLOAT64, 1.0, 1e-12), (FLOAT32, 0.01, 1e-4)])
def test_forces_on_ellipsoids_are_mujocos_at_any_speed_and_randomised_size(real, scale, tolerance):
    model, source, rng = import_model(shoal(0.1)), shoal(0.1 * scale), np.random.default_rng(0)
    qpos = rng.normal(size=(100, source.nq))
    qvel = rng.normal(size=(100, source.nv)) * np.r_[0, np.logspace(-6, 2, 99)][:, None]

    def program(qpos, qvel, size):
        sized = with_parameters(model, {"size": size})
        frames = kinematics(sized, qpos)
        loads = {link: Load(zeros(21), zeros(6)) for link in model.links}
        loads = with_fluid(sized, frames, to_tree_axes(sized, frames, qvel), loads)
        return {"qfrc_fluid": from_tree_axes(sized, frames, joint_space(sized, frames, loads)[1])}

    inputs = qpos, qvel, np.full((100, source.nbody), scale)
    got = run(program, *(x.astype(np.float32 if real == FLOAT32 else float) for x in inputs), real=real)["qfrc_fluid"]
    want = mujoco_results(source, (qpos, qvel, np.zeros((100, 0))), mujoco.mj_forward, ["qfrc_fluid"])["qfrc_fluid"]
    assert not got[0].any()
    sizes = abs(want[1:]).max(1, keepdims=True)
    assert scaled_errors(got[1:] / sizes, want[1:] / sizes).max() < tolerance


def test_implicitfast_in_a_fluid_steps_like_mujoco():
    shape = '<geom type="box" size=".1 .15 .05" pos=".1 0 0" euler="0 10 20" contype="0" conaffinity="0"/>'
    bodies = (
        f'<body><freejoint/>{shape}</body><body><freejoint/>{shape}<body><joint armature=".01"/>{shape}</body></body>'
    )
    source = load(bodies, '<option integrator="implicitfast" density="900" viscosity="2" wind="1 2 0"/>')
    assert_steps_like_mujoco(source, substeps=10, episode=5, noise=0.3)
