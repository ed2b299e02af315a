"""Gymnasium's tasks on compiled Warp physics. Importing this registers their ids, and loads neither Warp nor torch."""

from warpenvs.envs.registry import register_tasks as _register_tasks

__version__ = "0.1.0"

_register_tasks()
