"""The factory and its samplers, with real workers and real ranks."""

import json
import multiprocessing
import os

import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, RandomSampler

from warpenvs.data import create_multi_dataloaders, make_collate_fn

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork.*:DeprecationWarning")

AUGMENTED = {
    "random_step_size": {"enable": True, "step_sizes": [1, 2]},
    "augmentation": {kind: {"enable": True} for kind in ("object_permutation", "anchor_resampling", "random_walk")},
    "seed": 5,
}


def loaders(root, **options):
    small = {
        "train_batch_size": 4,
        "val_batch_size": 4,
        "num_workers": 0,
        "anchor_k": 4,
        "max_vertices_per_object": None,
    }
    return create_multi_dataloaders(root, **{**small, **options})


def windows(loader):
    return [
        [name, int(start)] for x in loader for name, start in zip(x["dataset_name"], x["time_step_id"], strict=True)
    ]


def test_defaults(roots):
    train, val, test = create_multi_dataloaders(roots["packed"], anchor_k=4)
    assert (train.num_workers, train.persistent_workers, train.prefetch_factor) == (4, True, 2)
    assert [len(x.dataset) for x in (train, val, test)] == [41, 29, 15] and (len(train), len(val)) == (1, 1)
    assert train.collate_fn([train.dataset[0]])["obj_positions"].shape == (1, 10, 2, 1024, 3)
    assert loaders(roots["packed"], val_ratio=0)[1:] == (None, None)
    train, val, _ = loaders(roots["packed"], val_ratio=0, inference_mode=True, max_objects_per_frame=7)
    assert not list(train) and next(iter(val))["obj_positions"].shape == (4, 10, 7, 54, 3)
    assert windows(val) == [["movi_3", n] for n in range(13)] + [["movi_4", n] for n in range(16)]
    assert len(windows(loaders(roots["packed"], train_batch_size=50)[0])) == 41


def test_without_a_seed_the_orders_are_torchs(roots):
    for draws, options in [(None, {}), (44, {}), (12, {"replacement_steps_per_epoch": 3})]:
        train = loaders(roots["packed"], replacement_sampling=bool(draws), **options)[0]
        torch.manual_seed(0)
        expected = list(RandomSampler(range(41), bool(draws), draws))
        torch.manual_seed(0)
        assert list(train.sampler) == expected
    ranked = {"distributed": True, "rank": 1, "world_size": 2}
    sampler, torchs = loaders(roots["packed"], **ranked)[0].sampler, DistributedSampler(range(41), 2, 1, drop_last=True)
    replacing = loaders(roots["packed"], replacement_sampling=True, **ranked)[0].sampler
    for each in (sampler, torchs, replacing):
        each.set_epoch(3)
    assert list(sampler) == list(torchs)
    generator = torch.Generator().manual_seed(42 + 997 * 3 + 23)
    assert list(replacing) == torch.randint(41, (24,), generator=generator).tolist()


def test_an_index_that_is_drawn_twice_is_augmented_twice(roots):
    options = {"replacement_sampling": True, "replacement_steps_per_epoch": 30, "num_workers": 1}
    train = loaders(roots["packed"], multiprocessing_context="fork", **options, **AUGMENTED)[0]
    assert len({noise.numpy().tobytes() for batch in train for noise in batch["obj_noise"][:, 1, 0, 0]}) == 120


@pytest.mark.parametrize(
    ("method", "workers", "partial"),
    [("fork", 2, False), ("fork", 2, True), pytest.param("spawn", 1, True, marks=pytest.mark.slow)],
)
def test_persistent_workers_give_what_one_process_does(roots, assert_same, method, workers, partial):
    root, options = roots["packed"], {**AUGMENTED, "stride": 4, "val_ratio": 0}
    if partial:
        view = {"enable": True, "camera_file": "cameras.json", "max_points": 16, "depth_noise_std": 1e-4}
        options |= {"object_scale_file": "object_scales.json", "partial_view": view}
    alone, helped = (loaders(root, num_workers=n, multiprocessing_context=method, **options)[0] for n in (0, workers))
    counted = [list(helped), list(helped)]
    assert not counted[0][0]["obj_noise"][0, 1, 0, 0].equal(counted[1][0]["obj_noise"][0, 1, 0, 0])
    helped.dataset.set_epoch(7)
    for epoch, batches in [(0, counted[0]), (1, counted[1]), (7, list(helped))]:
        alone.sampler.set_epoch(epoch)
        assert_same(list(alone), batches)


def test_set_epoch_reaches_the_workers_of_any_loader(roots, load, assert_same):
    dataset = load(roots["frames"], stride=9, **AUGMENTED)
    workers = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "fork"}
    helped, alone = (DataLoader(dataset, 4, collate_fn=make_collate_fn(), **options) for options in (workers, {}))
    for epoch in (0, 4):
        dataset.set_epoch(epoch)
        assert_same(list(helped), list(alone))


def test_two_gloo_ranks_share_the_work(roots, tmp_path):
    def work(rank):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo" if os.uname().sysname == "Linux" else "lo0"
        dist.init_process_group("gloo", init_method=(tmp_path / "store").as_uri(), rank=rank, world_size=2)
        ranked = {"distributed": True, "rank": dist.get_rank(), "world_size": dist.get_world_size()}
        train, val, _ = loaders(roots["packed"], num_workers=1, multiprocessing_context="fork", **ranked)
        seen = {"padded": windows(val), "exact": windows(loaders(roots["packed"], pad_evaluation=False, **ranked)[1])}
        for epoch in "01":
            train.sampler.set_epoch(int(epoch))
            seen[epoch] = windows(train)
        gathered = [None, None]
        dist.all_gather_object(gathered, seen)
        (tmp_path / f"{rank}.json").write_text(json.dumps(gathered))
        dist.destroy_process_group()

    ranks = [multiprocessing.get_context("fork").Process(target=work, args=(rank,)) for rank in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(120)
        process.kill()
    assert [process.exitcode for process in ranks] == [0, 0]
    first, second = json.loads((tmp_path / "0.json").read_text())
    sizes = {key: (len(first[key]), len(second[key]), len({*map(tuple, first[key] + second[key])})) for key in first}
    assert sizes == {"0": (20, 20, 40), "1": (20, 20, 40), "padded": (15, 15, 29), "exact": (15, 14, 29)}
    assert first["0"] != first["1"]
