"""What may differ by env, and within which limits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.physics.constraint.surfaces import least_friction
from warpenvs.physics.model import Model
from warpenvs.physics.parameters import nominal_parameters


@dataclass(frozen=True)
class Parameter:
    """Something that may differ by env."""

    nominal: NDArray[np.float64]  # a number or a vector
    least: Any = 0.0  # the lowest value allowed, for all entries or for each
    reason: str = ""  # for that limit, if it is not obvious
    shared: bool = False  # whether one draw serves all entries


POSITIVE = 1e-9  # as a `least`, for what is divided by


def model_parameters(model: Model) -> dict[str, Parameter]:
    nominal = nominal_parameters(model)
    # A geom whose friction never decides a contact may be as slippery as it is already.
    slippery = np.minimum(least_friction(model), nominal["friction"])
    reason = "Less makes contacts too stiff for float32. A model file with such friction computes in float64."
    special = {
        "mass": Parameter(nominal["mass"], np.minimum(nominal["mass"], POSITIVE) * 1e-3),
        # With one draw for all geoms, because a contact takes the higher friction of its two.
        "friction": Parameter(nominal["friction"], slippery, reason, shared=True),
        **{name: Parameter(nominal[name], POSITIVE) for name in ("inertia", "size")},
        **{name: Parameter(nominal[name], -np.inf) for name in ("gain", "gravity")},
    }
    return {name: special.get(name, Parameter(values)) for name, values in nominal.items()}
