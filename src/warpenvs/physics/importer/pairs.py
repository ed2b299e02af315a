"""Which geoms may touch, and with what parameters."""

from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.geometry.geoms import GeomType
from warpenvs.physics.importer.common import disabled, solver_params
from warpenvs.physics.model import WORLD
from warpenvs.physics.model.pairs import ContactParams, Pair


def candidates(source: mujoco.MjModel) -> NDArray[np.int_]:
    """Rows of two geoms, and the explicit pair that names them or else -1, for all that pass MuJoCo's filters."""
    if disabled(source, "CONTACT", "CONSTRAINT"):
        return np.zeros((0, 3), dtype=int)
    active = np.flatnonzero(source.geom_contype | source.geom_conaffinity)
    g, h = (active[side] for side in np.triu_indices(len(active), 1))
    a, b = source.geom_bodyid[g].astype(int), source.geom_bodyid[h].astype(int)
    weld = source.body_weldid
    above = source.body_weldid[source.body_parentid[source.body_weldid]]
    wanted = (source.geom_contype[g] & source.geom_conaffinity[h]) | (
        source.geom_contype[h] & source.geom_conaffinity[g]
    )
    adjacent = (weld[a] != WORLD) & (weld[b] != WORLD) & ((above[a] == weld[b]) | (above[b] == weld[a]))
    excluded = np.isin((np.minimum(a, b) << 16) + np.maximum(a, b), source.exclude_signature)
    kept = (wanted != 0) & ~excluded & (~adjacent | disabled(source, "FILTERPARENT"))
    explicit = np.c_[source.pair_geom1, source.pair_geom2, np.arange(source.npair)].astype(int)
    named = explicit[:, :2].min(1) * source.ngeom + explicit[:, :2].max(1)
    kept &= ~np.isin(g * source.ngeom + h, named)
    rows = np.r_[np.c_[g, h, np.full_like(g, -1)][kept], explicit]
    bodies, types = source.geom_bodyid[rows[:, :2]], source.geom_type[rows[:, :2]]
    can_move = (weld[bodies[:, 0]] != weld[bodies[:, 1]]) & (source.body_treeid[bodies].max(1) >= 0)
    return rows[can_move & (types.max(1) > GeomType.HFIELD)]


def gap(source: mujoco.MjModel, g: int, h: int, explicit: int) -> float:
    """m: how far past its margin a candidate has contacts that exert no force."""
    return float(source.geom_gap[g] + source.geom_gap[h] if explicit < 0 else source.pair_gap[explicit])


def pair(source: mujoco.MjModel, g: int, h: int, explicit: int) -> Pair:
    # In MuJoCo's order, which decides the axes of friction, unless only the first can move.
    geoms = sorted((g, h), key=lambda geom: source.geom_type[geom])
    geoms.sort(key=lambda geom: source.body_treeid[source.geom_bodyid[geom]] >= 0)
    priority = source.geom_priority[geoms]
    deciding = [geom for geom, rank in zip(geoms, priority, strict=True) if rank == priority.max()]
    friction_solref: Any = (0, 0)
    if explicit < 0:
        solref = source.geom_solref[deciding]
        solimp = source.geom_solimp[deciding].mean(0)
        solref = solref.mean(0) if (solref[:, 0] > 0).all() else solref.min(0)
        friction = source.geom_friction[deciding].max(0)[[0, 0, 1, 2, 2]]
        condim, margin = source.geom_condim[deciding].max(), source.geom_margin[geoms].sum()
    else:
        fields = ("solref", "solimp", "solreffriction", "friction", "dim", "margin")
        solref, solimp, friction_solref, friction, condim, margin = (
            getattr(source, f"pair_{x}")[explicit] for x in fields
        )
    if source.opt.enableflags & int(mujoco.mjtEnableBit.mjENBL_OVERRIDE):
        opt = source.opt
        solref = opt.o_solref
        solimp = opt.o_solimp
        friction_solref = (0, 0)
        friction = opt.o_friction
        margin = opt.o_margin
    along = solver_params(source, friction_solref if np.any(friction_solref) else solref, solimp)
    surface = ContactParams(np.maximum(friction, mujoco.mjMINMU), solver_params(source, solref, solimp), along.damping)
    nominal = float(source.geom_friction[deciding, 0].max())
    return Pair(geoms[0], geoms[1], int(condim), float(margin), surface, (deciding[0], deciding[-1]), nominal)
