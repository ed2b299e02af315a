"""The contract of a task: its rules for one env, in NumPy-style Python that is traced once into a kernel."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs.compiler import FLOAT64, Bool, DType, Real, Vector, zeros
from warpenvs.physics.forward import State
from warpenvs.rng.generator import Generator


@dataclass
class Sim:
    """One env, as its task sees it. `reset` and `step` change it in place."""

    qpos: Vector
    qvel: Vector
    warm_start: Vector  # the solver's; zero when an episode starts
    ctrl: Vector = field(default_factory=lambda: zeros(0))  # what `Task.step` applied, if it wants to keep that
    previous: Vector = field(default_factory=lambda: zeros(0))  # what `Task.remember` gave before this step
    carried: dict[str, Vector] = field(default_factory=dict)  # see `Task.carried`
    rng: Generator | None = None  # during a step, if the task has `draws_in_steps`
    has_terminated: Bool = False  # at an earlier step of this episode, which only happens without autoreset
    contact_overflow: Bool = False


@dataclass(frozen=True)
class Parameter:
    """Something that may differ by env."""

    nominal: NDArray[np.float64]  # a number or a vector
    least: Any = 0.0  # the lowest value allowed, for all entries or for each
    reason: str = ""  # for that limit, if it is not obvious
    shared: bool = False  # whether one draw serves all entries


POSITIVE = 1e-9  # as a `least`, for what is divided by

SimT = TypeVar("SimT", bound=Sim)


@dataclass(frozen=True)
class Task(ABC, Generic[SimT]):
    """A task's fields are its constructor keywords. They are constants of its kernel."""

    # The options of `reset`, with the values that autoresets use. They reach `reset` as keywords.
    reset_options: ClassVar[Mapping[str, float]] = {}
    # Types that the reference happens to return, and that NumPy output repeats.
    reward_type: ClassVar[type] = np.float64
    info_in_action_dtype: ClassVar[tuple[str, ...]] = ("reward_ctrl",)
    whole_info: ClassVar[tuple[str, ...]] = ()
    # Steps draw from a stream of their own, so that an episode's length does not change the next one's start.
    draws_in_steps: ClassVar[bool] = False
    lanes: ClassVar[int | None] = None  # the CPU's SIMD width; None for the widest

    @property
    def name(self) -> str:
        """For messages."""
        return type(self).__name__

    @property
    @abstractmethod
    def initial(self) -> State:
        """The constant state that `reset` starts from."""

    @property
    @abstractmethod
    def dt(self) -> float:
        """Seconds per step."""

    @property
    def render_fps(self) -> int:
        return max(round(1 / self.dt), 1)

    def carried(self) -> dict[str, NDArray[np.float64]]:
        """More vectors of state, as `reset` finds them in `sim.carried`. `set_state` leaves them as they are."""
        return {}

    def tables(self) -> dict[str, NDArray[Any]]:
        """What the kernel may look up at run time, by name. All envs share these."""
        return {}

    def painter(self, buffers: Any, threads: int | None) -> Callable[..., NDArray[np.uint8]]:
        """For a task that draws its own frames: a function of one env's `qpos` and carried vectors, by name."""
        raise NotImplementedError(f"{self.name} cannot be drawn")

    def keywords(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def attributes(self) -> dict[str, Any]:
        """What scripts can read from the env."""
        return self.keywords() | {"dt": self.dt}

    @abstractmethod
    def action_space(self) -> spaces.Box | spaces.Discrete: ...

    def observation_space(self, size: int) -> spaces.Box:
        return spaces.Box(-np.inf, np.inf, (size,), np.float64)

    def precision(self) -> DType:
        """Of the floats that nothing else decides."""
        return FLOAT64

    def identity(self) -> Hashable:
        """Equal for tasks that trace to the same kernel."""
        return self

    def signature(self) -> dict[str, list[float]]:
        """Numbers that tell this task's model from others. Snapshots store them, so a name keeps its meaning."""
        return {}

    @abstractmethod
    def parameters(self) -> dict[str, Parameter]: ...

    def constant_count(self, names: Collection[str]) -> int:
        return 0

    def constants(self, values: Mapping[str, Vector]) -> Vector:
        """What is worth working out once for an env's parameters, and not at every step."""
        return zeros(0)

    @abstractmethod
    def with_parameters(self, values: Mapping[str, Vector], constants: Vector) -> Self:
        """The task with one env's traced values, each a vector, in place of the nominal ones."""

    def _replacing(self, **attributes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(attributes)
        return changed

    def check_reset_options(self, **options: float) -> None:
        """Raise `ValueError` for options that make no sense together."""

    @abstractmethod
    def sim(self, state: State) -> SimT:
        """An env in this state, with derived values that match it."""

    @abstractmethod
    def reset(self, sim: SimT, rng: Generator, **options: Real) -> None:
        """Turn the initial state into the start of an episode."""

    @abstractmethod
    def step(self, sim: SimT, action: Any) -> None:
        """Advance by `dt`. The action is a vector, or an int for a discrete space."""

    @abstractmethod
    def observe(self, sim: SimT) -> Vector | dict[str, Vector]:
        """A vector, or named groups of any shape."""

    @abstractmethod
    def reward(self, sim: SimT, action: Any) -> Real | dict[str, Real]:
        """The reward for the step just taken, or named terms that add up to it and also go into `info`."""

    def terminated(self, sim: SimT) -> Bool:
        return False

    def conclude(self, sim: SimT, action: Any) -> None:
        """The step's last change to the env: after its reward, info and termination, and before its observation."""

    def remember(self, sim: SimT) -> Vector:
        """Values that the next step can read as `sim.previous`."""
        return zeros(0)

    def info(self, sim: SimT) -> dict[str, Real]:
        """Numbers or vectors, reported after a reset and after a step."""
        return {}

    def step_info(self, sim: SimT, action: Any) -> dict[str, Real]:
        """Reported after a step only."""
        return {}
