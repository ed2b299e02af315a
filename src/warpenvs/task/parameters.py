"""The parameters of a model's looks, and which entries of any parameter a name or a pattern chooses."""

import re
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from warpenvs.checks import suggestion
from warpenvs.compiler import Real, Vector, array, traced
from warpenvs.compiler.trace.scalar import same
from warpenvs.physics.adjustable import POSITIVE, Parameter, of_some
from warpenvs.render.appearance import COLOURS, nominal_appearance
from warpenvs.task.names import names_of

Settings = Mapping[str, Mapping[int, Real]]  # for some parameters, the values of some entries, by their flat index


def appearance_parameters(model: mujoco.MjModel) -> dict[str, Parameter]:
    """Those that only cameras read."""
    offset = {"least": -np.inf, "how": "add"}
    clipped = {"least": -np.inf}  # when it is drawn
    fields: dict[str, dict[str, Any]] = {
        "geom_color": {"part": "geom", **clipped},
        "site_color": {"part": "site", **clipped},
        "headlight": clipped,
        "cam_pos": of_some("camera", True, "the model's own", **offset),
        "cam_quat": of_some("camera", True, "the model's own", **offset),
        "cam_fovy": of_some(
            "camera", ~model.cam_sensorsize.any(axis=1), "those without a sensorsize", least=POSITIVE, most=179.0
        ),
    }
    active = model.light_active.reshape(-1, 1)
    for name in ("light_pos", "light_dir", "light_ambient", "light_diffuse", "light_specular"):
        fields[name] = of_some("light", active, "those that are active", **(clipped if name in COLOURS else offset))
    return {name: Parameter(values, **fields[name]) for name, values in nominal_appearance(model).items()}


def chosen_elements(model: mujoco.MjModel, name: str, parameter: Parameter, of: Any) -> tuple[int, ...]:
    """Those that `of` names and that can change the parameter, in its order."""
    elements: list[int] = []
    for key, found in matches(model, parameter.require_part(name), of):
        if not (able := parameter.able(found)):
            raise ValueError(f"the {name} of the {parameter.part} {key!r} cannot change; it is for {parameter.only}")
        elements += able
    return tuple(dict.fromkeys(elements))


def matches(model: mujoco.MjModel, part: str, keys: Any) -> list[tuple[Any, list[int]]]:
    """Each name, id or regular expression, of one or of a list, with the ids that it stands for."""
    names = names_of(model, part)
    listed = list(keys) if isinstance(keys, (list, tuple, range, np.ndarray)) else [keys]
    if not listed:
        raise ValueError(f"the list chooses no {part}")
    return [(key, _matching(part, names, key)) for key in listed]


def is_one(model: mujoco.MjModel, part: str, key: Any) -> bool:
    """Whether it is a name or an id, and not a pattern or a list."""
    return isinstance(key, (int, np.integer)) or (isinstance(key, str) and key in names_of(model, part))


def _matching(part: str, names: list[str], key: Any) -> list[int]:
    if isinstance(key, (int, np.integer)) and not isinstance(key, bool):
        if not 0 <= key < len(names):
            raise ValueError(f"the model has no {part} {key}. It has {len(names)}.")
        return [int(key)]
    if not isinstance(key, str) or not key:
        raise TypeError(f"a {part} is chosen by a name, a pattern or an id, got {key!r}")
    if key in names:
        return [names.index(key)]
    try:
        found = [index for index, name in enumerate(names) if re.fullmatch(key, name)]
    except re.error as error:
        advice = "Patterns are regular expressions, in which any text is .*"
        raise ValueError(f"{key!r} is no {part}'s name, and no pattern ({error}). {advice}") from None
    if not found:
        known = [name for name in names if name]
        raise ValueError(f"no {part}'s whole name matches {key!r}.{suggestion(key, known)} The names are {known}.")
    return found


def changed_entries(
    name: str, parameter: Parameter, elements: tuple[int, ...] | None, values: Any, now: Vector
) -> dict[int, Real]:
    """What a rule sets, by giving these values to those elements. It leaves out what is the same `now`."""
    if name == "mesh":
        raise ValueError("a rule cannot set mesh. Draw it with randomize=, or use the env's set_parameter.")
    entries = parameter.entries(elements)
    try:
        spread = np.broadcast_to(values, entries.shape)
    except ValueError:
        raise ValueError(f"those rows of {name} have the shape {entries.shape}, got {values.shape}") from None
    changed = {int(entry): x for entry, x in zip(entries.flat, spread.flat, strict=True) if not same(x, now[entry])}
    can_change = parameter.can_change
    # Scaling a whole array touches zeros that mean nothing, but a place always means something.
    if parameter.how == "add" and not can_change[list(changed)].all():
        raise ValueError(f"{name} can change only for {parameter.only}. Choose those with `of`.")
    changed = {entry: x for entry, x in changed.items() if can_change[entry]}
    known = parameter.nominal.copy()
    for entry, value in changed.items():
        if not traced(value):
            known.flat[entry] = value
    parameter.check(name, known)
    return changed


def merged(earlier: Settings, later: Settings) -> Settings:
    return {name: {**earlier.get(name, {}), **later.get(name, {})} for name in sorted({*earlier, *later})}


def applied(values: Mapping[str, Any], settings: Settings) -> dict[str, Vector]:
    """The parameters that have settings, flat, with those in place of their `values`."""
    changed = {name: array(values[name]).ravel().copy() for name in settings}
    for name, entries in settings.items():
        for entry, value in entries.items():
            changed[name][entry] = value
    return changed
