"""A model whose parameters differ by env, and the constants that MuJoCo's `mj_setConst` derives from them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from warpenvs.compiler import Array, Real, Table, Vector, array, maximum, zeros
from warpenvs.compiler.trace.scalar import same
from warpenvs.geometry.geoms import Geom
from warpenvs.geometry.spatial import Pose, force_at, join
from warpenvs.physics.constraint.linalg import solve
from warpenvs.physics.constraint.surfaces import nominal_friction
from warpenvs.physics.model import WORLD, InverseWeights, Model
from warpenvs.physics.model.bodies import Body
from warpenvs.physics.model.constraints import ConnectOrWeld, FrictionLoss, JointEquality
from warpenvs.physics.model.drives import Actuator
from warpenvs.physics.places import nominal_places, with_places
from warpenvs.physics.smooth.dynamics import joint_space, link_loads
from warpenvs.physics.smooth.kinematics import kinematics
from warpenvs.physics.smooth.tendons import tendon_coordinates

_INERTIAL = {"mass", "inertia", "size", "armature", "com", "body_pos", "body_quat", "mesh"}
_ALONG_TENDONS = {"geom_pos", "geom_size", "site_pos"}


def moves_inverse_weights(model: Model, names: Collection[str]) -> bool:
    """Whether they depend on any of these parameters."""
    routed = any(model.tendons[tendon].stretches for tendon in _constrained(model)[3])
    return not (_INERTIAL | _ALONG_TENDONS if routed else _INERTIAL).isdisjoint(names)


def nominal_parameters(model: Model) -> dict[str, Any]:
    """Each parameter's value in the model as it is."""
    first_dofs = [joint.dof for joint in model.joints]
    losses = {dof: each.loss for dof, each in model.frictionloss.items()}
    ones = np.ones(len(model.bodies))
    return {
        "mass": np.array([body.mass for body in model.bodies]),
        "inertia": ones,
        "size": ones,
        "friction": nominal_friction(model),
        "damping": model.damping[first_dofs],
        "armature": model.armature[first_dofs],
        "gain": np.array([actuator.gain[0] for actuator in model.actuators]),
        "gravity": model.gravity,
        "frictionloss": np.array([losses.get(dof, 0.0) for dof in first_dofs]),
        "kp": np.array([_servo_gains(actuator)[0] for actuator in model.actuators]),
        "kd": np.array([_servo_gains(actuator)[1] for actuator in model.actuators]),
        **nominal_places(model),
    }


def with_parameters(model: Model, given: Mapping[str, Vector], invweights: Vector | None = None) -> Model:
    """The model with these values, which may be traced. `invweights` come from `inverse_weights`."""
    values = nominal_parameters(model) | dict(given)
    model, volumes = with_places(model, given)
    values["mass"] = [mass * volume for mass, volume in zip(values["mass"], volumes, strict=True)]
    size = [1.0 if body.weld == WORLD else scale for body, scale in zip(model.bodies, values["size"], strict=True)]

    def scaled(body: int, pose: Pose) -> Pose:
        return Pose(size[body] * pose.position, pose.rotation)

    def geom(old: Geom, friction: Real) -> Geom:
        sizes = {name: size[old.body] * getattr(old, name) for name in ("size", "bounding_radius", "box", "scale")}
        return replace(old, pose=scaled(old.body, old.pose), friction=friction, **sizes)

    def equality(old: JointEquality | ConnectOrWeld) -> JointEquality | ConnectOrWeld:
        if isinstance(old, JointEquality):
            return old
        first, second = map(scaled, old.bodies, old.anchors)
        return replace(old, anchors=(first, second))

    def frame(old: tuple[int, Pose, Vector] | None) -> tuple[int, Pose, Vector] | None:
        return None if old is None else (old[0], scaled(*old[:2]), old[2])

    def per_dof(name: str, nominal: Vector) -> Vector:
        return np.repeat(given[name], [len(joint.dofs) for joint in model.joints]) if name in given else nominal

    sensors = [replace(old, frame=frame(old.frame), reference=frame(old.reference)) for old in model.sensors]
    return replace(
        model,
        gravity=values["gravity"],
        bodies=tuple(_body(model, index, values, size) for index in range(len(model.bodies))),
        geoms=tuple(map(geom, model.geoms, given.get("friction", [old.friction for old in model.geoms]))),
        sites=tuple(replace(x, pose=scaled(x.body, x.pose), size=size[x.body] * x.size) for x in model.sites),
        equalities=tuple(map(equality, model.equalities)),
        actuators=tuple(_actuator(old, index, given) for index, old in enumerate(model.actuators)),
        frictionloss=_frictionloss(model, given["frictionloss"]) if "frictionloss" in given else model.frictionloss,
        sensors=tuple(sensors),
        armature=per_dof("armature", model.armature),
        damping=per_dof("damping", model.damping),
        invweights=model.invweights if invweights is None else _unpacked(model, invweights),
    )


def _servo_gains(actuator: Actuator) -> tuple[float, float]:
    """How fast its force falls with its length, and with its velocity."""
    return 0.0 - float(actuator.bias[1]), 0.0 - float(actuator.bias[2])


