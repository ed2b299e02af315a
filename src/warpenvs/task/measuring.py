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
    """In `observe`, give values as a sensor would: add noise, then delay them, then join the last few steps.

    Until an episode is old enough, its first measurement stands in for the earlier ones.

    Args:
        values: The true values, as a number or an array.
        noise: The standard deviation of normal noise, for all the values or for each. It may depend on tunables and the
            state.
        uniform_noise: The half width of uniform noise, in the same forms.
        delay: The delay in steps. Of a pair, each env draws one at each reset, from the first to the second inclusive.
        history: How many steps' values to join along the first axis, the oldest first.

    Returns:
        The measured values. A vector of n entries gives `history * n`.

    Raises:
        TypeError: If it is called outside `observe`.
    """
    if (meter := current_meter.get()) is None:
        raise TypeError("only observe may call warpenvs.measured. For the other rules, keep past values in sim.vars.")
    ends: Any = delay if hasattr(delay, "__len__") else (delay, delay)
    delays = [checked_count(end, "measured's delay", 0, _MOST_STEPS) for end in ends]
    if len(delays) != 2 or delays[0] > delays[1]:
        raise ValueError(f"measured's delay must be an int or a pair of them, the lower first, got {delay!r}")
    history = checked_count(history, "measured's history", 1, _MOST_STEPS)
    return meter.measure(values, noise, uniform_noise, (delays[0], delays[1]), history)
