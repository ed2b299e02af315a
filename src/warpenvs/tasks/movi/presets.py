"""Scenes of bodies thrown on a floor, after Kubric's MOVi."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import spaces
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
    map_record,
    maximum,
    minimum,
    narrow,
    repeat,
    select,
)
from warpenvs.compiler.buffers import Buffers
from warpenvs.envs.task import Parameter, Sim, Task
from warpenvs.physics.assets import Assets
from warpenvs.physics.forward import State
from warpenvs.physics.scenes.bodies import Bodies, Body, Motion, Placement, World
from warpenvs.physics.scenes.stepping import step
from warpenvs.physics.scenes.throwing import throw
from warpenvs.physics.scenes.warm_start import WarmStart
from warpenvs.physics.spatial import join, unit_quaternion
from warpenvs.rng.generator import Generator
from warpenvs.tasks.movi.keywords import SceneKeywords
from warpenvs.tasks.movi.rendering import MeshRenderer

_BODY_WIDTH = len(fields(Body))


@dataclass(frozen=True)
class _Settings:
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


@dataclass(frozen=True)
class MoviA(SceneKeywords, Task[Sim]):
    """Cubes, cylinders and spheres of metal or rubber. Each of `slots` holds a body, or zeros.

    Action: a force in newtons on each slot's centre of mass, clipped to `max_force` along each axis.
    Observation: by slot, `mask`, `pose` (position and quaternion), `velocity` (linear and angular, in the world's
        axes), `physics` (mass, friction, restitution), `shape` (an index into `shape_names`) and `size`.
    Reward: 0.
    Start: the bodies are drawn anew, placed in the air, and thrown towards the middle.
    End: never, but for the time limit.
    """

    lanes: ClassVar[int | None] = 1  # scenes differ too much in their work to share instructions

    @property
    def initial(self) -> State:
        return State(np.zeros(7 * self.slots), np.zeros(6 * self.slots), np.zeros(1))

    @property
    def dt(self) -> float:
        return 1 / self.frame_rate

    def carried(self) -> dict[str, NDArray[np.float64]]:
        return {"bodies": np.zeros(_BODY_WIDTH * self.slots)}

    def tables(self) -> dict[str, NDArray[Any]]:
        world = self.gravity, self.floor_friction, self.floor_restitution, self.dt / self.substeps
        counts = self.min_objects, self.max_objects, len(self.shape_names), len(self.materials)
        settings = _Settings(*world, self.substeps, self.max_force, *counts, *self.size_range, self.size_steps)
        rows = {"settings": [vars(settings)], "materials": self.materials.values()}
        own = {name: np.array([[*row.values()] for row in each], np.float32) for name, each in rows.items()}
        return self.library.assets.tables | own

    def _table(self, name: str) -> Callable[[Int], Vector]:
        return Assets(tables=self.tables()).table(name)

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {"shape_names": self.shape_names, "slots": self.slots}

    def action_space(self) -> spaces.Box:
        return spaces.Box(-self.max_force, self.max_force, (3 * self.slots,), np.float32)

    def observation_space(self, size: int) -> spaces.Box:
        return spaces.Box(-np.inf, np.inf, (size,), np.float32)

    def precision(self) -> DType:
        return FLOAT32

    def identity(self) -> Hashable:
        return MoviA, self.slots, self.library.outline_room

    def signature(self) -> dict[str, list[float]]:
        return {"shapes": [x for shape in self.geometry for x in (shape.volume, *shape.inertia.ravel().tolist())]}

    def parameters(self) -> dict[str, Parameter]:
        return {}

    def with_parameters(self, values: Mapping[str, Vector], constants: Vector) -> Self:
        return self

    def painter(self, buffers: Buffers, threads: int | None) -> Callable[..., NDArray[np.uint8]]:
        stage = MeshRenderer([shape.surface for shape in self.geometry], buffers, threads)

        def paint(qpos: NDArray[Any], bodies: NDArray[Any]) -> NDArray[np.uint8]:
            shapes, sizes, masses = bodies.reshape(self.slots, -1).T[:3]
            return stage.draw(shapes[masses > 0].astype(int), sizes[masses > 0], qpos.reshape(-1, 7)[masses > 0])

        return paint

    def sim(self, state: State) -> Sim:
        return Sim(state.qpos, state.qvel, state.warm_start)

    def _rows(self, values: Vector) -> Any:
        return map_record(narrow, array(values)).reshape(self.slots, -1)

    def _bodies(self, sim: Sim, count: Int | None = None) -> Bodies:
        fixed = [Body(cast(row[0], INT), *row[1:]) for row in self._rows(sim.carried["bodies"])]
        count = sum(cast(body.mass > 0, INT) for body in fixed) if count is None else count
        placements = Array([Placement(row[:3], row[3:]) for row in self._rows(sim.qpos)])
        motions = Array([Motion(row[:3], row[3:]) for row in self._rows(sim.qvel)])
        return Bodies(self.library, count, Array(fixed), placements, motions)

    def _save(self, sim: Sim, bodies: Bodies) -> None:
        sim.qpos, sim.qvel = _flat(bodies.placements), _flat(bodies.motions)

    def reset(self, sim: Sim, rng: Generator, **options: Real) -> None:
        def uniform(count: int) -> Vector:
            return map_record(narrow, rng.random(count))

        given = _Settings(*self._table("settings")(0))
        bodies = self._bodies(sim, rng.integers(given.min_objects, given.max_objects + 1))
        for index in bodies:
            draws = uniform(3)
            shape, steps = _pick(draws[0], given.shapes), given.size_steps
            share = select(steps > 0, _pick(draws[1], steps) / maximum(steps - 1, 1.0), draws[1])
            size = given.least_size + share * (given.most_size - given.least_size)
            density, *surface = self._table("materials")(_pick(draws[2], given.materials))
            mass = density * self.library.form(shape).volume * size**3
            bodies.fixed.at(index).set(Body(shape, size, mass, *surface))
        throw(bodies, uniform)
        self._save(sim, bodies)
        sim.carried["bodies"] = _flat(bodies.fixed)

    def step(self, sim: Sim, action: Vector) -> None:
        given, bodies = _Settings(*self._table("settings")(0)), self._bodies(sim)
        world = World(given.gravity, given.floor_friction, given.floor_restitution, given.timestep)
        forces = Array(list(self._rows(np.clip(action, -given.max_force, given.max_force))))
        warm_start, overflow = WarmStart(cast(sim.warm_start[0], INT), self.slots), Variable[Bool](False)
        for index in bodies:  # `set_state` takes any quaternion
            placement = bodies.placements.at(index).get()
            bodies.placements.at(index).set(Placement(placement.position, unit_quaternion(placement.quaternion)))
        for _ in repeat(cast(given.substeps, INT)):
            lost = step(bodies, world, forces, warm_start)
            overflow.set(overflow.get() | lost)
        self._save(sim, bodies)
        sim.warm_start, sim.contact_overflow = array([warm_start.count.get()]), overflow.get()

    def observe(self, sim: Sim) -> dict[str, Vector]:
        bodies = self._rows(sim.carried["bodies"])
        used = bodies[:, 2:3] > 0
        return {
            "mask": np.where(used[:, 0], 1.0, 0.0),
            "pose": np.where(used, self._rows(sim.qpos), 0.0),
            "velocity": np.where(used, self._rows(sim.qvel), 0.0),
            "shape": bodies[:, 0],
            "size": bodies[:, 1],
            "physics": bodies[:, 2:],
        }

    def reward(self, sim: Sim, action: Vector) -> Real:
        return 0.0


def _flat(records: Array[Any]) -> Vector:
    rows = (vars(records[index].get()).values() for index in range(len(records)))
    return join(*(array(part).ravel() for row in rows for part in row))


@dataclass(frozen=True)
class MoviSphere(MoviA):
    """Spheres only."""

    shapes: str = "sphere"


@dataclass(frozen=True)
class MoviB(MoviA):
    """Nine shapes, five of them concave, of any size in the range."""

    shapes: str = "cube cylinder sphere cone torus pipe gear cross knot"
    size_steps: int = 0
