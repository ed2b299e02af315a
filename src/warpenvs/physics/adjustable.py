"""Which of a model's numbers may differ by env, and within which limits."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.physics.constraint.surfaces import least_friction
from warpenvs.physics.importer.meshes import is_one_mesh
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.model.bodies import JointType
from warpenvs.physics.parameters import nominal_parameters
from warpenvs.physics.places import SIZE_COUNTS

POSITIVE = 1e-9  # as a `least`, for what is divided by
LARGEST = 1e10


@dataclass(frozen=True)
class Parameter:
    """Something that may differ by env. Each of its rows belongs to an element of the model, if it has a `part`."""

    nominal: NDArray[np.float64]
    least: Any = 0.0  # the lowest value allowed, for all entries or for each
    reason: str = ""  # for that limit, if it is not obvious
    shared: bool = False  # whether one draw serves all entries, unless the draw says otherwise
    how: str = "scale"  # likewise, what a draw does to the nominal value
    most: Any = LARGEST
    part: str = ""  # "body", "joint", "geom", "site", "actuator", "light" or "camera"
    owners: NDArray[np.int_] | None = None  # each row's element, if that is not its index
    changeable: Any = True  # for all entries or for each
    only: str = ""  # which elements those are, for messages

    @property
    def can_change(self) -> NDArray[np.bool_]:
        """For each entry, by its flat index."""
        return np.broadcast_to(self.changeable, self.nominal.shape).ravel()

    def require_part(self, name: str) -> str:
        if not self.part:
            raise ValueError(f"{name} belongs to no body, joint, geom or other element, so it takes no `of`")
        return self.part

    def entries(self, elements: Iterable[int] | None) -> NDArray[np.int_]:
        """The flat indices of those elements' rows, or of all, as rows."""
        indices = np.atleast_1d(np.arange(self.nominal.size).reshape(self.nominal.shape))
        if elements is None:
            return indices
        owners = np.arange(len(indices)) if self.owners is None else self.owners
        return np.concatenate([indices[owners == element] for element in elements])

    def able(self, elements: Iterable[int]) -> list[int]:
        """Those of them that can change it."""
        return [element for element in elements if self.can_change[self.entries([element])].any()]

    def check(self, name: str, values: NDArray[Any]) -> None:
        """`values` has the parameter's shape, after any leading axes."""
        least, most = (np.broadcast_to(x, values.shape) for x in (self.least, self.most))
        if (wrong := ~((values >= np.maximum(least, -LARGEST)) & (values <= most))).any():
            limits = f"from {least[wrong][0]:g} to {most[wrong][0]:g}"
            raise ValueError(f"{name} would be {values[wrong][0]:g}, but must be {limits}. {self.reason}".strip())


def model_parameters(model: Model) -> dict[str, Parameter]:
    nominal = nominal_parameters(model)
    fields = _common_fields(model, nominal) | _drive_fields(model, nominal) | _place_fields(model, nominal)
    return {name: Parameter(values, **fields[name]) for name, values in nominal.items()}


def _common_fields(model: Model, nominal: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Of those that every element has."""
    # A geom whose friction never decides a contact may be as slippery as it is already.
    slippery = np.minimum(least_friction(model), nominal["friction"])
    reason = "Less makes contacts too stiff for float32. A model file with such friction computes in float64."
    return {
        "mass": {"part": "body", "least": np.minimum(nominal["mass"], POSITIVE) * 1e-3},
        "inertia": {"part": "body", "least": POSITIVE},
        "size": {"part": "body", "least": POSITIVE},
        # With one draw for all geoms, because a contact takes the higher friction of its two.
        "friction": {"part": "geom", "least": slippery, "reason": reason, "shared": True},
        "damping": {"part": "joint"},
        "armature": {"part": "joint"},
        "gain": {"part": "actuator", "least": -np.inf},
        "gravity": {"least": -np.inf},
    }


def of_some(part: str, changeable: Any, only: str, **others: Any) -> dict[str, Any]:
    """The fields of a `Parameter` that only some elements can change."""
    return {"part": part, "changeable": np.array(changeable, dtype=bool), "only": only, **others}


def _drive_fields(model: Model, nominal: dict[str, Any]) -> dict[str, dict[str, Any]]:
    rubbing = [
        joint.friction_params is not None and (joint.type != JointType.FREE or joint.dof in model.frictionloss)
        for joint in model.joints
    ]
    servos = (nominal["kp"] != 0) | (nominal["kd"] != 0)
    return {
        "frictionloss": of_some("joint", rubbing, "joints that are not free, in a model that does not disable it"),
        "kp": of_some("actuator", nominal["kp"] != 0, "position servos", least=np.minimum(nominal["kp"], 0)),
        "kd": of_some("actuator", servos, "position and velocity servos", least=np.minimum(nominal["kd"], 0)),
    }


def _place_fields(model: Model, nominal: dict[str, Any]) -> dict[str, dict[str, Any]]:
    def by_row(tests: list[bool]) -> NDArray[np.bool_]:
        return np.array(tests, dtype=bool).reshape(-1, 1)

    def sizes(name: str, part: str, counts: list[int], only: str) -> dict[str, Any]:
        used = np.arange(3) < np.array(counts).reshape(-1, 1)
        return of_some(part, used, only, least=np.minimum(nominal[name], POSITIVE))

    offset = {"least": -np.inf, "how": "add"}
    bodies = list(enumerate(model.bodies))
    placed = by_row([index != WORLD and index not in model.mocaps and not body.floats for index, body in bodies])
    unplaced = "bodies that are neither free nor mocap, whose places are state"
    owners = np.searchsorted([joint.qposadr for joint in model.joints], np.arange(model.nq), "right") - 1
    simple = [not model.joints[joint].turns_freely for joint in owners]
    immersed = {each.geom for each in model.fluid.ellipsoids} if model.fluid else set()
    geom_counts = [0 if index in immersed else SIZE_COUNTS.get(x.type, 0) for index, x in enumerate(model.geoms)]
    last_choices = np.array([len(model.mesh_choices.get(index, [None])) - 2 for index, _ in bodies])
    swappable = [is_one_mesh(model, index) for index, _ in bodies]
    return {
        "com": of_some("body", by_row([body.weld != WORLD for _, body in bodies]), "bodies that move", **offset),
        "qpos0": of_some("joint", simple, "hinges and slides", owners=owners, **offset),
        "body_pos": of_some("body", placed, unplaced, **offset),
        "body_quat": of_some("body", placed, unplaced, **offset),
        "geom_pos": {"part": "geom", **offset},
        "geom_size": sizes("geom_size", "geom", geom_counts, "solid primitives that are no fluid's ellipsoid"),
        "site_pos": {"part": "site", **offset},
        "site_size": sizes("site_size", "site", [SIZE_COUNTS.get(x.type, 0) for x in model.sites], "primitives"),
        "mesh": of_some(
            "body", swappable, "moving bodies whose geoms all have one mesh and one pose", least=-1, most=last_choices
        ),
    }
