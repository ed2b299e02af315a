"""The order of training samples. Every sampler here has a `set_epoch` that also sets its dataset's."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import torch
from torch.utils.data import DistributedSampler, RandomSampler

from warpenvs.data.load.dataset import MultiObjectDynamics
from warpenvs.data.load.epoch import Repeat


def _generator(*key: int) -> torch.Generator:
    """Keys that are close give streams that are not."""
    return torch.Generator().manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))


def _marking_repeats(indices: list[int], rank: int = 0, ranks: int = 1) -> Iterator[int]:
    turns: Counter[int] = Counter()
    for index in indices:
        if turn := turns[index] * ranks + rank:
            index = Repeat(index)
            index.turn = turn
        turns[index] += 1
        yield index


class Shuffled(RandomSampler):
    """For one process. With a number of `draws`, they are with replacement. Without a seed, it is torch's own."""

    def __init__(self, dataset: MultiObjectDynamics, draws: int | None) -> None:
        super().__init__(dataset, replacement=draws is not None, num_samples=draws)
        self._epoch = dataset._epoch
        self._seed = dataset._options.seed

    def set_epoch(self, epoch: int) -> None:
        self._epoch.set(epoch)

    def __iter__(self) -> Iterator[int]:
        if self._seed is not None:
            self.generator = _generator(self._epoch.current, self._seed)
        yield from _marking_repeats(list(super().__iter__())) if self.replacement else super().__iter__()


class Sharded(DistributedSampler[int]):
    """For one of several ranks. With a number of `draws`, each makes so many, with replacement.

    The order follows only an epoch that was set: ranks that had counted different passes would overlap.
    """

    def __init__(self, dataset: MultiObjectDynamics, ranks: int, rank: int, drop_last: bool, draws: int | None) -> None:
        self._epoch = dataset._epoch
        self._seed = dataset._options.seed
        self._draws = draws
        self._size = len(dataset)
        seed = 0 if self._seed is None else _generator(self._seed).initial_seed()
        super().__init__(dataset, ranks, rank, seed=seed, drop_last=drop_last)

    def set_epoch(self, epoch: int) -> None:
        self._epoch.set(epoch)

    def __len__(self) -> int:
        return self._draws or super().__len__()

    def __iter__(self) -> Iterator[int]:
        self.epoch = self._epoch.given or 0
        if self._draws is None:
            return super().__iter__()
        if self._seed is None:
            generator = torch.Generator().manual_seed(42 + 997 * self.epoch + 23 * self.rank)
        else:
            generator = _generator(self.epoch, self.rank, self._seed)
        indices = torch.randint(self._size, (self._draws,), generator=generator).tolist()
        return _marking_repeats(indices, self.rank, self.num_replicas)


class Unpadded(DistributedSampler[int]):
    """Every sample once over all the ranks, in order; so some ranks may have one fewer."""

    def __init__(self, dataset: MultiObjectDynamics, ranks: int, rank: int) -> None:
        super().__init__(dataset, ranks, rank, shuffle=False)
        self._indices = range(rank, len(dataset), ranks)

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)
