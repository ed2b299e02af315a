"""What a constraint costs, as a function of the residuals `y = jacobian @ acceleration - aref` of its rows.

A cost's gradient is minus the rows' forces. Near given residuals, each class stands in for its cost with a quadratic,
whose gradient is `sum(weight * row * (row @ y)) + constant` over the terms of `quadratic`.
"""

from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import Matrix, Real, Vector, array, clip, maximum, select, sqrt, zeros
from warpenvs.geometry.spatial import join
from warpenvs.physics.model.constraints import SolverParams


def impedance(solver_params: SolverParams, depth: Real, invweight: Real) -> tuple[Real, Real]:
    """The weight of a row that is `depth` past its margin, and its stiffness."""
    x = clip(depth * solver_params.inverse_width, 0.0, 1.0)
    midpoint = solver_params.midpoint
    power = solver_params.power
    # What is left of the rise, and not the rise itself, so that `1 - impedance` does not cancel in float32.
    left = select(
        x < midpoint, 1 - x**power * midpoint ** (1 - power), (1 - x) ** power * (1 - midpoint) ** (1 - power)
    )
    shortfall = left * (solver_params.last_impedance - solver_params.first_impedance)
    share = solver_params.last_impedance - shortfall
    slack = (1 - solver_params.last_impedance) + shortfall
    return share / maximum(slack * invweight, 1e-15), solver_params.stiffness * share


@dataclass(frozen=True)
class EqualityCost:
    """An equality: `weight * y**2 / 2`. The other costs change parts of this."""

    weight: Real

    def gradient(self, y: Vector) -> Vector:
        return self.weight * y

    def softness(self, y: Vector) -> Real:
        """`force**2 / weight / 2`, summed over MuJoCo's rows: the part of the dual cost that noslip drops."""
        return 0.5 * (self.gradient(y) @ y)

    @property
    def sticking_weight(self) -> Real:
        """The force of friction that holds, per unit of slip."""
        return self.weight

    def shift(self, y: Vector) -> Vector:
        """For each row of friction, minus the residual at which it would hold with the force that it has at y."""
        return join([0.0], -self.gradient(y)[1:] * (1 / self.sticking_weight))

    def grip(self, y: Vector) -> Vector:
        """The limits of a contact's friction, while it presses as hard as at y."""
        return zeros(0)

    def _weights(self, y: Vector) -> Vector:
        return zeros(len(y)) + self.weight

    def quadratic(self, y: Vector, rows: Matrix) -> list[tuple[Real, Vector]]:
        """Its terms near y, for residuals that are `rows` times something."""
        return list(zip(self._weights(y), rows, strict=True))

    def constant(self, y: Vector) -> Vector:
        return zeros(len(y))

    def error(self, start: Vector, y: Vector) -> Vector:
        """The gradient at y, less that of the quadratic near `start`."""
        return (self._weights(y) - self._weights(start)) * y + (self.constant(y) - self.constant(start))

    def misfit(self, start: Vector, y: Vector) -> Real:
        """Twice the cost that that error stands for."""
        error = self.error(start, y)
        return error @ error / self.weight

    def next_start(self, start: Vector, y: Vector) -> Vector:
        """Where to fit the next quadratic, after a full step from `start` to y."""
        return y

    def along(self, start: Vector, step: Vector, t: Real) -> Vector:
        """The slope and curvature at `start + t * step`, less those of any one quadratic in t."""
        y = start + t * step
        return array([self.error(start, y) @ step, ((self._weights(y) - self._weights(start)) * step) @ step])


@dataclass(frozen=True)
class LimitCost(EqualityCost):
    """Rows that only push, each while its residual is negative: limits, and contacts without friction."""

    def gradient(self, y: Vector) -> Vector:
        return self.weight * np.minimum(y, 0.0)

    def _weights(self, y: Vector) -> Vector:
        return np.where(y < 0, self.weight, 0.0)

    def misfit(self, start: Vector, y: Vector) -> Real:
        switched = np.where((y < 0) ^ (start < 0), y, 0.0)
        return self.weight * (switched @ switched)


