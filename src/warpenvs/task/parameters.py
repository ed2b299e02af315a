"""What may differ by env, within which limits, and which of its entries a name or a pattern chooses."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.checks import suggestion
from warpenvs.compiler import Real, Vector, array, traced
from warpenvs.compiler.trace.scalar import same
from warpenvs.physics.constraint.surfaces import least_friction
from warpenvs.physics.importer.meshes import is_one_mesh
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.model.bodies import JointType
from warpenvs.physics.parameters import nominal_parameters
from warpenvs.physics.places import SIZE_COUNTS
from warpenvs.render.appearance import COLOURS, nominal_appearance
from warpenvs.task.names import names_of

Settings = Mapping[str, Mapping[int, Real]]  # for some parameters, the values of some entries, by their flat index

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


def appearance_parameters(model: mujoco.MjModel) -> dict[str, Parameter]:
    """Those that only cameras read."""
    offset = {"least": -np.inf, "how": "add"}
    clipped = {"least": -np.inf}  # when it is drawn
    fields: dict[str, dict[str, Any]] = {
        "geom_color": {"part": "geom", **clipped},
        "site_color": {"part": "site", **clipped},
        "headlight": clipped,
        "cam_pos": _some("camera", True, "the model's own", **offset),
        "cam_quat": _some("camera", True, "the model's own", **offset),
        "cam_fovy": _some(
            "camera", ~model.cam_sensorsize.any(axis=1), "those without a sensorsize", least=POSITIVE, most=179.0
        ),
    }
    active = model.light_active.reshape(-1, 1)
    for name in ("light_pos", "light_dir", "light_ambient", "light_diffuse", "light_specular"):
        fields[name] = _some("light", active, "those that are active", **(clipped if name in COLOURS else offset))
    return {name: Parameter(values, **fields[name]) for name, values in nominal_appearance(model).items()}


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


def _some(part: str, changeable: Any, only: str, **others: Any) -> dict[str, Any]:
    return {"part": part, "changeable": np.array(changeable, dtype=bool), "only": only, **others}


def _drive_fields(model: Model, nominal: dict[str, Any]) -> dict[str, dict[str, Any]]:
    rubbing = [
        joint.friction_params is not None and (joint.type != JointType.FREE or joint.dof in model.frictionloss)
        for joint in model.joints
    ]
    servos = (nominal["kp"] != 0) | (nominal["kd"] != 0)
    return {
        "frictionloss": _some("joint", rubbing, "joints that are not free, in a model that does not disable it"),
        "kp": _some("actuator", nominal["kp"] != 0, "position servos", least=np.minimum(nominal["kp"], 0)),
        "kd": _some("actuator", servos, "position and velocity servos", least=np.minimum(nominal["kd"], 0)),
    }


def _place_fields(model: Model, nominal: dict[str, Any]) -> dict[str, dict[str, Any]]:
    def by_row(tests: list[bool]) -> NDArray[np.bool_]:
        return np.array(tests, dtype=bool).reshape(-1, 1)

    def sizes(name: str, part: str, counts: list[int], only: str) -> dict[str, Any]:
        used = np.arange(3) < np.array(counts).reshape(-1, 1)
        return _some(part, used, only, least=np.minimum(nominal[name], POSITIVE))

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
        "com": _some("body", by_row([body.weld != WORLD for _, body in bodies]), "bodies that move", **offset),
        "qpos0": _some("joint", simple, "hinges and slides", owners=owners, **offset),
        "body_pos": _some("body", placed, unplaced, **offset),
        "body_quat": _some("body", placed, unplaced, **offset),
        "geom_pos": {"part": "geom", **offset},
        "geom_size": sizes("geom_size", "geom", geom_counts, "solid primitives that are no fluid's ellipsoid"),
        "site_pos": {"part": "site", **offset},
        "site_size": sizes("site_size", "site", [SIZE_COUNTS.get(x.type, 0) for x in model.sites], "primitives"),
        "mesh": _some(
            "body", swappable, "moving bodies whose geoms all have one mesh and one pose", least=-1, most=last_choices
        ),
    }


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
