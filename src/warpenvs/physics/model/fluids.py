"""The medium that bodies move through."""

from dataclasses import dataclass

from warpenvs.compiler import Real, Vector


@dataclass(frozen=True)
class FluidEllipsoid:
    """A geom with `fluidshape="ellipsoid"`. The coefficients are MuJoCo's `fluidcoef`."""

    geom: int
    semiaxes: Vector  # m
    share: float  # a factor on all its forces
    blunt_drag: float
    slender_drag: float
    angular_drag: float
    kutta_lift: float
    magnus_lift: float
    added_volume: Vector  # m^3: the mass of fluid that moves with it along each axis, over the density
    added_inertia: Vector  # m^5: likewise about each axis


@dataclass(frozen=True)
class Fluid:
    density: Real
    viscosity: Real
    wind: Vector
    ellipsoids: tuple[FluidEllipsoid, ...]  # a body that has any has no inertia box
