"""The `warpenvs` command. Results go to stdout; progress, on a terminal, and errors go to stderr."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from gymnasium.error import DependencyNotInstalled

import warpenvs
from warpenvs.cli import bench, check, evaluate, export, list_tasks, record, rollout, train, view
from warpenvs.cli.output import printable

# A command's module has its summary as docstring, `add_arguments` and `run`. It imports the heavy parts in `run`.
_COMMANDS: dict[str, Any] = {
    "list": list_tasks,
    "rollout": rollout,
    "train": train,
    "eval": evaluate,
    "view": view,
    "export": export,
    "bench": bench,
    "check": check,
    "record": record,
}
# How Warp and torch say that a device is full, as when other programs hold part of it.
_OUT_OF_MEMORY = ("Failed to allocate", "out of memory")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # Without abbreviations, since each new flag would break some.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="warpenvs", description="Gymnasium's tasks on compiled Warp physics.")
    parser.add_argument("--version", action="version", version=warpenvs.__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        module.add_arguments(command)
    return parser


def _complain(message: str) -> None:
    print(f"warpenvs: {printable(' '.join(message.split()))}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # the process is ours, and sweeping torch's objects again and again would take it seconds
        gc.set_threshold(10_000)
        atexit.register(gc.freeze)
    arguments = _parser().parse_args(argv)
    try:
        arguments.run(arguments)
    except (ValueError, OSError, MemoryError, DependencyNotInstalled) as error:
        _complain(str(error))
        return 2
    except RuntimeError as error:
        if not any(words in str(error) for words in _OUT_OF_MEMORY):
            raise
        _complain(f"out of memory; try fewer envs. {error}")
        return 2
    except KeyboardInterrupt as interrupt:
        _complain("; ".join(["interrupted", *interrupt.args]))
        return 130
    return 0
