"""Traced values that act as NumPy's do, for code that users write.

The compiler's own scalars and arrays fold zeros, move signs and fuse products, and an array of them holds anything.
That suits the physics. Here an array holds one kind of number, and every operation is recorded as it was written, so
NaN, infinity and the sign of zero come out as in NumPy. `lift` and `lower` cross between the two.

dispatch: the tables of what is supported.      scalar, array: the two types.
elementwise, broadcasting: ufuncs.              layout, reductions, selection, ordering, linalg: the other functions.
"""

# Importing these fills the tables.
from warpenvs.compiler.strict import (  # noqa: F401
    broadcasting,
    elementwise,
    layout,
    linalg,
    ordering,
    reductions,
    selection,
)
from warpenvs.compiler.strict.array import (
    StrictArray,
    as_array,
    elements,
    is_known,
    kind_of_all,
    known,
    lift,
    lower,
    objects,
)
from warpenvs.compiler.strict.scalar import Scalar

__all__ = [
    "Scalar",
    "StrictArray",
    "as_array",
    "elements",
    "is_known",
    "kind_of_all",
    "known",
    "lift",
    "lower",
    "objects",
]
