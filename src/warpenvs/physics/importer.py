"""From `mujoco.MjModel` to `Model`. MuJoCo compiles the model file; it never steps anything here."""

import hashlib
import itertools
import math
import os
import warnings
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from warpenvs.physics.collision import COLLIDERS
from warpenvs.physics.model import (
    WORLD,
    Actuator,
    Body,
    Fluid,
    Geom,
    GeomType,
    Integrator,
    Joint,
    JointType,
    Limit,
    Model,
    Pair,
    Site,
    Softness,
    Surface,
    Tendon,
)
from warpenvs.physics.spatial import Pose, quaternion_matrix, tidy
from warpenvs.physics.support import describe, refuse, unsupported_features


def read_model_file(path: str | os.PathLike[str]) -> mujoco.MjModel:
    """Compile an MJCF or URDF file. MuJoCo's warnings become Python's, and leave no log file behind."""
    messages: list[str] = []
    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(messages.append)
    try:
        model = mujoco.MjModel.from_xml_path(os.fspath(path))
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None
    finally:
        mujoco.set_mju_user_warning(previous)
    for message in messages:
        if "settotalmass" not in message:  # Gymnasium's own HalfCheetah has it, and users cannot act on that
            warnings.warn(f"{os.fspath(path)}: {message}", stacklevel=2)
    return model


def fingerprint(model: mujoco.MjModel) -> str:
    """Equal for equal models."""
    saved = np.zeros(mujoco.mj_sizeModel(model), dtype=np.uint8)
    mujoco.mj_saveModel(model, None, saved)
    return hashlib.sha256(saved.data).hexdigest()


def import_model(source: mujoco.MjModel) -> Model:
    """A copy of the model's constants. Raises `UnsupportedModel` for features that are not implemented."""
    if not isinstance(source, mujoco.MjModel):
        raise TypeError(f"expected a mujoco.MjModel, got {type(source).__name__}; see mujoco.MjModel.from_xml_path")
    candidates = list(_candidate_pairs(source))
    refuse([*unsupported_features(source), *_unsupported_pairs(source, candidates)])
    joints = [_joint(source, index) for index in range(source.njnt)]
    geoms = [_geom(source, index) for index in range(source.ngeom)]
    opt = source.opt
    return Model(
        timestep=opt.timestep,
        integrator=Integrator(opt.integrator),
        gravity=opt.gravity.copy(),
        fluid=Fluid(opt.density, opt.viscosity, opt.wind.copy()) if opt.density > 0 or opt.viscosity > 0 else None,
        impratio=opt.impratio,
        qpos0=source.qpos0.copy(),
        bodies=tuple(_body(source, index, joints) for index in range(source.nbody)),
        geoms=tuple(geoms),
        sites=tuple(map(Site, source.site_bodyid.tolist(), source.site_pos.copy())),
        tendons=tuple(_tendon(source, index, joints) for index in range(source.ntendon)),
        pairs=tuple(_pair(source, indices, geoms) for indices in candidates),
        actuators=tuple(_actuator(source, index, joints) for index in range(source.nu)),
        dof_parents=tuple(source.dof_parentid.tolist()),
        armature=source.dof_armature.copy(),
        damping=source.dof_damping.copy(),
    )


def constant_pose(position: Any, quaternion: Any) -> Pose:
    return Pose(tidy(position), tidy(quaternion_matrix(quaternion).astype(float).view(np.ndarray)))


def _softness(source: mujoco.MjModel, solref: Any, solimp: Any) -> Softness:
    first, last, _, midpoint = np.clip(solimp[:4], mujoco.mjMINIMP, mujoco.mjMAXIMP).tolist()
    width, power = float(solimp[2]), max(float(solimp[4]), 1.0)
    if (solref[0] > 0) != (solref[1] > 0):  # MuJoCo takes its default in place of mixed forms
        solref = (0.02, 1.0)
    if solref[0] > 0:  # a time constant and a damping ratio
        time = max(solref[0], 2 * source.opt.timestep)
        stiffness, damping = 1 / (last * time * solref[1]) ** 2, 2 / (last * time)
    else:
        stiffness, damping = -solref[0] / last**2, -solref[1] / last
    if first == last or width <= mujoco.mjMINVAL:
        first = last = (first + last) / 2
        width = 1.0
    return Softness(float(stiffness), float(damping), first, last, 1 / width, midpoint, power)


def _joint(source: mujoco.MjModel, index: int) -> Joint:
    kind, address, dof = JointType(source.jnt_type[index]), source.jnt_qposadr[index], source.jnt_dofadr[index]
    limit = None
    if source.jnt_limited[index] and kind != JointType.FREE:
        softness = _softness(source, source.jnt_solref[index], source.jnt_solimp[index])
        low, high = source.jnt_range[index].tolist()
        limit = Limit(low, high, float(source.jnt_margin[index]), softness, float(source.dof_invweight0[dof]))
    return Joint(
        type=kind,
        address=int(address),
        dof=int(dof),
        position=tidy(source.jnt_pos[index]),
        axis=tidy(source.jnt_axis[index]),
        reference=float(source.qpos0[address]),
        stiffness=float(source.jnt_stiffness[index]),
        spring_reference=float(source.qpos_spring[address]),
        limit=limit,
    )


