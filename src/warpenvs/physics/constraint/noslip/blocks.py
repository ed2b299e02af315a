"""The friction that leaves a few rows the least slip, while all other forces stay as they are."""

import math
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import FLOAT32, FLOAT64, Matrix, Real, Variable, Vector, clip, iterate, select, sqrt, when, zeros
from warpenvs.compiler.trace.graph import current
from warpenvs.physics.constraint.linalg import solve

# MuJoCo's thresholds. They are absolute, so they decide which rows it takes to be immobile, and ours must agree.
_LEAST_MOBILITY = 2.5e-16
_LEAST_DETERMINANT = 1e-10
# Of its diagonal entry: a smaller pivot is what rounding leaves of a zero.
_LEAST_PIVOT = {FLOAT32: 4e-6, FLOAT64: 1e-14}
_MOST_STEPS = 20
_ON_SPHERE = {FLOAT32: 1e-5, FLOAT64: 1e-12}  # of the radius


@dataclass(frozen=True)
class FrictionBlock:
    """A change x of the rows' forces costs `x @ slip + x @ mobility @ x / 2`."""

    mobility: Matrix  # how much each row accelerates under a unit force on each
    slip: Vector  # the rows' residuals under the present forces
    forces: Vector

    def gain(self, forces: Vector) -> Real:
        """How much less the cost is under other forces."""
        change = forces - self.forces
        return -change @ (self.slip + 0.5 * (self.mobility @ change))

    def within_box(self, most: Vector) -> Vector:
        """Row after row, each up to its own limit."""
        forces = self.forces.copy()
        slip = self.slip
        for row, mobility in enumerate(self.mobility):
            best = clip(forces[row] - slip[row] * (1 / mobility[row]), -most[row], most[row])
            forces[row] = select(mobility[row] < _LEAST_MOBILITY, 0.0, best)
            slip = slip + (forces[row] - self.forces[row]) * mobility
        return forces

    def within_ball(self, most: Vector) -> Vector:
        """All rows at once, up to one limit on their norm. If they depend on each other, MuJoCo tries no friction."""
        (radius,) = most
        size = len(self.forces)
        pull = self.mobility @ self.forces - self.slip
        pivots = solve(self.mobility, pull)[1].pivots
        least = math.prod(pivots) if size <= 3 else np.minimum.reduce(pivots)
        rounding = np.minimum.reduce(pivots - _LEAST_PIVOT[current().real] * self.mobility.diagonal())
        best = Variable(zeros(size))
        with when((least >= _LEAST_DETERMINANT) & (rounding > 0) & (radius > 0)):
            best.set(self._on_or_in_sphere(radius))
        return np.where(self.gain(best.get()) >= 0, best.get(), self.forces)

    def _on_or_in_sphere(self, radius: Real) -> Vector:
        """Newton's method on the limit's multiplier, in which the inverse of the norm is nearly linear."""
        multiplier = Variable(0.0)
        best = Variable(self.forces)
        for _, keep_going in iterate(_MOST_STEPS):
            stiffened = self.mobility + multiplier.get() * np.eye(len(self.forces))
            change, factor = solve(stiffened, -self.slip - multiplier.get() * self.forces)
            forces = self.forces + change
            norm = sqrt(forces @ forces)
            best.set(forces * select(norm > radius, radius / norm, 1.0))
            keep_going(norm > radius * (1 + _ON_SPHERE[current().real]))
            multiplier.add((norm / radius - 1) * (forces @ forces) / factor.inverse_energy(forces))
        return best.get()
