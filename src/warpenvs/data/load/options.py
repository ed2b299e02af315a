"""The dataset's options and their defaults. The names are RigidFormer's; docs/loading.md gives their meanings."""

# ruff: noqa: RUF009  (`option` and `group` make dataclass fields)

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from warpenvs.checks import (
    choice,
    flag,
    group,
    ignored,
    integer,
    interval,
    number,
    option,
    optional,
    path,
    refuse,
    several,
)
from warpenvs.data import layout

_COUNT = integer(1)
_SHARE = number(0, 1)
_SPREAD = number(0)
_LENGTH = number(0, strict=True)


def _resolutions(value: Any, name: str) -> tuple[int, ...]:
    return several(_COUNT)([value] if isinstance(value, Integral) else value, name)


def _function(value: Any, name: str) -> Any:
    return value if callable(value) else refuse(name, "a callable (load a checkpoint yourself, and wrap it)", value)


@dataclass(frozen=True)
class RandomSteps:
    enable: bool = option(False, flag)
    step_sizes: tuple[int, ...] = option((1, 2, 5, 10), several(_COUNT))
    sampling_weights: tuple[float, ...] | None = option(None, optional(several(_SPREAD)))
    random_start_frame: bool = option(True, flag)
    if_debug: None = option(None, ignored)

    def __post_init__(self) -> None:
        weights = self.sampling_weights
        if self.enable and weights and (len(weights) != len(self.step_sizes) or abs(sum(weights) - 1) > 1e-6):
            refuse("random_step_size.sampling_weights", f"{len(self.step_sizes)} weights that sum to 1", weights)


@dataclass(frozen=True)
class Permutation:
    enable: bool = option(False, flag)
    prob_apply: float = option(0.5, _SHARE)
    if_debug: bool = option(False, flag)


@dataclass(frozen=True)
class Resampling:
    enable: bool = option(False, flag)
    prob: float = option(0.5, _SHARE)


@dataclass(frozen=True)
class RandomWalk:
    enable: bool = option(False, flag)
    noise_std: float = option(1e-4, _SPREAD)
    start_epoch: int = option(0, integer(0))


@dataclass(frozen=True)
class Independent:
    enable: bool = option(False, flag)
    position_noise: float = option(0.0, _SPREAD)
    velocity_noise: float = option(0.0, _SPREAD)
    dist_vec_noise: float = option(0.0, _SPREAD)
    rel_pos_noise: float = option(0.0, _SPREAD)

    def __post_init__(self) -> None:
        if self.enable and (self.dist_vec_noise or self.rel_pos_noise):
            raise ValueError(
                "independent.dist_vec_noise and rel_pos_noise must be 0: they are of a model's features, which a "
                "sample does not hold. position_noise perturbs the vertices that those come from."
            )


@dataclass(frozen=True)
class Augmentation:
    object_permutation: Permutation = group(Permutation)
    anchor_resampling: Resampling = group(Resampling)
    random_walk: RandomWalk = group(RandomWalk)
    independent: Independent = group(Independent)
    rotation_augmentation: None = option(None, ignored)  # RigidFormer's trainer applies it, from the same mapping


@dataclass(frozen=True)
class NoiseConfig(Augmentation):
    """Only its noise is read; it may be the mapping that is also given as `augmentation`."""

    dt: float = option(1.0, _LENGTH)


@dataclass(frozen=True)
class PointClouds:
    enable: bool = option(False, flag)
    train_resolution: tuple[int, ...] = option((512,), _resolutions)
    eval_resolution: tuple[int, ...] = option((512,), _resolutions)


