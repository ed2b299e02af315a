"""What the tasks on MuJoCo models share."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import gymnasium
import mujoco
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs.compiler import DType, Real, Vector, zeros
from warpenvs.compiler.launch import checked_count
from warpenvs.envs.task import POSITIVE, Parameter, Sim, Task
from warpenvs.physics.contacts import least_friction, precision
from warpenvs.physics.derived import Derived
from warpenvs.physics.forward import State
from warpenvs.physics.importer import fingerprint, import_model, read_model_file
from warpenvs.physics.integrators import step
from warpenvs.physics.model import Model
from warpenvs.physics.parameters import (
    INERTIAL,
    inverse_weight_counts,
    inverse_weights,
    nominal_parameters,
    with_parameters,
)
from warpenvs.render.view import Orbit
from warpenvs.rng.generator import Generator
from warpenvs.task.signature import model_signature

# By path, because importing `gymnasium.envs.mujoco` needs packages that only rendering uses.
_ASSETS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"


@dataclass(kw_only=True)
class MujocoSim(Sim):
    model: Model

    @cached_property
    def data(self) -> Derived:
        """Values that follow from the state. After a step they are, as in MuJoCo, those of its last evaluation."""
        return Derived(self.model, self.qpos, self.qvel, zeros(self.model.nu), None, self.carried["act"])

    def step(self, ctrl: Vector, substeps: int) -> None:
        result = step(self.model, State(self.qpos, self.qvel, self.warm_start, self.carried["act"]), ctrl, substeps)
        self.carried["act"] = result.state.act
        self.qpos, self.qvel, self.warm_start = result.state.qpos, result.state.qvel, result.state.warm_start
        self.data, self.contact_overflow = result.derived, result.contact_overflow


@dataclass(frozen=True)
class MujocoTask(Task[MujocoSim]):
    """A task whose actions are the controls of a model, held for `frame_skip` timesteps."""

    orbit: ClassVar[Orbit] = Orbit()  # the free camera

    xml_file: str  # one of Gymnasium's models by name, or a path
    frame_skip: int

    def __post_init__(self) -> None:
        checked_count(self.frame_skip, "frame_skip", 1, 2**31 - 1)

    @cached_property
    def mj_model(self) -> mujoco.MjModel:
        path = Path(self.xml_file).expanduser()
        if not self.xml_file.startswith(".") and (_ASSETS / path).is_file():
            path = _ASSETS / path
        if not path.is_file():
            raise FileNotFoundError(f"xml_file {self.xml_file!r} is neither a file nor one of Gymnasium's models")
        return read_model_file(path)

    @cached_property
    def model(self) -> Model:
        return import_model(self.mj_model)

    def precision(self) -> DType:
        return precision(self.model)

    def identity(self) -> Hashable:
        return self, fingerprint(self.mj_model)

    def signature(self) -> dict[str, list[float]]:
        return model_signature(self.mj_model)

    def parameters(self) -> dict[str, Parameter]:
        nominal = nominal_parameters(self.model)
        # A geom whose friction never decides a contact may be as slippery as it is already.
        slippery = np.minimum(least_friction(self.model), nominal["friction"])
        reason = "Less makes contacts too stiff for float32. A model file with such friction computes in float64."
        special = {
            "mass": Parameter(nominal["mass"], np.minimum(nominal["mass"], POSITIVE) * 1e-3),
            # With one draw for all geoms, because a contact takes the higher friction of its two.
            "friction": Parameter(nominal["friction"], slippery, reason, shared=True),
            **{name: Parameter(nominal[name], POSITIVE) for name in ("inertia", "size")},
            **{name: Parameter(nominal[name], -np.inf) for name in ("gain", "gravity")},
        }
        return {name: special.get(name, Parameter(values)) for name, values in nominal.items()}

    def constant_count(self, names: Collection[str]) -> int:
        return sum(inverse_weight_counts(self.model)) if set(names) & set(INERTIAL) else 0

    def constants(self, values: Mapping[str, Vector]) -> Vector:
        return inverse_weights(with_parameters(self.model, values)) if self.constant_count(values) else zeros(0)

    def with_parameters(self, values: Mapping[str, Vector], constants: Vector) -> Self:
        return self._replacing(model=with_parameters(self.model, values, constants if len(constants) else None))

    @cached_property
    def initial(self) -> State:
        return State(self.model.qpos0, np.zeros(self.model.nv), np.zeros(self.model.nv))

    def carried(self) -> dict[str, NDArray[np.float64]]:
        return {"act": np.zeros(self.model.na)}

    def tables(self) -> dict[str, NDArray[Any]]:
        return self.model.assets.tables

    def terrain(self, rng: np.random.Generator) -> NDArray[np.float32] | None:
        """A build's `hfield_data`, if it is not the model's."""
        return None

    @property
    def dt(self) -> float:
        return self.model.timestep * self.frame_skip

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {"init_qpos": self.initial.qpos.copy(), "init_qvel": self.initial.qvel.copy()}

    def action_space(self) -> spaces.Box:
        low, high = self.mj_model.actuator_ctrlrange.astype(np.float32).T
        return spaces.Box(low, high, dtype=np.float32)

    def sim(self, state: State) -> MujocoSim:
        return MujocoSim(state.qpos, state.qvel, state.warm_start, model=self.model)

    def step(self, sim: MujocoSim, action: Vector) -> None:
        sim.step(action, self.frame_skip)

    def position(self, sim: MujocoSim, body: int | str) -> Vector:
        """Of a body's origin, in the world."""
        names = [each.name for each in self.model.bodies]
        if body not in (names if isinstance(body, str) else range(len(names))):
            known = ", ".join(filter(None, names))
            raise ValueError(
                f"{self.xml_file} has no body {body!r}. It has the ids 0 to {len(names) - 1}, and: {known}."
            )
        return sim.data.xpos[names.index(body) if isinstance(body, str) else body]


@dataclass(frozen=True)
class ResetNoiseTask(MujocoTask):
    """A reset adds U(-s, s) to each entry of qpos, and then the same or s N(0, 1) to each of qvel."""

    normal_velocities: ClassVar[bool] = False

    reset_noise_scale: float = 0.1  # s

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reset_noise_scale < 0:
            raise ValueError(f"reset_noise_scale must not be negative, got {self.reset_noise_scale}")

    def reset(self, sim: MujocoSim, rng: Generator, **options: Real) -> None:
        scale, nv = self.reset_noise_scale, len(sim.qvel)
        sim.qpos += rng.uniform(-scale, scale, len(sim.qpos))
        sim.qvel += scale * rng.standard_normal(nv) if self.normal_velocities else rng.uniform(-scale, scale, nv)


def squared(values: Vector) -> Real:
    return np.sum(np.square(values))
