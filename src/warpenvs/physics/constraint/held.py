"""The articulated-body recursion, whose cost is linear in the number of dofs.

It factors the Hessian of the trees as `L.T @ diag(pivots) @ L`. `L @ acceleration` is what each dof would do if all
above it were held still, so in those "held" coordinates that Hessian is diagonal.
"""

from collections.abc import Callable
from dataclasses import dataclass

from warpenvs.compiler import Int, Matrix, Real, Vector, select, zeros
from warpenvs.geometry.spatial import lower_outer, symmetric
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.smooth.dynamics import Load


@dataclass(frozen=True)
class HeldFactor:
    model: Model
    axes: Matrix  # (nv, 6)
    ratios: Matrix  # (nv, 6): how much less each dof accelerates, per spatial acceleration of what carries it
    pivots: Vector

    def released(self, held: Vector) -> Vector:
        """The dofs' accelerations, from the held coordinates."""
        accelerations = zeros(self.model.nv)
        motions = {WORLD: zeros(6)}
        for link in self.model.links:
            motion = motions[self.model.parent_link(link)]
            for dof in self.model.bodies[link].dofs:
                accelerations[dof] = _minus_dot(held[dof], self.ratios[dof], motion)
                motion = motion + self.axes[dof] * accelerations[dof]
            motions[link] = motion
        return accelerations

    def energy(self, x: Vector) -> Real:
        """`x @ hessian @ x`."""
        total = 0.0
        motions = {WORLD: zeros(6)}
        for link in self.model.links:
            motion = motions[self.model.parent_link(link)]
            for dof in self.model.bodies[link].dofs:
                total += self.pivots[dof] * _minus_dot(-x[dof], self.ratios[dof], motion) ** 2
                motion = motion + self.axes[dof] * x[dof]
            motions[link] = motion
        return total

    def contact_jacobian(self, links: tuple[Int, Int], forces: dict[int, Vector]) -> Vector:
        """In held coordinates, of a spatial force on the second link and its opposite on the first.

        `forces` has that force in the frame of each tree.
        """

        def push(place: int) -> Vector:
            force = forces[self.model.bodies[self.model.links[place]].tree]
            return select(links[1] == place, 1.0, select(links[0] == place, -1.0, 0.0)) * force

        return self._held_forces(zeros(self.model.nv), push)

    def row_jacobian(self, jacobian: Vector) -> Vector:
        """In held coordinates."""
        return self._held_forces(jacobian, lambda place: zeros(6))

    def _held_forces(self, on_dofs: Vector, on_link: Callable[[int], Vector]) -> Vector:
        model = self.model
        forces = zeros(model.nv)
        passed = dict.fromkeys((WORLD, *model.links), zeros(6))
        for place, link in reversed(list(enumerate(model.links))):
            total = passed[link] + on_link(place)
            for dof in reversed(model.bodies[link].dofs):
                forces[dof] = on_dofs[dof] + self.axes[dof] @ total
                total = total - forces[dof] * self.ratios[dof]
            passed[model.parent_link(link)] = passed[model.parent_link(link)] + total
        return forces


def eliminate(
    model: Model,
    axes: Matrix,
    loads: dict[int, Load],
    diagonal: Vector,
    forces: Vector,
    stiffened: Callable[[int, Load], Load] = lambda link, load: load,
) -> tuple[HeldFactor, Vector]:
    """The factor, and the minimum in held coordinates. `diagonal` and `forces` are what each dof has of its own.

    From the leaves up, each dof passes on the part of its load that it does not give way to.
    """
    pivots = diagonal.copy()
    ratios = zeros(model.nv, 6)
    held = zeros(model.nv)
    loads = dict(loads)
    for link in reversed(model.links):
        load = stiffened(link, loads[link])
        for dof in reversed(model.bodies[link].dofs):
            momentum = symmetric(load.inertia) @ axes[dof]
            pivots[dof] += axes[dof] @ momentum
            force = forces[dof] + axes[dof] @ load.force
            ratios[dof] = momentum * (1 / pivots[dof])
            held[dof] = force * (1 / pivots[dof])
            load = Load(load.inertia - lower_outer(ratios[dof], momentum), load.force - force * ratios[dof])
        if (parent := model.parent_link(link)) != WORLD:
            loads[parent] += load
    return HeldFactor(model, axes, ratios, pivots), held


def _minus_dot(start: Real, a: Vector, b: Vector) -> Real:
    """`start - a @ b` for spatial vectors, as two short chains of multiply-adds."""
    for x, y in zip(a[:3], b[:3], strict=True):
        start = start - x * y
    return start - a[3:] @ b[3:]
