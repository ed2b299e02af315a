"""One scene's bodies, in the kernel's memory. Vectors are in the world's axes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import Array, Int, Matrix, Real, Vector, repeat, zeros
from warpenvs.geometry.spatial import lower, quaternion_matrix, symmetric
from warpenvs.scenes.library import Library


@dataclass(frozen=True)
class FreeBody:
    """What an episode does not change. A contact multiplies its two sides' friction and restitution, as Bullet does."""

    shape: Int
    size: Real  # m
    mass: Real  # kg
    friction: Real
    restitution: Real


@dataclass(frozen=True)
class Placement:
    position: Vector  # m, of the centre of mass
    quaternion: Vector


@dataclass(frozen=True)
class Motion:
    velocity: Vector  # m/s
    spin: Vector  # rad/s

    def at(self, arm: Vector) -> Vector:
        return self.velocity + np.cross(self.spin, arm)


@dataclass(frozen=True)
class BodyFrame:
    """What follows from a placement."""

    rotation: Matrix
    inverse_mass: Real
    packed_inverse_inertia: Vector
    radius: Real  # m

    @property
    def inverse_inertia(self) -> Matrix:
        return symmetric(self.packed_inverse_inertia)


@dataclass(frozen=True)
class World:
    gravity: Real  # m/s^2, downwards
    floor_friction: Real
    floor_restitution: Real
    timestep: Real  # s


class Bodies:
    """The first `count` rows are in use."""

    def __init__(
        self, library: Library, count: Int, fixed: Array[FreeBody], placements: Array[Placement], motions: Array[Motion]
    ) -> None:
        self.library = library
        self.count = count
        self.slots = len(fixed)
        self.fixed = fixed
        self.placements = placements
        self.motions = motions
        self.frames = Array.blank(BodyFrame(zeros(3, 3), 0.0, zeros(6), 0.0), self.slots)

    def __iter__(self) -> Iterator[Int]:
        return repeat(self.count, most=self.slots)

    def update_frame(self, index: Int) -> None:
        body = self.fixed.at(index).get()
        rotation = quaternion_matrix(self.placements.at(index).get().quaternion)
        form = self.library.form(body.shape)
        inverse_mass = 1 / body.mass
        inverse_inertia = lower(rotation @ form.inverse_inertia @ rotation.T) * (inverse_mass / body.size**2)
        self.frames.at(index).set(BodyFrame(rotation, inverse_mass, inverse_inertia, body.size * form.radius))

    def product(self, index: Int, first: Motion, second: Motion) -> Real:
        """By the body's mass matrix. That of a motion with itself is twice its kinetic energy."""
        body = self.fixed.at(index).get()
        rotation = self.frames.at(index).get().rotation
        turning = (first.spin @ rotation) @ self.library.form(body.shape).inertia @ (second.spin @ rotation)
        return body.mass * (first.velocity @ second.velocity + body.size**2 * turning)
