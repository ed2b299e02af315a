"""What the commands' arguments share."""

import argparse
import contextlib
import dataclasses
import functools
import json
import os
import tomllib
from typing import Any


def add_machine(parser: argparse.ArgumentParser, num_envs: str | None = None) -> None:
    """`num_envs` describes the default of that flag, for a command that has it."""
    if num_envs:
        parser.add_argument("--num-envs", type=count, metavar="N", help=f"default: {num_envs}")
    parser.add_argument("--device", help="auto (the default), cpu, cuda or cuda:N")
    parser.add_argument("--threads", type=count, metavar="N", help="CPU threads; default: all cores")


def add_settings(parser: argparse.ArgumentParser, counts: dict[str, str]) -> None:
    """Flags that override a config: those named, with their help, and one for any key."""
    for flag, meaning in counts.items():
        parser.add_argument(flag, type=count, metavar="N", help=meaning)
    parser.add_argument("--set", type=_setting, action="append", metavar="KEY=VALUE", help="any key, as TOML")


def count(text: str) -> int:
    """An int, which may be written as 1e6. argparse puts this function's name in its errors."""
    try:
        return int(text)
    except ValueError:
        if not float(text).is_integer():
            raise
        return int(float(text))


def _setting(text: str) -> dict[str, Any]:
    key, _, value = text.partition("=")
    # A shell strips the quotes from a string. TOML has no surrogate pairs, which JSON's escapes would bring.
    for line in (text, f"{key}={json.dumps(value, ensure_ascii=False)}"):
        with contextlib.suppress(tomllib.TOMLDecodeError):
            if "=" in text:
                return tomllib.loads(line)
    raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as randomize.mass=[0.8,1.2]")


def overrides(arguments: argparse.Namespace, kind: Any) -> dict[str, Any]:
    from warpenvs.run.config import merged

    flags = {field.name: getattr(arguments, field.name, None) for field in dataclasses.fields(kind)}
    return functools.reduce(merged, arguments.set or (), {name: x for name, x in flags.items() if x is not None})


def config_of(arguments: argparse.Namespace, kind: Any) -> Any:
    """From `source`, a file or a task, and from the flags."""
    from warpenvs.run.config import config_from, read_config

    if arguments.source.endswith(".toml") or os.path.isfile(arguments.source):
        return read_config(arguments.source, kind, overrides(arguments, kind))
    try:
        return config_from({"task": arguments.source, **overrides(arguments, kind)}, kind)
    except TypeError as error:
        raise ValueError(error) from None
