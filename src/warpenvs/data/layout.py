"""The names of a dataset's files, which the recorder and the loader share.

Lengths are in metres, z is up, and quaternions are (w, x, y, z), from body to world.
"""

import re

# In the root, beside the scenes.
SPLIT_FILE = "dataset_split.json"
SCALE_FILE = "object_scales.json"
CAMERA_FILE = "cameras.json"
ASSET_FOLDER = "assets"  # a folder for each shape, as `scenes.shapes` reads it
MANIFEST = "recording.json"  # of `warpenvs record`: the version of its format, and its settings

SPLIT_KEYS = {"train": "train_datasets", "val": "val_datasets", "test": "test_datasets"}
SCENE_SETS = ("benchmark", "complete")  # the first is the default

# In a scene's folder.
PACKED_FRAMES = "frames.npy"  # float32 (frames, all objects' vertices, 3)
PACKED_COUNTS = "frames_counts.npy"  # int64 (objects,)
POSES = "vis_traj.npy"  # float32 (1, frames, objects, 7): position and quaternion
PHYSICS = "physics_params.json"
CONVERSION = "conversion.json"
MESH_FOLDER = "meshes"
ANCHOR_FOLDER = "anchors"
FRAME_PREFIX = "frame_"

TRUE_SIZE = "true_size"  # a key of the conversion file: the scene's own vertices and faces are its objects' meshes


def asset_folder(name: str) -> str:
    return f"{ASSET_FOLDER}/{name}"


def scene_folder(scene: int) -> str:
    return f"movi_{scene}"


def scene_number(name: str) -> int | None:
    """Of a folder that `scene_folder` names."""
    found = re.fullmatch(r"movi_(0|[1-9][0-9]*)", name)
    return int(found[1]) if found else None


def object_key(index: int) -> str:
    """In the physics file."""
    return f"obj_{index}"


def frame_folder(frame: int) -> str:
    return f"{FRAME_PREFIX}{frame:05d}"


def vertex_file(frame: int, index: int, points: int | None = None) -> str:
    """float32 (vertices, 3), in the per-frame layout; or an object's cloud of so many points."""
    return f"{frame_folder(frame)}/obj_{index}{'' if points is None else f'_pc{points}'}_pos.npy"


def faces_file(index: int) -> str:
    """int32 (triangles, 3)."""
    return f"{MESH_FOLDER}/obj_{index}_faces.npy"


def anchors_file(index: int, count: int, rule: str) -> str:
    return f"{ANCHOR_FOLDER}/obj_{index}_anchors_fps{count}{'' if rule == 'index0' else '_cf'}.npy"


def order_file(index: int) -> str:
    return f"{ANCHOR_FOLDER}/obj_{index}_fpsorder_cf.npy"
