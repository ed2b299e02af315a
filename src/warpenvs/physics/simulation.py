"""Batched physics without a task."""

from dataclasses import replace
from functools import partial
from typing import Any

import mujoco
import numpy as np
import warp as wp

from warpenvs.checks import checked_count
from warpenvs.compiler import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT,
    Batch,
    Bool,
    Call,
    Interface,
    Kernel,
    Vector,
    repeat,
    when,
    zeros,
)
from warpenvs.compiler.runtime.buffers import Buffers, checked
from warpenvs.compiler.runtime.device import resolve_device
from warpenvs.compiler.runtime.kernel import cached_trace
from warpenvs.compiler.runtime.launch import MAX_ENVS
from warpenvs.geometry.spatial import Pose
from warpenvs.physics.constraint.surfaces import precision
from warpenvs.physics.derived.data import Derived
from warpenvs.physics.derived.queries import Readouts, state_sizes, with_applied
from warpenvs.physics.derived.sensors import SensorFrame
from warpenvs.physics.forward import State
from warpenvs.physics.importer import fingerprint, import_model
from warpenvs.physics.importer.equalities import equalities
from warpenvs.physics.importer.keyframes import keyframes
from warpenvs.physics.integrators import step
from warpenvs.physics.jacobians import jacobian_kernel
from warpenvs.physics.model import Model
from warpenvs.physics.model.constraints import ConnectOrWeld
from warpenvs.physics.smooth.kinematics import with_mocap
from warpenvs.physics.switching import RELPOSE_SIZE, relpose, with_switches
from warpenvs.physics.travel import far_coordinates, refined, split_travel

_STEP, _SET, _RESET, _MOCAP, _SWITCH = range(5)  # the kernel's commands


