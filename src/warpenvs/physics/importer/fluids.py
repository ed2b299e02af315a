"""The fluid, and what is refused of it."""

from collections.abc import Iterator

import mujoco
import numpy as np

from warpenvs.geometry.geoms import GeomType, box_half_sizes
from warpenvs.physics.importer.common import describe
from warpenvs.physics.model import Integrator
from warpenvs.physics.model.fluids import Fluid, FluidEllipsoid


def fluid(source: mujoco.MjModel) -> Fluid | None:
    opt = source.opt
    if not _has_fluid(source):
        return None
    return Fluid(opt.density, opt.viscosity, opt.wind.copy(), tuple(_ellipsoid(source, x) for x in _ellipsoids(source)))


def unsupported(model: mujoco.MjModel) -> Iterator[str]:
    if _has_fluid(model) and model.opt.integrator == Integrator.IMPLICITFAST:
        for geom in _ellipsoids(model):
            yield f'{describe(model, "geom", geom)} has fluidshape="ellipsoid" under integrator implicitfast'


def _has_fluid(source: mujoco.MjModel) -> bool:
    return source.opt.density > 0 or source.opt.viscosity > 0


def _ellipsoids(source: mujoco.MjModel) -> list[int]:
    return np.flatnonzero(source.geom_fluid[:, 0] > 0).tolist()


def _ellipsoid(source: mujoco.MjModel, geom: int) -> FluidEllipsoid:
    semiaxes = np.array(box_half_sizes(GeomType(source.geom_type[geom]), source.geom_size[geom]), dtype=float)
    values = source.geom_fluid[geom].copy()
    share, blunt, slender, angular, kutta, magnus = values[:6].tolist()
    return FluidEllipsoid(geom, semiaxes, share, blunt, slender, angular, kutta, magnus, values[6:9], values[9:])
