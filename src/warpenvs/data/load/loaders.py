"""The three loaders of a dataset."""

import math
import os
from typing import Any

import torch
from torch.utils.data import DataLoader, DistributedSampler, Sampler, TensorDataset

from warpenvs.checks import flag, integer, number, optional, refuse
from warpenvs.data import layout
from warpenvs.data.load.collate import make_collate_fn
from warpenvs.data.load.dataset import MultiObjectDynamics
from warpenvs.data.load.samplers import Sharded, Shuffled, Unpadded

Loader = DataLoader[Any]

_DEFAULT_WIDTH = 1024  # RigidFormer's, when no vertex limit is given


class _TrainingLoader(Loader):
    def __iter__(self) -> Any:
        assert isinstance(self.dataset, MultiObjectDynamics)
        self.dataset._epoch.begin_pass()
        return super().__iter__()


def create_multi_dataloaders(
    data_path: str | os.PathLike[str],
    train_batch_size: int = 32,
    val_batch_size: int = 32,
    eval_batch_size: int = 32,
    sequence_length: int = 10,
    num_workers: int = 4,
    train_ratio: float = 0.9,
    val_ratio: float = 0.1,
    split_file: str | os.PathLike[str] | None = layout.SPLIT_FILE,
    distributed: bool = False,
    rank: int = 0,
    world_size: int = 1,
    fast_index: bool = True,
    if_phys_param: bool = False,
    inference_mode: bool = False,
    *,
    replacement_sampling: bool = False,
    replacement_steps_per_epoch: int | None = None,
    pad_evaluation: bool = True,
    multiprocessing_context: Any = None,
    **options: Any,
) -> tuple[Loader, Loader | None, Loader | None]:
    """Open the three splits of a dataset as torch `DataLoader`s.

    Args:
        data_path: The dataset's folder.
        train_batch_size: The samples in a training batch. A short last batch is dropped, unless there is no full one.
        val_batch_size: The samples in a validation batch.
        eval_batch_size: The samples in a test batch.
        sequence_length: The number of frames in a sample.
        num_workers: The persistent worker processes of each loader, or 0 for none.
        train_ratio: Ignored, since `split_file` decides.
        val_ratio: If it is not positive, there are no validation and test loaders. It has no other effect.
        split_file: The JSON file that lists each split's scenes.
        distributed: Whether to share the samples among processes. Call the training sampler's `set_epoch` to reshuffle.
        rank: With `distributed`, this process's number, from 0.
        world_size: With `distributed`, the number of processes.
        fast_index: Ignored.
        if_phys_param: Whether every object must have its mass, friction and restitution stored.
        inference_mode: Whether to leave the training loader empty. The other two then always exist.
        replacement_sampling: Whether to draw training samples with replacement.
        replacement_steps_per_epoch: With that, the batches in a pass; by default, enough to match the dataset's size.
        pad_evaluation: With `distributed`, whether to repeat evaluation samples so that all ranks have as many.
        multiprocessing_context: How workers start, as for `DataLoader`, such as "spawn".
        **options: Options for all three `MultiObjectDynamics`. Here `max_vertices_per_object` is 1024 by default, and
            None pads less and is faster.

    Returns:
        The training, validation and test loaders.
    """
    count = integer(1)
    batch = count(train_batch_size, "train_batch_size")
    sizes = {"val": count(val_batch_size, "val_batch_size"), "test": count(eval_batch_size, "eval_batch_size")}
    workers = integer(0)(num_workers, "num_workers")
    steps = optional(count)(replacement_steps_per_epoch, "replacement_steps_per_epoch")
    replacing = flag(replacement_sampling, "replacement_sampling")
    padding = flag(pad_evaluation, "pad_evaluation")
    evaluating = flag(inference_mode, "inference_mode") or number()(val_ratio, "val_ratio") > 0
    ranks = 1
    if flag(distributed, "distributed") and integer(0)(rank, "rank") >= (ranks := count(world_size, "world_size")):
        refuse("rank", f"below world_size ({ranks})", rank)
    if "split" in options:
        raise ValueError("split is an option of MultiObjectDynamics; create_multi_dataloaders opens all three")
    collate = make_collate_fn(options.get("max_objects_per_frame"), options.get("max_vertices_per_object"))
    options.setdefault("max_vertices_per_object", _DEFAULT_WIDTH)
    options.update(sequence_length=sequence_length, split_file=split_file, if_phys_param=if_phys_param)
    shared: dict[str, Any] = {"collate_fn": collate, "num_workers": workers, "pin_memory": torch.cuda.is_available()}
    if workers:
        shared.update(persistent_workers=True, prefetch_factor=2, multiprocessing_context=multiprocessing_context)

    def training() -> Loader:
        dataset = MultiObjectDynamics(data_path, split="train", **options)
        if not len(dataset):
            raise ValueError(f"{split_file} lists no training scene; inference_mode=True needs none")
        full = len(dataset) >= ranks * batch
        draws = batch * (steps or math.ceil(len(dataset) / (ranks * batch))) if replacing else None
        sampler = Sharded(dataset, ranks, rank, full, draws) if distributed else Shuffled(dataset, draws)
        return _TrainingLoader(dataset, batch, sampler=sampler, drop_last=full, **shared)

    def evaluation(split: str) -> Loader | None:
        if not evaluating:
            return None
        dataset = MultiObjectDynamics(data_path, split=split, **options)
        sampler: Sampler[int] | None = None
        if distributed:
            sampler = DistributedSampler(dataset, ranks, rank, False) if padding else Unpadded(dataset, ranks, rank)
        return DataLoader(dataset, sizes[split], sampler=sampler, **shared)

    train = DataLoader(TensorDataset(torch.empty(0)), collate_fn=collate) if inference_mode else training()
    return train, evaluation("val"), evaluation("test")