class Simulation(Readouts):
    """Copies of a MuJoCo model without a task, stepped by one kernel. Each starts at `qpos0`, at rest.

    Methods take NumPy, torch or Warp arrays. On CUDA they read nothing back, and run on torch's current stream, or on
    Warp's while torch's is the default one.

    `xpos`, `xquat`, `site_xpos`, `geom_bounds`, `sensordata` and `contacts` are new Warp arrays, of what `mj_forward`
    gives for the current state under the last step's controls and forces. Their kernels compile at first use.

    Args:
        mj_model: The model. It is copied, so later changes to it have no effect.
        num_envs: The number of copies.
        device: "cpu", "cuda", "cuda:1", or "auto" for CUDA where there is one.
        threads: The number of CPU threads; by default, the cores that this process may use.

    Raises:
        UnsupportedModel: If the model has a feature that changes the dynamics and is not implemented.
    """

    def __init__(
        self, mj_model: mujoco.MjModel, num_envs: int, device: Any = "auto", *, threads: int | None = None
    ) -> None:
        self._num_envs = checked_count(num_envs, "num_envs", 1, MAX_ENVS)
        self._threads = threads
        self._buffers = Buffers(resolve_device(device))
        self._model = model = import_model(mj_model)
        self._all_equalities = equalities(mj_model, range(mj_model.neq))
        self._fingerprint = fingerprint(mj_model)
        self._batch = Batch(_kernel(model, self._fingerprint, False), num_envs, self._buffers, threads)
        self._overflow = self._buffers.zeros((self._num_envs,), np.bool_)
        self._eq_active = self._buffers.zeros((self._num_envs, model.neq), np.bool_)
        self._key_names, starts = keyframes(mj_model, model)
        self._tables = self._batch.copy_tables(model.assets.tables)
        self._fixed = {"contact_overflow": self._overflow, "eq_active": self._eq_active, **self._tables}
        self._fixed["starts"] = self._buffers.from_host(starts)
        self._call = Call(self._batch, **self._fixed)
        self._applied = {}
        self._readers = {}
        self.reset()

    def _allow_switching(self) -> None:
        """Until now the kernels have taken the equalities for constants, which is faster."""
        if self._is_switching or not self._model.neq:
            return
        if self._is_in_graph or self._buffers.is_capturing:
            raise ValueError("a graph would not see equalities switch; read eq_active once before recording it")
        model = replace(self._model, equalities=self._all_equalities)
        batch = Batch(_kernel(model, self._fingerprint, True), self._num_envs, self._buffers, self._threads)
        batch.state = self._batch.state  # so that views stay live
        self._model = model
        self._is_switching = True
        self._batch = batch
        self._call = Call(batch, **self._fixed)
        self._readers = {}

    @property
    def num_envs(self) -> int:
        """The number of copies of the model."""
        return self._num_envs

    @property
    def device(self) -> wp.Device:
        """The Warp device that holds the state and runs the kernels."""
        return self._buffers.device

    @property
    def qpos(self) -> wp.array:
        """A live (num_envs, nq) float32 view of the positions, which every later call updates.

        Positions that can go far, such as those of free joints, are kept in float64 and shown rounded.
        """
        return self._view("qpos")

    @property
    def qvel(self) -> wp.array:
        """A live (num_envs, nv) float32 view of the velocities, which every later call updates."""
        return self._view("qvel")

    @property
    def act(self) -> wp.array:
        """A live (num_envs, na) view of the actuators' activations."""
        return self._view("act") if self._model.na else self._buffers.zeros((self._num_envs, 0), np.float32)

    @property
    def eq_active(self) -> wp.array:
        """A live (num_envs, neq) view of the bools that say which equalities are on.

        The first use of this or of `set_eq_active` compiles a second kernel, so do that before recording a graph.
        """
        self._allow_switching()
        return self._eq_active

    def _view(self, name: str) -> wp.array:
        return self._batch.state[name][:, : self._num_envs].transpose()

    @property
    def contact_overflow(self) -> wp.array:
        """A live (num_envs,) view of the bools that say which envs had more contacts than fit in the last `step`."""
        return self._overflow

    def step(self, ctrl: Any = None, substeps: int = 1, *, qfrc_applied: Any = None, xfrc_applied: Any = None) -> None:
        """Advance every env.

        Args:
            ctrl: The (num_envs, nu) controls; by default, zeros.
            substeps: The number of the model's timesteps to take.
            qfrc_applied: The (num_envs, nv) forces on the dofs, which act during this call only.
            xfrc_applied: The (num_envs, nbody, 6) force and then torque on each body, likewise.
        """
        substeps = checked_count(substeps, "substeps", 1, 2**31 - 1)
        model = self._model
        shapes = {"ctrl": (model.nu,), "qfrc_applied": (model.nv,), "xfrc_applied": (len(model.bodies), 6)}
        given = {
            name: self._rows(x, name, *shapes[name])
            for name, x in zip(shapes, (ctrl, qfrc_applied, xfrc_applied), strict=True)
        }
        forced = qfrc_applied is not None or xfrc_applied is not None
        if forced and not self._applied:  # kept for the readouts, and only by those who apply forces
            self._applied = {
                "applied": self._buffers.zeros((self._num_envs, model.nv + 6 * len(model.bodies)), np.float32)
            }
        self._note_capture()
        self._call(command=_STEP, substeps=substeps, forced=forced, **given, **self._applied)

    def jacobians(self, ctrl: Any = None, substeps: int = 1) -> tuple[wp.array, wp.array]:
        """Linearise what `step(ctrl, substeps)` would do from the current state. The envs do not move.

        A state has n = 2 nv + na entries: the dofs' displacements, their velocities, and the activations.

        Args:
            ctrl: The (num_envs, nu) controls; by default, zeros.
            substeps: The number of timesteps. Each new number compiles a kernel.

        Returns:
            The derivatives of the next state by the state, (num_envs, n, n), and by the controls, (num_envs, n, nu).
            They are the A and B of `mjd_transitionFD`.
        """
        substeps = checked_count(substeps, "substeps", 1, 2**31 - 1)
        given = {"controls": self._rows(ctrl, "ctrl", self._model.nu)}
        build = partial(jacobian_kernel, self._model, substeps, self._is_switching)
        found = self._launch_reader((jacobian_kernel, substeps), build, (), given)
        return found["by_state"], found["by_ctrl"]

    def set_state(self, qpos: Any, qvel: Any, mask: Any = None, *, act: Any = None) -> None:
        """Set the state of envs, and clear their controls, forces and warm starts. Mocap bodies stay where they are.

        Args:
            qpos: The (num_envs, nq) positions.
            qvel: The (num_envs, nv) velocities.
            mask: The (num_envs,) bools that choose the envs; by default, all.
            act: The (num_envs, na) activations; by default, zeros.
        """
        qpos = checked(qpos, "qpos", (self._num_envs, self._model.nq))
        qvel = checked(qvel, "qvel", (self._num_envs, self._model.nv))
        given = {"qpos": self._buffers.readable(qpos), "qvel": self._buffers.readable(qvel)}
        self._call(
            command=_SET, act=self._rows(act, "act", self._model.na), mask=self._mask(mask), **given, **self._applied
        )

    def set_mocap(self, pos: Any = None, quat: Any = None, mask: Any = None) -> None:
        """Place the mocap bodies.

        Args:
            pos: Their (num_envs, nmocap, 3) positions in m, or None to keep them.
            quat: Their (num_envs, nmocap, 4) quaternions as (w, x, y, z), or None to keep them.
            mask: The (num_envs,) bools that choose the envs; by default, all.

        Raises:
            ValueError: If the model has no mocap body.
        """
        count = len(self._model.mocaps)
        if not count:
            raise ValueError("this model has no mocap body")
        given = {"pos": self._rows(pos, "pos", count, 3), "quat": self._rows(quat, "quat", count, 4)}
        self._call(command=_MOCAP, has_pos=pos is not None, has_quat=quat is not None, mask=self._mask(mask), **given)

    def set_eq_active(self, active: Any, mask: Any = None, *, hold: bool = False) -> None:
        """Switch equalities on or off, until a `reset`.

        Args:
            active: The (num_envs, neq) bools that say which are on.
            mask: The (num_envs,) bools that choose the envs; by default, all.
            hold: Whether each connect or weld between bodies that this turns on takes hold of them where they now are.

        Raises:
            ValueError: If the model has no equality.
        """
        if not self._model.neq:
            raise ValueError("this model has no equality")
        active = self._buffers.readable(checked(active, "active", (self._num_envs, self._model.neq), "b"))
        self._allow_switching()
        self._call(command=_SWITCH, active=active, hold=bool(hold), mask=self._mask(mask))

    def reset(self, mask: Any = None, *, keyframe: str | int | None = None) -> None:
        """Put envs at `qpos0` and at rest, or at a keyframe. Mocap bodies and equalities are reset too.

        Args:
            mask: The (num_envs,) bools that choose the envs; by default, all.
            keyframe: The name or index of one of the model's keyframes.
        """
        names = self._key_names
        if keyframe is not None and keyframe not in (names if isinstance(keyframe, str) else range(len(names))):
            raise ValueError(f"this model has no keyframe {keyframe!r}. It has: {names}.")
        start = 0 if keyframe is None else 1 + (names.index(keyframe) if isinstance(keyframe, str) else int(keyframe))
        self._call(command=_RESET, start=start, mask=self._mask(mask), **self._applied)

    def _rows(self, values: Any, name: str, *shape: int) -> Any:
        if values is None:
            return None
        values = self._buffers.readable(checked(values, name, (self._num_envs, *shape)))
        if len(shape) == 1:
            return values
        return self._buffers.contiguous(values).reshape((self._num_envs, -1))

    def _mask(self, mask: Any) -> Any:
        return self._buffers.readable_mask(mask, self._num_envs)


