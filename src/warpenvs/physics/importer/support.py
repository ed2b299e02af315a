"""Refusing, by name, every feature of an `MjModel` that changes the dynamics and is not implemented.

Fields are allowed by a list: one that is not on it must be at its default, so a new MuJoCo feature is refused too.
"""

import functools
import itertools
from collections.abc import Iterator

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.geometry.geoms import GeomType
from warpenvs.physics.integrators import INTEGRATORS
from warpenvs.physics.model import Integrator, JointType


class UnsupportedModel(ValueError):
    """The model uses a feature that warpenvs does not implement. The message names it."""


# Compile time grows with the first, and the time of a step with the others.
LIMITS = {"dofs": 128, "bodies": 512, "geoms": 4096, "pairs of geoms that may touch": 32768}

_ELEMENTS = {"nflex": "flexes", "nplugin": "plugins"}

# By prefix, the fields that are implemented, that MuJoCo derives from others, or that do not affect the dynamics.
_KNOWN_FIELDS = {
    "body": """bvhadr bvhnum conaffinity contype dofadr dofnum geomadr geomnum gravcomp inertia invweight0 ipos iquat
        jntadr jntnum margin mass mocapid parentid plugin pos quat rootid sameframe simple subtreemass treeid user
        weldid""",
    "jnt": """actfrclimited actfrcrange actgravcomp actuatorid axis bodyid dofadr group limited margin plasticadr pos
        qposadr range solimp solref stiffness type user""",
    "dof": """M0 Madr armature bodyid damping frictionloss invweight0 jntid length parentid simplenum solimp solref
        treeid""",
    "geom": """aabb bodyid castshadow conaffinity condim contype dataid friction gap group margin matid plugin
        pos priority quat rbound rgba sameframe size solimp solref type user""",
    "pair": "dim friction gap geom1 geom2 margin signature solimp solref solreffriction",
    "eq": "active0 data obj1id obj2id objtype solimp solref type",
    "tendon": """actfrclimited actfrcrange actuatorid adr capadr damping frictionloss group invweight0 length0
        lengthspring limited margin matid num plasticadr range rgba slipadr solimp_fri solimp_lim solref_fri solref_lim
        stiffness treeid treenum type user width""",
    "actuator": """acc0 actadr actearly actlimited actnum actrange biasprm biastype cranklength ctrladr ctrllimited
        ctrlrange ctrlspec dynprm dyntype forcelimited forcerange gainprm gaintype gear group historyadr length0
        lengthrange outadr plugin trnid trntype user""",
}
# The values that are implemented, of fields that choose among kinds.
_KINDS = {
    "actuator_trntype": (mujoco.mjtTrn, "JOINT JOINTINPARENT TENDON SITE"),
    "actuator_dyntype": (mujoco.mjtDyn, "NONE INTEGRATOR FILTER FILTEREXACT"),
    "actuator_gaintype": (mujoco.mjtGain, "FIXED AFFINE"),
    "actuator_biastype": (mujoco.mjtBias, "NONE AFFINE"),
    "eq_type": (mujoco.mjtEq, "CONNECT WELD JOINT TENDON"),
}
_KNOWN_OPTIONS = """ccd_iterations ccd_tolerance cone density disableactuator disableflags enableflags gravity impratio
    integrator iterations jacobian ls_iterations ls_tolerance magnetic noslip_tolerance o_friction o_margin o_solimp
    o_solref sdf_initpoints sdf_iterations sleep_tolerance solver timestep tolerance viscosity wind"""
_IMPLEMENTED_FLAGS = """ACTUATION CLAMPCTRL CONSTRAINT CONTACT DAMPER EQUALITY EULERDAMP FILTERPARENT FRICTIONLOSS
    GRAVITY LIMIT MULTICCD OVERRIDE REFSAFE SPRING"""
_HARMLESS_FLAGS = "AUTORESET ENERGY FWDINV INVDISCRETE ISLAND MIDPHASE NATIVECCD PRIMALNOSLIP SENSOR WARMSTART"

_OBJECTS = {
    "body": mujoco.mjtObj.mjOBJ_BODY,
    "jnt": mujoco.mjtObj.mjOBJ_JOINT,
    "geom": mujoco.mjtObj.mjOBJ_GEOM,
    "tendon": mujoco.mjtObj.mjOBJ_TENDON,
    "actuator": mujoco.mjtObj.mjOBJ_ACTUATOR,
    "pair": mujoco.mjtObj.mjOBJ_PAIR,
    "eq": mujoco.mjtObj.mjOBJ_EQUALITY,
    "sensor": mujoco.mjtObj.mjOBJ_SENSOR,
}


def describe(model: mujoco.MjModel, prefix: str, index: int) -> str:
    """An element as its author knows it, such as `joint "knee"`."""
    if prefix == "dof":
        prefix = "jnt"
        index = model.dof_jntid[index]
    name = mujoco.mj_id2name(model, _OBJECTS[prefix], index)
    return f"{ {'jnt': 'joint', 'eq': 'equality'}.get(prefix, prefix) } " + (f'"{name}"' if name else str(index))


def refuse(problems: list[str]) -> None:
    if problems:
        more = f"; and {len(problems) - 8} more" if len(problems) > 8 else ""
        raise UnsupportedModel(f"not implemented: {'; '.join(problems[:8])}{more}.")


def too_large(model: mujoco.MjModel, pairs: int = 0) -> list[str]:
    counts = zip(LIMITS.items(), (model.nv, model.nbody, model.ngeom, pairs), strict=True)
    return [f"a model with {count:,} {what} (the limit is {most:,})" for (what, most), count in counts if count > most]


