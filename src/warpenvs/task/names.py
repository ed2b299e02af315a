"""From the names of a model's parts to their ids."""

from typing import Any

import mujoco
import numpy as np

from warpenvs.checks import suggestion

_COUNTS = {"joint": "njnt", "actuator": "nu", "equality": "neq", "camera": "ncam"}  # else "n" and the kind


def names_of(model: mujoco.MjModel, kind: str) -> list[str]:
    """By id. `kind` is a method of the model, such as "body"."""
    return [getattr(model, kind)(index).name for index in range(_count(model, kind))]


def _count(model: mujoco.MjModel, kind: str) -> int:
    return int(getattr(model, _COUNTS.get(kind, f"n{kind}")))


def index_of(model: mujoco.MjModel, kind: str, key: Any) -> int:
    """The id of a part of the model, from its name or its id."""
    count = _count(model, kind)
    if isinstance(key, (int, np.integer)) and 0 <= key < count:
        return int(key)
    names = names_of(model, kind)
    if isinstance(key, str) and key and key in names:
        return names.index(key)
    known = [name for name in names if name]
    raise ValueError(f"the model has no {kind} {key!r}.{suggestion(str(key), known)} It has {count}, named: {known}.")