@dataclass(frozen=True)
class PartialView:
    enable: bool = option(False, flag)
    camera_file: str | None = option(None, path)
    asset_dir: str | None = option(None, path)
    eval_camera: str = option("pulled_back", choice(["pulled_back", "scene"]))
    train_camera: str = option("random", choice(["pulled_back", "scene", "random"]))
    train_azimuth_jitter_deg: float = option(0.0, _SPREAD)
    distance: float = option(12.0, _LENGTH)
    target: tuple[float, ...] = option((0.0, 0.0, 1.5), several(number(), 3))
    fov_y_deg: float = option(58.0, number(0, 180, strict=True))
    resolution: tuple[int, int] = option((480, 640), several(_COUNT, 2))
    train_resolutions: tuple[tuple[int, int], ...] = option(((480, 640),), several(several(_COUNT, 2)))
    random_azimuth_deg: tuple[float, float] = option((0.0, 360.0), interval(number()))
    random_elevation_deg: tuple[float, float] = option((20.0, 70.0), interval(number(-90, 90)))
    random_distance: tuple[float, float] = option((10.0, 14.0), interval(_LENGTH))
    observe_index: int = option(3, integer(0))
    max_points: int = option(512, _COUNT)
    min_points: int = option(16, _COUNT)
    depth_noise_std: float = option(0.0, _SPREAD)
    boundary_erosion_px: int = option(0, integer(0))
    occluder_prob: float = option(0.0, _SHARE)
    occluder_radius: tuple[float, float] = option((0.03, 0.12), interval(_SPREAD))
    random_max_points: tuple[int, int] | None = option(None, optional(interval(_COUNT)))
    full_object_prob: float = option(0.0, _SHARE)
    completion: Callable[..., Any] | None = option(None, optional(_function))
    completion_input_points: int = option(256, _COUNT)

    def __post_init__(self) -> None:
        if self.enable and self.camera_file is None:
            raise ValueError(f"partial_view needs a camera_file, such as the dataset's {layout.CAMERA_FILE}")
        if self.min_points > self.max_points:
            refuse("partial_view.min_points", f"at most max_points ({self.max_points})", self.min_points)
        if (kept := self.random_max_points) and not self.min_points <= kept[0] <= kept[1] <= self.max_points:
            refuse("partial_view.random_max_points", f"within [{self.min_points}, {self.max_points}]", kept)


@dataclass(frozen=True)
class Options:
    split: str = option("train", choice(layout.SPLIT_KEYS))
    split_file: str | None = option(None, path)
    sequence_length: int = option(3, _COUNT)
    stride: int = option(1, _COUNT)
    skip_first_frames: int = option(0, integer(0))
    skip_step_size: int = option(1, _COUNT)
    max_vertices_per_object: int | None = option(None, optional(_COUNT))
    max_objects_per_frame: int | None = option(None, optional(_COUNT))
    anchor_k: int = option(32, _COUNT)
    anchor_fps_start: str = option("index0", choice(["index0", "centroid_farthest"]))
    fps_order: bool = option(False, flag)
    if_phys_param: bool = option(False, flag)
    object_scale_file: str | None = option(None, path)
    random_step_size: RandomSteps = group(RandomSteps)
    augmentation: Augmentation = group(Augmentation)
    noise_config: NoiseConfig = group(NoiseConfig)
    if_point_cloud: PointClouds = group(PointClouds)
    partial_view: PartialView = group(PartialView)
    # Beyond RigidFormer's.
    seed: int | None = option(None, optional(integer(0)))
    with_poses: bool = option(False, flag)
    with_velocities: bool = option(False, flag)
    dt_in_seconds: bool = option(False, flag)
    vertices_from_poses: bool = option(False, flag)
    pose_invariant_anchors: bool = option(False, flag)
    anchor_cache: str = option("use", choice(["use", "verify", "ignore"]))

    def __post_init__(self) -> None:
        if self.split_file is None:
            raise ValueError(
                f"split_file is required: the JSON file that lists the scenes, such as {layout.SPLIT_FILE}"
            )
        if (view := self.partial_view).enable:
            if self.object_scale_file is None:
                raise ValueError(f"partial_view needs an object_scale_file, such as the dataset's {layout.SCALE_FILE}")
            if view.min_points < self.anchor_k:
                refuse("partial_view.min_points", f"at least anchor_k ({self.anchor_k})", view.min_points)
            if self.if_point_cloud.enable:
                raise ValueError("partial_view and if_point_cloud each replace the vertices; enable only one")

    @functools.cached_property
    def training(self) -> bool:
        return self.split == "train"

    @functools.cached_property
    def resolutions(self) -> tuple[int | None, ...]:
        """The sizes of the point clouds that samples may have; None stands for the meshes' vertices."""
        clouds = self.if_point_cloud
        return (None,) if not clouds.enable else clouds.train_resolution if self.training else clouds.eval_resolution


def default_anchor_count() -> int:
    text = os.environ.get("ANCHOR_K", "").strip() or "32"
    try:
        return _COUNT(int(text), "ANCHOR_K")
    except ValueError:
        refuse("the environment variable ANCHOR_K", "a positive integer", text)
