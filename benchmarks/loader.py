"""The dataset loader on one thread: samples per CPU second against plain `np.load`, and the cost of opening.

    OMP_NUM_THREADS=1 python benchmarks/loader.py [speed] [opening]

Scenes are like MOVi-A's: 3 to 10 objects of 56 to 64 vertices. They are written to a temporary folder.
"""

import json
import os
import shutil
import statistics
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial import ConvexHull
from torch.utils.data import DataLoader, Dataset

from warpenvs.data import MultiObjectDynamics, layout, make_collate_fn

LENGTH, ANCHORS, BATCH, ROUNDS = 8, 4, 32, 7


def write_scene(folder: Path, number: int, frames: int, packed: bool) -> tuple[int, list[float]]:
    """Sliding balls of radius 0.5. Gives their count, and the first one's origin."""
    rng, count = np.random.default_rng(number), 3 + number % 8
    (folder / layout.MESH_FOLDER).mkdir(parents=True)
    poses, objects = np.zeros((frames, count, 7), np.float32), []
    poses[..., :3] = rng.uniform(-3, 3, (count, 3)) + np.arange(frames)[:, None, None] * rng.normal(
        0, 0.005, (count, 3)
    )
    poses[..., 3] = 1
    for index in range(count):
        body = rng.normal(size=(rng.integers(56, 65), 3)).astype(np.float32)
        body /= 2 * np.linalg.norm(body, axis=1, keepdims=True)
        objects.append(poses[:, index, None, :3] + body)
        np.save(folder / layout.faces_file(index), ConvexHull(body).simplices)
        for frame in range(0 if packed else frames):
            (folder / layout.frame_folder(frame)).mkdir(exist_ok=True)
            np.save(folder / layout.vertex_file(frame, index), objects[-1][frame])
    if packed:
        np.save(folder / layout.PACKED_FRAMES, np.concatenate(objects, axis=1))
        np.save(folder / layout.PACKED_COUNTS, [each.shape[1] for each in objects])
    np.save(folder / layout.POSES, poses[None])
    physics = {layout.object_key(index): {"mass": 1, "friction": 0.4, "restitution": 0.3} for index in range(count)}
    (folder / layout.PHYSICS).write_text(json.dumps(physics))
    (folder / layout.CONVERSION).write_text(json.dumps({layout.TRUE_SIZE: True, "frame_rate": 240}))
    return count, poses[0, 0, :3].tolist()


def write_dataset(root: Path, scenes: int, frames: int, packed: bool = True) -> Path:
    """Past the first 16 scenes, files are hard links to theirs."""
    names = list(map(layout.scene_folder, range(scenes)))
    facts = [write_scene(root / name, number, frames, packed) for number, name in enumerate(names[:16])]
    scales: dict[str, Any] = {"converted": root.name, "scales": {}, "radius0": {}, "fingerprint": {}}
    for number, name in enumerate(names):
        if number >= 16:
            shutil.copytree(root / names[number % 16], root / name, copy_function=os.link)
        count, scales["fingerprint"][name] = facts[number % 16]
        scales["scales"][name], scales["radius0"][name] = [1.4] * count, [0.5] * count
    (root / layout.SPLIT_FILE).write_text(json.dumps({"train_datasets": names}))
    (root / layout.SCALE_FILE).write_text(json.dumps(scales))
    (root / layout.CAMERA_FILE).write_text(json.dumps({"scenes": {}}))
    return root


def ours(root: Path, **options: Any) -> MultiObjectDynamics:
    return MultiObjectDynamics(root, LENGTH, split_file=layout.SPLIT_FILE, anchor_k=ANCHORS, **options)


class Plain(Dataset[dict[str, Any]]):
    """Loads the scene's vertices for each sample and pads them. All else that a sample holds is kept in memory."""

    def __init__(self, root: Path) -> None:
        samples = list(ours(root))
        self.windows = [(root / each["dataset_name"], int(each["time_step_id"])) for each in samples]
        self.rest = [{**each, "obj_positions": None} for each in samples]

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        folder, start = self.windows[index]
        frames, counts = np.load(folder / layout.PACKED_FRAMES), np.load(folder / layout.PACKED_COUNTS)
        positions, first = np.zeros((LENGTH, len(counts), counts.max(), 3), np.float32), 0
        for slot, count in enumerate(counts):
            positions[:, slot, :count] = frames[start : start + LENGTH, first : first + count]
            first += count
        return {**self.rest[index], "obj_positions": torch.from_numpy(positions)}


def rate(dataset: Any, samples: int) -> float:
    order = np.random.default_rng(0).permutation(len(dataset))[:samples].tolist()
    loader, start = DataLoader(dataset, BATCH, sampler=order, collate_fn=make_collate_fn()), time.process_time()
    return sum(len(batch["dt"]) for batch in loader) / (time.process_time() - start)


def speed(folder: Path) -> None:
    packed, frames = write_dataset(folder / "packed", 10, 120), write_dataset(folder / "frames", 10, 120, False)
    scaled = {"object_scale_file": packed / layout.SCALE_FILE, "seed": 0}
    augmented = {
        "random_step_size": {"enable": True, "step_sizes": [1, 5, 10]},
        "augmentation": {"object_permutation": {"enable": True}},
        "fps_order": True,
    }
    view = {"enable": True, "camera_file": packed / layout.CAMERA_FILE}
    contenders = {
        "np.load for each sample": (Plain(packed), 1120),
        "packed": (ours(packed), 1120),
        "per-frame, once cached": (ours(frames), 1120),
        "packed, with scale, steps, order and permutation": (ours(packed, **scaled, **augmented), 1120),
        "partial views at 480x640": (ours(packed, **scaled, partial_view=view), BATCH),
    }
    # The first round fills the caches. Taking turns spreads the machine's other work over all of them.
    rounds = [[rate(*each) for each in contenders.values()] for _ in range(1 + ROUNDS)][1:]
    for column, name in enumerate(contenders):
        median = statistics.median(each[column] for each in rounds)
        ratio = statistics.median(each[column] / each[0] for each in rounds)
        print(f"{name:50}{median:8,.0f} samples per CPU second{ratio:7.2f} times np.load")


def opening(folder: Path) -> None:
    roots = {scenes: write_dataset(folder / f"short_{scenes}", scenes, 12) for scenes in (1_200, 12_000)}
    seconds: dict[int, list[float]] = {scenes: [] for scenes in roots}
    for scenes in [*roots] * 2:
        start = time.process_time()
        ours(roots[scenes])
        seconds[scenes].append(time.process_time() - start)
    for scenes, root in roots.items():
        tracemalloc.start()
        ours(root)
        peak, least = tracemalloc.get_traced_memory()[1], min(seconds[scenes])
        tracemalloc.stop()
        each = f"{least / scenes * 1e3:.2f} ms and {peak / scenes / 1e3:.2f} kB a scene"
        print(f"opening {scenes:6,} scenes: {least:.2f} CPU seconds, {peak / 1e6:.1f} MB at the peak; {each}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = {"speed": speed, "opening": opening}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"unknown part {min(unknown)}; choose from {', '.join(parts)}")
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[part](Path(temporary))
