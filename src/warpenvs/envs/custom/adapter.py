"""A user's rules, behind the contract that the kernel is built on."""

import inspect
import itertools
import numbers
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import mujoco
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs.compiler import FLOAT32, FLOAT64, INT, Bool, Real, Vector, array, cast, map_record
from warpenvs.compiler.scalar import same
from warpenvs.compiler.strict import Scalar, kind_of_all, lift, lower, objects
from warpenvs.envs import custom
from warpenvs.envs.mujoco_task import MujocoSim, MujocoTask
from warpenvs.physics.forward import State
from warpenvs.physics.importer import read_model_file
from warpenvs.physics.kinematics import narrowed
from warpenvs.rng.generator import Generator
from warpenvs.task.keywords import chosen, instance
from warpenvs.task.lint import check_members, model_unchanged, set_up, traced_once
from warpenvs.task.sim import FORCES, Sim, index_of, unchanged
from warpenvs.task.values import Rng

_ENV_KEYS = ("diverged", "contact_overflow", "final_obs", "final_info")
_WRAPPER_KEYS = ("episode", "terminal_observation", "TimeLimit.truncated")  # Gymnasium's and SB3's


@dataclass(kw_only=True)
class _Env(MujocoSim):
    view: Sim | None = None  # kept, so that the rules share what follows from one state


