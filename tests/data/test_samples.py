"""Samples and batches against the numbers that the datasets were written from."""

import copy
import json
import os
import pickle
import shutil

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from warpenvs.data import MultiObjectDynamics, make_collate_fn

SHUFFLE = {"object_permutation": {"enable": True, "prob_apply": 1.0}}
STEPS = {"enable": True, "step_sizes": [1, 3, 5], "sampling_weights": [0.75, 0.0, 0.25]}


def farthest(vertices, count, rule, start=None):
    """One pick at a time, as the format describes it."""
    points = vertices.astype(np.float64)

    def best(distances):
        if rule == "index0":
            return int(distances.argmax())
        tied = np.flatnonzero(distances >= distances.max() - 1e-9 * max(1, distances.max()))
        return min(tied, key=lambda index: (*points[index], index))

    if start is None:
        start = 0 if rule == "index0" else best(((points - points.mean(0)) ** 2).sum(1))
    picks = [start]
    while len(picks) < count:
        distances = ((points[:, None] - points[picks]) ** 2).sum(2).min(1)
        distances[picks] = -np.inf
        picks.append(best(distances))
    return picks


@pytest.mark.parametrize("kind", ["packed", "frames", "true"])
@pytest.mark.parametrize("scaled", [False, True])
def test_windows_hold_the_stored_numbers(roots, truth, load, kind, scaled):
    window = {"sequence_length": 4, "stride": 2, "skip_first_frames": 1, "skip_step_size": 3}
    dataset = load(roots[kind], scaled, augmentation=SHUFFLE, with_poses=True, with_velocities=True, seed=0, **window)
    expected = [
        (name, kept[start : start + 4])
        for name in ("movi_0", "movi_1", "movi_2")
        for kept in [list(range(len(truth[name].poses)))[1::3]]
        for start in range(0, len(kept) - 3, 2)
    ]
    assert [(each["dataset_name"], each["frame_ids"].tolist()) for each in dataset] == expected
    assert any(each["permutation"].tolist() != sorted(each["permutation"]) for each in dataset)
    for sample, (name, frames) in zip(dataset, expected, strict=True):
        scene, order = truth[name], sample["permutation"]
        assert (sample["time_step_id"], sample["skip_step_size"], sample["dt"]) == (frames[0], 3, 1)
        np.testing.assert_allclose(sample["phys_params"], scene.physics[order], rtol=1e-7)
        np.testing.assert_allclose(sample["obj_poses"], scene.poses[frames][:, order], atol=1e-6)
        np.testing.assert_allclose(sample["obj_velocities"], [scene.velocities[order]] * 4, atol=1e-4)
        for slot, index in enumerate(order):
            vertices = scene.vertices(index, scaled or kind == "true")
            count, tolerance = vertices.shape[1], 1e-6 * (scaled and kind != "true")
            padded = np.pad(vertices, [(0, 0), (0, 54 - count), (0, 0)])
            np.testing.assert_allclose(sample["obj_positions"][:, slot], padded[frames], rtol=0, atol=tolerance)
            np.testing.assert_allclose(sample["ref_obj_positions"][slot], padded[0], rtol=0, atol=tolerance)
            np.testing.assert_array_equal(sample["valid_vtx_mask"][:, slot], [np.arange(54) < count] * 4)
            np.testing.assert_array_equal(sample["faces_list"][slot], scene.faces(index), strict=True)
            assert sample["anchor_idx"][slot].tolist() == farthest(
                scene.vertices(index, kind == "true")[0], 4, "index0"
            )


def test_keys_shapes_and_types(roots, load):
    dataset = load(roots["packed"], fps_order=True, max_vertices_per_object=60)
    sample, batch = dataset[-1], make_collate_fn(5, 64)([dataset[0], dataset[-1]])
    tensors = {
        "obj_positions": ("float32", (3, 4, 60, 3), (3, 5, 64, 3)),
        "ref_obj_positions": ("float32", (4, 60, 3), (5, 64, 3)),
        "valid_obj_mask": ("bool", (4,), (5,)),
        "valid_vtx_mask": ("bool", (3, 4, 60), (3, 5, 64)),
        "anchor_idx": ("int32", (4, 4), (5, 4)),
        "vtx_rank": ("int32", (4, 60), (5, 64)),
        "phys_params": ("float32", (4, 3), (5, 3)),
        "frame_ids": ("int32", (3,), (3,)),
        "time_step_id": ("int64", (), ()),
        "dt": ("float32", (), ()),
        "skip_step_size": ("float32", (), ()),
    }
    assert set(sample) == {*tensors, "dataset_name", "is_point_cloud", "faces_list", "permutation"}
    assert set(batch) == {*sample, "anchor_mask"}
    for key, (dtype, alone, together) in tensors.items():
        assert (sample[key].dtype, sample[key].shape) == (getattr(torch, dtype), alone), key
        dtype = "int64" if key in ("anchor_idx", "vtx_rank") else dtype
        assert (batch[key].dtype, batch[key].shape) == (getattr(torch, dtype), (2, *together)), key
    assert batch["is_point_cloud"] == [False, False] and batch["dataset_name"] == ["movi_0", "movi_2"]
    assert batch["anchor_mask"].sum((1, 2)).tolist() == [8, 16] and batch["valid_obj_mask"].sum(1).tolist() == [2, 4]
    assert (sample["vtx_rank"][~sample["valid_vtx_mask"][0]] == 60).all()
    assert (batch["vtx_rank"][~batch["valid_vtx_mask"][:, 0]] == 64).all()
    assert not batch["obj_positions"][~batch["valid_vtx_mask"]].any()


