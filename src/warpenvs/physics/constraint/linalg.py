"""Symmetric positive definite systems."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler import Array, Int, Matrix, Real, Table, Variable, Vector, array, repeat, when
from warpenvs.compiler.trace.scalar import same
from warpenvs.geometry.spatial import lower

# Written out, an elimination is several times faster than as loops, but past this many products it takes minutes to
# compile for CUDA.
_MOST_UNROLLED = 9000


@dataclass(frozen=True)
class Factor:
    """A matrix as `L.T @ diag(pivots) @ L`, with L unit lower triangular."""

    rows: list[Vector]  # of L, left of its diagonal
    pivots: Vector

    def energy(self, x: Vector) -> Real:
        """`x @ matrix @ x`."""
        image = array([x[k] + row @ x[:k] if k else x[k] for k, row in enumerate(self.rows)])
        return (self.pivots * image) @ image

    def inverse_energy(self, force: Vector) -> Real:
        """`force @ inverse(matrix) @ force`."""
        image = array(force)
        for k in reversed(range(1, len(image))):
            image[:k] -= image[k] * self.rows[k]
        return (image * (1 / self.pivots)) @ image


class StoredSystem:
    """A system in memory, for loops to add to and to solve. Row i of the lower triangle starts at `starts[i]`."""

    def __init__(self, triangle: Matrix, target: Vector) -> None:
        self.size = len(target)
        self.entries = Array(list(lower(triangle) + 0.0))
        self.target = Array(list(target + 0.0))
        self._starts = Table([row * (row + 1) // 2 for row in range(self.size)])

    def solve(self) -> Vector:
        """As the function `solve` does it. The entries become the factor."""
        entry = self.entries.at
        x = self.target.at
        for back in repeat(self.size):
            k = self.size - 1 - back
            row = self._starts[k]
            inverse = 1 / entry(row + k).get()
            known = x(k).get()
            entry(row + k).set(inverse)
            for i in repeat(k):
                ratio = -entry(row + i).get() * inverse
                other = self._starts[i]
                with when(ratio != 0):
                    x(i).add(ratio * known)
                    for j in repeat(i + 1):
                        entry(other + j).add(ratio * entry(row + j).get())
        for k in repeat(self.size):
            x(k).set((x(k).get() - self._left_of_diagonal(k, self.target)) * entry(self._starts[k] + k).get())
        return array([x(k).get() for k in range(self.size)])

    def energy(self, x: Vector) -> Real:
        """`x @ matrix @ x`, after `solve`."""
        values = Array(list(x))
        total = Variable(0.0)
        for k in repeat(self.size):
            inverse = self.entries.at(self._starts[k] + k).get()
            total.add((values.at(k).get() + inverse * self._left_of_diagonal(k, values)) ** 2 / inverse)
        return total.get()

    def _left_of_diagonal(self, k: Int, x: Array[Real]) -> Real:
        total = Variable(0.0)
        row = self._starts[k]
        for j in repeat(k):
            total.add(self.entries.at(row + j).get() * x.at(j).get())
        return total.get()


def dot(a: Vector, b: Vector) -> Real:
    """As four sums, which the processor runs side by side."""
    return sum(a[first::4] @ b[first::4] for first in range(min(4, len(a))))


def nonzero(values: Matrix) -> NDArray[np.bool_]:
    """Which entries may be other than zero."""
    return np.reshape([not same(x, 0) for x in values.flat], values.shape).astype(bool)


def worth_unrolling(pattern: NDArray[np.bool_]) -> bool:
    pattern = np.tril(pattern)
    products = 0
    for k in reversed(range(len(pattern))):
        pattern[:k, :k] |= np.outer(pattern[k, :k], pattern[k, :k])
        products += pattern[k, :k].sum() ** 2 // 2
    return bool(products <= _MOST_UNROLLED)


def solve_any(triangle: Matrix, target: Vector) -> tuple[Vector, Factor | StoredSystem]:
    """`solve`, or its form with loops if the system is large."""
    if worth_unrolling(nonzero(triangle)):
        return solve(triangle, target)
    system = StoredSystem(triangle, target)
    return system.solve(), system


def solve_unsymmetric(matrix: Matrix, target: Vector) -> Vector:
    """For a small matrix whose symmetric part is positive definite, and which so needs no pivoting."""
    rows = [array([*row, x]) for row, x in zip(matrix, target, strict=True)]
    for k in range(len(rows)):
        pivot = rows[k] * (1 / rows[k][k])
        rows = [pivot if i == k else row - row[k] * pivot for i, row in enumerate(rows)]
    return array([row[-1] for row in rows])


def solve(triangle: Matrix, target: Vector) -> tuple[Vector, Factor]:
    """Solve `matrix @ x = target`, given the matrix's lower triangle.

    Eliminating from the last row up fills in nothing for a kinematic tree. Zeros fold while tracing, so these dense
    loops record the sparse algorithm.
    """
    matrix = np.array(triangle, dtype=object)
    x = list(target)
    rows: list[Vector] = []
    for k in reversed(range(len(x))):
        inverse = 1 / matrix[k, k]
        row = [entry * inverse for entry in matrix[k, :k]]
        for i, ratio in enumerate(row):
            for j in range(0 if same(ratio, 0) else i + 1):
                matrix[i, j] -= ratio * matrix[k, j]
            x[i] -= ratio * x[k]
        x[k] *= inverse
        rows.insert(0, array(row))
    for k, ratios in enumerate(rows):
        for i, ratio in enumerate(ratios):
            x[k] -= ratio * x[i]
    return array(x), Factor(rows, array(matrix.diagonal()))
