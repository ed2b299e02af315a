"""The quadratic that stands in for the constraints' costs in one iteration of the solver."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from warpenvs.compiler import Int, Real, Sums, Vector
from warpenvs.physics.collision import ContactKind
from warpenvs.physics.model import Model
from warpenvs.physics.smooth.dynamics import Load


@dataclass(frozen=True)
class RowTerm:
    """Costs `weight * (jacobian @ acceleration)**2 / 2 - force * (jacobian @ acceleration)`."""

    jacobian: Vector
    weight: Real
    force: Real


@dataclass(frozen=True)
class ContactTerm:
    """Costs `weight * (force @ relative acceleration - aref)**2 / 2`."""

    weight: Real
    force: Vector  # spatial
    aref: Real


@dataclass(frozen=True)
class BodyContact:
    """A contact between two moving bodies. Its forces are in the shared frame."""

    kind: ContactKind
    pair: Int
    links: tuple[Int, Int]  # places in `Model.links`
    terms: list[ContactTerm]


@dataclass(frozen=True)
class Quadratic:
    rows: list[RowTerm]
    # By place in `Model.links`. A contact with the world adds to its link's load, which keeps the tree's sparsity.
    world: Sums[Load]
    touching: frozenset[int]  # the links that can touch the world
    body_contacts: Callable[[], Iterator[BodyContact]]  # a loop in the kernel

    def stiffened(self, model: Model, link: int, load: Load) -> Load:
        """A load, with that of the link's contacts with the world."""
        if link not in self.touching:
            return load
        return self.world.plus(model.links.index(link), load)


@dataclass(frozen=True)
class Minimum:
    """Of a quadratic and the links' own loads."""

    acceleration: Vector
    energy: Callable[[Vector], Real]  # of x: `x @ hessian @ x`
