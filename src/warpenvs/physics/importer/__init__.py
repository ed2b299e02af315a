"""From `mujoco.MjModel` to `Model`. MuJoCo compiles the model file; it never steps anything here."""

import hashlib

import mujoco
import numpy as np

from warpenvs.compiler import Matrix
from warpenvs.geometry.geoms import Geom, GeomType, box_half_sizes
from warpenvs.geometry.spatial import tidy
from warpenvs.physics.importer import pairs
from warpenvs.physics.importer.actuators import actuator, on_dofs_from_actuators
from warpenvs.physics.importer.assets import assets
from warpenvs.physics.importer.common import bounds, constant_pose, disabled, solver_params
from warpenvs.physics.importer.equalities import equalities
from warpenvs.physics.importer.fluids import fluid
from warpenvs.physics.importer.noslip import noslip_options
from warpenvs.physics.importer.sensors import gaps, sensor
from warpenvs.physics.importer.support import refuse, too_large, unsupported_features
from warpenvs.physics.importer.tendons import tendon
from warpenvs.physics.model import WORLD, Integrator, InverseWeights, Model
from warpenvs.physics.model.bodies import Body, Joint, JointType, Site
from warpenvs.physics.model.constraints import FrictionLoss, Limit

_DOFS = {JointType.FREE: 6, JointType.BALL: 3, JointType.SLIDE: 1, JointType.HINGE: 1}


def fingerprint(model: mujoco.MjModel) -> str:
    """Equal for equal models."""
    saved = np.zeros(mujoco.mj_sizeModel(model), dtype=np.uint8)
    mujoco.mj_saveModel(model, None, saved)
    return hashlib.sha256(saved.data).hexdigest()


def import_model(source: mujoco.MjModel) -> Model:
    """A copy of the model's constants. Raises `UnsupportedModel` for features that are not implemented."""
    if not isinstance(source, mujoco.MjModel):
        raise TypeError(f"expected a mujoco.MjModel, got {type(source).__name__}; see mujoco.MjModel.from_xml_path")
    refuse(problems(source))
    opt = source.opt
    joints = [_joint(source, index) for index in range(source.njnt)]
    touching = tuple(pairs.pair(source, *each) for each in pairs.candidates(source).tolist())
    sensors = tuple(sensor(source, index) for index in range(source.nsensor))
    rubbing = () if disabled(source, "FRICTIONLOSS", "CONSTRAINT") else np.flatnonzero(source.dof_frictionloss).tolist()
    damping = source.dof_damping + on_dofs_from_actuators(source, source.actuator_damping)
    weights = (
        source.body_invweight0[:, 0],
        source.dof_invweight0,
        source.body_invweight0[:, 1],
        source.tendon_invweight0,
    )
    return Model(
        timestep=opt.timestep,
        integrator=Integrator(opt.integrator),
        implicit_damping=not disabled(source, "EULERDAMP"),
        gravity=opt.gravity * (not disabled(source, "GRAVITY")),
        magnetic=opt.magnetic.copy(),
        fluid=fluid(source) if _has_passive_forces(source) else None,
        elliptic=opt.cone == int(mujoco.mjtCone.mjCONE_ELLIPTIC),
        impratio=opt.impratio,
        noslip=noslip_options(source),
        multi_point=not disabled(source, "MULTICCD"),
        qpos0=source.qpos0.copy(),
        bodies=tuple(_body(source, index, joints) for index in range(source.nbody)),
        mocaps=tuple(np.flatnonzero(source.body_mocapid >= 0).tolist()),
        geoms=tuple(_geom(source, index) for index in range(source.ngeom)),
        sites=tuple(_site(source, index) for index in range(source.nsite)),
        tendons=tuple(tendon(source, index) for index in range(source.ntendon)),
        equalities=equalities(source),
        eq_active0=source.eq_active0.astype(bool),
        pairs=touching,
        gaps=gaps(source, sensors),
        actuators=tuple(actuator(source, index) for index in range(source.nu)),
        sensors=sensors,
        dof_parents=tuple(source.dof_parentid.tolist()),
        armature=source.dof_armature + on_dofs_from_actuators(source, source.actuator_armature),
        damping=damping * (not disabled(source, "DAMPER")),
        frictionloss={dof: _dof_friction(source, dof) for dof in rubbing},
        invweights=InverseWeights(*map(np.array, weights)),
        assets=assets(source, touching, sensors),
    )


