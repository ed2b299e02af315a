"""How a parameter gets its values: the entries of `randomize`, checked, and as steps that give one number each."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.checks import check_names, convert
from warpenvs.physics.adjustable import Parameter
from warpenvs.task.parameters import chosen_elements

# Each is numbered as the kernel has it.
WHEN = ("never", "reset", "build")
HOW = ("scale", "add", "absolute")
DISTRIBUTIONS = ("uniform", "log_uniform", "normal", "integer", "repeat")  # the last gives the previous draw again

MOST_DRAWS = 4  # of one entry; the kernel's table of steps has room for so many
_DEVIATIONS = 3  # where a normal draw is cut off, unless it has a range


@dataclass(frozen=True)
class Draw:
    """The fields are the keys of `randomize`. Each number may also be nested tuples, which broadcast over the rows."""

    range: tuple[Any, Any] = (1.0, 1.0)
    when: str = "reset"
    how: str = "scale"
    of: tuple[int, ...] | None = None  # the elements' ids; None for all
    distribution: str = "uniform"
    mean: Any = None
    std: Any = None
    shared: bool | None = None  # None for the parameter's habit

    def entries(self, parameter: Parameter) -> list[int]:
        listed = parameter.entries(self.of).ravel()
        return listed[parameter.can_change[listed]].tolist()

    def by_entry(self, parameter: Parameter, values: Any) -> NDArray[np.float64]:
        listed = parameter.entries(self.of)
        return np.broadcast_to(values, listed.shape)[parameter.can_change[listed]]

    @property
    def differs_by_entry(self) -> bool:
        return any(isinstance(x, tuple) for x in (*self.range, self.mean, self.std))


Draws = tuple[Draw, ...]  # of one parameter; a later one works on what the earlier ones give


@dataclass(frozen=True)
class DrawStep:
    """One entry's share of a draw. All are numbers, so that a kernel can read steps from a table."""

    when: Any
    entry: Any
    restarts: Any  # whether it works on `nominal`, and not on the entry's latest value
    nominal: Any
    how: Any
    distribution: Any
    first: Any  # the sampler's two arguments
    second: Any
    low: Any
    high: Any


def stored(draws: Draws) -> Any:
    """Fit for JSON, and for `parsed`."""
    plain = asdict(Draw())
    kept = [{k: x for k, x in asdict(draw).items() if k in ("range", "when", "how") or x != plain[k]} for draw in draws]
    return kept[0] if len(kept) == 1 else kept


def covered(parameter: Parameter, draws: Draws) -> tuple[int, ...]:
    return tuple(sorted({entry for draw in draws for entry in draw.entries(parameter)}))


def is_never_drawn(draws: Draws) -> bool:
    return all(draw.when == "never" for draw in draws)


def is_list_of_draws(given: Any) -> bool:
    return isinstance(given, (list, tuple)) and any(isinstance(each, Mapping) for each in given)


def parsed(
    model: mujoco.MjModel, name: str, parameter: Parameter, given: Any, compiled: Collection[int] | None = None
) -> Draws:
    """From None, a number, a range, a dict of `Draw`'s fields, or a list of dicts.

    If the entries that differ by env are `compiled` already, the draws must keep to those.
    """
    draws = tuple(_draw(model, name, parameter, x, compiled) for x in (given if is_list_of_draws(given) else [given]))
    entries = covered(parameter, draws)
    if parameter.only and not entries:
        raise ValueError(f"no {parameter.part} of this model can change its {name}, which is for {parameter.only}")
    if compiled is not None and not {*entries} <= {*compiled}:
        raise ValueError(f"only the elements that `randomize` chose have their own {name}; make the env with more")
    _check_together(name, parameter, draws)
    return draws


