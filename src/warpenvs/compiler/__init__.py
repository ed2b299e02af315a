"""Traces NumPy-style Python for one env into a Warp kernel for a batch. Internal; it knows no physics."""

from warpenvs.compiler.passes.gradient import vjp
from warpenvs.compiler.runtime.kernel import Kernel
from warpenvs.compiler.runtime.launch import Batch, Call
from warpenvs.compiler.trace.arrays import Matrix, Vector, array, zeros
from warpenvs.compiler.trace.control import any_lane, distinct, iterate, part, repeat, when
from warpenvs.compiler.trace.elementary import Native, sincos
from warpenvs.compiler.trace.graph import BOOL, FLOAT32, FLOAT64, INT, WORD, DType, TraceError, differentiating
from warpenvs.compiler.trace.interface import Interface
from warpenvs.compiler.trace.scalar import (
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
from warpenvs.compiler.trace.slopes import frozen, with_pull_back, with_slope
from warpenvs.compiler.trace.storage import Array, List, Place, Scope, Table, Variable, map_record
from warpenvs.compiler.trace.sums import Sums
from warpenvs.compiler.trace.tape import Tape, TapeLayout, kept, remembered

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
    "Tape",
    "TapeLayout",
    "TraceError",
    "Variable",
    "Vector",
    "any_lane",
    "array",
    "cast",
    "clip",
    "constant",
    "differentiating",
    "distinct",
    "frozen",
    "iterate",
    "kept",
    "map_record",
    "maximum",
    "minimum",
    "narrow",
    "part",
    "remembered",
    "repeat",
    "select",
    "sincos",
    "sqrt",
    "traced",
    "vjp",
    "when",
    "with_pull_back",
    "with_slope",
    "zeros",
]
