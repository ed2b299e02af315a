"""Meshes and height fields, as tables that a kernel reads at run time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler import FLOAT32, INT, Int, Vector, array, cast
from warpenvs.compiler.trace.graph import current


@dataclass(frozen=True)
class Hull:
    """Where a convex mesh's map of directions lies in the table `hull_cells`."""

    first_cell: Int = 0
    resolution: Int = 1  # cells along each side of a cube's face


@dataclass(frozen=True)
class HeightField:
    """A height field. Its heights, from 0 to 1, lie row by row in the table `heights`."""

    first: int
    rows: int  # along y
    columns: int  # along x
    size: NDArray[np.float64]  # m: half sizes along x and y, the height of a 1, and the depth of the base


@dataclass(frozen=True)
class Assets:
    hulls: dict[int, Hull] = field(default_factory=dict)  # by mesh
    fields: tuple[HeightField, ...] = ()
    visible: dict[int, Int] = field(default_factory=dict)  # the geoms that rays meet; a mesh with its tree of triangles
    tables: dict[str, NDArray[Any]] = field(default_factory=dict)  # each (rows, width), of float32 or int32

    def table(self, name: str) -> Callable[[Int], Vector]:
        """Launches of the kernel being traced must then give it, under that name."""
        values = self.tables[name]
        trace = current()
        if values.dtype == np.int32:
            return trace.interface.lookup(name, INT, values.shape[1])
        rows = trace.interface.lookup(name, FLOAT32, values.shape[1])
        return lambda row: array([cast(x, trace.real) for x in rows(row)])
