"""List the tasks."""

import argparse

from warpenvs.cli.output import print_json, print_table
from warpenvs.envs.registry import entries


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def run(arguments: argparse.Namespace) -> None:
    tasks = [
        {"id": entry.id, "max_episode_steps": entry.max_episode_steps, "summary": entry.summary}
        for entry in entries().values()
    ]
    if arguments.json:
        print_json(tasks)
    else:
        print_table(["id", "time limit", "task"], [list(map(str, task.values())) for task in tasks], (0, 2))
