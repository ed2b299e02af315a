"""What a process remembers of datasets' files, within a budget of memory."""

from typing import Any

import numpy as np

from warpenvs.cache import Cache

_BUDGET = 512 << 20  # bytes, for all the datasets of a process
_OVERHEAD = 128  # bytes, about, for any Python object


def _size(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return _OVERHEAD + value.nbytes
    if hasattr(value, "__dataclass_fields__"):
        value = vars(value)
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ()
    return _OVERHEAD + sum(map(_size, parts))


# Keys hold what a dataset has opened, so a new one reads afresh.
CACHE = Cache(_BUDGET, _size)
