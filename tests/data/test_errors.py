"""Bad options and damaged files are refused, by name."""

import json
import re
import shutil

import numpy as np
import pytest
import torch

from warpenvs.data import check_scene_set, create_multi_dataloaders, make_collate_fn


def test_a_missing_dataset_is_named_before_its_split_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"data_path .*nowhere"):
        create_multi_dataloaders(tmp_path / "nowhere")


def steps(**options):
    return {"random_step_size": {"enable": True, **options}}


def walk(deviation):
    return {"random_walk": {"enable": True, "noise_std": deviation}}


OPTIONS = {
    "split_file is required": {"split_file": None},
    "split must be one of train, val, test, got 'valid'": {"split": "valid"},
    "unknown option sequence_lenght; did you mean sequence_length": {"sequence_lenght": 3},
    "unknown option augmentation.object_permutation.prob": {"augmentation": {"object_permutation": {"prob": 1}}},
    "augmentation must be a mapping": {"augmentation": True},
    "anchor_k must be an integer of at least 1": {"anchor_k": 0},
    "stride must be an integer": {"stride": 1.5},
    "fps_order must be a bool": {"fps_order": "false"},
    "anchor_fps_start must be one of": {"anchor_fps_start": "random"},
    "step_sizes must be a list": steps(step_sizes=[]),
    "each of random_step_size.step_sizes must be an integer": steps(step_sizes=[1, 0]),
    "4 weights that sum to 1": steps(sampling_weights=[1.0]),
    "2 weights that sum to 1": steps(step_sizes=[1, 2], sampling_weights=[0.5, 0.49]),
    "each of random_step_size.sampling_weights": steps(step_sizes=[1, 2], sampling_weights=[1.5, -0.5]),
    "movi_1 has 20 frames, too few": steps(step_sizes=[10]),
    "the longest has 24 frames": {"sequence_length": 25},
    "movi_2 has 4 objects, more than max_objects_per_frame=3": {"max_objects_per_frame": 3},
    "movi_0 has 54 vertices, more than max_vertices_per_object=53": {"max_vertices_per_object": 53},
    "movi_0 has 24 vertices, fewer than anchor_k=25": {"anchor_k": 25},
    "has 512 points, more than": {"max_vertices_per_object": 60, "if_point_cloud": {"enable": True}},
    "rel_pos_noise must be 0": {"noise_config": {"independent": {"enable": True, "rel_pos_noise": 0.1}}},
    "noise_config.random_walk differ": {"augmentation": walk(1), "noise_config": walk(2)},
    "needs an object_scale_file": {"view": {}, "object_scale_file": None},
    "needs a camera_file": {"view": {"camera_file": None}},
    "unknown option partial_view.max_point": {"view": {"max_point": 3}},
    "train_camera must be one of": {"view": {"train_camera": "drone"}},
    "eval_camera must be one of": {"view": {"eval_camera": "random"}},
    "min_points must be at least anchor_k": {"view": {"min_points": 3}},
    "random_max_points must be within": {"view": {"random_max_points": [8, 49]}},
    "random_max_points must be [low, high]": {"view": {"random_max_points": [20, 10]}},
    "completion must be a callable": {"view": {"completion": "completion.pth"}},
    "enable only one": {"view": {}, "if_point_cloud": {"enable": True}},
}


