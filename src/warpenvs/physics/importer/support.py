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
from warpenvs.physics.importer import actuators, fluids, noslip, tendons
from warpenvs.physics.importer.common import describe
from warpenvs.physics.integrators import INTEGRATORS
from warpenvs.physics.model import Integrator
from warpenvs.physics.model.bodies import JointType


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
    "geom": """aabb bodyid castshadow conaffinity condim contype dataid fluid friction gap group margin matid plugin
        pos priority quat rbound rgba sameframe size solimp solref type user""",
    "pair": "dim friction gap geom1 geom2 margin signature solimp solref solreffriction",
    "tendon": tendons.FIELDS,
    "actuator": actuators.FIELDS,
    "eq": "active0 data obj1id obj2id objtype solimp solref type",
}
# The values that are implemented, of fields that choose among kinds.
_KINDS = {
    **actuators.KINDS,
    "eq_type": (mujoco.mjtEq, "CONNECT WELD JOINT TENDON"),
}
_KNOWN_OPTIONS = """ccd_iterations ccd_tolerance cone density disableactuator disableflags enableflags gravity impratio
    integrator iterations jacobian ls_iterations ls_tolerance magnetic noslip_iterations noslip_tolerance o_friction
    o_margin o_solimp o_solref sdf_initpoints sdf_iterations sleep_tolerance solver timestep tolerance viscosity wind"""
_IMPLEMENTED_FLAGS = """ACTUATION CLAMPCTRL CONSTRAINT CONTACT DAMPER EQUALITY EULERDAMP FILTERPARENT FRICTIONLOSS
    GRAVITY ISLAND LIMIT MULTICCD OVERRIDE PRIMALNOSLIP REFSAFE SPRING"""
_HARMLESS_FLAGS = "AUTORESET ENERGY FWDINV INVDISCRETE MIDPHASE NATIVECCD SENSOR WARMSTART"


def refuse(problems: list[str]) -> None:
    if problems:
        more = f"; and {len(problems) - 8} more" if len(problems) > 8 else ""
        raise UnsupportedModel(f"not implemented: {'; '.join(problems[:8])}{more}.")


def too_large(model: mujoco.MjModel, pairs: int = 0) -> list[str]:
    counts = zip(LIMITS.items(), (model.nv, model.nbody, model.ngeom, pairs), strict=True)
    return [f"a model with {count:,} {what} (the limit is {most:,})" for (what, most), count in counts if count > most]


def unsupported_features(model: mujoco.MjModel, pairs: NDArray[np.int_]) -> list[str]:
    elements = [words for count, words in _ELEMENTS.items() if getattr(model, count)]
    parts = [_options(model), _joints(model), _geoms(model, pairs), _kinds(model)]
    parts += [
        actuators.unsupported(model),
        tendons.unsupported(model),
        fluids.unsupported(model),
        noslip.unsupported(model),
    ]
    return list(dict.fromkeys(itertools.chain(elements, *parts, _fields(model))))


def _setting(field: str, value: object) -> str:
    return f"{field} = {np.asarray(value).tolist()}"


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
