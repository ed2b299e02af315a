"""Samples before they are padded, and their one way into arrays, whether for a batch or alone."""

import functools
import itertools
from collections import UserList
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from warpenvs.data.load.farthest import Indices
from warpenvs.data.load.objects import Objects


@dataclass(slots=True)
class UnpaddedSample:
    """Its arrays hold the objects in their first order, and may be shared with other samples."""

    scene: str
    frames: range
    dt: float
    objects: Objects
    vertices: NDArray[np.float32]  # (frames, all objects' vertices, 3)
    anchors: Indices
    width: int  # vertices to pad a lone sample to
    order: list[int] | None = None  # slot j holds object `order[j]`
    noise: NDArray[np.float32] | None = None  # what was added to the vertices
    motion: dict[str, NDArray[np.float32]] = field(default_factory=dict)  # (frames, objects, any) each
    listed: dict[str, Any] = field(default_factory=dict)  # what a batch holds as lists


def _spread(values: NDArray[Any], objects: Objects, order: Sequence[int], target: NDArray[Any]) -> None:
    """From (frames, all objects' vertices, 3) to (frames, slots, width, 3). NumPy slices a first axis fastest."""
    frames, _, width, _ = target.shape
    source = values.swapaxes(0, 1)
    flat = target.reshape(frames, -1, 3).swapaxes(0, 1)
    for slot, index in enumerate(order):
        flat[slot * width : slot * width + objects.counts[index]] = source[objects.spans[index]]


def pad(drafts: Sequence[UnpaddedSample], slots: int, width: int) -> dict[str, Any]:
    """The batch, with NumPy's arrays for its tensors. Each vertex is copied once."""
    size = len(drafts)
    first = drafts[0]
    shape = (size, len(first.frames), slots, width, 3)
    positions = np.zeros(shape, np.float32)
    reference = np.zeros((size, slots, width, 3), np.float32)
    noise = None if first.noise is None else np.zeros(shape, np.float32)
    ranks = None if first.objects.ranks is None else np.empty((size, slots, width), np.int64)
    motion = {key: np.zeros((*shape[:3], values.shape[2]), np.float32) for key, values in first.motion.items()}
    counts, anchors, physics, faces, permutations = [], [], [], [], []
    for row, draft in enumerate(drafts):
        objects = draft.objects
        count, most, _ = objects.reference.shape
        order = draft.order or range(count)
        permutation = np.array(draft.order) if draft.order else np.arange(count)
        pick = permutation if draft.order else slice(None)
        _spread(draft.vertices, objects, order, positions[row])
        if noise is not None and draft.noise is not None:
            _spread(draft.noise, objects, order, noise[row])
        reference[row, :count, :most] = objects.reference[pick]
        if ranks is not None and objects.ranks is not None:
            ranks[row, :count, :most] = objects.ranks[pick]
        for key, values in draft.motion.items():
            motion[key][row, :, :count] = values[:, pick]
        counts += [objects.counts[index] for index in order] + [0] * (slots - count)
        anchors.append(draft.anchors[pick])
        physics.append(objects.physics[pick])
        triangles = objects.faces.astype(np.int64)
        faces.append([triangles[objects.face_spans[index]] for index in order])
        permutations.append(permutation)

    vertex_mask = np.arange(width) < np.array(counts).reshape(size, slots, 1)
    object_mask = vertex_mask[..., 0].copy()
    frames = np.fromiter(itertools.chain.from_iterable(draft.frames for draft in drafts), np.int32).reshape(size, -1)

    def by_slot(rows: list[NDArray[Any]], dtype: type) -> NDArray[Any]:
        values: NDArray[Any] = np.zeros((size, slots, rows[0].shape[1]), dtype)
        values[object_mask] = np.concatenate(rows)
        return values

    return {
        "obj_positions": positions,
        "valid_obj_mask": object_mask,
        "valid_vtx_mask": vertex_mask[:, None].repeat(shape[1], axis=1),
        "ref_obj_positions": reference,
        "dt": np.array([draft.dt for draft in drafts], np.float32),
        "frame_ids": frames,
        "time_step_id": frames[:, 0].astype(np.int64),
        "anchor_idx": by_slot(anchors, np.int64),
        "anchor_mask": object_mask[..., None].repeat(first.anchors.shape[1], axis=2),
        **({} if ranks is None else {"vtx_rank": np.where(vertex_mask, ranks, width)}),
        "dataset_name": [draft.scene for draft in drafts],
        "faces_list": faces,
        "permutation": permutations,
        "phys_params": by_slot(physics, np.float32),
        "skip_step_size": np.array([draft.frames.step for draft in drafts], np.float32),
        **({} if noise is None else {"obj_noise": noise}),
        **motion,
        **{key: [draft.listed[key] for draft in drafts] for key in first.listed},
    }


def sample(draft: UnpaddedSample) -> dict[str, Any]:
    batch = pad([draft], len(draft.objects.counts), draft.width)
    del batch["anchor_mask"]
    for key in {"anchor_idx", "vtx_rank"} & set(batch):
        batch[key] = batch[key].astype(np.int32)
    return {key: rows[0] if isinstance(rows, list) else torch.from_numpy(rows[0, ...]) for key, rows in batch.items()}


class Samples(UserList[dict[str, Any]]):
    """A list of samples that makes them when it is first looked at. Our own collation never looks."""

    def __init__(self, samples: Any = None, drafts: list[UnpaddedSample] | None = None) -> None:
        self._drafts = drafts or []
        if not drafts:
            super().__init__(samples)

    @functools.cached_property
    def data(self) -> list[dict[str, Any]]:  # type: ignore[override]
        return list(map(sample, self._drafts))

    @property
    def untouched_drafts(self) -> list[UnpaddedSample]:
        """None of them once the samples exist, as those may have been edited."""
        return [] if "data" in vars(self) else self._drafts

    def __reduce__(self) -> tuple[type, tuple[list[dict[str, Any]]]]:
        return list, (self.data,)

    def __copy__(self) -> list[dict[str, Any]]:  # type: ignore[override]
        return list(self.data)
