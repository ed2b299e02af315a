"""Giving one env's parameters to a copy of the `MjModel` that its model was imported from, for C MuJoCo to step."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler import Matrix, Vector
from warpenvs.geometry.geoms import GeomType
from warpenvs.physics.constraint.surfaces import nominal_friction
from warpenvs.physics.importer.common import describe
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.parameters import with_parameters
from warpenvs.physics.places import alike, mesh_choice
from warpenvs.physics.switching import RELPOSE_SIZE

Fields = dict[str, NDArray[Any]]  # by their names in an `MjModel`, or for gravity in its `opt`


def parameter_fields(source: mujoco.MjModel, nominal: Model, given: Mapping[str, Vector]) -> Fields:
    """Every field that any parameter changes. What `require_editable` refuses stays as it is in the source."""
    model = with_parameters(nominal, given)
    return {
        "gravity": _floats(model.gravity),
        **_body_fields(source, model),
        **_shape_fields(source, nominal, model, given.get("mesh")),
        **_drive_fields(source, nominal, model),
        **_friction_fields(source, nominal, given.get("friction")),
        **_sized_fields(source, body_sizes(nominal, given.get("size", 1.0))),
    }


def give_fields(target: mujoco.MjModel, fields: Fields) -> None:
    """Enough for `mj_kinematics`. Dynamics need `derive_constants` too."""
    for name, values in fields.items():
        field = getattr(target.opt if name == "gravity" else target, name)
        field[:] = values.reshape(field.shape)
    target.opt.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_GRAVITY)  # a model's is zero if it was disabled
    target.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)  # its boxes are of the model as compiled


def derive_constants(target: mujoco.MjModel, scratch: mujoco.MjData) -> None:
    """`mj_setConst`, but for muscles' peak forces and equalities' anchors, which a kernel keeps."""
    kept = target.actuator_acc0.copy(), target.eq_data.copy()
    mujoco.mj_setConst(target, scratch)
    target.actuator_acc0, target.eq_data = kept


def move_anchors(target: mujoco.MjModel, relposes: Vector) -> None:
    """Of the connects and welds that have taken hold. MuJoCo keeps those in its model."""
    for kind, data, row in zip(target.eq_type, target.eq_data, relposes.reshape(-1, RELPOSE_SIZE), strict=True):
        if not row.any():
            continue
        rotation = np.zeros(9)
        mujoco.mju_quat2Mat(rotation, row[3:])
        if kind == int(mujoco.mjtEq.mjEQ_WELD):
            data[3:6] = row[:3] + rotation.reshape(3, 3) @ data[:3]
            data[6:10] = row[3:]
        else:
            data[3:6] = (data[:3] - row[:3]) @ rotation.reshape(3, 3)


def require_editable(source: mujoco.MjModel, nominal: Model, given: Mapping[str, Vector]) -> None:
    """Raise unless MuJoCo can take all of these values."""
    for body in np.flatnonzero(source.body_simple).tolist():
        moved = "com" in given and not np.allclose(given["com"][3 * body :][:3], source.body_ipos[body])
        if moved or body in nominal.mesh_choices:
            name = "com" if moved else "mesh"
            raise ValueError(f'MuJoCo changes the {name} of {describe(source, "body", body)} only with simple="false"')
    overridden = source.opt.enableflags & int(mujoco.mjtEnableBit.mjENBL_OVERRIDE)
    if "friction" in given and (overridden or not alike(nominal_friction(nominal), source.geom_friction[:, 0])):
        raise ValueError("MuJoCo cannot change friction under the override flag, or for a pair of frictionless geoms")
    resized = body_sizes(nominal, given.get("size", 1.0))[source.geom_bodyid] != 1
    if len(meshes := np.flatnonzero(resized & (source.geom_type == GeomType.MESH))):
        raise ValueError(f"MuJoCo cannot change the size of {describe(source, 'geom', meshes[0])}, which is a mesh")


def body_sizes(model: Model, size: Any) -> NDArray[np.float64]:
    """From values of that parameter, whose last axis is of bodies. Only those that move have a size."""
    return np.where([body.weld != WORLD for body in model.bodies], _floats(size), 1.0)


def _floats(values: Any) -> NDArray[np.float64]:
    return np.array(values, dtype=float)


def _quaternion(rotation: Matrix) -> NDArray[np.float64]:
    quaternion = np.zeros(4)
    mujoco.mju_mat2Quat(quaternion, _floats(rotation).ravel())
    return quaternion


def _body_fields(source: mujoco.MjModel, model: Model) -> Fields:
    bodies = model.bodies
    simple = source.body_simple > 0  # MuJoCo's mass matrix has no room for what an offset would add
    return {
        "body_mass": _floats([body.mass for body in bodies]),
        "body_inertia": _floats([body.mass * body.spread * body.gyration for body in bodies]),
        "body_ipos": np.where(simple[:, None], source.body_ipos, _floats([body.center for body in bodies])),
        "body_iquat": np.where(simple[:, None], source.body_iquat, [_quaternion(x.principal_axes) for x in bodies]),
        "body_sameframe": source.body_sameframe * simple,
        "body_pos": _floats([body.pose.position for body in bodies]),
        "body_quat": _floats([body.orientation for body in bodies]),
        "jnt_pos": _floats([joint.position for joint in model.joints]),
        "qpos0": _floats(model.qpos0),
    }


def _shape_fields(source: mujoco.MjModel, nominal: Model, model: Model, meshes: Vector | None) -> Fields:
    ids, turns = source.geom_dataid.copy(), source.geom_quat.copy()
    if meshes is not None:
        for body in nominal.mesh_choices:
            chosen = mesh_choice(nominal, body, meshes[body])
            ids[source.geom_bodyid == body] = chosen.mesh
            turns[source.geom_bodyid == body] = _quaternion(chosen.pose.rotation)
    return {
        "geom_dataid": ids,
        "geom_quat": turns,
        "geom_pos": _floats([geom.pose.position for geom in model.geoms]),
        "geom_size": _floats([geom.size for geom in model.geoms]),
        "geom_rbound": _floats([geom.bounding_radius for geom in model.geoms]),
        "geom_aabb": _floats([geom.box for geom in model.geoms]),
        "site_pos": _floats([site.pose.position for site in model.sites]),
        "site_size": _floats([site.size for site in model.sites]),
        # Or MuJoCo would copy their bodies' poses.
        "geom_sameframe": np.zeros(source.ngeom),
        "site_sameframe": np.zeros(source.nsite),
    }


def _drive_fields(source: mujoco.MjModel, nominal: Model, model: Model) -> Fields:
    losses = np.zeros(source.nv)
    for dof, friction in model.frictionloss.items():
        losses[dof] = friction.loss
    gains, biases = source.actuator_gainprm.copy(), source.actuator_biasprm.copy()
    for index, each in enumerate(model.actuators):
        for field, law, curves in ((gains, each.gain, each.gain_curves), (biases, each.bias, each.bias_curves)):
            if curves:
                field[index, 2] = law[0]  # a muscle's peak force
            else:
                field[index, :3] = law
    return {
        # As changes, since the imported values include what actuators add.
        "dof_damping": source.dof_damping + _floats(model.damping - nominal.damping),
        "dof_armature": source.dof_armature + _floats(model.armature - nominal.armature),
        "dof_frictionloss": losses,
        "actuator_gainprm": gains,
        "actuator_biasprm": biases,
    }


def _friction_fields(source: mujoco.MjModel, nominal: Model, friction: Vector | None) -> Fields:
    of_geoms, of_pairs = source.geom_friction.copy(), source.pair_friction.copy()
    if friction is not None:
        of_geoms[:, 0] = friction
        pairs = {frozenset((pair.first, pair.second)): pair for pair in nominal.pairs}
        for index, geoms in enumerate(zip(source.pair_geom1.tolist(), source.pair_geom2.tolist(), strict=True)):
            if (pair := pairs.get(frozenset(geoms))) and pair.deciding_friction:
                of_pairs[index, :2] *= max(friction[geom] for geom in pair.deciding) / pair.deciding_friction
    return {"geom_friction": of_geoms, "pair_friction": of_pairs}


def _sized_fields(source: mujoco.MjModel, size: NDArray[np.float64]) -> Fields:
    """Those that the other functions leave out."""
    fluid, anchors = source.geom_fluid.copy(), source.eq_data.copy()
    fluid[:, 6:] *= size[source.geom_bodyid, None] ** np.repeat([3, 5], 3)
    for index in np.flatnonzero(source.eq_objtype == int(mujoco.mjtObj.mjOBJ_BODY)):
        sizes = size[[source.eq_obj1id[index], source.eq_obj2id[index]]]
        is_weld = source.eq_type[index] == int(mujoco.mjtEq.mjEQ_WELD)
        anchors[index, :6] *= np.repeat(sizes[::-1] if is_weld else sizes, 3)
    return {"geom_fluid": fluid, "eq_data": anchors}