@pytest.mark.parametrize("message", OPTIONS)
def test_options(roots, load, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        load(roots["packed"], **OPTIONS[message])


def test_other_arguments(roots, load, monkeypatch):
    for message, options in {
        "rank must be below": {"distributed": True, "rank": 2, "world_size": 2},
        "train_batch_size must be": {"train_batch_size": 0},
        "unknown option batch_size": {"batch_size": 2},
        "opens all three": {"split": "val"},
    }.items():
        with pytest.raises(ValueError, match=message):
            create_multi_dataloaders(roots["packed"], **options)
    with pytest.raises(IndexError, match="62 is out of range"):
        load(roots["packed"])[62]
    monkeypatch.setenv("ANCHOR_K", "four")
    with pytest.raises(ValueError, match="ANCHOR_K must be a positive integer"):
        load(roots["packed"], anchor_k=None)


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def cut(end):
    return lambda path: path.write_bytes(path.read_bytes()[:end])


def text(content):
    return lambda path: path.write_text(content)


def array(values):
    return lambda path: (path.parent.mkdir(exist_ok=True), np.save(path, values))


def changed(function):
    return lambda path: np.save(path, function(np.load(path)))


def spoiled(index):
    def spoil(values):
        values[index] = np.nan
        return values

    return changed(spoil)


def entry(*keys, value=None):
    """Sets it, or with no value deletes it."""

    def edit(path):
        content = holder = json.loads(path.read_text())
        for key in keys[:-1]:
            holder = holder[key]
        holder.pop(keys[-1]) if value is None else holder.__setitem__(keys[-1], value)
        path.write_text(json.dumps(content))

    return edit


STRICT, SCALED, VIEW = {"if_phys_param": True}, {"scaled": True}, {"view": {"train_camera": "scene"}}
SPLIT, SCALES, POSES = "dataset_split.json", "object_scales.json", "movi_0/vis_traj.npy"
FACES, PHYSICS = "movi_0/meshes/obj_1_faces.npy", "movi_0/physics_params.json"
ANCHORS, CONVERSION = "movi_0/anchors/obj_0_anchors_fps4.npy", "movi_0/conversion.json"
AT_OPENING = [
    (SPLIT, remove, {}, FileNotFoundError, ""),
    (SPLIT, cut(20), {}, ValueError, "not valid JSON"),
    (SPLIT, text("[]"), {}, ValueError, "must hold a JSON object"),
    (SPLIT, entry("train_datasets"), {}, KeyError, "no train_datasets"),
    (SPLIT, entry("train_datasets", value="movi_0"), {}, ValueError, "must be a list"),
    (SPLIT, entry("test_datasets", 0, value="./movi_3/"), {}, ValueError, "splits overlap"),
    (SPLIT, entry("scene_set", value="all"), {}, ValueError, "scene_set must be"),
    *[
        (SPLIT, entry("train_datasets", 0, value=name), {}, ValueError, "not the name of a folder inside")
        for name in ("../packed/movi_0", "/movi_0", "a\\..\\..", "", ".", 3)
    ],
    ("movi_0", remove, {}, FileNotFoundError, ""),
    ("movi_0/frames.npy", cut(-4), {}, ValueError, "truncated"),
    ("movi_0/frames.npy", cut(30), {}, ValueError, "truncated"),
    ("movi_0/frames.npy", cut(0), {}, ValueError, "truncated"),
    ("movi_0/frames.npy", changed(lambda x: x[:, 1:]), {}, ValueError, "must have shape"),
    ("movi_0/frames.npy", spoiled((0, 3)), {}, ValueError, "NaN"),
    ("movi_0/frames_counts.npy", array([78, 0]), {}, ValueError, "positive count"),
    ("movi_0/frames_counts.npy", array(np.zeros(0, int)), {}, RuntimeError, "no object"),
    (POSES, remove, {}, FileNotFoundError, ""),
    (POSES, changed(lambda x: x[:, 1:]), {}, ValueError, "24 frames of 2 objects"),
    (POSES, changed(lambda x: x[..., :3]), {}, ValueError, "24 frames of 2 objects"),
    (POSES, spoiled((0, 9)), {}, ValueError, "NaN"),
    (POSES, changed(np.zeros_like), {}, ValueError, "unit length"),
    (POSES, changed(lambda x: x[:, ::-1]), {"with_poses": True}, ValueError, "do not follow"),
    (FACES, remove, {}, FileNotFoundError, ""),
    (FACES, array([[0, 1]]), {}, ValueError, "must have shape"),
    (FACES, array([[0.0, 1, 2]]), {}, ValueError, "must hold integers"),
    (FACES, array([[0, 1, 54]]), {}, ValueError, "out of range"),
    (FACES, array(np.array([{}])), {}, ValueError, "got object"),
    *[(ANCHORS, array(x), {}, ValueError, "4 distinct") for x in ([0, 1, 2], [0, 1, 2, 24], [0, 1, 2, 2])],
    (ANCHORS, array(np.arange(4.0)), {}, ValueError, "must hold integers"),
    ("movi_0/anchors/obj_0_fpsorder_cf.npy", array([0] * 24), {"fps_order": True}, ValueError, "24 distinct"),
    (PHYSICS, remove, STRICT, FileNotFoundError, ""),
    (PHYSICS, entry("obj_1"), STRICT, KeyError, "obj_1"),
    (PHYSICS, entry("obj_1", "friction"), STRICT, KeyError, "friction"),
    (PHYSICS, entry("obj_1", "mass", value="heavy"), {}, ValueError, "finite numbers"),
    (SCALES, entry("converted", value="other"), SCALED, ValueError, "named 'other'"),
    (SCALES, entry("radius0"), SCALED, ValueError, "no map 'radius0'"),
    (SCALES, entry("fingerprint", "movi_1"), SCALED, ValueError, "no scene 'movi_1'"),
    (SCALES, entry("scales", "movi_0", value=[1]), SCALED, ValueError, "2 finite numbers"),
    (SCALES, entry("scales", "movi_0", 0, value=np.inf), SCALED, ValueError, "2 finite numbers"),
    (SCALES, entry("scales", "movi_0", 0, value=0), SCALED, ValueError, "must be positive"),
    (SCALES, entry("radius0", "movi_0", 0, value=0.8663), SCALED, ValueError, "already scaled"),
    (SCALES, entry("fingerprint", "movi_0", 2, value=1.5002), SCALED, ValueError, "for other data"),
    (CONVERSION, entry("frame_rate"), {"dt_in_seconds": True}, ValueError, "frame_rate"),
    (CONVERSION, entry("objects", 0, "asset_id", value="../assets/fine"), VIEW, ValueError, "folder inside"),
    ("assets/fine/visual_geometry.obj", remove, VIEW, FileNotFoundError, "asset_dir"),
    ("cameras.json", entry("scenes", "movi_1"), VIEW, ValueError, "no camera for scene 'movi_1'"),
    ("cameras.json", entry("scenes", "movi_1", "K", value=[1]), VIEW, ValueError, "3 x 3 finite numbers"),
]
VERTICES = "movi_0/frame_00002/obj_1_pos.npy"
ON_ACCESS = [
    ("movi_0/frames.npy", spoiled((2, 3)), {}, ValueError, "NaN or infinite vertex in frame 2"),
    (VERTICES, remove, {}, RuntimeError, "cannot read"),
    (VERTICES, cut(-1), {}, RuntimeError, "truncated"),
    (VERTICES, array(np.zeros((0, 3))), {}, RuntimeError, "must have shape"),
    (VERTICES, changed(lambda x: x[1:]), {}, ValueError, "53 vertices, and frame 0 has 54"),
    (VERTICES, spoiled(0), {}, ValueError, "NaN"),
    ("movi_0/frame_00002/obj_2_pos.npy", array(np.ones((4, 3))), {}, ValueError, "frame 0 does not have"),
    (CONVERSION, entry("objects", 0), VIEW, ValueError, "lists 1 objects"),
    ("assets/fine/visual_geometry.obj", text("v 0 0 0\nv 1 1"), VIEW, ValueError, "line 2"),
    ("assets/fine/visual_geometry.obj", text("v 0 0 0\nf 1 2 3"), VIEW, ValueError, "out of range"),
]


@pytest.mark.parametrize(("file", "damage", "options", "error", "message"), AT_OPENING)
def test_damage_found_at_opening(copy_of, load, file, damage, options, error, message):
    root = copy_of("packed")
    damage(root / file)
    with pytest.raises(error) as raised:
        load(root, **options)
    assert str(root / file) in str(raised.value) and message in str(raised.value)


@pytest.mark.parametrize(("file", "damage", "options", "error", "message"), ON_ACCESS)
def test_damage_found_on_access(copy_of, load, file, damage, options, error, message):
    root = copy_of("frames" if "frame_" in file else "packed")
    damage(root / file)
    dataset = load(root, **options)
    with pytest.raises(error) as raised:
        dataset[0]
    assert str(root / file) in str(raised.value) and message in str(raised.value)


def test_frame_folders(copy_of, load):
    root = copy_of("frames")
    for file, error, message in [
        ("movi_2/frame_00023", ValueError, "movi_2/vis_traj.npy has shape"),
        ("movi_2/frame_00007", ValueError, "movi_2 must number its frames .* no frame_00007"),
        ("movi_1/frame_00000/obj_0_pos.npy", RuntimeError, "movi_1/frame_00000 holds no object"),
        ("movi_0/frame_00000", FileNotFoundError, "movi_0 has neither frames.npy nor frame_00000"),
    ]:
        remove(root / file)
        with pytest.raises(error, match=message):
            load(root)


def test_unused_poses_only_warn_and_a_file_may_shrink_later(copy_of, load):
    root = copy_of("packed")
    changed(lambda x: x[:, ::-1])(root / POSES)
    with pytest.warns(UserWarning, match=f"do not follow .*{POSES}"):
        dataset = load(root)
    cut(-4)(root / "movi_2/frames.npy")
    with pytest.raises(ValueError, match=r"movi_2/frames\.npy was truncated"):
        dataset[-1]


def test_collation(roots, load):
    dataset = load(roots["packed"], fps_order=True)
    first, last = dataset[0], dataset[-1]
    for limits, other, error, message in [
        ((3, None), last, ValueError, "movi_2 has 4 objects, more than max_objects_per_frame=3"),
        ((None, 50), last, ValueError, "54 vertices, more than max_vertices_per_object=50"),
        ((), {**last, "anchor_idx": torch.zeros(4, 5)}, ValueError, "anchor_idx has shape"),
        ((), {**last, "anchor_idx": torch.zeros(4)}, ValueError, "anchor_idx has shape"),
        ((), {key: value for key, value in last.items() if key != "vtx_rank"}, KeyError, "vtx_rank"),
    ]:
        with pytest.raises(error, match=message):
            make_collate_fn(*limits)([first, other])


def test_scene_set(copy_of):
    path = copy_of("true") / SPLIT
    assert check_scene_set({"data": {"split_file": path}}) == "benchmark"
    entry("scene_set", value="complete")(path)
    assert check_scene_set({"data": {"split_file": path, "scene_set": "complete"}}) == "complete"
    for data, message in [({}, f"{SPLIT} is of scene set 'complete'"), ({"scene_set": "all"}, "must be one of")]:
        with pytest.raises(ValueError, match=message):
            check_scene_set({"data": {"split_file": path, **data}})
