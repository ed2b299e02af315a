"""Refusing, by name, every feature of an `MjModel` that changes the dynamics and is not implemented.

Fields are allowed by a list: one that is not on it must be at its default, so a new MuJoCo feature is refused too.
"""

import functools
from collections.abc import Iterator

import mujoco
import numpy as np

from warpenvs.physics.integrators import INTEGRATORS
from warpenvs.physics.model import Integrator, JointType


class UnsupportedModel(ValueError):
    """The model uses a feature that warpenvs does not implement. The message names it."""


_ELEMENTS = {
    "neq": "equality constraints",
    "nflex": "flexes",
    "nmocap": "mocap bodies",
    "npair": "explicit contact pairs",
    "nplugin": "plugins",
}

# By prefix, the fields that are implemented, that MuJoCo derives from others, or that do not affect the dynamics.
_KNOWN_FIELDS = {
    "body": """bvhadr bvhnum conaffinity contype dofadr dofnum geomadr geomnum inertia invweight0 ipos iquat jntadr
        jntnum margin mass mocapid parentid plugin pos quat rootid sameframe simple subtreemass treeid user weldid""",
    "jnt": """actfrcrange actgravcomp actuatorid axis bodyid dofadr group limited margin plasticadr pos qposadr range
        solimp solref stiffness type user""",
    "dof": "M0 Madr armature bodyid damping invweight0 jntid length parentid simplenum solimp solref treeid",
    "geom": """aabb bodyid castshadow conaffinity condim contype dataid friction gap group margin matid plugin
        pos priority quat rbound rgba sameframe size solimp solref type user""",
    "tendon": """actfrcrange actuatorid adr capadr damping group invweight0 length0 lengthspring margin matid num
        plasticadr range rgba slipadr solimp_fri solimp_lim solref_fri solref_lim stiffness treeid treenum user
        width""",
    "actuator": """acc0 actadr actearly actlimited actnum actrange biasprm biastype cranklength ctrladr ctrllimited
        ctrlrange ctrlspec dynprm forcelimited forcerange gainprm gear group historyadr length0 lengthrange outadr
        plugin trnid user""",
}
_KNOWN_OPTIONS = """ccd_iterations ccd_tolerance density disableflags enableflags gravity impratio integrator iterations
    jacobian ls_iterations ls_tolerance magnetic noslip_tolerance o_friction o_margin o_solimp o_solref sdf_initpoints
    sdf_iterations sleep_tolerance solver timestep tolerance viscosity wind"""
_HARMLESS_FLAGS = "AUTORESET ENERGY FWDINV INVDISCRETE ISLAND MIDPHASE MULTICCD NATIVECCD SENSOR WARMSTART"

_OBJECTS = {
    "body": mujoco.mjtObj.mjOBJ_BODY,
    "jnt": mujoco.mjtObj.mjOBJ_JOINT,
    "geom": mujoco.mjtObj.mjOBJ_GEOM,
    "tendon": mujoco.mjtObj.mjOBJ_TENDON,
    "actuator": mujoco.mjtObj.mjOBJ_ACTUATOR,
}
# The enums that spell out a field's value.
_ENUMS = {
    "actuator_trntype": mujoco.mjtTrn,
    "actuator_dyntype": mujoco.mjtDyn,
    "actuator_gaintype": mujoco.mjtGain,
    "actuator_biastype": mujoco.mjtBias,
    "tendon_type": mujoco.mjtTendon,
    "cone": mujoco.mjtCone,
}


def describe(model: mujoco.MjModel, prefix: str, index: int) -> str:
    """An element as its author knows it, such as `joint "knee"`."""
    if prefix == "dof":
        prefix, index = "jnt", model.dof_jntid[index]
    name = mujoco.mj_id2name(model, _OBJECTS[prefix], index)
    return f"{'joint' if prefix == 'jnt' else prefix} " + (f'"{name}"' if name else str(index))