def _body(source: mujoco.MjModel, index: int, joints: list[Joint]) -> Body:
    first_joint, first_dof, tree = source.body_jntadr[index], source.body_dofadr[index], source.body_treeid[index]
    inertial = constant_pose(source.body_ipos[index], source.body_iquat[index])
    return Body(
        name=source.body(index).name,
        parent=int(source.body_parentid[index]),
        weld=int(source.body_weldid[index]),
        tree=WORLD if tree < 0 else int(source.tree_bodyadr[tree]),
        root=int(source.body_rootid[index]),
        pose=constant_pose(source.body_pos[index], source.body_quat[index]),
        mass=float(source.body_mass[index]),
        center=inertial.position,
        gyration=source.body_inertia[index] / (source.body_mass[index] or 1.0),
        spread=1.0,
        principal_axes=inertial.rotation,
        joints=tuple(joints[first_joint : first_joint + source.body_jntnum[index]]),
        dofs=range(first_dof, first_dof + source.body_dofnum[index]),
        only_slides=bool(source.body_simple[index] == 2),
    )


def _geom(source: mujoco.MjModel, index: int) -> Geom:
    kind, pose = GeomType(source.geom_type[index]), constant_pose(source.geom_pos[index], source.geom_quat[index])
    size, bounding_radius = source.geom_size[index].copy(), float(source.geom_rbound[index])
    friction, priority = float(source.geom_friction[index, 0]), int(source.geom_priority[index])
    return Geom(index, kind, int(source.geom_bodyid[index]), pose, size, bounding_radius, friction, priority)


def _tendon(source: mujoco.MjModel, index: int, joints: list[Joint]) -> Tendon:
    path = slice(source.tendon_adr[index], source.tendon_adr[index] + source.tendon_num[index])
    low, high = source.tendon_lengthspring[index].tolist()
    return Tendon(
        joints=tuple(joints[joint] for joint in source.wrap_objid[path]),
        coefficients=source.wrap_prm[path].copy(),
        stiffness=float(source.tendon_stiffness[index]),
        slack=(low, high),
        damping=float(source.tendon_damping[index]),
    )


def _actuator(source: mujoco.MjModel, index: int, joints: list[Joint]) -> Actuator:
    def bounds(limited: Any, ranges: Any) -> tuple[float, float]:
        return (float(ranges[index, 0]), float(ranges[index, 1])) if limited[index] else (-math.inf, math.inf)

    affine = source.actuator_biastype[index] == int(mujoco.mjtBias.mjBIAS_AFFINE)
    return Actuator(
        joint=joints[source.actuator_trnid[index, 0]],
        gear=float(source.actuator_gear[index, 0]),
        gain=float(source.actuator_gainprm[index, 0]),
        bias=source.actuator_biasprm[index, :3] * affine,
        ctrl_range=bounds(source.actuator_ctrllimited, source.actuator_ctrlrange),
        force_range=bounds(source.actuator_forcelimited, source.actuator_forcerange),
    )


def _candidate_pairs(source: mujoco.MjModel) -> Iterator[list[int]]:
    """The pairs of geoms that pass MuJoCo's filters, the one of lower type first."""
    contype, conaffinity = source.geom_contype, source.geom_conaffinity
    weld, excluded = source.body_weldid, set(source.exclude_signature.tolist())
    for g, h in itertools.combinations(np.flatnonzero(contype | conaffinity).tolist(), 2):
        bodies = source.geom_bodyid[[g, h]].tolist()
        a, b = weld[bodies]
        adjacent = WORLD not in (a, b) and (weld[source.body_parentid[a]] == b or weld[source.body_parentid[b]] == a)
        wanted = contype[g] & conaffinity[h] or contype[h] & conaffinity[g]
        if wanted and a != b and not adjacent and (min(bodies) << 16) + max(bodies) not in excluded:
            yield sorted([g, h], key=lambda geom: source.geom_type[geom])


def _unsupported_pairs(source: mujoco.MjModel, candidates: list[list[int]]) -> Iterator[str]:
    seen = set(COLLIDERS)
    for g, h in candidates:
        kinds = GeomType(source.geom_type[g]), GeomType(source.geom_type[h])
        if kinds not in seen:
            seen.add(kinds)
            name, *supported = ("-".join(kind.name.lower() for kind in pair) for pair in (kinds, *COLLIDERS))
            between = f"{describe(source, 'geom', g)} and {describe(source, 'geom', h)}"
            yield f"{name} contact, as between {between} (supported: {', '.join(supported)})"


def _pair(source: mujoco.MjModel, indices: list[int], geoms: list[Geom]) -> Pair:
    priority = source.geom_priority[indices]
    deciding = [index for index, rank in zip(indices, priority, strict=True) if rank == priority.max()]
    solref = source.geom_solref[deciding]
    solref = solref.mean(0) if (solref[:, 0] > 0).all() else solref.min(0)
    surface = Surface(
        friction=np.maximum(source.geom_friction[deciding].max(0), mujoco.mjMINMU),
        softness=_softness(source, solref, source.geom_solimp[deciding].mean(0)),
        invweight=float(source.body_invweight0[source.geom_bodyid[indices], 0].sum()),
    )
    condim, margin = int(source.geom_condim[deciding].max()), float(source.geom_margin[indices].sum())
    first, second = sorted(indices, key=lambda geom: source.body_treeid[source.geom_bodyid[geom]])
    return Pair(geoms[first], geoms[second], condim, margin, surface)
