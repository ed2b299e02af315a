"""The numbers of a model that decide its envs' future, by which a snapshot or a recording tells another model.

Their names are stored. One that a file lacks is not compared, so names may be added, but never changed.
"""

import hashlib
from operator import attrgetter
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

# Looks and sensors are left out, as is what MuJoCo derives from these.
FIELDS = """
    opt.timestep opt.gravity opt.integrator opt.density opt.viscosity opt.wind opt.impratio opt.cone
    opt.disableflags opt.enableflags opt.disableactuator opt.o_margin opt.o_solref opt.o_solimp opt.o_friction
    opt.noslip_iterations opt.noslip_tolerance
    qpos0 qpos_spring
    body_parentid body_pos body_quat body_mass body_ipos body_iquat body_inertia body_gravcomp body_mocapid
    site_bodyid site_pos site_quat
    jnt_type jnt_bodyid jnt_pos jnt_axis jnt_limited jnt_range jnt_margin jnt_stiffness jnt_solref jnt_solimp
    jnt_actfrclimited jnt_actfrcrange jnt_actgravcomp
    dof_damping dof_armature dof_frictionloss dof_solref dof_solimp
    tendon_num tendon_stiffness tendon_damping tendon_lengthspring wrap_type wrap_objid wrap_prm
    tendon_limited tendon_range tendon_margin tendon_solref_lim tendon_solimp_lim
    tendon_frictionloss tendon_solref_fri tendon_solimp_fri tendon_actfrclimited tendon_actfrcrange
    geom_type geom_bodyid geom_pos geom_quat geom_size geom_contype geom_conaffinity geom_condim geom_priority
    geom_friction geom_margin geom_gap geom_solref geom_solimp geom_dataid geom_fluid
    mesh_vertnum hfield_nrow hfield_ncol hfield_size
    pair_geom1 pair_geom2 pair_dim pair_friction pair_margin pair_gap pair_solref pair_solreffriction pair_solimp
    eq_type eq_objtype eq_obj1id eq_obj2id eq_active0 eq_data eq_solref eq_solimp
    actuator_trntype actuator_trnid actuator_gear actuator_gaintype actuator_gainprm actuator_biastype actuator_biasprm
    actuator_dyntype actuator_dynprm actuator_actearly actuator_actlimited actuator_actrange
    actuator_ctrllimited actuator_ctrlrange actuator_forcelimited actuator_forcerange actuator_group
    actuator_cranklength actuator_lengthrange actuator_armature actuator_damping
    key_qpos key_qvel key_act key_ctrl key_mpos key_mquat
"""
# Too long to store, or with ints that a comparison to rounding would not tell apart.
HASHED_FIELDS = "mesh_vert hfield_data exclude_signature"


def model_signature(model: mujoco.MjModel) -> dict[str, list[float]]:
    listed = {name: np.ravel(attrgetter(name)(model)).astype(float).tolist() for name in FIELDS.split()}
    hashed = {name: _hashed(getattr(model, name)) for name in HASHED_FIELDS.split()}
    return listed | hashed


def _hashed(values: NDArray[Any]) -> list[float]:
    """To a millionth, since last bits differ by machine. The odd offset keeps round numbers from a step's edge."""
    steps = np.floor(1e6 * values.astype(float) + 1 / np.pi).astype("<i8")
    return [float(byte) for byte in hashlib.sha256(steps.tobytes()).digest()[:8]]
