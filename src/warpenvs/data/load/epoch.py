"""The epoch, in memory that a dataset shares with its copies in workers, however long they live."""

from typing import Any

import torch

from warpenvs.checks import integer


class Epoch:
    """It counts a loader's passes until it is first set, so that forgetting to set it repeats no augmentation."""

    def __init__(self) -> None:
        self.__setstate__({"_shared": torch.zeros(1, dtype=torch.int64), "given": None, "_passes": 0})

    def __getstate__(self) -> dict[str, Any]:
        return {"_shared": self._shared, "given": self.given, "_passes": self._passes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # For a spawned worker torch passes the same memory. A plain copy gets its own, to share with its own workers.
        self._shared: torch.Tensor = state["_shared"].share_memory_()
        self.given: int | None = state["given"]
        self._passes: int = state["_passes"]

    @property
    def current(self) -> int:
        return int(self._shared)

    def set(self, epoch: int) -> None:
        self._shared[0] = self.given = integer(0)(epoch, "epoch")

    def begin_pass(self) -> None:
        if self.given is None:
            self._shared[0] = self._passes
            self._passes += 1


class Repeat(int):
    """An index that is drawn with replacement. Each of its draws in an epoch has its own `turn`, and augmentation."""

    turn = 0