@pytest.mark.parametrize("limits", [(None, None), (6, 70)])
@pytest.mark.parametrize("view", [None, {}])
def test_a_loaders_batch_is_that_of_its_samples(roots, load, assert_same, limits, view):
    augmentation = {**SHUFFLE, "anchor_resampling": {"enable": True}, "random_walk": {"enable": True}}
    options = {"fps_order": True, "with_poses": True, "with_velocities": True, "random_step_size": STEPS, "seed": 1}
    dataset, collate = load(roots["packed"], True, view, augmentation=augmentation, **options), make_collate_fn(*limits)
    (batch,) = DataLoader(dataset, batch_sampler=[[0, 30, 61]], collate_fn=collate)
    assert_same(batch, collate([dataset[0], dataset[30], dataset[61]]))


def test_subclasses_and_other_collation_see_plain_samples(roots, load, assert_same):
    class Tagged(MultiObjectDynamics):
        def __getitem__(self, index):
            return {**super().__getitem__(index), "tag": torch.tensor(index)}

    def edit_then_collate(samples):
        samples[1]["dt"] += 1
        return make_collate_fn()(samples)

    dataset = load(roots["packed"])
    tagged = Tagged(roots["packed"], split_file="dataset_split.json", anchor_k=4)
    assert next(iter(DataLoader(tagged, 2, collate_fn=make_collate_fn())))["tag"].tolist() == [0, 1]
    assert next(iter(DataLoader(dataset, 2, collate_fn=edit_then_collate)))["dt"].tolist() == [1, 2]
    assert next(iter(DataLoader(dataset, 2)))["time_step_id"].tolist() == [0, 1]
    assert_same(next(iter(DataLoader(dataset, 2, collate_fn=copy.copy))), [dataset[0], dataset[1]])
    assert_same(pickle.loads(pickle.dumps(dataset))[3], dataset[3])


@pytest.mark.parametrize("rule", ["index0", "centroid_farthest"])
def test_anchors_orders_and_resampling(roots, truth, load, rule):
    options = {"anchor_fps_start": rule, "anchor_k": 12, "fps_order": True, "seed": 0}
    plain = load(roots["packed"], True, **options)[-1]
    resampled = load(roots["packed"], True, augmentation={"anchor_resampling": {"enable": True, "prob": 1}}, **options)[
        -1
    ]
    assert resampled["vtx_rank"].equal(plain["vtx_rank"]) and resampled["anchor_idx"][:, 0].unique().numel() > 1
    for index in range(4):
        stored = truth["movi_2"].vertices(index, False)[0]
        assert plain["anchor_idx"][index].tolist() == farthest(stored, 12, rule)
        order = plain["vtx_rank"][index, : len(stored)].argsort().tolist()
        assert order == farthest(stored, len(stored), "centroid_farthest")
        anchors, scaled = resampled["anchor_idx"][index].tolist(), plain["ref_obj_positions"][index, : len(stored)]
        assert anchors == farthest(scaled.numpy(), 12, rule, anchors[0])


@pytest.mark.parametrize("rule", ["index0", "centroid_farthest"])
def test_pose_invariant_anchors_are_the_same_for_every_copy_of_a_shape(roots, load, rule):
    def lists(**options):
        samples = load(roots["true"], stride=100, anchor_k=8, anchor_fps_start=rule, **options)
        return {tuple(row) for sample in samples for row in sample["anchor_idx"].tolist()}

    assert len(lists(pose_invariant_anchors=True)) == 2 < len(lists())