def _kernel(model: Model, key: str, is_switching: bool) -> Kernel:
    return cached_trace((Simulation, key, is_switching), lambda: build_kernel(model, is_switching))


def build_kernel(model: Model, is_switching: bool = False) -> Kernel:
    def program(interface: Interface) -> None:
        _Commands(model, interface, is_switching).trace()

    return Kernel("the model's physics", program, precision(model))


class _Commands:
    """What the kernel does for each of a simulation's calls."""

    def __init__(self, model: Model, interface: Interface, is_switching: bool) -> None:
        self._model = model
        self._is_switching = is_switching
        self._io = interface
        self._sizes = state_sizes(model)
        self._state = {name: interface.state(name, FLOAT32, size) for name, size in self._sizes.items()}
        self._far = interface.state("far", FLOAT64, len(far_coordinates(model)))

    def trace(self) -> None:
        command = self._io.parameter("command", INT)
        with when(command == _STEP):
            self._step()
        selected = self._io.selected("mask")
        with when(selected & ((command == _SET) | (command == _RESET))):
            self._start(command == _SET)
        with when(selected & (command == _MOCAP)):
            self._place_mocap()
        if self._is_switching:
            with when(selected & (command == _SWITCH)):
                self._switch()

    def _qpos(self) -> Vector:
        return refined(self._model, self._state["qpos"].get(), self._far.get())

    def _store(self, values: dict[str, Vector]) -> None:
        for name, each in values.items():
            self._state[name].set(each)
        self._far.set(values["qpos"][far_coordinates(self._model)])

    def _step(self) -> None:
        io = self._io
        model = with_mocap(self._model, self._state["mocap"].get())
        if self._is_switching:
            model = with_switches(model, io.read("eq_active", BOOL, model.neq), self._state["eq_relpose"].get())
        forces = np.hstack(
            [io.read("qfrc_applied", FLOAT32, model.nv), io.read("xfrc_applied", FLOAT32, 6 * len(model.bodies))]
        )
        model = with_applied(model, forces, io.parameter("forced", INT) != 0)
        qpos = self._qpos()
        model, travel = split_travel(model, qpos)
        before = State(qpos - travel, *[self._state[name].get() for name in ("qvel", "warm_start", "act")])
        ctrl = io.read("ctrl", FLOAT32, model.nu)
        result = step(model, before, ctrl, io.parameter("substeps", INT))
        self._store(vars(result.state) | {"qpos": result.state.qpos + travel, "ctrl": ctrl})
        self._keep_applied(is_given=True)
        io.write("contact_overflow", result.contact_overflow)

    def _keep_applied(self, is_given: bool) -> None:
        """The launch's forces or else zeros, for the readouts. Loops copy them, since bodies may be many."""
        widths = {"qfrc_applied": self._model.nv, "xfrc_applied": 6 * len(self._model.bodies)}
        with self._io.writing("applied", FLOAT32, sum(widths.values())) as kept:
            for first, (name, width) in zip((0, self._model.nv), widths.items(), strict=True):
                given = self._io.read_array(name, FLOAT32, width) if is_given else None
                for item in repeat(width):
                    kept.at(first + item).set(0.0 if given is None else given.at(item).get())

    def _start(self, is_given: Bool) -> None:
        """From the state that the launch gives, or else from a row of `keyframes`."""
        io = self._io
        sizes = self._sizes
        row = io.lookup("starts", FLOAT64, sum(sizes.values()))(io.parameter("start", INT))
        start = dict(zip(sizes, np.split(row, np.cumsum([*sizes.values()])[:-1]), strict=True))
        given = {name: io.read(name, FLOAT64, sizes[name]) for name in ("qpos", "qvel", "act")}
        given |= {name: self._state[name].get() for name in ("mocap", "eq_relpose")}
        self._store(start | {name: np.where(is_given, values, start[name]) for name, values in given.items()})
        self._keep_applied(is_given=False)
        io.write("contact_overflow", False)
        with when(~is_given):
            io.write("eq_active", self._model.eq_active0)

    def _place_mocap(self) -> None:
        poses = self._state["mocap"].get().reshape(-1, 7)
        for name, part in (("pos", poses[:, :3]), ("quat", poses[:, 3:])):
            given = self._io.read(name, FLOAT32, part.size).reshape(part.shape)
            part[...] = np.where(self._io.parameter(f"has_{name}", INT) != 0, given, part)
        self._state["mocap"].set(poses.ravel())

    def _switch(self) -> None:
        io = self._io
        model = with_mocap(self._model, self._state["mocap"].get())
        active = io.read("active", BOOL, model.neq)
        takes_hold = active & ~io.read("eq_active", BOOL, model.neq) & (io.parameter("hold", INT) != 0)
        data = Derived(model, self._qpos(), zeros(model.nv), zeros(model.nu), None)
        rows = self._state["eq_relpose"].get().reshape(-1, RELPOSE_SIZE)
        for equality in model.equalities:
            if isinstance(equality, ConnectOrWeld) and not equality.on_sites:
                frames = [SensorFrame(data, body, Pose.identity()) for body in equality.bodies]
                rows[equality.id] = np.where(takes_hold[equality.id], relpose(*frames), rows[equality.id])
        self._state["eq_relpose"].set(rows.ravel())
        io.write("eq_active", active)
