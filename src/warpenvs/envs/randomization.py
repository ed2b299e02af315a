"""What the `randomize` and `variation` keywords ask for, checked against a task's parameters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs.checks import check_names, convert
from warpenvs.physics.importer.pairs import candidates
from warpenvs.render.scene import Changes
from warpenvs.rng.seeds import BUILD_KEYS
from warpenvs.task.built import BuiltTask
from warpenvs.task.parameters import Parameter

NOISES = ("action_noise", "observation_noise")
WHEN = ("never", "reset", "build")  # numbered as the kernel has them
_LARGEST = 1e10
_MOST_SIZED_GEOMS = 512  # each takes over a hundred lines of the kernel


@dataclass(frozen=True)
class Draw:
    """How a parameter gets its values: a uniform draw from the range scales its nominal value, or is added to it."""

    range: tuple[float, float] = (1.0, 1.0)
    when: str = "reset"
    how: str = "scale"

    def row(self) -> list[float]:
        return [*self.range, WHEN.index(self.when), self.how == "add"]


def all_parameters(task: BuiltTask) -> dict[str, Parameter]:
    noises = ("observation_noise",) if isinstance(task.action_space, spaces.Discrete) else NOISES
    return task.system.parameters() | {name: Parameter(np.array(0.0)) for name in noises}


def parameter(task: BuiltTask, name: Any) -> Parameter:
    known = all_parameters(task)
    check_names(task.name, "parameter", [name], known, ValueError)
    return known[name]


def check_values(task: BuiltTask, name: str, values: NDArray[Any]) -> None:
    """`values` has the parameter's shape, after any leading axes."""
    spec = parameter(task, name)
    least = np.broadcast_to(spec.least, values.shape)
    if (wrong := ~((values >= least) & (abs(values) <= _LARGEST))).any():
        reason = f" {spec.reason}" if spec.reason else ""
        raise ValueError(
            f"{name} would be {values[wrong][0]:g}, but must be from {least[wrong][0]:g} to {_LARGEST:g}.{reason}"
        )


def checked_draw(task: BuiltTask, name: str, given: Any) -> Draw:
    """From None, a number, a range, or a dict of `Draw`'s fields."""
    nominal = parameter(task, name).nominal
    default = Draw(how="add" if name in NOISES else "scale")
    if given is None or (isinstance(given, Mapping) and not given):
        return Draw(when="never")
    values = _table(given if isinstance(given, Mapping) else {"range": given}, name, list(vars(default)))
    if "range" not in values:
        raise ValueError(f"{name} needs a range, such as [0.8, 1.2]")
    for key, choices in (("when", WHEN), ("how", ("scale", "add"))):
        if values.setdefault(key, getattr(default, key)) not in choices:
            raise ValueError(f"{name}'s {key} must be one of {choices}, got {values[key]!r}")
    draw = Draw(_range(f"{name}'s range", values["range"]), values["when"], values["how"])
    for end in draw.range if draw.when != "never" else ():
        check_values(task, name, np.asarray(nominal + end if draw.how == "add" else nominal * end))
    return draw


def checked_draws(task: BuiltTask, randomize: Any) -> dict[str, Draw]:
    if not isinstance(randomize, Mapping | None):
        raise TypeError(f'randomize must be a dict, such as {{"mass": (0.8, 1.2)}}, got {randomize!r}')
    return {name: checked_draw(task, name, given) for name, given in (randomize or {}).items()}


@dataclass(frozen=True)
class Variation:
    """What differs between builds, and is shared by all the envs of one."""

    light: float = 0.0  # degrees: each light turns by up to this, about an axis of any direction
    color: float = 0.0  # each geom's red, green and blue move by up to this
    size: tuple[float, float] | None = None  # each moving body's scale

    def draw(self, task: BuiltTask, build_seed: int) -> tuple[Changes, NDArray[np.float64] | None]:
        """The looks and the sizes of a build. Each kind of draw has its own stream, so none moves another."""
        if (model := task.system.mj_model) is None:
            return Changes(), None
        light, color, size, terrain = (
            np.random.default_rng(np.random.SeedSequence(build_seed, spawn_key=key)) for key in BUILD_KEYS
        )
        axes = light.normal(size=(model.nlight, 3))
        turns = (
            math.radians(self.light)
            * light.uniform(size=(model.nlight, 1))
            * axes
            / np.linalg.norm(axes, axis=1, keepdims=True)
        )
        shifts = color.uniform(-self.color, self.color, (model.ngeom, 3))
        changes = Changes(turns, shifts, hfield_data=task.terrain(terrain))
        return changes, None if self.size is None else size.uniform(*self.size, model.nbody)


def checked_variation(task: BuiltTask, given: Any, draws: Mapping[str, Draw]) -> Variation:
    if not isinstance(given, Mapping | None):
        raise TypeError(f'variation must be a dict, such as {{"light": 30}}, got {given!r}')
    values = _table(given or {}, "variation", list(vars(Variation())))
    if values and task.system.mj_model is None:
        raise ValueError(f"{task.name} has no lights, colors or sizes to vary; use randomize")
    for key in values.keys() & {"light", "color"}:
        values[key] = convert(f"variation's {key}", values[key], float)
        if values[key] < 0:
            raise ValueError(f"variation's {key} must not be negative, got {values[key]}")
    if "size" in values:
        if "size" in draws:
            raise ValueError("size can differ by build, in variation, or by env, in randomize, but not both")
        values["size"] = checked_draw(task, "size", _range("variation's size", values["size"])).range
    return Variation(**values)


def per_env_draws(task: BuiltTask, randomize: Any, variation: Any) -> tuple[dict[str, Draw], Variation]:
    """From the two keywords. Sizes that differ by build reach the kernel as a parameter that is never drawn."""
    draws = checked_draws(task, randomize)
    variation = checked_variation(task, variation, draws)
    draws |= {} if variation.size is None else {"size": Draw(when="never")}
    if "size" in draws and (model := task.system.mj_model) is not None and model.ngeom > _MOST_SIZED_GEOMS:
        count = np.count_nonzero(model.body_treeid[model.geom_bodyid[np.unique(candidates(model)[:, :2])]] >= 0)
        if count > _MOST_SIZED_GEOMS:
            raise ValueError(
                f"size cannot vary in {task.name}, whose moving bodies have {count:,} geoms that collide "
                f"(the limit is {_MOST_SIZED_GEOMS})"
            )
    return draws, variation


def _table(given: Mapping[str, Any], name: str, known: list[str]) -> dict[str, Any]:
    check_names(name, "key", given, known, ValueError)
    return dict(given)


def _range(name: str, given: Any) -> tuple[float, float]:
    value = convert(name, given, tuple[float, float] | float)
    return value if isinstance(value, tuple) else (value, value)
