"""From a task's class and the keywords that it is given to a task that is ready to run."""

import inspect
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from warpenvs.checks import check_names, checked_count
from warpenvs.physics.importer.reading import read_model_file
from warpenvs.task.built import BuiltTask
from warpenvs.task.contract import Task
from warpenvs.task.conventions import Conventions
from warpenvs.task.inputs import declared_tunables
from warpenvs.task.keywords import chosen, defaults, instance
from warpenvs.task.lint import check_members, set_up
from warpenvs.task.mujoco_system import MujocoSystem

MAX_FRAME_SKIP = 2**31 - 1


def build(task: type[Task], name: str, given: Mapping[str, Any], env_keywords: Iterable[str]) -> BuiltTask:
    check_names(name, "keyword", given, [*defaults(task), *env_keywords], TypeError)
    check_members(task)
    keywords = chosen(task, given)
    if not keywords["xml_file"]:
        raise ValueError(f"{task.__name__} needs an xml_file, as a class attribute or as a keyword")
    path = _located(task, keywords["xml_file"], "xml_file" in given)
    package_dir = _package_dir(task, keywords.get("package_dir"), "package_dir" in given)
    frame_skip = checked_count(keywords["frame_skip"], "frame_skip", 1, MAX_FRAME_SKIP)

    rules = instance(task, keywords)
    rules.model = read_model_file(path, None if task.edit is Task.edit else rules.edit, package_dir)
    rules.dt = rules.model.opt.timestep * frame_skip
    set_up(rules)

    compiled = [(name, value) for name, value in keywords.items() if name not in declared_tunables(task)]
    identity = (task, *compiled) if task.__module__.startswith("warpenvs.") else None
    system = MujocoSystem(rules.model, frame_skip, rules.keyframe)
    return BuiltTask(rules, keywords, system, Conventions(identity=identity))


def _folders(task: type[Task], name: str, is_keyword: bool) -> list[Path]:
    """A keyword is looked for in the working folder first, and a default beside the class that has it."""
    owner = next(base for base in task.__mro__ if name in vars(base))
    source = getattr(inspect.getmodule(owner), "__file__", None)
    beside = [Path(source).parent] if source and owner is not Task else []
    return [Path.cwd(), *beside] if is_keyword else [*beside, Path.cwd()]


def _package_dir(task: type[Task], package_dir: Any, is_keyword: bool) -> Path | None:
    """A task of release 0.1.0 may have a keyword of this name for anything."""
    if not package_dir or not isinstance(package_dir, str):
        return None
    paths = [folder / Path(package_dir).expanduser() for folder in _folders(task, "package_dir", is_keyword)]
    return next(filter(Path.is_dir, paths), paths[0])


def _located(task: type[Task], xml_file: str, is_keyword: bool) -> Path:
    folders = _folders(task, "xml_file", is_keyword)
    for folder in folders:
        if (path := folder / Path(xml_file).expanduser()).is_file():
            return path
    raise FileNotFoundError(f"there is no xml_file {xml_file!r} in {' or '.join(dict.fromkeys(map(str, folders)))}")
