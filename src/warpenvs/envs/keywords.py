"""Checking what users pass by name: an env's keywords, and the options of `reset`."""

import copy
import difflib
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from warpenvs.checks import suggestion
from warpenvs.task.built import BuiltTask
from warpenvs.task.state import MAX_STATE


def given_keywords(arguments: dict[str, Any]) -> dict[str, Any]:
    """From a constructor's `locals()` on its first line, a copy of the keywords that would call it again."""
    named = {name: value for name, value in arguments.items() if name not in ("self", "keywords", "__class__")}
    return copy.deepcopy({**named, **arguments["keywords"], "device": str(named["device"])})


def reset_options(task: BuiltTask, options: Any, env_options: Iterable[str] = ()) -> dict[str, float]:
    """The task's options for one reset. `env_options` are those that the caller handles itself."""
    if options is not None and not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict or None, got {type(options).__name__}")
    chosen = dict(task.conventions.reset_options)
    known = [*task.conventions.reset_options, *env_options]
    for name, value in (options or {}).items():
        if name in chosen:
            chosen[name] = _option_value(name, value)
        elif name not in known:
            # Gymnasium ignores options that a task does not know, but a misspelt mask would reset every env.
            if "mask" in str(name) or difflib.get_close_matches(str(name), known, cutoff=0.8):
                raise ValueError(f"there is no reset option {name!r}.{suggestion(str(name), known)}")
            warnings.warn(f"{task.name} ignores the reset option {name!r}", stacklevel=3)
    task.conventions.check_reset_options(**chosen)
    return chosen


def _option_value(name: str, value: Any) -> float:
    try:
        if abs(number := float(value)) <= MAX_STATE:
            return number
    except (TypeError, ValueError):
        pass
    raise ValueError(f"the reset option {name!r} must be a number of at most {MAX_STATE:g} in size, got {value!r}")
