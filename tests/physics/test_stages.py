"""Each stage of the dynamics against MuJoCo's, in float64."""

import mujoco
import numpy as np
import pytest
from kernels import run
from mujoco_oracle import assert_steps_like_mujoco, gymnasium_model, load, mujoco_results, visited_states
from tiers import sweep

from warpenvs.compiler import FLOAT64, zeros
from warpenvs.geometry.spatial import lower, symmetric
from warpenvs.physics.forward import State, forward
from warpenvs.physics.importer import import_model
from warpenvs.physics.smooth.dynamics import joint_space
from warpenvs.physics.smooth.forces import passive
from warpenvs.physics.smooth.kinematics import from_tree_axes, to_tree_axes


@pytest.mark.parametrize("name", sweep(["half_cheetah", "ant"], quick=["half_cheetah"]))
def test_stages(name):
    source = gymnasium_model(name)
    model, states = import_model(source), visited_states(source, 200)

    def program(qpos, qvel, ctrl):
        dynamics = forward(model, State(qpos, qvel, zeros(model.nv)), ctrl)
        frames = dynamics.frames
        poses = [frames.trees[body.tree] @ pose for body, pose in zip(model.bodies, frames.bodies, strict=True)]
        mass, force = joint_space(model, frames, dynamics.loads)
        mass = symmetric(lower(mass))
        for _ in range(2):
            mass = np.stack([from_tree_axes(model, frames, row) for row in mass]).T
        return {
            "xpos": np.stack([pose.position for pose in poses]),
            "xmat": np.stack([pose.rotation.ravel() for pose in poses]),
            "M": np.hstack([mass[dof, model.chain(dof)[::-1]] for dof in range(model.nv)]),
            "qfrc_bias": -from_tree_axes(model, frames, force),
            "qfrc_passive": from_tree_axes(
                model, frames, passive(model, frames, qpos, to_tree_axes(model, frames, qvel), [])
            ),
            "qfrc_actuator": dynamics.actuation.total,
            "qacc": from_tree_axes(model, frames, dynamics.acceleration),
        }

    got = run(program, *states, real=FLOAT64)
    for field, want in mujoco_results(source, states, mujoco.mj_forward, list(got)).items():
        np.testing.assert_allclose(got[field], want, atol=1e-9 * (1 + abs(want).max()), err_msg=field)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["half_cheetah", "ant", "hopper", "humanoidstandup"])
def test_steps_and_contact_forces(name):
    assert np.mean(assert_steps_like_mujoco(gymnasium_model(name), 500) > 0) > 0.5


def random_model(seed):
    """A branching tree with every kind of joint and shape, in arbitrary poses."""
    rng, joints = np.random.default_rng(seed), []

    def numbers(count, low=-1.0, high=1.0):
        return " ".join(map(str, rng.uniform(low, high, count)))

    def joint():
        joints.append(f"j{len(joints)}")
        return f"""<joint name="{joints[-1]}" type="{rng.choice(["hinge", "hinge", "slide"])}" axis="{numbers(3)}"
            pos="{numbers(3, -0.1, 0.1)}" range="-0.3 0.4" ref="{numbers(1, 0, 0.1)}" damping="{numbers(1, 0, 1)}"
            armature="{numbers(1, 0.01, 0.1)}" stiffness="{numbers(1, 0, 20)}" springref="0.2"/>"""

    def body(depth):
        own = (
            "<freejoint/>" if depth == 0 and seed % 2 else "".join(joint() for _ in range(rng.integers(depth == 0, 3)))
        )
        shape = rng.choice(["sphere", "capsule", "box", "cylinder", "ellipsoid"])
        geom = f"""<geom type="{shape}" size="{numbers(3, 0.05, 0.15)}" pos="{numbers(3, -0.1, 0.1)}"
            quat="{numbers(4)}" conaffinity="0" friction="{numbers(1, 0.5, 1.5)}"/>"""
        children = "".join(body(depth + 1) for _ in range(2 - depth))
        position = numbers(3, -0.2, 0.2) if depth else "0.3 -0.2 0.3"
        return f'<body pos="{position}" quat="{numbers(4)}">{own}{geom}{children}</body>'

    bodies = body(0)
    motors = "".join(f'<motor joint="{name}" gear="{numbers(1, 1, 20)}"/>' for name in joints)
    options = f'<option integrator="{["Euler", "RK4"][seed // 2 % 2]}"/><compiler angle="radian"/>'
    return load(bodies, f"{options}<actuator>{motors}</actuator>")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_random_models(seed):
    assert assert_steps_like_mujoco(random_model(seed)).any()
