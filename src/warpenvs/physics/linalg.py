"""Symmetric positive definite systems."""

from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import Matrix, Real, Vector, array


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


def solve(triangle: Matrix, target: Vector) -> tuple[Vector, Factor]:
    """Solve `matrix @ x = target`, given the matrix's lower triangle.

    Eliminating from the last row up fills in nothing for a kinematic tree. Zeros fold while tracing, so these dense
    loops record the sparse algorithm.
    """
    matrix, x = np.array(triangle, dtype=object), list(target)
    rows: list[Vector] = []
    for k in reversed(range(len(x))):
        inverse = 1 / matrix[k, k]
        row = [entry * inverse for entry in matrix[k, :k]]
        for i, ratio in enumerate(row):
            for j in range(i + 1):
                matrix[i, j] -= ratio * matrix[k, j]
            x[i] -= ratio * x[k]
        x[k] *= inverse
        rows.insert(0, array(row))
    for k, ratios in enumerate(rows):
        for i, ratio in enumerate(ratios):
            x[k] -= ratio * x[i]
    return array(x), Factor(rows, array(matrix.diagonal()))
