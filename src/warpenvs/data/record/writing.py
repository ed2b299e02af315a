"""The files of a recorded dataset. Nothing here holds more than one scene in memory."""

import functools
import hashlib
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.data import layout
from warpenvs.data.poses import to_world
from warpenvs.data.record.recorded_scene import Asset, RecordedScene, Source
from warpenvs.files import blaming, read_json
from warpenvs.geometry.wavefront import obj_text
from warpenvs.scenes.shapes import COLLISION_MESH, VISUAL_MESH

OWN_KEY = "warpenvs"  # in a scene's conversion file

_POINTS_AT_ONCE = 1 << 18
_INTRINSICS = [[280.0, 0.0, -128.0], [0.0, -280.0, -128.0], [0.0, 0.0, -1.0]]  # MOVi's: 35 mm on a 32 mm sensor


def split_of(scene: int) -> str:
    """8 in 10 train. It goes by the number alone, so that a dataset can grow and three scenes fill every split."""
    return {1: "val", 2: "test"}.get(scene % 10, "train")


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


@functools.lru_cache(maxsize=256)
def _header(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return stream.getvalue()


def _save(path: Path | str, values: NDArray[Any]) -> None:
    """Faster than `np.save`, and a full disk raises an error that says so."""
    with open(path, "wb") as file:
        file.write(_header(values.shape, values.dtype) + values.tobytes())


def write_asset(folder: Path, asset: Asset) -> None:
    folder.mkdir()
    (folder / VISUAL_MESH).write_bytes(obj_text([asset.surface]).encode())
    (folder / COLLISION_MESH).write_bytes(obj_text(asset.parts).encode())


def write_scene(folder: Path, recorded: RecordedScene, source: Source, manifest: dict[str, Any]) -> None:
    (folder / layout.MESH_FOLDER).mkdir(parents=True)
    bodies = [each.size * each.asset.surface.vertices for each in recorded.objects]
    (_write_packed if manifest["layout"] == "packed" else _write_frames)(folder, bodies, recorded.poses)
    for name, values in {layout.POSES: recorded.poses[None], **recorded.arrays}.items():
        _save(folder / name, values)
    physics = {}
    for index, each in enumerate(recorded.objects):
        _save(folder / layout.faces_file(index), each.asset.surface.faces.astype(np.int32))
        physics[layout.object_key(index)] = {key: x for key, x in vars(each).items() if key != "asset"}
    write_json(folder / layout.PHYSICS, physics)
    write_json(folder / layout.CONVERSION, _conversion(recorded, bodies, source, manifest))


def _chunks(bodies: list[NDArray[Any]], poses: NDArray[Any]) -> Iterator[NDArray[np.float32]]:
    frames = max(1, _POINTS_AT_ONCE // sum(map(len, bodies)))
    for start in range(0, len(poses), frames):
        yield to_world(bodies, poses[start : start + frames])


def _write_packed(folder: Path, bodies: list[NDArray[Any]], poses: NDArray[Any]) -> None:
    counts = np.array(list(map(len, bodies)), np.int64)
    _save(folder / layout.PACKED_COUNTS, counts)
    with open(folder / layout.PACKED_FRAMES, "wb") as file:
        file.write(_header((len(poses), int(counts.sum()), 3), np.dtype(np.float32)))
        for chunk in _chunks(bodies, poses):
            file.write(chunk.tobytes())


def _write_frames(folder: Path, bodies: list[NDArray[Any]], poses: NDArray[Any]) -> None:
    ends = np.cumsum(list(map(len, bodies)))[:-1]
    for frame, vertices in enumerate(each for chunk in _chunks(bodies, poses) for each in chunk):
        (folder / layout.frame_folder(frame)).mkdir()
        for index, own in enumerate(np.split(vertices, ends)):
            _save(f"{folder}/{layout.vertex_file(frame, index)}", own)


def _conversion(
    recorded: RecordedScene, bodies: list[NDArray[Any]], source: Source, manifest: dict[str, Any]
) -> dict[str, Any]:
    count = len(recorded.objects)
    simulated = source.simulated_objects or count
    return {
        "objects": [
            {"asset_id": x.asset.name, "size": x.size, "mesh_sha256": x.asset.visual_sha256} for x in recorded.objects
        ],
        "num_frames": len(recorded.poses),
        "frame_rate": source.frame_rate,
        "converter_version": 3,
        "source": f"warpenvs/{manifest['task']}",
        "metadata_sha256": hashlib.sha256(json.dumps([manifest, recorded.seed], sort_keys=True).encode()).hexdigest(),
        "vertices": "at true size: size * R(q) @ v_asset + p",
        "exported_objects": count,
        "simulated_objects": simulated,
        "complete": count == simulated,
        layout.TRUE_SIZE: True,
        OWN_KEY: {
            "version": manifest["version"],
            "env_seed": recorded.seed,
            "diverged": recorded.diverged,
            "contact_overflow": recorded.contact_overflow,
            "scales": [1.0] * count,
            "fingerprint": recorded.poses[0, 0, :3].tolist(),
            "radius0": [float(np.linalg.norm(body, axis=1).max()) for body in bodies],
            "camera": {"K": _INTRINSICS, "R": _camera_pose(recorded.eye, recorded.target), "resolution": [256, 256]},
        },
    }


def _camera_pose(eye: NDArray[Any], target: NDArray[Any]) -> list[list[float]]:
    right = np.cross([0, 0, 1], eye - target)
    axes = np.stack([right, np.cross(eye - target, right), eye - target], axis=1)
    return np.vstack([np.column_stack([axes / np.linalg.norm(axes, axis=0), eye]), [0, 0, 0, 1]]).tolist()


def split_was_edited(root: Path, scenes: Sequence[int]) -> bool:
    """Whether the split file is other than ours, for these scenes or for those of an earlier run.

    The split file cannot tell which those were, since its last scene may have been taken out. The files that are
    written before and after it can: wherever a run was killed, one of them has the split file's scenes.
    """
    found = (root / layout.SPLIT_FILE).read_text(encoding="utf-8", errors="replace")
    earlier = (_listed(root / layout.SCALE_FILE, "scales"), _listed(root / layout.CAMERA_FILE, "scenes"))
    return all(found != "".join(catalog(root, each)[layout.SPLIT_FILE]) for each in (scenes, *earlier) if each)


def _listed(path: Path, key: str) -> list[int]:
    """The scenes in a map of a file; none if that is missing or damaged, since it is about to be written anew."""
    try:
        return [scene for scene in map(layout.scene_number, read_json(path)[key]) if scene is not None]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return []


def catalog(root: Path, scenes: Sequence[int]) -> dict[str, Iterator[str]]:
    """The text of each file that describes the whole dataset, in pieces, and in the order in which to write them."""

    def by_scene(key: str) -> Iterator[str]:
        for name in map(layout.scene_folder, scenes):
            conversion = read_json(path := root / name / layout.CONVERSION)
            with blaming(path):  # it may be another rank's to check
                value = conversion[OWN_KEY][key]
            yield f'"{name}": {json.dumps(value)}'

    def members(split: str) -> Iterator[str]:
        return (f'"{layout.scene_folder(scene)}"' for scene in scenes if split_of(scene) == split)

    maps = {key: key for key in ("scales", "fingerprint", "radius0")}
    splits = {key: split for split, key in layout.SPLIT_KEYS.items()}
    return {
        layout.SCALE_FILE: _streamed({"converted": root.resolve().name}, maps, by_scene, "{}"),
        layout.SPLIT_FILE: _streamed({"scene_set": layout.SCENE_SETS[0]}, splits, members, "[]"),
        layout.CAMERA_FILE: _streamed({}, {"scenes": "camera"}, by_scene, "{}"),
    }


def _streamed(
    small: dict[str, str], large: dict[str, str], items: Callable[[str], Iterable[str]], brackets: str
) -> Iterator[str]:
    """A JSON object with the `small` entries, and for each key of `large` a map or list of its value's `items`."""
    yield "{" + "".join(f'\n "{key}": {json.dumps(value)},' for key, value in small.items())
    for place, (key, what) in enumerate(large.items()):
        yield f'{"," * (place > 0)}\n "{key}": {brackets[0]}'
        yield from (f"{',' * (index > 0)}\n  {item}" for index, item in enumerate(items(what)))
        yield f"\n {brackets[1]}"
    yield "\n}\n"
