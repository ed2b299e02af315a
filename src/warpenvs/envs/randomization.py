"""What the `randomize` and `variation` keywords ask for, checked against a task's parameters."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs.checks import check_names, convert
from warpenvs.envs.draws import Draw, Draws, covered, is_list_of_draws, parsed
from warpenvs.physics.adjustable import Parameter
from warpenvs.physics.importer.pairs import candidates
from warpenvs.render.scene import Changes
from warpenvs.rng.seeds import BUILD_KEYS
from warpenvs.task.built import BuiltTask
from warpenvs.task.parameters import chosen_elements, matches

NOISES = ("action_noise", "observation_noise")
_MOST_SIZED_GEOMS = 512  # each takes over a hundred lines of the kernel


def all_parameters(task: BuiltTask) -> dict[str, Parameter]:
    noises = ("observation_noise",) if isinstance(task.action_space, spaces.Discrete) else NOISES
    return task.system.parameters() | {name: Parameter(np.array(0.0), how="add") for name in noises}


def parameter(task: BuiltTask, name: Any) -> Parameter:
    known = all_parameters(task)
    check_names(task.name, "parameter", [name], known, ValueError)
    return known[name]


def check_values(task: BuiltTask, name: str, values: NDArray[Any], own: Collection[int]) -> None:
    """`values` has the parameter's shape, after any leading axes. Only its `own` entries differ by env."""
    spec = parameter(task, name)
    spec.check(name, values)
    if name == "mesh" and (values != np.rint(values)).any():
        raise ValueError("a mesh is given by its place in the choices, or by -1 for the model's own")
    others = np.setdiff1d(np.arange(spec.nominal.size), list(own))
    if len(others) and not np.allclose(values.reshape(-1, spec.nominal.size)[:, others], spec.nominal.flat[others]):
        raise ValueError(f"only the elements that `randomize` chose have their own {name}; leave the others nominal")


def checked_draw(task: BuiltTask, name: str, given: Any, compiled: Collection[int] | None = None) -> Draws:
    """From an entry of `randomize`. An env that is built already passes the entries that differ by env."""
    if name == "mesh" and isinstance(given, Mapping) and "choices" in given:
        raise ValueError("mesh's choices are compiled into this env; draw among some of them with a range of places")
    return parsed(task.system.mj_model, name, parameter(task, name), given, compiled)


def checked_draws(task: BuiltTask, randomize: Any) -> tuple[BuiltTask, dict[str, Draws]]:
    """Also returns the task with the meshes that it is to choose from."""
    if not isinstance(randomize, Mapping | None):
        raise TypeError(f'randomize must be a dict, such as {{"mass": (0.8, 1.2)}}, got {randomize!r}')
    entries = dict(randomize or {})
    if "mesh" in entries:
        task, entries["mesh"] = _with_meshes(task, entries["mesh"])
    return task, {name: checked_draw(task, name, given) for name, given in entries.items()}


def _with_meshes(task: BuiltTask, given: Any) -> tuple[BuiltTask, list[dict[str, Any]]]:
    """The task with each body's choices, and the draws of places among those."""
    spec = parameter(task, "mesh")
    model = task.rules.model
    lists: dict[int, tuple[int, ...]] = {}
    draws = []
    for each in given if is_list_of_draws(given) else [given]:
        if not isinstance(each, Mapping) or not {"of", "choices"} <= each.keys():
            raise ValueError(f'mesh needs a dict, such as {{"of": "object", "choices": ["mug", "can"]}}, got {each!r}')
        meshes = tuple(mesh for _, found in matches(model, "mesh", each["choices"]) for mesh in found)
        for body in chosen_elements(model, "mesh", spec, each["of"]):
            if lists.setdefault(body, meshes) != meshes:
                raise ValueError(f"the body {model.body(body).name or body!r} has two lists of meshes")
        draws.append({"range": (0, len(meshes) - 1)} | {key: x for key, x in each.items() if key != "choices"})
    return task.on(task.system.with_meshes(lists)), draws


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


def checked_variation(task: BuiltTask, given: Any, draws: Mapping[str, Draws]) -> Variation:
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
        values["size"] = checked_draw(task, "size", _range("variation's size", values["size"]))[0].range
    return Variation(**values)


def per_env_draws(task: BuiltTask, randomize: Any, variation: Any) -> tuple[BuiltTask, dict[str, Draws], Variation]:
    """From the two keywords. Sizes that differ by build reach the kernel as a parameter that is never drawn."""
    task, draws = checked_draws(task, randomize)
    variation = checked_variation(task, variation, draws)
    draws |= {} if variation.size is None else {"size": (Draw(when="never"),)}
    if "size" in draws and (model := task.system.mj_model) is not None and model.ngeom > _MOST_SIZED_GEOMS:
        bodies = model.geom_bodyid[np.unique(candidates(model)[:, :2])]
        chosen = np.isin(bodies, covered(parameter(task, "size"), draws["size"]))
        if (count := np.count_nonzero(chosen & (model.body_treeid[bodies] >= 0))) > _MOST_SIZED_GEOMS:
            raise ValueError(
                f"size cannot vary in {task.name}, whose moving bodies have {count:,} geoms that collide "
                f"(the limit is {_MOST_SIZED_GEOMS})"
            )
    return task, draws, variation


def _table(given: Mapping[str, Any], name: str, known: list[str]) -> dict[str, Any]:
    check_names(name, "key", given, known, ValueError)
    return dict(given)


def _range(name: str, given: Any) -> tuple[float, float]:
    value = convert(name, given, tuple[float, float] | float)
    return value if isinstance(value, tuple) else (value, value)
