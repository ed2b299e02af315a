"""From the ways in which a rule names geoms, bodies and subtrees to sets of geoms."""

from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from warpenvs.checks import suggestion
from warpenvs.task.names import index_of, names_of
from warpenvs.task.views import PartView


@dataclass(frozen=True)
class Subtree:
    """A body and all below it."""

    top: int


def geoms_of(model: mujoco.MjModel, parts: Any) -> frozenset[int]:
    """None stands for all, an int for that geom, and a list for all that its entries stand for."""
    if parts is None:
        return frozenset(range(model.ngeom))
    if isinstance(parts, str):
        return _named(model, parts)
    if isinstance(parts, (int, np.integer)):
        return frozenset([index_of(model, "geom", parts)])
    if isinstance(parts, Subtree):
        bodies = {parts.top}
        for body in range(parts.top + 1, model.nbody):
            if model.body_parentid[body] in bodies:
                bodies.add(body)
        return _on_bodies(model, bodies)
    if isinstance(parts, PartView) and parts._kind != "site":
        return _on_bodies(model, {parts._index}) if parts._kind == "body" else frozenset([parts._index])
    if isinstance(parts, (list, tuple, range, set, frozenset, np.ndarray)):
        return frozenset().union(*(geoms_of(model, part) for part in parts))
    raise TypeError(
        "expected the name of a geom or a body, sim.geom(name), sim.body(name), sim.subtree(name) or a list of those, "
        f"got {'a site' if isinstance(parts, PartView) else type(parts).__name__}"
    )


def _on_bodies(model: mujoco.MjModel, bodies: set[int]) -> frozenset[int]:
    return frozenset(np.flatnonzero(np.isin(model.geom_bodyid, list(bodies))).tolist())


def _named(model: mujoco.MjModel, name: str) -> frozenset[int]:
    meanings = set()
    if name and (geom := mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_GEOM, name)) >= 0:
        meanings.add(frozenset([geom]))
    if name and (body := mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, name)) >= 0:
        meanings.add(_on_bodies(model, {body}))
    if len(meanings) > 1:
        raise ValueError(f"{name!r} names both a geom and a body. Write sim.geom({name!r}) or sim.body({name!r}).")
    if not meanings:
        names = names_of(model, "geom") + names_of(model, "body")
        raise ValueError(f"the model has no geom or body {name!r}.{suggestion(name, names)}")
    return meanings.pop()
