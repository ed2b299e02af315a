"""The dataset: from an index to a sample."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from warpenvs.checks import parse
from warpenvs.data.load.cache import CACHE
from warpenvs.data.load.catalog import locate, read_split
from warpenvs.data.load.epoch import Epoch, Repeat
from warpenvs.data.load.farthest import farthest_vertices
from warpenvs.data.load.noise import Noise
from warpenvs.data.load.objects import scene_objects, vertices_at
from warpenvs.data.load.options import Options, default_anchor_count
from warpenvs.data.load.samples import Samples, UnpaddedSample, sample
from warpenvs.data.load.scene import StoredScene, open_scenes
from warpenvs.data.load.vertices import by_object
from warpenvs.data.load.windows import Windows
from warpenvs.data.poses import to_world, velocities


class MultiObjectDynamics(Dataset[dict[str, Any]]):
    """A torch dataset of windows of frames from scenes of rigid objects, as RigidFormer's class of this name is.

    A sample is a dict. Its `obj_positions` are (frames, objects, vertices, 3), in m, and docs/loading.md lists the
    other keys.

    Args:
        data_path: The dataset's folder, which has a folder for each scene.
        sequence_length: The number of frames in a sample.
        stride: How many of the kept frames lie between the starts of two windows.
        split: "train", "val" or "test". Only the first is augmented.
        train_ratio: Ignored, since `split_file` decides.
        val_ratio: Ignored, likewise.
        split_file: The JSON file that lists each split's scenes, which is required. A relative path is tried in the
            working folder, and then in the dataset's.
        fast_index: Ignored.
        skip_first_frames: How many frames to drop at the start of each scene.
        skip_step_size: Of the other frames, one in every so many is kept.
        max_vertices_per_object: The number of vertices to pad each object to. An object with more is an error.
        max_objects_per_frame: The most objects that a scene may have.
        anchor_k: The number of anchor vertices of each object; by default the environment's `ANCHOR_K`, or 32.
        if_phys_param: Whether every object must have its mass, friction and restitution stored.
        **options: The other options of docs/loading.md, such as `seed`, `augmentation` and `with_poses`.
    """

    def __init__(
        self,
        data_path: str | os.PathLike[str],
        sequence_length: int = 3,
        stride: int = 1,
        split: str = "train",
        train_ratio: float = 0.9,
        val_ratio: float = 0.1,
        split_file: str | os.PathLike[str] | None = None,
        fast_index: bool = True,
        skip_first_frames: int = 0,
        skip_step_size: int = 1,
        max_vertices_per_object: int | None = None,
        max_objects_per_frame: int | None = None,
        anchor_k: int | None = None,
        if_phys_param: bool = False,
        **options: Any,
    ) -> None:
        root = os.path.abspath(data_path)
        if not os.path.isdir(root):
            raise FileNotFoundError(f"data_path must be a dataset's folder, and there is none at {root}")
        options.update(
            sequence_length=sequence_length,
            stride=stride,
            split=split,
            split_file=locate(root, split_file),
            object_scale_file=locate(root, options.get("object_scale_file")),
            skip_first_frames=skip_first_frames,
            skip_step_size=skip_step_size,
            max_vertices_per_object=max_vertices_per_object,
            max_objects_per_frame=max_objects_per_frame,
            anchor_k=default_anchor_count() if anchor_k is None else anchor_k,
            if_phys_param=if_phys_param,
        )
        if isinstance(view := options.get("partial_view"), Mapping):
            options["partial_view"] = {**view, "camera_file": locate(root, view.get("camera_file"))}
        self._options = parsed = parse(Options, options)
        self._noise = Noise(parsed)
        self._epoch = Epoch()
        self._scenes = open_scenes(root, read_split(str(parsed.split_file), root, split), parsed)
        self._windows = Windows(self._scenes, parsed)
        self._views = None
        if parsed.partial_view.enable:
            from warpenvs.data.load.partial_views import PartialViews  # it starts Warp, which nothing else here needs

            self._views = PartialViews(root, self._scenes, parsed)

    def __len__(self) -> int:
        return len(self._windows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return sample(self._draft(index, self._epoch.current))

    def __getitems__(self, indices: Sequence[int]) -> Sequence[dict[str, Any]]:
        """What a `DataLoader` calls. It lets the collation write a batch without making each sample first."""
        if type(self).__getitem__ is not MultiObjectDynamics.__getitem__:
            return [self[index] for index in indices]
        epoch = self._epoch.current
        return Samples(drafts=[self._draft(index, epoch) for index in indices])

    def set_epoch(self, epoch: int) -> None:
        """Say which pass comes next, so that seeded augmentation differs between passes.

        Args:
            epoch: The number of the pass. It also reaches workers that are already running.
        """
        self._epoch.set(epoch)

    def get_cache_stats(self) -> dict[str, Any]:
        """Report on this process's cache of anchors, faces and vertices.

        Returns:
            A dict. Its "numpy_cache_info" has "hits", "misses", and "maxsize" and "currsize" in bytes.
            "reference_frames_datasets" names this dataset's cached scenes, and "reference_frames_cached" counts them.
        """
        ready = {key[1] for key in CACHE.keys() if key[0] is scene_objects}  # noqa: SIM118
        names = [scene.name for scene in self._scenes if scene in ready]
        info = {"hits": CACHE.hits, "misses": CACHE.misses, "maxsize": CACHE.budget, "currsize": CACHE.size}
        return {"numpy_cache_info": info, "reference_frames_cached": len(names), "reference_frames_datasets": names}

    @staticmethod
    def clear_numpy_cache() -> None:
        """Empty this process's cache, which all datasets share."""
        CACHE.clear()

    def _draft(self, index: int, epoch: int) -> UnpaddedSample:
        options = self._options
        position = self._windows.position(index)
        rng: Any = _Draws(options, epoch, position, index.turn if isinstance(index, Repeat) else 0)
        scene, frames = self._windows.find(position, rng)
        dt = frames.step / scene.frame_rate if options.dt_in_seconds else 1.0
        draft = self._partial(scene, frames, dt, rng) if self._views else self._whole(scene, frames, dt, rng)
        seen = draft.listed.get("partial_obj_index", slice(None))
        if options.with_poses:
            draft.motion["obj_poses"] = scene.poses.read(frames)[:, seen]
        if options.with_velocities:
            draft.motion["obj_velocities"] = velocities(scene.poses, frames, scene.frame_rate)[:, seen]
        if options.training:
            self._augment(draft, epoch, rng)
        return draft

    def _whole(self, scene: StoredScene, frames: range, dt: float, rng: np.random.Generator) -> UnpaddedSample:
        choices = self._options.resolutions
        points = choices[rng.integers(len(choices)) if len(choices) > 1 else 0]
        objects = CACHE.get(scene_objects, scene, points)
        width = self._options.max_vertices_per_object or objects.reference.shape[1]
        listed = {"is_point_cloud": True, "point_cloud_resolution": points} if points else {"is_point_cloud": False}
        vertices = vertices_at(scene, points, objects, frames)
        return UnpaddedSample(scene.name, frames, dt, objects, vertices, objects.anchors, width, listed=listed)

    def _partial(self, scene: StoredScene, frames: range, dt: float, rng: np.random.Generator) -> UnpaddedSample:
        assert self._views is not None
        at = min(self._options.partial_view.observe_index, len(frames) - 1)
        objects, seen = self._views.observe(scene, frames[at], rng)
        listed: dict[str, Any] = {"is_point_cloud": False, "partial_obj_index": seen}
        if not self._options.training:
            whole = CACHE.get(scene_objects, scene, None)
            observed = vertices_at(scene, None, whole, frames[at : at + 1])[0].copy()
            listed.update(partial_obs_index=at, partial_full_obs=by_object(observed, whole.counts))
        vertices = to_world(objects.bodies or [], scene.poses.read(frames)[:, seen])
        return UnpaddedSample(
            scene.name, frames, dt, objects, vertices, objects.anchors, max(objects.counts), listed=listed
        )

    def _augment(self, draft: UnpaddedSample, epoch: int, rng: np.random.Generator) -> None:
        options = self._options
        counts = draft.objects.counts
        resampling = options.augmentation.anchor_resampling
        permutation = options.augmentation.object_permutation
        if resampling.enable and not self._views and rng.random() < resampling.prob:
            clouds = [cloud[:count] for cloud, count in zip(draft.objects.reference, counts, strict=True)]
            rule = options.anchor_fps_start
            invariant = options.pose_invariant_anchors
            starts = rng.integers(counts)
            draft.anchors = np.array(farthest_vertices(clouds, options.anchor_k, rule, invariant, starts.tolist()))
        if permutation.enable and rng.random() < permutation.prob_apply:
            draft.order = rng.permutation(len(counts)).tolist()
            if self._views:
                draft.listed["partial_obj_index"] = draft.listed["partial_obj_index"][draft.order]
            if permutation.if_debug:
                print(f"{draft.scene}, from frame {draft.frames.start}: the objects' order is {draft.order}")
        if self._noise:
            draft.noise = self._noise.draw(draft.vertices.shape, epoch, rng)
            draft.vertices = draft.vertices + draft.noise


class _Draws:
    """A sample's `Generator`. It is made at the first draw, because that costs as much as reading the sample."""

    def __init__(self, options: Options, epoch: int, position: int, turn: int) -> None:
        self._options = options
        self._key = (position, turn, epoch * options.training)
        self._generator: np.random.Generator | None = None

    def __getattr__(self, method: str) -> Any:
        if self._generator is None:
            seed = self._options.seed
            if seed is None and self._options.training:  # torch seeds NumPy's global generator in each worker
                seed = int(np.random.random() * 2**53)
            key = hashlib.sha256(repr((seed or 0, self._options.split, *self._key)).encode()).digest()
            self._generator = np.random.Generator(np.random.PCG64(np.frombuffer(key, "<u4", 4).astype(np.uint32)))
        return getattr(self._generator, method)
