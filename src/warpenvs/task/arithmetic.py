"""The kinds of number that a task's rules can run on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpenvs.compiler import strict
from warpenvs.compiler.strict.scalar import KNOWN_TYPES


@dataclass(frozen=True)
class Arithmetic:
    """Both functions copy. They take any numbers, and perhaps a kind to convert them to: "b", "i" or "f"."""

    lift: Callable[..., Any]  # for the rules; with no axes, a number
    lower: Callable[..., Any]  # for a system; always an array
    is_traced: bool = True


def _strict(values: Any, kind: str | None = None) -> Any:
    return strict.lift(strict.elements(values, kind))


def _fused(values: Any, kind: str | None = None) -> Any:
    return strict.lower(values, kind)[()]


def _plain(values: Any, kind: str | None = None) -> Any:
    values = np.array(values, None if kind is None else KNOWN_TYPES[kind])
    return strict.known(values) if values.dtype == object else values


NUMPY = Arithmetic(lambda values, kind=None: _plain(values, kind)[()], _plain, is_traced=False)
# Traced, with NumPy's results.
STRICT = Arithmetic(_strict, strict.lower)
# Traced as the physics is: zeros fold, products fuse, and sines run in all lanes at once.
FUSED = Arithmetic(_fused, strict.lower)
