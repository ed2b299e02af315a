"""One timestep of a scene.

The bodies move with velocities that just close their gaps. Those that have met then get the velocities of a bounce.
"""

import numpy as np

from warpenvs.compiler import (
    Array,
    Bool,
    Int,
    Real,
    Variable,
    Vector,
    clip,
    map_record,
    maximum,
    minimum,
    select,
    sqrt,
    when,
    zeros,
)
from warpenvs.geometry.spatial import cross, join, quaternion_matrix, quaternion_product, unit_quaternion
from warpenvs.scenes.bodies import Bodies, Motion, Placement, World
from warpenvs.scenes.contacts import UP, find_contacts
from warpenvs.scenes.impulses import ImpulseSolver
from warpenvs.scenes.warm_start import WarmStart

LEAST_IMPACT = 0.05  # m/s: a slower one does not bounce

_ALLOWED_DEPTH = 5e-4  # m
_RECOVERY, _MAX_RECOVERY = 0.2, 1.0  # the share of a deeper overlap that a step undoes, and the most in m/s
_TOUCHING = 1e-4  # m


def step(bodies: Bodies, world: World, forces: Array[Vector], warm_start: WarmStart) -> Bool:
    """Returns whether contacts were lost to an overflow."""
    before, travel = (Array.blank(Motion(zeros(3), zeros(3)), bodies.slots) for _ in range(2))
    for index in bodies:
        bodies.update_frame(index)
        before.at(index).set(bodies.motions.at(index).get())
        acceleration = forces.at(index).get() * bodies.frames.at(index).get().inverse_mass - world.gravity * UP
        bodies.motions.at(index).add(Motion(world.timestep * acceleration, zeros(3)))
    solver = ImpulseSolver(bodies, find_contacts(bodies, world), world)
    _close_gaps(solver, world, warm_start)
    for index in bodies:
        travel.at(index).set(bodies.motions.at(index).get())
    with when(_aim_bounces(solver, world, before, warm_start)):
        solver.solve()
        _limit_energy(bodies, world, forces, before, travel)
    for index in bodies:
        _move(bodies, index, travel.at(index).get(), world.timestep)
    return solver.contacts.overflow


def _close_gaps(solver: ImpulseSolver, world: World, warm_start: WarmStart) -> None:
    warm_start.hand_to(solver)
    rate = 1 / world.timestep
    for link in solver.links():
        gap = link.contact.gap
        recovery = clip(-_RECOVERY * rate * (gap + _ALLOWED_DEPTH), 0.0, _MAX_RECOVERY)
        solver.targets.at(link.index).set(select(gap > 0, -gap * rate, recovery))
        solver.apply(link, solver.impulses.at(link.index).get())
    solver.solve()


def _aim_bounces(solver: ImpulseSolver, world: World, before: Array[Motion], warm_start: WarmStart) -> Bool:
    """Set each contact's speed after the step. Returns whether any bounces, or must lose its speed of recovery."""
    needed = Variable[Bool](False)
    for link in solver.links():
        contact = link.contact
        impulse = solver.impulses.at(link.index).get()
        pressed = impulse @ contact.normal > 0
        approach = -(solver.velocity(link, before) @ contact.normal)
        touching = pressed | (contact.gap + world.timestep * (solver.velocity(link) @ contact.normal) < _TOUCHING)
        struck = pressed & (approach > LEAST_IMPACT)
        warm_start.keep(contact, impulse, pressed & ~struck)
        bounce = select(approach > LEAST_IMPACT, solver.rows.at(link.index).get().restitution * approach, 0.0)
        needed.set(needed.get() | struck | (solver.targets.at(link.index).get() > 0))
        solver.targets.at(link.index).set(select(touching, bounce, -1e10))
    return needed.get()


def _limit_energy(
    bodies: Bodies, world: World, forces: Array[Vector], before: Array[Motion], travel: Array[Motion]
) -> None:
    """With friction, or several contacts, Newton's law of restitution can make energy. Cut such a bounce short."""

    def change(index: Int) -> Motion:
        return map_record(lambda new, old: new - old, bodies.motions.at(index).get(), travel.at(index).get())

    # Twice the energy that a share t of the bounce gains is a t^2 + 2 b t + c.
    sums = Variable[tuple[Real, Real, Real]]((0.0, 0.0, 0.0))
    for index in bodies:
        old = before.at(index).get()
        moving = travel.at(index).get()
        bounce = change(index)
        force = forces.at(index).get() - bodies.fixed.at(index).get().mass * world.gravity * UP
        both, difference = (map_record(lambda x, y, s=sign: x + s * y, moving, old) for sign in (1, -1))
        gain = bodies.product(index, both, difference) - 2 * world.timestep * (force @ moving.velocity)
        sums.add((bodies.product(index, bounce, bounce), bodies.product(index, moving, bounce), gain))
    a, b, c = sums.get()
    c = minimum(c, 0.0)
    with when(a + 2 * b + c > 0):
        excess = 1 - clip((sqrt(b * b - a * c) - b) / maximum(a, 1e-30), 0.0, 1.0)
        for index in bodies:
            bodies.motions.at(index).add(map_record(lambda x: -excess * x, change(index)))


def _move(bodies: Bodies, index: Int, travel: Motion, timestep: Real) -> None:
    """Turn by the spin at the step's middle. Angular momentum is kept, and the energy of spin does not rise."""
    placement, motion = bodies.placements.at(index).get(), bodies.motions.at(index).get()
    rotation = bodies.frames.at(index).get().rotation
    form = bodies.library.form(bodies.fixed.at(index).get().shape)
    rate = travel.spin @ rotation
    half = 0.5 * timestep * (rate + 0.5 * timestep * (form.inverse_inertia @ cross(form.inertia @ rate, rate)))
    turn = unit_quaternion(join([1.0], half * (1 + half @ half / 3)))  # the series of the tangent
    spin = motion.spin @ rotation
    momentum = form.inertia @ spin
    turned = momentum @ quaternion_matrix(turn)
    new_spin = form.inverse_inertia @ turned
    new_spin = new_spin * sqrt(np.minimum(momentum @ spin / maximum(turned @ new_spin, 1e-30), 1.0))
    quaternion = unit_quaternion(quaternion_product(placement.quaternion, turn))
    bodies.placements.at(index).set(Placement(placement.position + timestep * travel.velocity, quaternion))
    bodies.motions.at(index).set(Motion(motion.velocity, quaternion_matrix(quaternion) @ new_spin))