def _draw(model: mujoco.MjModel, name: str, parameter: Parameter, given: Any, compiled: Collection[int] | None) -> Draw:
    values = dict(given) if isinstance(given, Mapping) else {} if given is None else {"range": given}
    check_names(name, "key", values, vars(Draw()), ValueError)
    of = values.pop("of", None)
    of = _compiled_elements(parameter, compiled) if of is None else chosen_elements(model, name, parameter, of)
    if not values:
        return Draw(when="never", of=of)
    is_mesh = name == "mesh"
    choices = {
        "when": (WHEN, "reset"),
        "how": (("absolute",), "absolute") if is_mesh else (HOW, parameter.how),
        "distribution": (("integer",), "integer") if is_mesh else (DISTRIBUTIONS[:3], "uniform"),
    }
    if values.get("when") == "never" and values.get("range") in ((1.0, 1.0), [1.0, 1.0]) and is_mesh:
        return Draw(when="never", of=of)  # as `stored` has it
    for key, (known, default) in choices.items():
        if values.setdefault(key, default) not in known:
            raise ValueError(f"{name}'s {key} must be one of {known}, got {values[key]!r}")
    values["shared"] = convert(f"{name}'s shared", values.get("shared"), bool | None)
    shape = parameter.entries(of).shape
    if "range" in values:
        values["range"] = _range(f"{name}'s range", values["range"], shape)
    if values["distribution"] == "normal":
        values |= _normal(name, values, shape)
    elif values.keys() & {"mean", "std"}:
        raise ValueError(f'{name} has a mean or a std, which need "distribution": "normal"')
    elif "range" not in values:
        raise ValueError(f"{name} needs a range, such as [0.8, 1.2]")
    draw = Draw(**values, of=of)
    if draw.distribution == "log_uniform" and not np.min(draw.range[0]) > 0:
        raise ValueError(f"{name}'s range must be above 0 for a log_uniform draw, got {draw.range}")
    if is_mesh and any((np.rint(end) != end).any() for end in draw.range):
        raise ValueError(f"mesh's range must be two places in its choices, got {draw.range}")
    if draw.shared and draw.differs_by_entry:
        raise ValueError(f"{name}'s draw is shared, so it can have only one range")
    return draw


