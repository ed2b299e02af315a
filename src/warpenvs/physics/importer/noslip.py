"""The options of the noslip pass, and the order in which it visits contacts."""

from collections.abc import Iterator

import mujoco
import numpy as np

from warpenvs.physics.importer import pairs
from warpenvs.physics.importer.common import disabled
from warpenvs.physics.model.noslip import NoSlip


def unsupported(source: mujoco.MjModel) -> Iterator[str]:
    if source.opt.noslip_iterations > 0 and np.isnan(source.opt.noslip_tolerance):
        yield "option noslip_tolerance = nan"


def noslip_options(source: mujoco.MjModel) -> NoSlip | None:
    opt = source.opt
    if opt.noslip_iterations <= 0:
        return None
    asks_primal = bool(opt.enableflags & int(mujoco.mjtEnableBit.mjENBL_PRIMALNOSLIP))
    return NoSlip(
        primal=asks_primal and opt.solver != int(mujoco.mjtSolver.mjSOL_PGS),
        iterations=opt.noslip_iterations,
        tolerance=opt.noslip_tolerance,
        islands=not disabled(source, "ISLAND"),
        ranks=_ranks(source),
    )


def _ranks(source: mujoco.MjModel) -> dict[tuple[int, int], int]:
    """MuJoCo lists contacts by their two bodies. Explicit pairs then come first, and the rest by their geoms."""
    candidates = pairs.candidates(source)
    geoms = np.sort(candidates[:, :2])
    bodies = np.sort(source.geom_bodyid[geoms])
    explicit = np.where(candidates[:, 2] < 0, source.npair, candidates[:, 2])
    types = source.geom_type[geoms]
    swapped = (types[:, :1] > types[:, 1:]) & (not disabled(source, "MIDPHASE"))
    listed = np.where(swapped, geoms[:, ::-1], geoms)
    order = np.lexsort([*bodies.T, explicit, *listed.T][::-1])
    return {(first, second): rank for rank, (first, second) in enumerate(geoms[order].tolist())}
