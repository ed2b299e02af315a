"""One env as a task's rules see it, under the names of `mujoco.MjData`."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import Context, copy_context
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np

from warpenvs.checks import check_names, checked_count
from warpenvs.compiler import Bool, Int, Matrix, Real, Vector, traced
from warpenvs.compiler.strict import StrictArray, is_known, kind_of_all
from warpenvs.compiler.trace.graph import current
from warpenvs.geometry.geoms import GeomType
from warpenvs.physics.adjustable import Parameter
from warpenvs.physics.importer.visible import visible_geoms
from warpenvs.physics.switching import RELPOSE_SIZE
from warpenvs.task.arithmetic import Arithmetic
from warpenvs.task.loans import Loan, Readout
from warpenvs.task.loops import VARIABLE, Saved, TimestepRule, Watch, each_row, redraw, step_ahead
from warpenvs.task.names import index_of
from warpenvs.task.parameters import Settings, changed_entries, chosen_elements, is_one, matches, merged
from warpenvs.task.parts import Subtree, geoms_of
from warpenvs.task.state import MAX_STATE, AppliedForces, EnvState, PhysicalState
from warpenvs.task.switches import require_switchable
from warpenvs.task.system import MOTION, Advance, Readings, System
from warpenvs.task.values import Values, unchanged
from warpenvs.task.views import BodyView, ContactView, EqualityView, JointView, PartView

FORCES = ("qfrc_applied", "xfrc_applied")
_MOST_TRIPS = 2**31 - 1


def _field(name: str) -> Any:
    return property(lambda sim: sim._lent(f"sim.{name}", sim._readings().field(name)))


def _forces(name: str) -> Any:
    return property(lambda sim: sim._lent(f"sim.{name}", sim._readings().forces(name)))


class Sim(Values):
    """One env, which rules get as `sim`. Its names are those of `mujoco.MjData`, and its units the model's.

    The arrays from `qpos` to `xfrc_applied` below, and `vars`, can be assigned or changed in place. Everything else is
    a copy that follows from them. Poses and velocities always match the current state. Contact and constraint forces
    are those of the last timestep, as after `mj_step`.

    Attributes:
        qpos: The (nq,) positions of the joints, in m and rad. Quaternions are (w, x, y, z).
        qvel: The (nv,) velocities of the dofs, in m/s and rad/s.
        act: The (na,) activations of the actuators.
        ctrl: The (nu,) controls, which last until they are changed.
        mocap_pos: The (nmocap, 3) positions of the mocap bodies, in m.
        mocap_quat: The (nmocap, 4) orientations of the mocap bodies.
        eq_active: The (neq,) bools that say which equalities are on.
        qfrc_applied: The (nv,) forces on the dofs, in N and N m. They last for one step.
        xfrc_applied: The (nbody, 6) force and then torque on each body's centre of mass, in the world's axes. They last
            for one step.
        actuator_force: The (nu,) forces of the actuators.
        qfrc_actuator: The (nv,) forces of the actuators on the dofs.
        qfrc_constraint: The (nv,) forces of contacts and other constraints on the dofs.
        qfrc_bias: The (nv,) gravity, Coriolis and centrifugal forces.
        mass_matrix: The (nv, nv) inertia in joint space, as `mj_fullM` gives it.
        ten_length: The (ntendon,) lengths of the tendons.
        ten_velocity: The (ntendon,) rates at which those lengths change.
        cinert: The (nbody, 10) inertias of the bodies, about the centre of mass of each one's tree.
        cvel: The (nbody, 6) angular and then linear velocities of the bodies, at that point.
        cfrc_ext: The (nbody, 6) external torque and then force on each body, at that point.
    """

    __slots__ = (
        *("_given_system", "_latest", "_loans", "_overflow", "_solved", "_start", "_steps", "_system"),
        *("_timestep", "_timestep_rule", "_variables", "_warm_start"),
    )
    _label = "sim"

    if TYPE_CHECKING:
        qpos: Vector
        qvel: Vector
        act: Vector
        ctrl: Vector
        mocap_pos: Matrix
        mocap_quat: Matrix
        eq_active: Vector
        qfrc_applied: Vector
        xfrc_applied: Matrix

    def __init__(self, system: System, state: EnvState, arithmetic: Arithmetic) -> None:
        physics = state.physics
        mocap = physics.mocap.reshape(-1, 7)
        arrays = {name: getattr(physics, name) for name in ("qpos", "qvel", "act", "ctrl")}
        arrays |= {"mocap_pos": mocap[:, :3], "mocap_quat": mocap[:, 3:]}
        arrays |= {"bodies": physics.bodies} if len(physics.bodies) else {}
        arrays |= {"_eq_relpose": physics.eq_relpose.reshape(-1, RELPOSE_SIZE)}
        super().__init__(arrays | _no_forces(system), arithmetic, "f")
        self._values["eq_active"] = arithmetic.lift(physics.eq_active, "b")
        self._given_system = system
        self._system = system.with_settings(state.parameters)
        self._start = state
        self._variables = Values(state.vars, arithmetic)
        self._steps = state.steps
        self._warm_start = physics.warm_start
        self._solved: Any = None
        self._overflow: Bool = False  # of contacts, in the steps of `step_ahead`
        self._loans: list[Loan] = []
        # With the contents that they are of, and by the block of the kernel, outside which they cannot be used.
        self._latest: dict[Any, tuple[list[Any], Readings]] = {}
        self._timestep_rule: tuple[Callable[[Any], None], Context] | None = None  # for the coming step
        self._timestep: Int | None = None  # while such a rule runs

    def _assign(self, name: str, value: Any) -> None:
        """In place, as in `MjData`, so that slices taken earlier stay live."""
        self._values[name][...] = value

    def _lent(self, name: str, values: Any) -> Any:
        """A copy for the rules, of values that they cannot change."""
        values = self._arithmetic.lift(values, "f")
        if isinstance(values, StrictArray):
            values = values.view(Readout)
            values.loan = Loan(name)
            self._loans.append(values.loan)
        return values

    @property
    def model(self) -> mujoco.MjModel:
        """The task's `MjModel`, with the nominal parameters. `parameter` gives this env's own."""
        return self._system.mj_model

    @property
    def vars(self) -> Any:
        """This env's values of what `Task.variables` declares, as attributes. Each keeps its type and shape."""
        return self._variables

    @property
    def steps(self) -> Int:
        """The number of steps since the episode began."""
        return self._arithmetic.lift(self._steps)

    @property
    def time(self) -> Real:
        """The seconds since the episode began. In a timestep's rule, it is the time of that timestep."""
        time = self.steps * self._system.dt
        if self._timestep is None:
            return time
        return time + self._arithmetic.lift(self._timestep) * self.model.opt.timestep

    @property
    def _frame_skip(self) -> int:
        return round(self._system.dt / self.model.opt.timestep)

    actuator_force = _field("actuator_force")
    qfrc_actuator = _field("qfrc_actuator")
    ten_length = _field("ten_length")
    ten_velocity = _field("ten_velocity")
    cinert = _field("cinert")
    cvel = _field("cvel")
    qfrc_bias = _field("qfrc_bias")
    mass_matrix = _field("mass_matrix")
    cfrc_ext = _forces("cfrc_ext")
    qfrc_constraint = _forces("qfrc_constraint")

    def joint(self, name: str | int) -> JointView:
        """Get a joint's own entries of `qpos`, `qvel` and `qfrc_applied`, to read or to change.

        Args:
            name: The joint's name or id.
        """
        return JointView(self, index_of(self.model, "joint", name))

    def body(self, name: str | int) -> BodyView:
        """Get a body's pose, velocity, Jacobians and forces.

        Args:
            name: The body's name or id.
        """
        return BodyView(self, index_of(self.model, "body", name))

    def site(self, name: str | int) -> PartView:
        """Get a site's pose, velocity and Jacobians.

        Args:
            name: The site's name or id.
        """
        return PartView(self, "site", index_of(self.model, "site", name))

    def geom(self, name: str | int) -> PartView:
        """Get a geom's pose, velocity and Jacobians.

        Args:
            name: The geom's name or id.
        """
        return PartView(self, "geom", index_of(self.model, "geom", name))

    def equality(self, name: str | int) -> EqualityView:
        """Get an equality constraint, to switch it on or off in this env.

        Args:
            name: The equality's name or id.
        """
        return EqualityView(self, index_of(self.model, "equality", name))

    def sensor(self, name: str | int) -> Vector:
        """Read one of the model's sensors.

        Args:
            name: The sensor's name or id.

        Returns:
            Its values, as a vector even if there is only one.
        """
        index = index_of(self.model, "sensor", name)
        return self._lent(f"sim.sensor({name!r})", self._readings().sensor(index))

    def subtree(self, name: str | int) -> Subtree:
        """Choose the geoms of a body and of all bodies below it.

        Args:
            name: The name or id of the topmost body.

        Returns:
            A value to give to `contact` or `raycast`.
        """
        return Subtree(index_of(self.model, "body", name))

    def contact(self, a: Any, b: Any = None) -> ContactView:
        """Sum up the contacts between two sets of geoms, which may overlap.

        Args:
            a: The first side. It is the name of a geom or a body, a geom's id, what `geom`, `body` or `subtree`
                returns, or a list of those.
            b: The second side, in the same forms. Without it, the first side is every geom and the second is `a`.

        Raises:
            ValueError: If the model never lets the two sides collide.
        """
        parts = (None, a) if b is None else (a, b)
        first, second = (geoms_of(self.model, each) for each in parts)
        if not self._system.can_touch((first, second)):
            raise ValueError(
                "sim.contact is given geoms that never collide with each other. "
                "See their contype and conaffinity, and the model's pairs and excludes."
            )
        return ContactView(self, (first, second))

    def ground_height(self, geom: str | int, point: Any, *, around: PartView | None = None) -> Any:
        """Find the height of the ground under points, as for a height scan.

        Args:
            geom: The name or id of a fixed, level plane or height field.
            point: Points of shape (..., 2) or (..., 3), in m. Only their x and y count.
            around: What `body`, `site` or `geom` returns. The points are then offsets from that part, with x ahead of
                it and y to its left, whatever its roll and pitch.

        Returns:
            The ground's z in the world, of shape (...), in m. Past the edge of a field, it is that of the edge.
        """
        lift = self._arithmetic.lift
        lower = self._arithmetic.lower
        index = index_of(self.model, "geom", geom)
        kind = self.model.geom_type[index]
        frame = self._readings().frame("geom", index)
        origin, turn = lower(frame.position, "f"), lower(frame.rotation, "f")
        if kind not in (GeomType.PLANE, GeomType.HFIELD) or traced(turn[2, 2]) or abs(turn[2, 2] - 1) > 1e-12:
            raise ValueError(f"the geom {geom!r} is not a fixed, level plane or height field")
        points = lower(point, "f")
        if not points.ndim or points.shape[-1] < 2 or (points.ndim > 1 and points.shape[-1] > 3):
            raise ValueError(f"sim.ground_height takes points of shape (..., 2) or (..., 3), got {points.shape}")
        if around is not None and not isinstance(around, PartView):
            raise TypeError(f"around must be sim.body(name), sim.site(name) or sim.geom(name), got {around!r}")
        if kind == GeomType.PLANE or not points.size:
            return lift(np.broadcast_to(origin[2:], (*points.shape[:-1], 1))[..., 0], "f")
        center, heading = np.zeros(2), np.eye(2)
        if around is not None:
            center, heading = lower(around.xpos[:2], "f"), lower(_heading(around.xmat), "f")
        readings = self._readings()

        def height(place: Vector) -> Real:
            return origin[2] + readings.terrain_height(index, center + heading @ place - origin[:2], turn[:2, :2])

        heights = each_row(height, points[..., :2].reshape(-1, 2), self._arithmetic)
        return lift(heights.reshape(points.shape[:-1]))

    def raycast(self, origins: Any, directions: Any, targets: Any = None, *, exclude: Any = ()) -> Any:
        """Find how far rays go before they meet a geom, as `mj_ray` does. They pass through wholly transparent geoms.

        Args:
            origins: Where the rays start, of shape (..., 3), in the world's axes.
            directions: Where they point, likewise. The two arrays broadcast together.
            targets: The geoms to meet, written as a side of `contact`; by default, all. Every ray is tested against
                every target, so name few.
            exclude: Geoms to leave out, in the same forms.

        Returns:
            The distances, of shape (...), in multiples of each direction's length. A miss gives -1.
        """
        rays = [self._arithmetic.lower(each, "f") for each in (origins, directions)]
        if any(each.shape[-1:] != (3,) for each in rays):
            raise ValueError(f"sim.raycast takes vectors of shape (..., 3), got {rays[0].shape} and {rays[1].shape}")
        left_out = frozenset() if exclude is None else geoms_of(self.model, exclude)
        geoms = (geoms_of(self.model, targets) - left_out).intersection(visible_geoms(self.model))
        if not geoms:
            raise ValueError("sim.raycast has no geom to meet. Rays pass through those that are wholly transparent.")
        shape = np.broadcast_shapes(*(each.shape for each in rays))
        starts, ways = (np.broadcast_to(each, shape).reshape(-1, 3) for each in rays)
        distances = self._readings().ray_distances(starts, ways, geoms) if len(starts) else np.zeros(0)
        return self._arithmetic.lift(distances.reshape(shape[:-1]), "f")

    def every_timestep(self, rule: Callable[[Any], None]) -> None:
        """From `apply_action`, have a function run before each timestep of the coming step, such as a PD loop.

        In the function, `sim` has that timestep's state. It may change `ctrl`, `vars`, mocap bodies and applied forces,
        but not `qpos`, `qvel`, `act` or equalities. A step can have only one such function.

        Args:
            rule: The function. It takes the timestep's number, from 0 to `frame_skip - 1`.
        """
        if not callable(rule):
            raise TypeError(f"sim.every_timestep takes a function of the timestep's number, got {type(rule).__name__}")
        if self._timestep_rule is not None or self._timestep is not None:
            raise ValueError("a step has one rule for its timesteps. Call sim.every_timestep once, in apply_action.")
        self._timestep_rule = rule, copy_context()  # through which it reads tunables and tables

    def delayed(self, history: Any, timesteps: Any) -> Any:
        """In a timestep's rule, pick the latest command that has arrived, if each arrives with a delay.

        Args:
            history: Two or more rows of commands. Row 0 is this step's, row 1 that of the step before, and so on.
            timesteps: How many timesteps after the start of its step a row arrives, as one int or one for each entry.
                With n rows it may be up to `(n - 1) * frame_skip`. A longer delay that depends on the state gets the
                last row.

        Returns:
            One row.
        """
        if self._timestep is None:
            raise ValueError("sim.delayed is for a function that is given to sim.every_timestep")
        rows = self._arithmetic.lift(history)
        delay = self._arithmetic.lift(timesteps)
        if not np.ndim(rows) or len(rows) < 2:
            raise ValueError("sim.delayed needs a history with a row for this step, and some for those before")
        frame_skip = self._frame_skip
        longest = (len(rows) - 1) * frame_skip
        if is_known(delay) and np.any((delay < 0) | (delay > longest)):
            raise ValueError(f"a history of {len(rows)} rows allows delays from 0 to {longest} timesteps, got {delay}")
        waiting = delay - self._arithmetic.lift(self._timestep)
        row = rows[0]
        for age, older in enumerate(rows[1:]):
            row = np.where(waiting > age * frame_skip, older, row)
        return self._arithmetic.lift(row)

    def settle(self, timesteps: int, rule: Callable[[Any], None] | None = None) -> Bool:
        """Run the physics at once, without advancing the episode's time, as to let things come to rest in a reset.

        The current controls hold. Applied forces act throughout, and are then cleared.

        Args:
            timesteps: The number of timesteps, as a constant int.
            rule: A function to run before each, as for `every_timestep`.

        Returns:
            False if contacts were dropped, or if the physics diverged, in which case it is undone. Otherwise True.
        """
        count = checked_count(timesteps, "the count of sim.settle's timesteps", 0, _MOST_TRIPS)
        if self._timestep is not None:
            raise ValueError("a timestep's rule cannot call sim.settle")
        if not count:
            self._clear_forces()
            return np.True_
        before = self._saved()
        warm_start = self._warm_start
        controller = None if rule is None else TimestepRule(self, rule, nullcontext)
        advance = self._system.settle(*self._physics(), count, controller)
        self._take(replace(advance, solved=None))  # the rule may move things next, and asks what touches then
        is_sound = np.all(abs(np.hstack([getattr(advance.state, name) for name in MOTION])) <= MAX_STATE)
        after = {name: x for name, x in self._saved().items() if name not in FORCES}
        self._restore({name: np.where(is_sound, x, before[name]) for name, x in after.items()})
        self._warm_start = np.where(is_sound, self._warm_start, warm_start)
        return self._arithmetic.lift(np.logical_and(is_sound, np.logical_not(advance.contact_overflow)))

    def step_ahead(self, count: Any, after: Callable[[], None]) -> None:
        """From `apply_action`, take whole steps before the coming one, under the same controls and forces.

        Each counts in `steps`. This cannot follow `every_timestep`.

        Args:
            count: The number of extra steps. It is one int, which may depend on the state.
            after: A function without arguments that runs after each. It sees `sim` as `reward` would, and may change
                `vars`, for example to sum a reward.
        """
        if self._timestep is not None or self._timestep_rule is not None:
            raise ValueError("sim.step_ahead holds the controls, so it cannot follow or run in a timestep's rule")
        trips = self._arithmetic.lower(count)
        if trips.ndim or kind_of_all(trips) != "i":
            raise ValueError(f"the count of sim.step_ahead must be one int, got {count!r}")
        step_ahead(self, trips.item(), after)

    def redraw_until(
        self, draw: Callable[[], None], accepts: Callable[[], Any], tries: int = 100, *, undo: bool = True
    ) -> Bool:
        """Draw a state again until it passes a test, such as a start without contacts.

        Args:
            draw: A function without arguments that changes `sim`.
            accepts: A function without arguments that returns one bool.
            tries: The most times to call `draw`.
            undo: Whether each try starts from the state before the first. If not, it gets `qpos`, `qvel`, `act` and
                `vars` as the try before left them.

        Returns:
            Whether a try passed. If none did, the last one stands.
        """
        count = checked_count(tries, "the count of sim.redraw_until's tries", 1, _MOST_TRIPS)
        return self._arithmetic.lift(redraw(self, draw, accepts, count, undo))

    def parameter(self, name: str, of: Any = None) -> Vector:
        """Read this env's values of a parameter of the model.

        Args:
            name: A name that `randomize` takes, such as "mass".
            of: The elements, by a name, an id, a regular expression or a list of those; by default, all.

        Returns:
            A row for each chosen element, or for one name, that row alone.
        """
        spec = self._parameter(name)
        values = self._system.parameter_values[name]
        if of is not None:
            # A pattern chooses as it does for `set_parameter`, but what cannot change may still be read.
            matched = matches(self.model, spec.require_part(name), of)
            elements = [x for _, found in matched for x in spec.able(found) or found]
            entries = spec.entries(dict.fromkeys(elements))
            values = values.ravel()[entries[0] if len(entries) == 1 and is_one(self.model, spec.part, of) else entries]
        elif spec.nominal.shape:
            values = values.reshape(spec.nominal.shape)
        return self._lent(f"sim.parameter({name!r})", values)

    def set_parameter(self, name: str, values: Any, of: Any = None) -> None:
        """From `reset`, change a parameter of the model in this env, for this episode.

        Args:
            name: A name that `randomize` takes, such as "geom_pos", but not "mesh".
            values: The new values, which broadcast over the chosen rows.
            of: The elements, as for `parameter`.
        """
        if self._timestep is not None:
            raise ValueError("a timestep's rule cannot call sim.set_parameter")
        spec = self._parameter(name)
        elements = None if of is None else chosen_elements(self.model, name, spec, of)
        now = self._system.parameter_values[name].ravel()
        changed = changed_entries(name, spec, elements, self._arithmetic.lower(values, "f"), now)
        self._take_settings(merged(self._start.parameters, {name: changed} if changed else {}))

    def _parameter(self, name: str) -> Parameter:
        known = self._system.parameters()
        check_names("the model", "parameter", [name], known, ValueError)
        return known[name]

    def _take_settings(self, settings: Settings) -> None:
        self._start = replace(self._start, parameters=settings)
        self._system = self._given_system.with_settings(settings)
        self._latest = {}

    def _contents(self, *names: str) -> list[Any]:
        """Of those arrays, or of all and of the variables: to tell whether they have changed."""
        held = [self._values[name] for name in names] or [*self._values.values(), *self._variables._values.values()]
        return [x for values in held for x in self._arithmetic.lower(values).ravel().tolist()]

    def _physics(self) -> tuple[PhysicalState, AppliedForces]:
        """Copies, since the traced physics reads lazily, and must not see later changes."""
        arrays = {name: self._arithmetic.lower(values) for name, values in self._values.items()}
        forces = AppliedForces(*map(arrays.pop, FORCES))
        mocap = np.hstack([arrays.pop("mocap_pos"), arrays.pop("mocap_quat")]).ravel()
        relposes = arrays.pop("_eq_relpose").ravel()
        state = PhysicalState(**arrays, warm_start=self._warm_start, mocap=mocap, eq_relpose=relposes)
        if self._arithmetic.is_traced:
            require_switchable(self._system, state)
        return state, forces

    def _saved(self) -> Saved:
        """Copies of all that a rule can change."""
        variables = {VARIABLE + name: value for name, value in self._variables._values.items()}
        return {name: self._arithmetic.lower(values) for name, values in (self._values | variables).items()}

    def _restore(self, saved: Saved) -> None:
        for name, values in saved.items():
            owner = self._variables if name.startswith(VARIABLE) else self
            owner._assign(name.removeprefix(VARIABLE), self._arithmetic.lift(values))

    @contextmanager
    def _at_timestep(self, timestep: Int) -> Iterator[None]:
        self._timestep = timestep
        self._solved = None
        self._latest = {}
        try:
            yield
        finally:
            self._timestep = None

    def _state(self) -> EnvState:
        if self._timestep_rule is not None:
            raise ValueError("only apply_action may call sim.every_timestep. In a reset, give the rule to sim.settle.")
        variables = {name: self._arithmetic.lower(value) for name, value in self._variables._values.items()}
        return replace(self._start, physics=self._physics()[0], vars=variables, steps=self._steps)

    def _readings(self) -> Readings:
        contents = self._contents(*self._values)
        block = current().block if self._arithmetic.is_traced else None
        is_same = unchanged if self._arithmetic.is_traced else operator.eq  # many times as fast, on plain numbers
        if block not in self._latest or not is_same(self._latest[block][0], contents):
            self._latest[block] = contents, self._system.readings(*self._physics(), self._solved)
        return self._latest[block][1]

    def _step(self, watch: Watch) -> Bool:
        """Returns whether contacts overflowed."""
        if self._timestep_rule is None:
            advance = self._system.step(*self._physics())
        else:
            rule, context = self._timestep_rule
            self._timestep_rule = None
            advance = context.run(self._system.step_under, *self._physics(), TimestepRule(self, rule, watch))
        self._take(advance)
        self._steps = self._steps + 1
        return advance.contact_overflow | self._overflow

    def _take(self, advance: Advance) -> None:
        for name in MOTION:
            self._assign(name, self._arithmetic.lift(getattr(advance.state, name), "f"))
        self._clear_forces()
        self._warm_start = advance.state.warm_start
        self._solved = advance.solved
        self._latest = {}

    def _clear_forces(self) -> None:
        for name, nothing in _no_forces(self._system).items():
            self._assign(name, self._arithmetic.lift(nothing))


def _heading(xmat: Matrix) -> Matrix:
    """The 2x2 turn from the world's x to where the frame's x points, seen from above."""
    yaw = np.arctan2(xmat[1, 0], xmat[0, 0])
    return np.hstack([np.cos(yaw), -np.sin(yaw), np.sin(yaw), np.cos(yaw)]).reshape(2, 2)


def _no_forces(system: System) -> dict[str, Any]:
    model = system.mj_model
    dofs, bodies = (0, 0) if model is None else (model.nv, model.nbody)
    return {"qfrc_applied": np.zeros(dofs), "xfrc_applied": np.zeros((bodies, 6))}
