"""From samples to a batch, padded to one number of objects and of vertices."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from warpenvs.checks import integer, optional
from warpenvs.data.load.samples import Samples, pad

# The axes of the keys that are padded: n for objects, v for vertices, and a dot for any other.
_AXES = {
    "obj_positions": ".nv.",
    "obj_noise": ".nv.",
    "obj_poses": ".n.",
    "obj_velocities": ".n.",
    "ref_obj_positions": "nv.",
    "valid_obj_mask": "n",
    "valid_vtx_mask": ".nv",
    "anchor_idx": "n.",
    "vtx_rank": "nv",
    "phys_params": "n.",
}


def make_collate_fn(
    max_objects_per_frame: int | None = None, max_vertices_per_object: int | None = None
) -> Callable[[Sequence[Mapping[str, Any]]], dict[str, Any]]:
    """Make a `collate_fn` that pads the samples of `MultiObjectDynamics` with zeros and stacks them.

    Args:
        max_objects_per_frame: The number of objects to pad to, or None for the batch's largest.
        max_vertices_per_object: The number of vertices to pad to, or None for the batch's largest.

    Returns:
        A function from samples to a batch, which raises `ValueError` for a sample that is past a limit.
    """
    limit = optional(integer(1))
    return functools.partial(
        _collate,
        limit(max_objects_per_frame, "max_objects_per_frame"),
        limit(max_vertices_per_object, "max_vertices_per_object"),
    )


def _collate(most_objects: int | None, most_vertices: int | None, samples: Sequence[Any]) -> dict[str, Any]:
    if drafts := samples.untouched_drafts if isinstance(samples, Samples) else []:
        names = [draft.scene for draft in drafts]
        counts = [len(draft.objects.counts) for draft in drafts]
        widths = [draft.width for draft in drafts]
    elif samples:
        names = [sample.get("dataset_name", "a sample") for sample in samples]
        counts, widths = ([sample["obj_positions"].shape[axis] for sample in samples] for axis in (1, 2))
    else:
        raise ValueError("a batch needs at least one sample")
    slots = _padded_size(counts, names, "objects", "max_objects_per_frame", most_objects)
    width = _padded_size(widths, names, "vertices", "max_vertices_per_object", most_vertices)
    batch = pad(drafts, slots, width) if drafts else _stack(samples, counts, widths, slots, width)
    return {key: torch.from_numpy(rows) if isinstance(rows, np.ndarray) else rows for key, rows in batch.items()}


def _padded_size(sizes: list[int], names: list[str], what: str, option: str, limit: int | None) -> int:
    if limit is not None and max(sizes) > limit:
        raise ValueError(f"{names[sizes.index(max(sizes))]} has {max(sizes)} {what}, more than {option}={limit}")
    return limit or max(sizes)


def _stack(samples: Sequence[Any], counts: list[int], widths: list[int], slots: int, width: int) -> dict[str, Any]:
    batch: dict[str, Any] = {}
    for key, first in samples[0].items():
        if not all(key in sample for sample in samples):
            raise KeyError(f"a sample lacks {key!r}, which the batch's first has")
        values = [sample[key] for sample in samples]
        if key not in _AXES:
            batch[key] = torch.stack(values) if isinstance(first, torch.Tensor) else values
            continue
        arrays = [value.numpy(force=True) if isinstance(value, torch.Tensor) else np.asarray(value) for value in values]
        axes = _AXES[key]
        dtype = np.int64 if key in ("anchor_idx", "vtx_rank") else bool if "mask" in key else "f4"

        def shape(count: int, vertices: int, axes: str = axes, like: Any = arrays[0]) -> tuple[int, ...]:
            sizes = like.shape + (0,) * len(axes)
            return tuple(count if x == "n" else vertices if x == "v" else sizes[k] for k, x in enumerate(axes))

        rows = batch[key] = np.full((len(samples), *shape(slots, width)), width * (key == "vtx_rank"), dtype)
        for row, array, count, vertices in zip(rows, arrays, counts, widths, strict=True):
            if array.shape != (wanted := shape(count, vertices)):
                raise ValueError(f"a sample's {key} has shape {array.shape}, and this batch needs {wanted}")
            row[tuple(map(slice, wanted))] = np.where(array < vertices, array, width) if key == "vtx_rank" else array
        if key == "anchor_idx":
            batch["anchor_mask"] = (np.arange(slots) < np.c_[counts])[..., None].repeat(rows.shape[2], axis=2)
    return batch