def _actuator(old: Actuator, index: int, given: Mapping[str, Vector]) -> Actuator:
    """A servo's bias is its gain's other half. So the bias scales with `gain`, and the gain with `kp` or `kd`."""
    if not given.keys() & {"gain", "kp", "kd"}:
        return old
    old_kp, old_kd = _servo_gains(old)
    gain = given["gain"][index] if "gain" in given else old.gain[0]
    kp = given["kp"][index] if "kp" in given else old_kp
    kd = given["kd"][index] if "kd" in given else old_kd
    bias = array([old.bias[0], -kp, -kd])
    if "gain" in given and old.gain[0]:
        bias = bias * (gain * (1 / old.gain[0]))
    if old_kp and "kp" in given:
        gain = gain * (kp * (1 / old_kp))
    elif not old_kp and old_kd and old_kd == old.gain[0] and "kd" in given:  # a velocity servo
        gain = gain * (kd * (1 / old_kd))
    return replace(old, gain=join([gain], old.gain[1:]), bias=bias)


def _frictionloss(model: Model, losses: Vector) -> dict[int, FrictionLoss]:
    return {
        dof: FrictionLoss(loss, joint.friction_params)
        for joint, loss in zip(model.joints, losses, strict=True)
        if joint.friction_params and not same(loss, 0)
        for dof in joint.dofs
    }


def _body(model: Model, index: int, values: Mapping[str, Vector], size: list[Real]) -> Body:
    """At one density, so that mass goes with the cube of the size, and inertia with its fifth power."""
    old = model.bodies[index]
    scale = size[index]
    mass = values["mass"][index] * scale**3 if old.mass else 0.0
    joints = tuple(replace(joint, position=scale * joint.position) for joint in old.joints)
    pose = Pose(size[old.parent] * old.pose.position, old.pose.rotation)
    spread = values["inertia"][index] * scale**2 * old.spread
    return replace(old, pose=pose, mass=mass, center=scale * old.center, spread=spread, joints=joints)


def _constrained(model: Model) -> tuple[set[int], set[int], set[int], set[int]]:
    """The bodies, dofs, turning bodies and tendons whose inverse weights some constraint uses."""
    bodies = {model.geoms[geom].body for pair in model.pairs for geom in (pair.first, pair.second)}
    dofs = {joint.dof for joint in model.joints if joint.limit} | {*model.frictionloss}
    turning = set[int]()
    tendons = {k for k, tendon in enumerate(model.tendons) if tendon.limit or tendon.friction}
    for equality in model.equalities:
        if isinstance(equality, ConnectOrWeld):
            bodies |= {*equality.bodies}
            if equality.torque_scale is not None:
                turning |= {*equality.bodies}
        elif equality.of_tendons:
            tendons |= {equality.first, equality.second} - {-1}
        else:
            dofs |= {model.joints[joint].dof for joint in {equality.first, equality.second} - {-1}}
    return bodies, dofs, turning, tendons


def inverse_weight_counts(model: Model) -> list[int]:
    """Of the parts of `inverse_weights`. Snapshots hold these, and the last two only if they are needed."""
    *_, turning, tendons = _constrained(model)
    return [len(model.bodies), model.nv, len(model.bodies) * bool(turning), len(model.tendons) * bool(tendons)]


def _unpacked(model: Model, values: Vector) -> InverseWeights:
    parts = zip(
        np.split(values, np.cumsum(inverse_weight_counts(model))[:-1]), vars(model.invweights).values(), strict=True
    )
    return InverseWeights(*[part if len(part) else nominal for part, nominal in parts])


def inverse_weights(model: Model) -> Vector:
    """The fields of `InverseWeights` in a row, with zeros for those that no constraint uses."""
    qpos = array(model.qpos0)
    counts = inverse_weight_counts(model)
    frames = kinematics(model, qpos)
    bodies, dofs, turning, tendons = _constrained(model)
    first_dof, first_turning, first_tendon, total = np.cumsum(counts).tolist()
    known = zeros(total)
    body_forces = []
    for index, (body, pose) in enumerate(zip(model.bodies, frames.bodies, strict=True)):
        if body.simple_slider:  # MuJoCo's short cut, which leaves out armature
            known[[index, *[first_dof + dof for dof in body.dofs if dof in dofs]]] = 1 / maximum(body.mass, 1e-15)
            continue
        for joint in body.joints:
            for dof in (dof for dof in joint.dofs if dof in dofs):
                alike = joint.dofs[(dof - joint.dof) // 3 * 3 :][:3]  # the three of a ball share their mean
                body_forces += [(first_dof + dof, 1 / len(alike), np.eye(model.nv)[each]) for each in alike]
        if body.weld == WORLD:
            continue
        for axis in array(np.eye(3)):
            forces = {index: force_at(pose.point(body.center), axis)} if index in bodies else {}
            if index in turning:
                forces[first_turning + index] = join(axis, zeros(3))
            body_forces += [
                (place, 1 / 3, model.signs(WORLD, index) * (frames.axes @ x)) for place, x in forces.items()
            ]
    coordinates = tendon_coordinates(model, frames, qpos)
    body_forces += [(first_tendon + tendon, 1.0, coordinates[tendon].jacobian) for tendon in sorted(tendons)]
    _, mass = solve(joint_space(model, frames, link_loads(model, frames, zeros(model.nv)))[0], zeros(model.nv))
    totals = Array(list(known))
    for target, share, push in Table(body_forces):
        totals[target].add(share * mass.inverse_energy(push))
    return array([totals[index].get() for index in range(len(known))])
