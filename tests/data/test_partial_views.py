"""Partial views against rays that are cast at the cubes in closed form."""

import json

import numpy as np
import pytest

ALL = {"max_points": 400}
FIXED = {**ALL, "train_camera": "scene"}


def clouds(sample, position=-1):
    points, mask = sample["obj_positions"][position].numpy(), sample["valid_vtx_mask"][position].numpy()
    return {index: points[slot][mask[slot]] for slot, index in enumerate(sample["partial_obj_index"])}


def cast(scene, frame, distance, focal, height, width):
    """Each pixel's point and object, from the scene's camera moved to a distance from (0, 0, 1.5)."""
    rows, columns = np.mgrid[:height, :width].reshape(2, -1) + 0.5
    rays = np.c_[columns - width / 2, height / 2 - rows, np.full(len(rows), -focal)] @ scene.camera[:3, :3].T
    eye, depths = [0, 0, 1.5] + distance * scene.camera[:3, 2], []
    for index in range(len(scene.sizes)):
        start = scene.in_body(index, frame, eye[None])
        ends = (np.array([-0.5, 0.5])[:, None, None] - start) / (scene.in_body(index, frame, eye + rays) - start)
        enters, leaves = ends.min(0).max(1), ends.max(0).min(1)
        depths.append(np.where(enters < leaves, enters, np.inf))
    depth = np.min(depths, axis=0)
    points = eye + np.where(np.isfinite(depth), depth, 0)[:, None] * rays
    return points.reshape(height, width, 3), np.where(depth < np.inf, np.argmin(depths, 0), -1).reshape(height, width)


def assert_same_points(found, expected):
    assert len(found) == len(expected)
    assert np.linalg.norm(found[:, None] - expected, axis=2).min(axis=0).max() < 1e-4


@pytest.mark.parametrize("kind", ["packed", "frames", "true"])
@pytest.mark.parametrize("camera", ["scene", "pulled_back"])
def test_the_points_are_those_that_the_camera_sees(roots, truth, load, kind, camera):
    view = {**ALL, "eval_camera": camera, "observe_index": 1}
    sample, scene = load(roots[kind], view=view, split="test", fps_order=True)[6], truth["movi_5"]
    lens = (10, 90, 80, 120) if camera == "scene" else (12, 45 / np.tan(np.radians(29)), 90, 120)
    points, owners = cast(scene, 7, *lens)
    assert sample["partial_obj_index"].tolist() == [0, 1, 2, 3] and sample["partial_obs_index"] == 1
    for index, cloud in clouds(sample, 1).items():
        assert_same_points(cloud, points[owners == index])
        body, count = scene.in_body(index, 7, cloud), len(cloud)
        np.testing.assert_allclose(scene.in_body(index, 8, clouds(sample)[index]), body, atol=1e-5)
        reference = sample["ref_obj_positions"][index, :count].numpy()
        np.testing.assert_allclose(scene.in_body(index, 0, reference), body, atol=1e-5)
        gaps = [np.linalg.norm(cloud[:k] - cloud[k], axis=1).min() for k in range(1, count)]
        assert (np.diff(gaps) < 1e-5).all() and sample["vtx_rank"][index, :count].tolist() == list(range(count))
        np.testing.assert_allclose(sample["partial_full_obs"][index], scene.vertices(index, True)[7], atol=1e-6)
        assert sample["anchor_idx"][index].tolist() == [0, 1, 2, 3] and sample["faces_list"][index].shape == (0, 3)


def test_objects_hide_each_other_and_unseen_ones_are_dropped(copy_of, truth, load):
    root, scene = copy_of("packed"), truth["movi_5"]
    content = json.loads((root / "cameras.json").read_text())
    along_the_row = [[0, 0, 1, 9], [1, 0, 0, 0], [0, 1, 0, 1.5], [0, 0, 0, 1]]
    content["scenes"]["movi_5"]["R"] = along_the_row
    (root / "cameras.json").write_text(json.dumps(content))
    turned = type(scene)(**{**vars(scene), "camera": np.array(along_the_row)})
    points, owners = cast(turned, 2, 9, 90, 80, 120)
    counts = np.bincount(owners[owners >= 0], minlength=4)
    least = int(np.sort(counts)[-2])
    options = {"split": "test", "anchor_k": 1, "with_poses": True}
    sample = load(root, view={"max_points": 999, "eval_camera": "scene", "min_points": least}, **options)[0]
    seen = np.flatnonzero(counts >= least)
    assert sample["partial_obj_index"].tolist() == seen.tolist() and len(seen) == 2
    np.testing.assert_allclose(sample["phys_params"], scene.physics[seen], rtol=1e-7)
    np.testing.assert_allclose(sample["obj_poses"], scene.poses[:3, seen], atol=1e-6)
    for index, cloud in clouds(sample).items():
        assert_same_points(cloud, points[owners == index])
    with pytest.raises(RuntimeError, match="movi_5: a partial view needs two objects, and frame 2 shows 1"):
        load(root, view={**ALL, "eval_camera": "scene", "min_points": least + 1}, **options)[0]