def refuse(problems: list[str]) -> None:
    if problems:
        more = f"; and {len(problems) - 8} more" if len(problems) > 8 else ""
        raise UnsupportedModel(f"not implemented: {'; '.join(problems[:8])}{more}.")


def unsupported_features(model: mujoco.MjModel) -> list[str]:
    """All but the pairs of geoms, which are checked as they are found."""
    elements = [words for count, words in _ELEMENTS.items() if getattr(model, count)]
    return list(dict.fromkeys([*elements, *_options(model), *_joints(model), *_actuators(model), *_fields(model)]))


def _setting(field: str, value: object) -> str:
    return f"{field} = {_ENUMS[field](value).name if field in _ENUMS else np.asarray(value).tolist()}"


def _options(model: mujoco.MjModel) -> Iterator[str]:
    if model.opt.integrator not in INTEGRATORS:
        supported = ", ".join(integrator.name for integrator in INTEGRATORS)
        yield f"integrator {Integrator(model.opt.integrator).name.lower()} (supported: {supported})"
    default = mujoco.MjOption()
    for option in sorted(set(dir(default)) - set(_KNOWN_OPTIONS.split())):
        if not option.startswith("_") and not np.array_equal(getattr(model.opt, option), getattr(default, option)):
            yield f"option {_setting(option, getattr(model.opt, option))}"
    for flags, bits in ((model.opt.disableflags, mujoco.mjtDisableBit), (model.opt.enableflags, mujoco.mjtEnableBit)):
        for name, bit in bits.__members__.items():
            kind, _, flag = name.partition("_")
            if flag and flags & int(bit) and flag not in _HARMLESS_FLAGS.split():
                yield f'flag {flag.lower()}="{"disable" if kind == "mjDSBL" else "enable"}"'


def _joints(model: mujoco.MjModel) -> Iterator[str]:
    if not model.nv:
        yield "a model without joints"
    for joint in range(model.njnt):
        name, dof = describe(model, "jnt", joint), model.jnt_dofadr[joint]
        if model.jnt_type[joint] == JointType.BALL:
            yield f"{name} is a ball joint (supported: free, slide, hinge)"
        if model.jnt_type[joint] == JointType.FREE:
            if model.jnt_stiffness[joint]:
                yield f"{name} is a free joint with stiffness"
            if np.ptp(model.dof_armature[dof : dof + 3]) or np.ptp(model.dof_damping[dof : dof + 3]):
                yield f"{name} has armature or damping that differs between x, y and z"


def _actuators(model: mujoco.MjModel) -> Iterator[str]:
    for actuator in range(model.nactuator):
        name, bias = describe(model, "actuator", actuator), model.actuator_biastype[actuator]
        if bias not in (int(mujoco.mjtBias.mjBIAS_NONE), int(mujoco.mjtBias.mjBIAS_AFFINE)):
            yield f"{name} has {_setting('actuator_biastype', bias)}"
        on_joint = model.actuator_trntype[actuator] == int(mujoco.mjtTrn.mjTRN_JOINT)
        if on_joint and model.jnt_type[model.actuator_trnid[actuator, 0]] == JointType.FREE:
            yield f"{name} drives a free joint (supported: slide, hinge)"


@functools.cache
def _plain_model() -> mujoco.MjModel:
    """A model whose last element of each kind has every default."""
    body = '<worldbody><body><joint name="j"/><geom size="1"/></body></worldbody>'
    rest = '<tendon><fixed><joint joint="j" coef="1"/></fixed></tendon><actuator><motor joint="j"/></actuator>'
    return mujoco.MjModel.from_xml_string(f"<mujoco>{body}{rest}</mujoco>")


def _fields(model: mujoco.MjModel) -> Iterator[str]:
    for field in dir(model):
        prefix, _, rest = field.partition("_")
        if prefix in _KNOWN_FIELDS and rest and rest not in _KNOWN_FIELDS[prefix].split():
            default = getattr(_plain_model(), field)[-1]
            for index, value in enumerate(getattr(model, field)):
                if not np.array_equal(value, default):
                    yield f"{describe(model, prefix, index)} has {_setting(field, value)}"
