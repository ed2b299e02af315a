"""Gymnasium's tasks on compiled Warp physics. Importing this registers their ids, and loads neither Warp nor torch."""

import typing as _typing

from warpenvs.envs.custom import register
from warpenvs.envs.registry import register_tasks as _register_tasks
from warpenvs.task.contract import Task
from warpenvs.task.declarations import Persistent, Tunable
from warpenvs.task.declarations import TaskTable as Table
from warpenvs.task.measuring import measured

__all__ = ["Network", "Persistent", "Rng", "Sim", "Table", "Task", "Tunable", "measured", "register"]
__version__ = "0.1.0"

if _typing.TYPE_CHECKING:
    from warpenvs.task.network import Network
    from warpenvs.task.rng import Rng
    from warpenvs.task.sim import Sim
else:

    def __getattr__(name: str) -> type:
        """These load Warp, so they wait until they are asked for."""
        if name not in ("Network", "Rng", "Sim"):
            raise AttributeError(f"module 'warpenvs' has no attribute {name!r}")
        from warpenvs.task.network import Network
        from warpenvs.task.rng import Rng
        from warpenvs.task.sim import Sim

        return {"Network": Network, "Rng": Rng, "Sim": Sim}[name]


_register_tasks()
