"""The shapes of the suite's rewards. Each is 1 at a miss of 0, and falls as the miss grows."""

import math
from typing import Any

import numpy as np


def short_of(value: Any, least: Any) -> Any:
    return np.maximum(least - value, 0.0)


def beyond(value: Any, most: Any) -> Any:
    return np.maximum(value - most, 0.0)


def bell(miss: Any, margin: float) -> Any:
    """A Gaussian, which is 0.1 at the margin."""
    return np.exp(math.log(0.1) / margin**2 * miss * miss)


def ramp(miss: Any, reach: float) -> Any:
    """A line, which is 0 from that reach on."""
    return np.maximum(1 - miss / reach, 0.0)


def long_tail(miss: Any, margin: float) -> Any:
    """A Lorentzian, which is 0.1 at the margin."""
    return 1 / (1 + 9 / margin**2 * miss * miss)


def hyperbola(miss: Any, margin: float) -> Any:
    """It is 0.1 at the margin."""
    return 1 / (1 + 9 / margin * miss)


def thrift(action: Any) -> Any:
    """From 1 with no effort down to 0.8 with the most."""
    return 1 - 0.2 * np.mean(action * action)
