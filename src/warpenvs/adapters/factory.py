"""The batch under a trainer's adapter."""

from typing import Any, cast

import gymnasium
from gymnasium.vector import AutoresetMode

from warpenvs.envs.registry import NAMESPACE, TASKS, entries, entry, task_name
from warpenvs.envs.vector import WarpVectorEnv


def same_step_batch(trainer: str, id: str, num_envs: int, output: str, keywords: dict[str, Any]) -> WarpVectorEnv:
    """`gymnasium.make_vec`, with the reset timing and the output that the trainer needs."""
    needed: dict[str, list[Any]] = {
        "output": [output],
        "autoreset_mode": ["SameStep", AutoresetMode.SAME_STEP],
        "vectorization_mode": ["vector_entry_point", gymnasium.VectorizeMode.VECTOR_ENTRY_POINT, None],
    }
    for name, allowed in needed.items():
        if name in keywords and keywords[name] not in allowed:
            raise ValueError(f"the {trainer} adapter needs {name}={allowed[0]!r}, got {keywords[name]!r}; leave it out")
    keywords = keywords | {name: allowed[0] for name, allowed in needed.items()}
    return cast(WarpVectorEnv, gymnasium.make_vec(entry(_task(id)).id, num_envs, **keywords))


def _task(id: str) -> str:
    if not isinstance(id, str):
        raise TypeError(f"id must be a task's name, such as 'Hopper-v5', got {id!r}")
    name = id.removeprefix(f"{NAMESPACE}:").removeprefix(f"{NAMESPACE}/")
    if name not in entries():
        for known in TASKS:
            if name.partition("-")[0] == known.partition("-")[0]:
                raise ValueError(f"there is no task {id!r}; warpenvs has only the latest version, so use {known!r}")
    return task_name(name)


def missing_library(library: str, extra: str) -> ImportError:
    return ImportError(f'this adapter needs {library}: pip install {library}, or the extra "warpenvs[{extra}]"')