def test_anchor_caches_win_and_stale_ones_are_noticed(copy_of, truth, load):
    root = copy_of("packed")
    computed, vertices = load(root)[0]["anchor_idx"].tolist(), truth["movi_0"].vertices(0, False)[0]
    (folder := root / "movi_0/anchors").mkdir()
    np.save(folder / "obj_0_anchors_fps4.npy", anchors := farthest(vertices, 4, "index0", 5))
    np.save(folder / "obj_0_fpsorder_cf.npy", order := farthest(vertices, 24, "index0", 7))
    sample = load(root, fps_order=True, anchor_cache="verify")[0]
    assert sample["anchor_idx"].tolist() == [anchors, computed[1]]
    assert sample["vtx_rank"][0, :24].argsort().tolist() == order
    np.save(folder / "obj_0_anchors_fps4.npy", [0, 1, 2, 3])
    with pytest.warns(UserWarning, match="obj_0_anchors_fps4.npy is stale"):
        assert load(root)[0]["anchor_idx"][0].tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="is stale"):
        load(root, anchor_cache="verify")
    assert load(root, anchor_cache="ignore")[0]["anchor_idx"].tolist() == computed


def test_multi_timescale(roots, truth, load):
    dataset = load(roots["packed"], random_step_size=STEPS, skip_first_frames=2, seed=0, dt_in_seconds=True)
    seen = []
    for epoch in range(60):
        dataset.set_epoch(epoch)
        batch = make_collate_fn()(dataset.__getitems__(range(20)))
        np.testing.assert_allclose(batch["dt"], batch["skip_step_size"] / 240)
        seen += map(tuple, batch["frame_ids"].tolist())
    assert set(seen) == {(start, start + s, start + 2 * s) for s in (1, 5) for start in range(2, 24 - 2 * s)}
    assert np.mean([b - a == 1 for a, b, _ in seen]) == pytest.approx(0.75, abs=0.04)
    for index, sample in enumerate(load(roots["packed"], random_step_size={**STEPS, "random_start_frame": False})):
        starts = len(truth[sample["dataset_name"]].poses) - 2 * int(sample["skip_step_size"])
        assert sample["time_step_id"] == index % starts


def test_without_a_seed_training_draws_afresh_and_evaluation_repeats(roots, load):
    def starts(dataset):
        return [int(sample["time_step_id"]) for sample in dataset]

    train, val = (load(roots["packed"], random_step_size=STEPS, split=split) for split in ("train", "val"))
    np.random.seed(0)
    first, validation = starts(train), starts(val)
    val.set_epoch(3)
    assert starts(train) != first and starts(val) == validation
    np.random.seed(0)
    assert starts(train) == first


@pytest.mark.parametrize("where", ["augmentation", "noise_config"])
def test_noise(roots, load, where):
    def noise(epoch, split="train", **kinds):
        options = {"sequence_length": 5, "split": split}
        dataset, clean = load(roots["packed"], seed=0, **options, **{where: kinds}), load(roots["packed"], **options)
        dataset.set_epoch(epoch)
        noisy, clean = (make_collate_fn()(each.__getitems__(range(30))) for each in (dataset, clean))
        offsets, mask = noisy["obj_positions"] - clean["obj_positions"], clean["valid_vtx_mask"]
        np.testing.assert_allclose(noisy.get("obj_noise", 0 * offsets), offsets, atol=1e-6)
        assert not offsets[~mask].any() and noisy["ref_obj_positions"].equal(clean["ref_obj_positions"])
        return offsets.transpose(0, 1)[:, mask[:, 0]].flatten(1).numpy()

    walk = {"enable": True, "noise_std": 0.1, "start_epoch": 2}
    assert not noise(1, random_walk=walk).any() and not noise(2, "val", random_walk=walk).any()
    speeds = np.diff(noise(2, random_walk=walk), axis=0, prepend=0)
    np.testing.assert_allclose(speeds.std(axis=1), 0.1 * np.sqrt(np.arange(5) / 4), rtol=0.04)
    speeds = np.diff(noise(0, independent={"enable": True, "velocity_noise": 0.1}), axis=0)
    np.testing.assert_allclose(np.cov(speeds), 0.01 * np.eye(4), atol=6e-4)
    offsets = noise(0, independent={"enable": True, "position_noise": 0.1})
    np.testing.assert_allclose(np.cov(offsets), 0.01 * np.eye(5), atol=6e-4)


def test_point_clouds_are_drawn_from_the_surfaces(roots, truth, load):
    clouds = {"enable": True, "train_resolution": [100, 200], "eval_resolution": 70}
    dataset = load(roots["packed"], True, if_point_cloud=clouds, seed=0, stride=4)
    assert {sample["point_cloud_resolution"] for sample in dataset} == {100, 200}
    sample = load(roots["packed"], True, if_point_cloud=clouds, split="test")[5]
    assert sample["is_point_cloud"] is True and sample["obj_positions"].shape == (3, 4, 70, 3)
    for index in range(4):
        points = truth["movi_5"].in_body(index, 0, sample["ref_obj_positions"][index].numpy())
        np.testing.assert_allclose(abs(points).max(axis=1), 0.5, atol=1e-5)
        later = truth["movi_5"].in_body(index, 7, sample["obj_positions"][2, index].numpy())
        np.testing.assert_allclose(later, points, atol=1e-5)


