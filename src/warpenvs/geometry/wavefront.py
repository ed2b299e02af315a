"""Wavefront OBJ files."""

from collections.abc import Sequence

import numpy as np

from warpenvs.geometry.meshes import Mesh


def read_obj(path: str) -> tuple[Mesh, list[int]]:
    """The mesh, with its faces cut into triangles, and the index of the first triangle of each of its objects."""
    vertices: list[tuple[float, float, float]] = []
    faces: list[tuple[int, int, int]] = []
    starts = {0}
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            kind, *words = line.partition("#")[0].split() or [""]
            try:
                if kind == "v":
                    vertices.append((float(words[0]), float(words[1]), float(words[2])))
                elif kind == "f":
                    indices = [int(word.partition("/")[0]) for word in words]
                    ring = [index + len(vertices) if index < 0 else index - 1 for index in indices]
                    faces.extend((ring[0], ring[k - 1], ring[k]) for k in range(2, max(len(ring), 3)))
                elif kind == "o":
                    starts.add(len(faces))
            except (ValueError, IndexError):
                raise ValueError(f"{path}, line {number}: cannot read {line.strip()!r}") from None
    if not vertices or not np.isfinite(vertices).all():
        raise ValueError(f"{path} must have vertices, all finite")
    if not all(0 <= index < len(vertices) for face in faces for index in face):
        raise ValueError(f"{path} has a face that is out of range of its {len(vertices)} vertices")
    return Mesh(np.array(vertices), np.array(faces, np.int64).reshape(-1, 3)), sorted(starts - {len(faces)})


def obj_text(objects: Sequence[Mesh]) -> str:
    lines = []
    first = 1
    for index, mesh in enumerate(objects):
        lines.append(f"o part_{index}")
        lines += [f"v {x:.9g} {y:.9g} {z:.9g}" for x, y, z in mesh.vertices.tolist()]
        lines += [f"f {a} {b} {c}" for a, b, c in (mesh.faces + first).tolist()]
        first += len(mesh.vertices)
    return "\n".join([*lines, ""])