@dataclass(frozen=True)
class PyramidalCost(EqualityCost):
    """Pyramidal friction. y is along the normal and then each axis of friction; an edge `y[0] +- y[i]` only pushes."""

    def gradient(self, y: Vector) -> Vector:
        return _from_edges(LimitCost(self.weight).gradient(_edges(y)))

    @property
    def sticking_weight(self) -> Real:
        return 2 * self.weight

    def grip(self, y: Vector) -> Vector:
        """For each axis, what its two edges push with."""
        return -LimitCost(self.weight).gradient(_edges(y)).reshape(-1, 2).sum(1)

    def quadratic(self, y: Vector, rows: Matrix) -> list[tuple[Real, Vector]]:
        """Two opposite edges that both push are a term along their axis, and one along the normal."""
        terms = []
        on_normal = 0.0
        for (plus, minus), row in zip((_edges(y) < 0).reshape(-1, 2), rows[1:], strict=True):
            both = select(plus & minus, 2 * self.weight, 0.0)
            lean = select(plus, 1.0, 0.0) - select(minus, 1.0, 0.0)
            terms.append((select(plus ^ minus, self.weight, both), row + lean * rows[0]))
            on_normal += both
        return [*terms, (on_normal, rows[0])]

    def misfit(self, start: Vector, y: Vector) -> Real:
        return LimitCost(self.weight).misfit(_edges(start), _edges(y))

    def along(self, start: Vector, step: Vector, t: Real) -> Vector:
        return LimitCost(self.weight).along(_edges(start), _edges(step), t)


def _edges(y: Vector) -> Vector:
    return array([y[0] + sign * sideways for sideways in y[1:] for sign in (1, -1)])


def _from_edges(forces: Vector) -> Vector:
    return join([forces.sum()], forces[::2] - forces[1::2])


@dataclass(frozen=True)
class FrictionLossCost(EqualityCost):
    """Dry friction: it holds, up to a force."""

    most: Real

    def gradient(self, y: Vector) -> Vector:
        return array([clip(self.weight * x, -self.most, self.most) for x in y])

    def softness(self, y: Vector) -> Real:
        return self.gradient(y) @ self.gradient(y) * (0.5 / self.weight)

    def shift(self, y: Vector) -> Vector:
        return -self.gradient(y) * (1 / self.weight)

    def _weights(self, y: Vector) -> Vector:
        return np.where(abs(self.weight * y) < self.most, self.weight, 0.0)

    def constant(self, y: Vector) -> Vector:
        return np.where(abs(self.weight * y) < self.most, 0.0, np.where(y < 0, -self.most, self.most))

    def next_start(self, start: Vector, y: Vector) -> Vector:
        """Friction that has reversed the slip more likely holds."""
        return np.where(self.constant(start) * y < 0, 0.0, y)


@dataclass(frozen=True)
class EllipticCost(EqualityCost):
    """Elliptic friction: half the weight times the squared distance from y to the cone `y[0] >= slope * |y[1:]|`.

    That is homogeneous of degree two, so the quadratic near any y has no constant.
    """

    slope: Real
    sliding_share: Real  # of the weight: 1 / (1 + slope^2)

    def _zone(self, y: Vector) -> tuple[Real, Vector, Real, Real]:
        """How far outside; the direction of slip, or zero if stuck; the weights towards the cone and around it."""
        speed = sqrt(maximum(y[1:] @ y[1:], 1e-30))
        gap = y[0] - self.slope * speed
        stuck = self.slope * y[0] + speed < 0
        inverse = 1 / speed
        sliding = select(gap < 0, self.weight * self.sliding_share, 0.0)
        around = select(stuck, self.weight, -sliding * self.slope * gap * inverse)
        return (
            select(stuck, y[0], gap),
            y[1:] * select(stuck, 0.0, inverse),
            select(stuck, self.weight, sliding),
            around,
        )

    def gradient(self, y: Vector) -> Vector:
        gap, _, towards, around = self._zone(y)
        return join([towards * gap], around * y[1:])

    def grip(self, y: Vector) -> Vector:
        """One, on the norm."""
        return -self.slope * self.gradient(y)[:1]

    def quadratic(self, y: Vector, rows: Matrix) -> list[tuple[Real, Vector]]:
        _, slip, towards, around = self._zone(y)
        slipping = slip @ rows[1:]
        sideways = [(around, row - share * slipping) for share, row in zip(slip, rows[1:], strict=True)]
        return [(towards, rows[0] - self.slope * slipping), *sideways]

    def error(self, start: Vector, y: Vector) -> Vector:
        _, slip, towards, around = self._zone(start)
        slipping = slip @ y[1:]
        push = towards * (y[0] - self.slope * slipping)
        return self.gradient(y) - join([push], around * y[1:] - (around * slipping + self.slope * push) * slip)

    def along(self, start: Vector, step: Vector, t: Real) -> Vector:
        y = start + t * step
        gap, slip, towards, around = self._zone(y)
        slipping = slip @ step[1:]
        bend = towards * (step[0] - self.slope * slipping) ** 2 + around * (step[1:] @ step[1:] - slipping**2)
        return array([towards * gap * step[0] + around * (y[1:] @ step[1:]), bend])
