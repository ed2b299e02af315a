"""Free bodies on a floor, stepped by the hard-contact solver."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler import (
    FLOAT32,
    INT,
    Array,
    Bool,
    DType,
    Int,
    Real,
    Variable,
    Vector,
    array,
    cast,
    maximum,
    minimum,
    repeat,
    select,
)
from warpenvs.compiler.runtime.buffers import Buffers
from warpenvs.geometry.assets import Assets
from warpenvs.geometry.spatial import join, narrowed, unit_quaternion
from warpenvs.scenes.bodies import Bodies, FreeBody, Motion, Placement, World
from warpenvs.scenes.stepping import step
from warpenvs.scenes.throwing import throw
from warpenvs.scenes.warm_start import WarmStart
from warpenvs.task.rng import Rng
from warpenvs.task.state import AppliedForces, PhysicalState
from warpenvs.task.system import Advance, System
from warpenvs.tasks.movi.keywords import SceneKeywords
from warpenvs.tasks.movi.rendering import MeshRenderer

_BODY_WIDTH = len(fields(FreeBody))


@dataclass(frozen=True)
class _RunTimeSettings:
    """The keywords as the kernel reads them, at run time, so that all presets and settings share it."""

    gravity: Real
    floor_friction: Real
    floor_restitution: Real
    timestep: Real
    substeps: Real
    max_force: Real
    min_objects: Real
    max_objects: Real
    shapes: Real
    materials: Real
    least_size: Real
    most_size: Real
    size_steps: Real


def _pick(draw: Real, count: Real) -> Int:
    return cast(minimum(draw * count, count - 1), INT)


class FreeBodies(System):
    """Its controls are a force on each slot's centre of mass."""

    lanes = 1  # scenes differ too much in their work to share instructions
    painted = ("qpos", "bodies")

    def __init__(self, settings: SceneKeywords) -> None:
        self.settings = settings
        self.dt = 1 / settings.frame_rate
        slots = settings.slots
        self.initial = PhysicalState(
            qpos=np.zeros(7 * slots),
            qvel=np.zeros(6 * slots),
            warm_start=np.zeros(1),  # how many of the last step's impulses are kept
            ctrl=np.zeros(3 * slots),
            bodies=np.zeros(_BODY_WIDTH * slots),
        )

    def tables(self) -> dict[str, NDArray[Any]]:
        given = self.settings
        world = given.gravity, given.floor_friction, given.floor_restitution, self.dt / given.substeps
        counts = given.min_objects, given.max_objects, len(given.shape_names), len(given.materials)
        settings = _RunTimeSettings(
            *world, given.substeps, given.max_force, *counts, *given.size_range, given.size_steps
        )
        rows = {"settings": [vars(settings)], "materials": given.materials.values()}
        own = {name: np.array([[*row.values()] for row in each], np.float32) for name, each in rows.items()}
        return given.library.assets.tables | own

    def _table(self, name: str) -> Callable[[Int], Vector]:
        return Assets(tables=self.tables()).table(name)

    def attributes(self) -> dict[str, Any]:
        return {"shape_names": self.settings.shape_names, "slots": self.settings.slots}

    def require_gradients(self) -> None:
        raise ValueError("the scenes have no gradients, since their contacts are hard impacts")

    def precision(self) -> DType:
        return FLOAT32

    def identity(self) -> Hashable:
        return self.settings.slots, self.settings.library.outline_room

    def signature(self) -> dict[str, list[float]]:
        shapes = self.settings.geometry
        return {"shapes": [x for shape in shapes for x in (shape.volume, *shape.inertia.ravel().tolist())]}

    def painter(self, task_name: str, buffers: Buffers, threads: int | None) -> Callable[..., NDArray[np.uint8]]:
        renderer = MeshRenderer([shape.surface for shape in self.settings.geometry], buffers, threads)

        def paint(qpos: NDArray[Any], bodies: NDArray[Any]) -> NDArray[np.uint8]:
            shapes, sizes, masses = bodies.reshape(self.settings.slots, -1).T[:3]
            used = masses > 0
            return renderer.draw(shapes[used].astype(int), sizes[used], qpos.reshape(-1, 7)[used])

        return paint

    def by_slot(self, values: Vector) -> Any:
        return narrowed(array(values)).reshape(self.settings.slots, -1)

    def _bodies(self, state: PhysicalState, count: Int | None = None) -> Bodies:
        fixed = [FreeBody(cast(row[0], INT), *row[1:]) for row in self.by_slot(state.bodies)]
        count = sum(cast(body.mass > 0, INT) for body in fixed) if count is None else count
        placements = Array([Placement(row[:3], row[3:]) for row in self.by_slot(state.qpos)])
        motions = Array([Motion(row[:3], row[3:]) for row in self.by_slot(state.qvel)])
        return Bodies(self.settings.library, count, Array(fixed), placements, motions)

    def thrown(self, rng: Rng) -> tuple[Vector, Vector, Vector]:
        """The qpos, qvel and bodies of a new scene."""

        def uniform(count: int) -> Vector:
            return narrowed(rng.random(count))

        given = _RunTimeSettings(*self._table("settings")(0))
        bodies = self._bodies(self.initial, rng.integers(given.min_objects, given.max_objects + 1))
        for index in bodies:
            draws = uniform(3)
            shape = _pick(draws[0], given.shapes)
            steps = given.size_steps
            share = select(steps > 0, _pick(draws[1], steps) / maximum(steps - 1, 1.0), draws[1])
            size = given.least_size + share * (given.most_size - given.least_size)
            density, *surface = self._table("materials")(_pick(draws[2], given.materials))
            mass = density * self.settings.library.form(shape).volume * size**3
            bodies.fixed.at(index).set(FreeBody(shape, size, mass, *surface))
        throw(bodies, uniform)
        return _flat(bodies.placements), _flat(bodies.motions), _flat(bodies.fixed)

    def step(self, state: PhysicalState, forces: AppliedForces) -> Advance:
        given = _RunTimeSettings(*self._table("settings")(0))
        bodies = self._bodies(state)
        world = World(given.gravity, given.floor_friction, given.floor_restitution, given.timestep)
        pushes = Array(list(self.by_slot(np.clip(state.ctrl, -given.max_force, given.max_force))))
        warm_start = WarmStart(cast(state.warm_start[0], INT), self.settings.slots)
        overflow = Variable[Bool](False)
        for index in bodies:  # `set_state` takes any quaternion
            placement = bodies.placements.at(index).get()
            bodies.placements.at(index).set(Placement(placement.position, unit_quaternion(placement.quaternion)))
        for _ in repeat(cast(given.substeps, INT)):
            lost = step(bodies, world, pushes, warm_start)
            overflow.set(overflow.get() | lost)
        moved = replace(state, qpos=_flat(bodies.placements), qvel=_flat(bodies.motions))
        return Advance(replace(moved, warm_start=array([warm_start.count.get()])), None, overflow.get())


def _flat(records: Array[Any]) -> Vector:
    rows = (vars(records[index].get()).values() for index in range(len(records)))
    return join(*(array(part).ravel() for row in rows for part in row))
