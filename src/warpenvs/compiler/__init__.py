"""Traces NumPy-style Python for one env into a Warp kernel for a batch. Internal; it knows no physics.

graph, scalar, elementary, arrays: values.      control, storage, sums, interface: statements and memory.
simplify, emit, prelude.h: to C++.              kernel, launch, buffers, device, cache, memory, pool: running it.
"""

from warpenvs.compiler.arrays import Matrix, Vector, array, zeros
from warpenvs.compiler.control import any_lane, distinct, iterate, repeat, when
from warpenvs.compiler.elementary import Native, sincos
from warpenvs.compiler.graph import BOOL, FLOAT32, FLOAT64, INT, WORD, DType, TraceError
from warpenvs.compiler.interface import Interface
from warpenvs.compiler.kernel import Kernel
from warpenvs.compiler.launch import Batch, Call
from warpenvs.compiler.scalar import (
    Bool,
    Int,
    Real,
    cast,
    clip,
    constant,
    maximum,
    minimum,
    narrow,
    select,
    sqrt,
    traced,
)
from warpenvs.compiler.storage import Array, List, Place, Scope, Table, Variable, map_record
from warpenvs.compiler.sums import Sums

__all__ = [
    "BOOL",
    "FLOAT32",
    "FLOAT64",
    "INT",
    "WORD",
    "Array",
    "Batch",
    "Bool",
    "Call",
    "DType",
    "Int",
    "Interface",
    "Kernel",
    "List",
    "Matrix",
    "Native",
    "Place",
    "Real",
    "Scope",
    "Sums",
    "Table",
    "TraceError",
    "Variable",
    "Vector",
    "any_lane",
    "array",
    "cast",
    "clip",
    "constant",
    "distinct",
    "iterate",
    "map_record",
    "maximum",
    "minimum",
    "narrow",
    "repeat",
    "select",
    "sincos",
    "sqrt",
    "traced",
    "when",
    "zeros",
]
