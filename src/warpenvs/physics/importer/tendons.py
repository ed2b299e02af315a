"""Tendons, and what is refused of them."""

from collections.abc import Iterator

import mujoco

from warpenvs.physics.importer.actuators import on_tendons_from_actuators
from warpenvs.physics.importer.common import bounds, describe, disabled, solver_params
from warpenvs.physics.model.constraints import FrictionLoss, Limit
from warpenvs.physics.model.drives import Stretch, Tendon, Wrap

# Those that are implemented, that MuJoCo derives from others, or that do not affect the dynamics.
FIELDS = """actfrclimited actfrcrange actuatorid adr capadr damping frictionloss group invweight0 length0
    lengthspring limited margin matid num plasticadr range rgba slipadr solimp_fri solimp_lim solref_fri solref_lim
    stiffness treeid treenum type user width"""

_IMPLEMENTED = [
    int(getattr(mujoco.mjtWrap, f"mjWRAP_{kind}")) for kind in ("JOINT", "PULLEY", "SITE", "SPHERE", "CYLINDER")
]
_JOINT, _PULLEY, _SITE = _IMPLEMENTED[:3]


def tendon(source: mujoco.MjModel, index: int) -> Tendon:
    path = slice(source.tendon_adr[index], source.tendon_adr[index] + source.tendon_num[index])
    stops = list(zip(*(x[path].tolist() for x in (source.wrap_type, source.wrap_objid, source.wrap_prm)), strict=True))
    joints: dict[int, float] = {}
    stretches = []
    weight = 1.0
    last_site = wrap = None
    for kind, place, value in stops:
        if kind == _JOINT:
            joints[place] = joints.get(place, 0.0) + value
        elif kind == _PULLEY:
            weight = 1 / value
            last_site = None
        elif kind == _SITE:
            if last_site is not None:
                stretches.append(Stretch(last_site, place, weight, wrap))
            last_site = place
            wrap = None
        else:
            wrap = Wrap(place, round(value) if value >= 0 else None)
    damping = source.tendon_damping[index] + on_tendons_from_actuators(source, source.actuator_damping)[index]
    limit = friction = None
    if source.tendon_limited[index] and not disabled(source, "LIMIT", "CONSTRAINT"):
        soft = solver_params(source, source.tendon_solref_lim[index], source.tendon_solimp_lim[index])
        limit = Limit(*bounds(True, source.tendon_range[index]), float(source.tendon_margin[index]), soft)
    if source.tendon_frictionloss[index] and not disabled(source, "FRICTIONLOSS", "CONSTRAINT"):
        soft = solver_params(source, source.tendon_solref_fri[index], source.tendon_solimp_fri[index])
        friction = FrictionLoss(float(source.tendon_frictionloss[index]), soft)
    return Tendon(
        joints=joints,
        stretches=tuple(stretches),
        stiffness=float(source.tendon_stiffness[index]) * (not disabled(source, "SPRING")),
        slack=bounds(True, source.tendon_lengthspring[index]),
        damping=float(damping) * (not disabled(source, "DAMPER")),
        length0=float(source.tendon_length0[index]),
        limit=limit,
        friction=friction,
        force_range=bounds(source.tendon_actfrclimited[index], source.tendon_actfrcrange[index]),
    )


def unsupported(model: mujoco.MjModel) -> Iterator[str]:
    for tendon in range(model.ntendon):
        for kind in model.wrap_type[model.tendon_adr[tendon] :][: model.tendon_num[tendon]].tolist():
            if kind not in _IMPLEMENTED:
                supported = "supported: joints, sites, pulleys, spheres, cylinders"
                yield f"{describe(model, 'tendon', tendon)} has wrap_type = {mujoco.mjtWrap(kind).name} ({supported})"
