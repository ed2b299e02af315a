"""A model whose parameters differ by env, and the constants that MuJoCo's `mj_setConst` derives from them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from warpenvs.compiler import Array, Real, Table, Vector, array, maximum, zeros
from warpenvs.physics.dynamics import joint_space, link_loads
from warpenvs.physics.kinematics import kinematics
from warpenvs.physics.linalg import solve
from warpenvs.physics.model import WORLD, Body, Geom, JointType, Model, Pair
from warpenvs.physics.spatial import Pose, force_at

MIN_FRICTION = 1e-5  # MuJoCo's
INERTIAL = ("mass", "inertia", "size", "armature")  # the parameters that inverse weights depend on


def nominal_parameters(model: Model) -> dict[str, Any]:
    """Each parameter's value in the model as it is."""
    first_dofs, ones = [joint.dof for joint in model.joints], np.ones(len(model.bodies))
    return {
        "mass": np.array([body.mass for body in model.bodies]),
        "inertia": ones,
        "size": ones,
        "friction": np.array([geom.friction for geom in model.geoms]),
        "damping": model.damping[first_dofs],
        "armature": model.armature[first_dofs],
        "gain": np.array([actuator.gain for actuator in model.actuators]),
        "gravity": model.gravity,
    }


def with_parameters(model: Model, given: Mapping[str, Vector], invweights: Vector | None = None) -> Model:
    """The model with these values, which may be traced. `invweights` come from `inverse_weights`."""
    values = nominal_parameters(model) | dict(given)
    size = [1.0 if body.weld == WORLD else scale for body, scale in zip(model.bodies, values["size"], strict=True)]
    bodies = [_body(model, index, values, size, invweights) for index in range(len(model.bodies))]

    @cache
    def geom(old: Geom) -> Geom:
        scale, friction = size[old.body], values["friction"][old.index]
        sizes = {"size": scale * old.size, "bounding_radius": scale * old.bounding_radius}
        return replace(old, pose=Pose(scale * old.pose.position, old.pose.rotation), friction=friction, **sizes)

    def pair(old: Pair) -> Pair:
        first, second, surface = geom(old.first), geom(old.second), old.surface
        deciding = [each.friction for each in (first, second) if each.priority == max(first.priority, second.priority)]
        surface = replace(
            surface, friction=array([maximum(array(deciding).max(), MIN_FRICTION), *surface.friction[1:]])
        )
        if invweights is not None:
            surface = replace(surface, invweight=invweights[first.body] + invweights[second.body])
        return replace(old, first=first, second=second, surface=surface)

    def per_dof(name: str, nominal: Vector) -> Vector:
        counts = [6 if joint.type == JointType.FREE else 1 for joint in model.joints]
        return np.repeat(given[name], counts) if name in given else nominal

    # A servo's bias is its gain's other half, and scales with it.
    actuators = [
        replace(old, gain=gain, bias=old.bias * (gain * (1 / old.gain) if "gain" in given and old.gain else 1.0))
        for old, gain in zip(model.actuators, values["gain"], strict=True)
    ]
    return replace(
        model,
        gravity=values["gravity"],
        bodies=tuple(bodies),
        geoms=tuple(map(geom, model.geoms)),
        sites=tuple(replace(site, position=size[site.body] * site.position) for site in model.sites),
        pairs=tuple(map(pair, model.pairs)),
        actuators=tuple(actuators),
        armature=per_dof("armature", model.armature),
        damping=per_dof("damping", model.damping),
    )


def _body(model: Model, index: int, values: Mapping[str, Vector], size: list[Real], invweights: Vector | None) -> Body:
    """At one density, so that mass goes with the cube of the size, and inertia with its fifth power."""
    old, scale = model.bodies[index], size[index]
    mass = values["mass"][index] * scale**3 if old.mass else 0.0
    joints = []
    for joint in old.joints:
        limit = joint.limit
        if limit is not None and invweights is not None:
            limit = replace(limit, invweight=invweights[len(model.bodies) + joint.dof])
        joints.append(replace(joint, position=scale * joint.position, limit=limit))
    pose = Pose(size[old.parent] * old.pose.position, old.pose.rotation)
    spread = values["inertia"][index] * scale**2
    return replace(old, pose=pose, mass=mass, center=scale * old.center, spread=spread, joints=tuple(joints))


def inverse_weights(model: Model) -> Vector:
    """How much a unit force accelerates each body that can touch, and then each limited dof, at qpos0."""
    frames, count = kinematics(model, array(model.qpos0)), len(model.bodies)
    touching = {body for couple in model.couples for body in couple}
    known, pushes = zeros(count + model.nv), []
    for index, (body, pose) in enumerate(zip(model.bodies, frames.bodies, strict=True)):
        limited = [joint.dof for joint in body.joints if joint.limit is not None]
        if body.only_slides:  # MuJoCo's short cut, which leaves out armature
            known[[index, *[count + dof for dof in limited]]] = 1 / maximum(body.mass, 1e-15)
            continue
        pushes += [(count + dof, 1.0, np.eye(model.nv)[dof]) for dof in limited]
        for axis in np.eye(3) if index in touching and body.weld != WORLD else ():
            jacobian = frames.axes @ force_at(pose.point(body.center), array(axis))
            pushes.append((index, 1 / 3, model.couple_signs(WORLD, index) * jacobian))
    _, mass = solve(joint_space(model, frames, link_loads(model, frames, zeros(model.nv)))[0], zeros(model.nv))
    totals = Array(list(known))
    for target, share, push in Table(pushes):
        totals[target].add(share * mass.inverse_energy(push))
    return array([totals[index].get() for index in range(len(known))])