def test_evaluation_repeats_and_is_not_augmented(roots, load, assert_same):
    rough = {"depth_noise_std": 0.1, "boundary_erosion_px": 1, "occluder_prob": 1, "full_object_prob": 1}
    plain, other = (load(roots["true"], view={"max_points": 10, **x}, split="val", seed=len(x)) for x in ({}, rough))
    assert plain[3]["obj_positions"].shape[2] == 10
    assert_same(plain[3], other[3])


def test_training_augmentations(roots, truth, load):
    def seen(**view):
        shuffle = {"object_permutation": {"enable": True, "prob_apply": 1}}
        return clouds(load(roots["packed"], view={**FIXED, **view}, seed=0, augmentation=shuffle)[40])

    scene, plain = truth["movi_2"], seen()
    points, owners = cast(scene, 2, 10, 90, 80, 120)
    inner = np.all([np.roll(owners, shift, axis) == owners for shift in (-1, 1) for axis in (0, 1)], axis=0)
    for index, cloud in seen(boundary_erosion_px=1).items():
        assert_same_points(cloud, points[inner & (owners == index)])
    for index, cloud in seen(random_max_points=[9, 12]).items():
        assert 9 <= len(cloud) <= 12 and np.array_equal(cloud, plain[index][: len(cloud)])
    for index, cloud in seen(full_object_prob=1).items():
        assert_same_points(cloud, scene.vertices(index, True)[2])
    hidden = seen(occluder_prob=1, occluder_radius=[0.1, 0.1])
    assert 0 < sum(map(len, plain.values())) - sum(map(len, hidden.values())) <= 3 * np.pi * 9**2

    noisy, true = (np.concatenate([*x.values()]) - scene.camera[:3, 3] for x in (seen(depth_noise_std=1e-3), plain))
    ranges, true_ranges = np.linalg.norm(noisy, axis=1), np.linalg.norm(true, axis=1)
    cosines = (noisy / ranges[:, None]) @ (true / true_ranges[:, None]).T
    assert cosines.max(axis=1).min() > 1 - 1e-9
    true_ranges = true_ranges[cosines.argmax(axis=1)]
    assert np.std((ranges - true_ranges) / true_ranges**2) == pytest.approx(1e-3, rel=0.15)


def test_training_cameras_and_completion(roots, truth, load):
    eyes, sizes = [], set()

    def add_centre(clouds, eye):
        eyes.append(eye - [0, 0, 1.5])
        sizes.update(map(len, clouds))
        return [cloud.mean(axis=0, keepdims=True) for cloud in clouds]

    def orbit(**view):
        eyes.clear()
        view = {"completion": add_centre, "completion_input_points": 8, **ALL, **view}
        samples = list(load(roots["true"], view=view, seed=0, stride=4))
        (x, y, z), distance = np.transpose(eyes), np.linalg.norm(eyes, axis=1)
        return samples[0], np.degrees(np.arctan2(y, x)), np.degrees(np.arcsin(z / distance)), distance

    sample, *drawn = orbit(random_azimuth_deg=[60, 120], random_elevation_deg=[30, 50])
    for values, (low, high) in zip(drawn, [(60, 120), (30, 50), (10, 14)], strict=True):
        assert low <= values.min() and values.max() <= high and np.ptp(values) > (high - low) / 2
    for index, cloud in clouds(sample).items():
        assert (abs(truth["movi_0"].in_body(index, 2, cloud)).max(axis=1) < 0.499).sum() == 1
    _, azimuth, elevation, distance = orbit(train_camera="pulled_back", train_azimuth_jitter_deg=10)
    assert 5 < abs(azimuth + 90).max() <= 10 and sizes == {8}
    np.testing.assert_allclose([np.sin(np.radians(elevation)), distance / 20], 0.6)
    with pytest.raises(ValueError, match="completion must return finite"):
        load(roots["true"], view={"completion": lambda clouds, eye: clouds[:1]})[0]


def test_training_falls_back_when_its_views_show_too_little(copy_of, truth, load):
    root, blind = copy_of("true"), {**ALL, "random_distance": [1e4, 1e4]}
    points, owners = cast(truth["movi_0"], 2, 12, 45 / np.tan(np.radians(29)), 90, 120)
    assert_same_points(clouds(load(root, view=blind)[0])[1], points[owners == 1])
    (root / "cameras.json").write_text('{"scenes": {}}')
    assert_same_points(clouds(load(root, view=blind)[0])[1], truth["movi_0"].vertices(1, True)[2])