def unsupported_features(model: mujoco.MjModel, pairs: NDArray[np.int_]) -> list[str]:
    elements = [words for count, words in _ELEMENTS.items() if getattr(model, count)]
    parts = [_options(model), _joints(model), _geoms(model, pairs), _kinds(model), _actuators(model), _tendons(model)]
    return list(dict.fromkeys(itertools.chain(elements, *parts, _fields(model))))


def _setting(field: str, value: object) -> str:
    return f"{field} = {np.asarray(value).tolist()}"


def _options(model: mujoco.MjModel) -> Iterator[str]:
    if model.opt.integrator not in INTEGRATORS:
        supported = ", ".join(integrator.name for integrator in INTEGRATORS)
        yield f"integrator {Integrator(model.opt.integrator).name.lower()} (supported: {supported})"
    if model.opt.integrator == Integrator.IMPLICITFAST and (model.opt.density > 0 or model.opt.viscosity > 0):
        yield "integrator implicitfast in a fluid, with option density or viscosity"
    default = mujoco.MjOption()
    for option in sorted(set(dir(default)) - set(_KNOWN_OPTIONS.split())):
        if not option.startswith("_") and not np.array_equal(getattr(model.opt, option), getattr(default, option)):
            yield f"option {_setting(option, getattr(model.opt, option))}"
    for flags, bits in ((model.opt.disableflags, mujoco.mjtDisableBit), (model.opt.enableflags, mujoco.mjtEnableBit)):
        for name, bit in bits.__members__.items():
            kind, _, flag = name.partition("_")
            if flag and flags & int(bit) and flag not in f"{_IMPLEMENTED_FLAGS} {_HARMLESS_FLAGS}".split():
                yield f'flag {flag.lower()}="{"disable" if kind == "mjDSBL" else "enable"}"'


def _joints(model: mujoco.MjModel) -> Iterator[str]:
    if not model.nv:
        yield "a model without joints"
    for joint in range(model.njnt):
        name = describe(model, "jnt", joint)
        dof = model.jnt_dofadr[joint]
        uneven = np.ptp(model.dof_armature[dof : dof + 3]) or np.ptp(model.dof_damping[dof : dof + 3])
        if model.jnt_type[joint] == JointType.FREE and uneven:
            yield f"{name} has armature or damping that differs between x, y and z"


def _geoms(model: mujoco.MjModel, pairs: NDArray[np.int_]) -> Iterator[str]:
    for geom in np.unique(pairs[:, :2]).tolist():
        if model.geom_type[geom] == GeomType.SDF:
            yield f"{describe(model, 'geom', geom)} is an SDF"
        if model.geom_type[geom] <= GeomType.HFIELD and model.body_treeid[model.geom_bodyid[geom]] >= 0:
            yield f"{describe(model, 'geom', geom)} is a plane or a height field on a body with joints"


def _kinds(model: mujoco.MjModel) -> Iterator[str]:
    for field, (enum, supported) in _KINDS.items():
        for index, value in enumerate(getattr(model, field)):
            if (name := enum(value).name).partition("_")[2] not in supported.split():
                element = describe(model, field.partition("_")[0], index)
                yield f"{element} has {field} = {name} (supported: {', '.join(supported.lower().split())})"


def _actuators(model: mujoco.MjModel) -> Iterator[str]:
    for actuator in range(model.nactuator):
        name = describe(model, "actuator", actuator)
        target, reference = model.actuator_trnid[actuator]
        trntype = mujoco.mjtTrn(model.actuator_trntype[actuator]).name.removeprefix("mjTRN_")
        joint = JointType(model.jnt_type[target]) if trntype.startswith("JOINT") else None
        if trntype == "SITE" and reference >= 0:
            yield f"{name} has a refsite"
        if trntype == "JOINTINPARENT" and joint in (JointType.FREE, JointType.BALL):
            yield f"{name} drives a ball or free joint in its parent's frame"
        if joint == JointType.BALL and model.actuator_biastype[actuator] and model.actuator_biasprm[actuator, 1]:
            yield f"{name} is a position servo on a ball joint"
        if model.actuator_actnum[actuator] > 1:
            yield f"{name} has more than one activation"


def _tendons(model: mujoco.MjModel) -> Iterator[str]:
    plain = [int(getattr(mujoco.mjtWrap, f"mjWRAP_{kind}")) for kind in ("JOINT", "PULLEY", "SITE")]
    for tendon in range(model.ntendon):
        if not np.isin(model.wrap_type[model.tendon_adr[tendon] :][: model.tendon_num[tendon]], plain).all():
            yield f"{describe(model, 'tendon', tendon)} wraps around a geom (supported: joints, sites, pulleys)"


@functools.cache
def _plain_model() -> mujoco.MjModel:
    """A model whose last element of each kind has every default."""
    body = '<worldbody><geom name="f" size="1"/><body><joint name="j"/><geom name="g" size="1"/></body></worldbody>'
    rest = '<tendon><fixed><joint joint="j" coef="1"/></fixed></tendon><actuator><motor joint="j"/></actuator>'
    rest += '<contact><pair geom1="f" geom2="g"/></contact><equality><joint joint1="j"/></equality>'
    return mujoco.MjModel.from_xml_string(f"<mujoco>{body}{rest}</mujoco>")


def _fields(model: mujoco.MjModel) -> Iterator[str]:
    for field in dir(model):
        prefix, _, rest = field.partition("_")
        if prefix in _KNOWN_FIELDS and rest and rest not in _KNOWN_FIELDS[prefix].split():
            default = getattr(_plain_model(), field)[-1]
            for index, value in enumerate(getattr(model, field)):
                if not np.array_equal(value, default):
                    yield f"{describe(model, prefix, index)} has {_setting(field, value)}"