@dataclass(frozen=True)
class CustomTask(MujocoTask):
    info_in_action_dtype: ClassVar[tuple[str, ...]] = ()
    draws_in_steps: ClassVar[bool] = True

    rules_class: type[custom.Task]
    values: tuple[tuple[str, Any], ...]  # every keyword's

    @classmethod
    def of(cls, rules: type[custom.Task], given: Mapping[str, Any]) -> Self:
        check_members(rules)
        values = dict(chosen(rules, given))
        if not values["xml_file"]:
            raise ValueError(f"{rules.__name__} needs an xml_file, as a class attribute or as a keyword")
        path = _located(rules, values["xml_file"], "xml_file" in given)
        return cls(str(path), values["frame_skip"], rules, tuple(values.items()))

    @property
    def name(self) -> str:
        return self.rules_class.__name__

    def keywords(self) -> dict[str, Any]:
        return dict(self.values)

    def identity(self) -> Hashable:
        """A user's rules may read anything, so they are traced anew for each env. Warp still caches the compiling."""
        return super().identity() if self.rules_class.__module__.startswith("warpenvs.") else object()

    @cached_property
    def rules(self) -> custom.Task:
        rules = instance(self.rules_class, self.keywords())
        edits = self.rules_class.edit is not custom.Task.edit
        rules.model = read_model_file(self.xml_file, rules.edit if edits else None)
        rules.dt = rules.model.opt.timestep * self.frame_skip
        set_up(rules)
        return rules

    @cached_property
    def mj_model(self) -> mujoco.MjModel:
        return self.rules.model

    @cached_property
    def _start(self) -> dict[str, NDArray[np.float64]]:
        source, model = self.mj_model, self.model
        if self.rules.keyframe is None:
            rest = {"qvel": np.zeros(model.nv), "act": np.zeros(model.na), "ctrl": np.zeros(model.nu)}
            return rest | {"qpos": model.qpos0, "mocap": model.mocap0}
        key = source.key(index_of(source, "key", self.rules.keyframe, source.nkey))
        mocap = np.c_[key.mpos.reshape(-1, 3), key.mquat.reshape(-1, 4)].ravel()
        return {name: getattr(key, name).copy() for name in ("qpos", "qvel", "act", "ctrl")} | {"mocap": mocap}

    @cached_property
    def _variables(self) -> dict[str, NDArray[Any]]:
        if not isinstance(declared := self.rules.variables(), Mapping):
            raise TypeError(f"{self.name}.variables must return a dict, got {type(declared).__name__}")
        variables = {name: np.asarray(value) for name, value in declared.items()}
        for name, value in variables.items():
            if not (isinstance(name, str) and name.isidentifier() and name[0] != "_"):
                raise ValueError(f"{self.name}.variables has the key {name!r}, which cannot be an attribute's name")
            if value.dtype.kind not in "bif" or not np.isfinite(value).all():
                raise ValueError(f"{self.name}'s variable {name} must be finite numbers or bools, got {value!r}")
            if value.dtype.kind == "i" and (value != value.astype(np.int32)).any():
                raise ValueError(f"{self.name}'s variable {name} must fit in an int of 32 bits, got {value!r}")
        return dict(sorted(variables.items()))

    @cached_property
    def initial(self) -> State:
        return State(self._start["qpos"], self._start["qvel"], np.zeros(self.model.nv))

    def carried(self) -> dict[str, NDArray[np.float64]]:
        memory = np.hstack([[0.0], *[value.ravel() for value in self._variables.values()]])  # the steps come first
        return {name: self._start[name] for name in ("act", "ctrl", "mocap")} | {"variables": memory}

    def signature(self) -> dict[str, list[float]]:
        return super().signature() | {f"variable {name}": [*x.shape] for name, x in self._variables.items()}

    def terrain(self, rng: np.random.Generator) -> NDArray[np.float32] | None:
        drawn, source = self.rules.terrain(rng), self.mj_model
        if not isinstance(drawn, Mapping):
            raise TypeError(f"{self.name}.terrain must return a dict, from the names of height fields to their data")
        data = source.hfield_data.copy()
        for name, heights in drawn.items():
            index, heights = index_of(source, "hfield", name, source.nhfield), np.asarray(heights, dtype=np.float32)
            shape = int(source.hfield_nrow[index]), int(source.hfield_ncol[index])
            if heights.shape != shape or not ((heights >= 0) & (heights <= 1)).all():
                found = f"{heights.shape}, from {heights.min():g} to {heights.max():g}"
                raise ValueError(f"the terrain {name!r} must have the shape {shape} and be from 0 to 1; it is {found}")
            data[source.hfield_adr[index] :][: heights.size] = heights.ravel()
        return data if drawn else None

    def action_space(self) -> Any:
        space = self.rules.action_space()
        if isinstance(space, spaces.Discrete) and space.start == 0:
            return space
        if isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype.kind == "f" and space.shape[0]:
            return space
        if self.rules_class.action_space is custom.Task.action_space:
            advice = "Add some in edit(), or define action_space() and apply forces in apply_action()."
            raise ValueError(f"{self.name}'s model has no actuators. {advice}")
        raise ValueError(f"{self.name}'s action space must be a Box of some floats or a Discrete from 0, got {space}")

    def observation_space(self, size: int) -> spaces.Box:
        return spaces.Box(-np.inf, np.inf, (size,), np.float32)

    def with_parameters(self, values: Mapping[str, Vector], constants: Vector) -> Self:
        return super().with_parameters(values, constants)._replacing(_parameters=self._parameters | dict(values))

    @cached_property
    def _parameters(self) -> dict[str, Vector]:
        return {name: each.nominal for name, each in self.parameters().items()}

    def sim(self, state: State) -> _Env:
        return _Env(state.qpos, state.qvel, state.warm_start, model=self.model)

    def _view(self, env: Any) -> Sim:
        if env.view is None:
            (steps, *memory), mocap = env.carried["variables"], env.carried["mocap"].reshape(-1, 7)
            stored, variables = iter(memory), {}
            for name, first in self._variables.items():
                values = [_loaded(x, first.dtype) for x in itertools.islice(stored, first.size)]
                variables[name] = array(values).reshape(first.shape)[()]
            arrays = {"qpos": env.qpos, "qvel": env.qvel, "mocap_pos": mocap[:, :3], "mocap_quat": mocap[:, 3:]}
            arrays |= {name: narrowed(env.carried[name]) for name in ("act", "ctrl")}
            env.view = Sim(self.mj_model, self.model, arrays, variables, cast(steps, INT), self.dt, self._parameters)
        return env.view

    @cached_property
    def _traced_methods(self) -> set[str]:
        return set()

    @contextmanager
    def _calling(self, env: MujocoSim, method: str) -> Iterator[Sim]:
        sim = self._view(env)
        sim._loans.clear()
        # A model with meshes is slow to compare, and some rules are traced several times.
        is_first = method not in self._traced_methods
        self._traced_methods.add(method)
        with model_unchanged(self.rules, method) if is_first else nullcontext():
            with traced_once(self.rules, method):
                yield sim
        for loan in sim._loans:
            if loan.has_unread_write:
                raise ValueError(
                    f"{self.name}.{method} writes to {loan.name}, which is a copy, so the env does not change. "
                    "Move things through qpos, qvel or mocap_pos, and set parameters with randomize= and "
                    "set_parameter. For an array to work in, take its .copy()."
                )

    @contextmanager
    def _reading(self, env: MujocoSim, method: str) -> Iterator[Sim]:
        before = self._view(env)._contents()
        with self._calling(env, method) as sim:
            yield sim
        if not unchanged(before, sim._contents()):
            raise ValueError(f"{self.name}.{method} changes sim. Only reset, apply_action and update may.")

    @contextmanager
    def _changing(self, env: MujocoSim, method: str) -> Iterator[Sim]:
        with self._calling(env, method) as sim:
            yield sim
        self._keep(env, method)

    def _keep(self, env: MujocoSim, method: str) -> None:
        """Take over what the method left in the view."""
        sim = self._view(env)
        if not all(same(x, 0) for x in sim._contents(*FORCES)):
            raise ValueError(f"{self.name}.{method} applies a force, which would be lost. Do that in apply_action.")
        memory = [*lower(sim.steps).flat]
        for name, first in self._variables.items():
            memory += self._checked_variable(name, getattr(sim.vars, name), first).flat
        env.qpos, env.qvel = lower(sim.qpos), lower(sim.qvel)
        env.carried = {
            "act": lower(sim.act),
            "ctrl": lower(sim.ctrl),
            "mocap": np.hstack([lower(sim.mocap_pos), lower(sim.mocap_quat)]).ravel(),
            "variables": map_record(lambda x: cast(x, FLOAT64), array(memory)),  # which holds every int exactly
        }

    def _checked_variable(self, name: str, value: Any, first: NDArray[Any]) -> Vector:
        if kind_of_all(value, first) != first.dtype.kind:
            kind = "a bool" if first.dtype.kind == "b" else "an int"
            raise ValueError(f"{self.name}'s variable {name} starts as {kind}, and cannot hold more. Start it at 0.0.")
        values = lower(value)
        if first.dtype.kind == "i" and any(isinstance(x, int) and not -(2**31) <= x < 2**31 for x in values.flat):
            raise ValueError(f"{self.name}'s variable {name} is an int of 32 bits, which cannot hold {value}")
        return values

    def _clipped(self, action: Any) -> Any:
        if isinstance(space := self.action_space(), spaces.Box):
            return np.clip(lift(action), space.low, space.high)
        return lift(action)

    def _numbers(self, value: Any, what: str, most_axes: int | None = None) -> Any:
        values = objects(value)
        if not all(isinstance(x, (Scalar, numbers.Real, np.bool_)) for x in values.flat):
            advice = " Join vectors with np.hstack." if values.ndim else ""
            raise TypeError(f"{self.name}'s {what} must be numbers, got {type(value).__name__}.{advice}")
        if most_axes is not None and values.ndim > most_axes:
            if values.size != 1:
                form = "a vector" if most_axes else "one number"
                raise ValueError(f"{self.name}'s {what} must be {form}, got the shape {values.shape}")
            values = values.reshape((1,) * most_axes)
        return lower(values, "f")[()]

    def _named(self, values: Any, method: str, most_axes: int | None) -> dict[str, Any]:
        if not isinstance(values, Mapping):
            raise TypeError(f"{self.name}.{method} must return a dict, got {type(values).__name__}")
        taken = _ENV_KEYS if method == "observe" else _ENV_KEYS + _WRAPPER_KEYS
        for key in values:
            if not isinstance(key, str) or key.startswith("_") or key in taken:
                raise ValueError(f"{self.name}.{method} has the key {key!r}, which is no string, or one that envs use")
        return {key: self._numbers(value, f"{method} {key!r}", most_axes) for key, value in values.items()}

    def reset(self, sim: MujocoSim, rng: Generator, **options: Real) -> None:
        with self._changing(sim, "reset") as view:
            self.rules.reset(view, Rng(rng))

    def step(self, sim: MujocoSim, action: Vector) -> None:
        assert sim.rng is not None
        with self._calling(sim, "apply_action") as view:
            if self.rules.apply_action(view, self._clipped(action), Rng(sim.rng)) is not None:  # type: ignore[func-returns-value]
                raise TypeError(f"{self.name}.apply_action returns a value, which nothing uses. Assign it to sim.ctrl.")
        result = view._step(sim.warm_start, self.frame_skip)
        self._keep(sim, "apply_action")
        sim.warm_start, sim.contact_overflow = result.state.warm_start, result.contact_overflow

    def reward(self, sim: MujocoSim, action: Any) -> Real | dict[str, Real]:
        with self._reading(sim, "reward") as view:
            reward = self.rules.reward(view, self._clipped(action))
            if not isinstance(reward, Mapping):
                return self._numbers(reward, "reward", 0)
            terms = self._named(reward, "reward", 0)
        if shared := sorted({*terms} & {*self.info(sim)}):
            raise ValueError(f"{self.name}'s reward and info both have the key {shared[0]!r}")
        return terms

    def info(self, sim: MujocoSim) -> dict[str, Real]:
        with self._reading(sim, "info") as view:
            return self._named(self.rules.info(view), "info", 1)

    def terminated(self, sim: MujocoSim) -> Bool:
        with self._reading(sim, "terminated") as view:
            ended = objects(self.rules.terminated(view))
        if ended.size != 1 or ended.item() is None or kind_of_all(ended) != "b":
            raise ValueError(f"{self.name}.terminated must return one bool. Join several with |, & or np.any.")
        return lower(ended).item()

    def conclude(self, sim: MujocoSim, action: Any) -> None:
        assert sim.rng is not None
        with self._changing(sim, "update") as view:
            self.rules.update(view, self._clipped(action), Rng(sim.rng))

    def observe(self, sim: MujocoSim) -> Vector | dict[str, Vector]:
        with self._reading(sim, "observe") as view:
            observed = self.rules.observe(view)
            if not isinstance(observed, Mapping):
                groups = {"": self._numbers(observed, "observation", 1)}
            elif not (groups := self._named(observed, "observe", None)):
                raise ValueError(f"{self.name}.observe returns an empty dict")
        groups = {name: array(x).reshape(array(x).shape or 1) for name, x in groups.items()}
        if not all(x.size for x in groups.values()):
            raise ValueError(f"{self.name}.observe returns an empty array")
        return groups if isinstance(observed, Mapping) else groups[""]


def _loaded(value: Real, dtype: np.dtype[Any]) -> Any:
    """A variable, from the float64 that it is stored as."""
    if dtype.kind == "b":
        return value != 0
    return cast(value, INT if dtype.kind == "i" else FLOAT64 if dtype.itemsize >= 8 else FLOAT32)


def _located(rules: type[custom.Task], xml_file: str, given: bool) -> Path:
    """A keyword is looked for in the working folder first, and a default beside the class that has it."""
    owner = next(base for base in rules.__mro__ if "xml_file" in vars(base))
    folders = [Path.cwd()]
    source = getattr(inspect.getmodule(owner), "__file__", None)
    if source and owner is not custom.Task:
        folders.insert(given, Path(source).parent)
    for folder in folders:
        if (path := folder / Path(xml_file).expanduser()).is_file():
            return path
    raise FileNotFoundError(f"there is no xml_file {xml_file!r} in {' or '.join(dict.fromkeys(map(str, folders)))}")