def _compiled_elements(parameter: Parameter, compiled: Collection[int] | None) -> tuple[int, ...] | None:
    """None for all."""
    if compiled is None or len(compiled) == parameter.can_change.sum():
        return None
    rows = np.unique(np.array(list(compiled)) // math.prod(parameter.nominal.shape[1:]))
    return tuple((rows if parameter.owners is None else parameter.owners[rows]).tolist())


def _numbers(name: str, given: Any, shape: tuple[int, ...]) -> Any:
    """A float, or nested tuples of them that broadcast to the shape."""
    if not isinstance(given, (list, tuple, np.ndarray)):
        return convert(name, given, float)
    try:
        values = np.array(given, dtype=float)
        np.broadcast_to(values, shape)
    except (ValueError, TypeError):
        raise ValueError(f"{name} must be numbers that broadcast to the shape {shape}, got {given!r}") from None
    return _frozen(values)


def _frozen(values: Any) -> Any:
    return tuple(map(_frozen, values)) if np.ndim(values) else float(values)


def _range(name: str, given: Any, shape: tuple[int, ...]) -> tuple[Any, Any]:
    sequences = (list, tuple, np.ndarray)
    if isinstance(given, sequences) and len(given) == 2 and any(isinstance(end, sequences) for end in given):
        low, high = (_numbers(name, end, shape) for end in given)
        if not np.all(np.less_equal(low, high)):
            raise ValueError(f"{name} must be the lowest values and then the highest, got {given!r}")
        return low, high
    value = convert(name, given, tuple[float, float] | float)
    return value if isinstance(value, tuple) else (value, value)


def _normal(name: str, values: dict[str, Any], shape: tuple[int, ...]) -> dict[str, Any]:
    if "std" not in values or (values["how"] == "absolute" and "mean" not in values):
        raise ValueError(f"a normal draw of {name} needs a std, and a mean too if it is absolute")
    mean = _numbers(f"{name}'s mean", values.get("mean", float(values["how"] == "scale")), shape)
    std = _numbers(f"{name}'s std", values["std"], shape)
    if not (np.min(std) >= 0 and np.isfinite(np.add(mean, std)).all()):
        raise ValueError(f"{name}'s mean and std must be finite, and its std not negative, got {mean} and {std}")
    reach = np.multiply(_DEVIATIONS, std)
    return {"mean": mean, "std": std, "range": values.get("range", (_frozen(mean - reach), _frozen(mean + reach)))}


def _check_together(name: str, parameter: Parameter, draws: Draws) -> None:
    """That no values which the draws can give are out of the parameter's limits."""
    moments: dict[int, str] = {}
    ends = np.tile(parameter.nominal.ravel(), (2, 1))
    for draw in draws:
        entries = draw.entries(parameter)
        if any(moments.setdefault(entry, draw.when) != draw.when for entry in entries):
            raise ValueError(f"{name}'s draws of the same element must have the same `when`")
        if draw.when != "never":
            with np.errstate(invalid="ignore", over="ignore"):
                drawn = [draw.by_entry(parameter, end) for end in draw.range]
                corners = [combined(HOW.index(draw.how), end, x) for end in ends[:, entries] for x in drawn]
            ends[:, entries] = np.min(corners, axis=0), np.max(corners, axis=0)
    if max(Counter(x for draw in draws for x in draw.entries(parameter)).values(), default=0) > MOST_DRAWS:
        raise ValueError(f"{name} can have at most {MOST_DRAWS} draws of the same element")
    if any(draw.when != "never" for draw in draws):
        parameter.check(name, ends.reshape(2, *parameter.nominal.shape))


def combined(how: Any, value: Any, drawn: Any) -> Any:
    """`how` is a place in `HOW`."""
    return np.where(how == HOW.index("scale"), value * drawn, np.where(how == HOW.index("add"), value + drawn, drawn))


def steps(parameter: Parameter, draws: Draws, moment: str) -> Iterator[DrawStep]:
    begun: set[int] = set()
    for draw in (draw for draw in draws if draw.when == moment):
        low, high = (draw.by_entry(parameter, end) for end in draw.range)
        first, second = low, high
        if draw.distribution == "log_uniform":
            first, second = np.log(low), np.log(high)
        elif draw.distribution == "normal":
            first, second = draw.by_entry(parameter, draw.mean), draw.by_entry(parameter, draw.std)
        elif draw.distribution == "integer":
            second = high + 1
        shared = (parameter.shared and not draw.differs_by_entry) if draw.shared is None else draw.shared
        template = DrawStep(WHEN.index(moment), 0, 0, 0, HOW.index(draw.how), 0, 0, 0, 0, 0)
        for place, entry in enumerate(draw.entries(parameter)):
            yield replace(
                template,
                entry=entry,
                restarts=entry not in begun,
                nominal=parameter.nominal.flat[entry],
                distribution=DISTRIBUTIONS.index("repeat" if shared and place else draw.distribution),
                first=first[place],
                second=second[place],
                low=low[place],
                high=high[place],
            )
            begun.add(entry)


def require_free_of_builds(
    task_name: str, name: str, parameter: Parameter, draws: Draws, set_by_reset: Collection[int]
) -> None:
    """Each reset starts the entries that it sets from their nominal values, which would undo a build's draw."""
    if any(draw.when == "build" and not {*set_by_reset}.isdisjoint(draw.entries(parameter)) for draw in draws):
        raise ValueError(f'{task_name}.reset sets the {name} that is drawn with "when": "build"')


def drawn_values(parameter: Parameter, draws: Draws, moment: str, rng: np.random.Generator) -> dict[int, float]:
    """By entry, as a kernel draws them."""
    values: dict[int, float] = {}
    drawn = 0.0
    for step in steps(parameter, draws, moment):
        distribution = DISTRIBUTIONS[step.distribution]
        if distribution != "repeat":
            drawn = (rng.normal if distribution == "normal" else rng.uniform)(step.first, step.second)
            drawn = {"log_uniform": np.exp, "integer": np.floor}.get(distribution, float)(drawn)
            drawn = np.clip(drawn, step.low, step.high)
        values[step.entry] = float(combined(step.how, values.get(step.entry, step.nominal), drawn))
    return values
