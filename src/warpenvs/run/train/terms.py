"""The terms of a task's reward, from the infos of a rollout, with nothing read back from the device."""

from typing import Any

import torch
from torch import Tensor

from warpenvs.envs.vector import WarpVectorEnv
from warpenvs.tasks.stock import StockTask

_NO_TERMS = ("x_velocity", "y_velocity")  # though Gymnasium's tasks report them as they do their terms


def term_names(envs: WarpVectorEnv) -> list[str]:
    """They are the numbers in `info` that only a step reports."""
    others = _NO_TERMS if isinstance(envs._task.rules, StockTask) else ()
    keys = envs._engine.program.info_keys
    return [key.name for key in keys if not key.at_reset and isinstance(key.rows, int) and key.name not in others]


def term_sums(infos: list[dict[str, Any]], names: list[str]) -> Tensor:
    """Over steps and envs, under same-step autoreset: an episode's last terms are in `final_info`."""
    if not names:
        return infos[0]["diverged"].new_zeros(0, dtype=torch.float64)
    reports = [*infos, *(info["final_info"] for info in infos)]
    values = torch.stack([report[name] for name in names for report in reports]).view(len(names), len(reports), -1)
    reported = torch.stack([report[f"_{names[0]}"] for report in reports])
    # Each is finite, since a step whose reward is not has diverged, and reports zeros.
    return values.mul_(reported.float()).sum(2).double().sum(1)