def problems(source: mujoco.MjModel) -> list[str]:
    """All that keeps a model from being simulated. Its size is checked first, since that is quick."""
    if oversized := too_large(source):
        return oversized
    candidates = pairs.candidates(source)
    return too_large(source, len(candidates)) or unsupported_features(source, candidates)


def _has_passive_forces(source: mujoco.MjModel) -> bool:
    """Without springs and dampers, MuJoCo also leaves out fluids and gravity compensation."""
    return not (disabled(source, "SPRING") and disabled(source, "DAMPER"))


def _dof_friction(source: mujoco.MjModel, dof: int) -> FrictionLoss:
    soft = solver_params(source, source.dof_solref[dof], source.dof_solimp[dof])
    return FrictionLoss(float(source.dof_frictionloss[dof]), soft)


def _joint(source: mujoco.MjModel, index: int) -> Joint:
    kind = JointType(source.jnt_type[index])
    qposadr = source.jnt_qposadr[index]
    dof = source.jnt_dofadr[index]
    limit = None
    rubs = not disabled(source, "FRICTIONLOSS", "CONSTRAINT")
    actuated = not disabled(source, "ACTUATION")
    if source.jnt_limited[index] and kind != JointType.FREE and not disabled(source, "LIMIT", "CONSTRAINT"):
        soft = solver_params(source, source.jnt_solref[index], source.jnt_solimp[index])
        limit = Limit(*bounds(True, source.jnt_range[index]), float(source.jnt_margin[index]), soft)
    return Joint(
        type=kind,
        qposadr=int(qposadr),
        dofs=range(dof, dof + _DOFS[kind]),
        position=tidy(source.jnt_pos[index]),
        axis=tidy(source.jnt_axis[index]),
        reference=float(source.qpos0[qposadr]),
        stiffness=float(source.jnt_stiffness[index]) * (not disabled(source, "SPRING")),
        spring_reference=source.qpos_spring[qposadr:][: _DOFS[kind] + (_DOFS[kind] > 1)].copy(),
        limit=limit,
        friction_params=_dof_friction(source, dof).solver_params if rubs else None,
        force_range=bounds(source.jnt_actfrclimited[index] and actuated, source.jnt_actfrcrange[index]),
        actuators_compensate=bool(source.jnt_actgravcomp[index]),
    )


def _body(source: mujoco.MjModel, index: int, joints: list[Joint]) -> Body:
    first_joint, first_dof, tree = source.body_jntadr[index], source.body_dofadr[index], source.body_treeid[index]
    inertial = constant_pose(source.body_ipos[index], source.body_iquat[index])
    return Body(
        name=source.body(index).name,
        parent=int(source.body_parentid[index]),
        weld=WORLD if tree < 0 else int(source.body_weldid[index]),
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
        simple_slider=bool(source.body_simple[index] == 2),
        gravcomp=float(source.body_gravcomp[index]) * _has_passive_forces(source),
        orientation=tidy(source.body_quat[index]),
    )


def _geom(source: mujoco.MjModel, index: int) -> Geom:
    return Geom(
        type=GeomType(source.geom_type[index]),
        body=int(source.geom_bodyid[index]),
        pose=constant_pose(source.geom_pos[index], source.geom_quat[index]),
        size=source.geom_size[index].copy(),
        bounding_radius=float(source.geom_rbound[index]),
        box=_box(source, index),
        friction=float(source.geom_friction[index, 0]),
        asset=int(source.geom_dataid[index]),
    )


def _box(source: mujoco.MjModel, index: int) -> Matrix:
    """A primitive's follows from its size, since `geom_aabb` is stale in a model whose sizes were edited."""
    kind = GeomType(source.geom_type[index])
    if GeomType.SPHERE <= kind <= GeomType.BOX:
        return np.array([np.zeros(3), box_half_sizes(kind, source.geom_size[index])], dtype=float)
    return source.geom_aabb[index].reshape(2, 3).copy()


def _site(source: mujoco.MjModel, index: int) -> Site:
    pose = constant_pose(source.site_pos[index], source.site_quat[index])
    return Site(int(source.site_bodyid[index]), pose, GeomType(source.site_type[index]), source.site_size[index].copy())