def test_stored_point_clouds(copy_of, roots, load):
    root, clouds = copy_of("frames"), {"enable": True, "eval_resolution": 10}
    for path in list(root.glob("movi_5/frame_*/*_pos.npy")):
        np.save(str(path).replace("_pos", "_pc10_pos"), np.load(path)[:10])
        path.unlink()
    sample, meshes = load(root, True, if_point_cloud=clouds, split="test")[4], load(roots["frames"], True, split="test")
    assert sample["obj_positions"].equal(meshes[4]["obj_positions"][:, :, :10])
    np.save(root / "movi_5/frame_00005/obj_1_pc10_pos.npy", np.zeros((9, 3), np.float32))
    with pytest.raises(ValueError, match=r"frame_00005/obj_1_pc10_pos.npy must have shape \(10, 3\)"):
        load(root, if_point_cloud=clouds, split="test")[4]


def test_vertices_from_poses_need_only_frame_0(copy_of, roots, load):
    root = copy_of("packed")
    np.save(root / "movi_5/frames.npy", np.load(root / "movi_5/frames.npy")[:1])
    carried, stored = (
        load(root, True, split="test", vertices_from_poses=True),
        load(roots["packed"], True, split="test"),
    )
    assert len(carried) == len(stored)
    np.testing.assert_allclose(carried[-1]["obj_positions"], stored[-1]["obj_positions"], atol=2e-6)


@pytest.mark.parametrize("kind", ["packed", "frames"])
def test_editing_a_sample_changes_no_other(roots, load, assert_same, kind):
    dataset = load(roots[kind], fps_order=True)
    sample = dataset[0]
    kept = copy.deepcopy(sample)
    for value in [*sample.values(), *sample["faces_list"]]:
        if isinstance(value, (torch.Tensor, np.ndarray)):
            value[...] = 0
    assert_same(dataset[0], kept)


def test_nothing_is_written_or_left_open(roots, load):
    def listing():
        return {path: path.stat().st_mtime_ns for path in roots["packed"].rglob("*")}, len(os.listdir("/dev/fd"))

    files = listing()[0]
    dataset = load(roots["packed"], True, fps_order=True)
    descriptors = listing()[1]
    assert len(list(dataset)) == 62
    assert listing()[0] == files and listing()[1] <= descriptors


def test_the_cache_spares_files_and_keeps_to_its_budget(copy_of, load, assert_same, monkeypatch):
    root = copy_of("frames")
    MultiObjectDynamics.clear_numpy_cache()
    dataset = load(root)
    first = dataset[1]
    shutil.rmtree(root / "movi_0/frame_00002")
    assert_same(dataset[1], first)
    assert dataset.get_cache_stats()["reference_frames_datasets"] == ["movi_0"]
    monkeypatch.setattr("warpenvs.data.load.cache.CACHE.budget", 30_000)
    assert all(dataset[index]["obj_positions"].any() for index in range(22, 62))
    assert 0 < dataset.get_cache_stats()["numpy_cache_info"]["currsize"] <= 30_000


def test_other_encodings_read_like_clean_files(copy_of, roots, load, assert_same):
    root = copy_of("packed")
    for path in [*root.rglob("*.json"), *root.rglob("*.obj")]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    np.save(root / "movi_5/frames.npy", np.asfortranarray(np.load(root / "movi_5/frames.npy")))
    np.save(root / "movi_5/vis_traj.npy", np.load(root / "movi_5/vis_traj.npy").astype(">f8"))
    np.save(root / "movi_5/meshes/obj_0_faces.npy", np.load(root / "movi_5/meshes/obj_0_faces.npy").astype(np.uint8))
    for view in (None, {}):
        assert_same(*(load(each, True, view, split="test", skip_step_size=2)[2] for each in (root, roots["packed"])))


def test_defaults_for_physics_and_anchors(copy_of, load, monkeypatch):
    root = copy_of("packed")
    (root / "movi_0/physics_params.json").write_text(json.dumps({"obj_1": {"mass": 3}}))
    (root / "movi_2/physics_params.json").unlink()
    monkeypatch.setenv("ANCHOR_K", " 7 ")
    dataset = load(root, anchor_k=None)
    assert dataset[0]["phys_params"].tolist() == [[1, 0.5, 0.5], [3, 0.5, 0.5]]
    assert dataset[-1]["phys_params"].tolist() == [[1, 0.5, 0.5]] * 4 and dataset[0]["anchor_idx"].shape == (2, 7)
