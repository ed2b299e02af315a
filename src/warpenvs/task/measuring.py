"""`warpenvs.measured`. Importing this loads neither Warp nor MuJoCo; `meters.py` does the work."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from warpenvs.checks import checked_count

if TYPE_CHECKING:
    from warpenvs.task.meters import Meter

# Of the `observe` that is running, if one is.
current_meter: ContextVar[Meter | None] = ContextVar("meter", default=None)

_MOST_STEPS = 10_000


def measured(
    values: Any, *, noise: Any = None, uniform_noise: Any = None, delay: int | tuple[int, int] = 0, history: int = 1
) -> Any:
    """In `observe`: the values as a sensor gives them, with noise, then a delay, then a history.

    Args:
        noise: the deviation of normal noise, for all the values or for each. It may depend on tunables and the state.
        uniform_noise: likewise, the half width of uniform noise.
        delay: in steps. Of a pair, each env draws one at each reset, from the first to the second inclusive.
        history: how many steps' values to join along the first axis, the oldest first.

    Until an episode is old enough, its first measurement stands for those before it.
    """
    if (meter := current_meter.get()) is None:
        raise TypeError("only observe may call warpenvs.measured. For the other rules, keep past values in sim.vars.")
    ends: Any = delay if hasattr(delay, "__len__") else (delay, delay)
    delays = [checked_count(end, "measured's delay", 0, _MOST_STEPS) for end in ends]
    if len(delays) != 2 or delays[0] > delays[1]:
        raise ValueError(f"measured's delay must be an int or a pair of them, the lower first, got {delay!r}")
    history = checked_count(history, "measured's history", 1, _MOST_STEPS)
    return meter.measure(values, noise, uniform_noise, (delays[0], delays[1]), history)
