"""Run configs: frozen dataclasses that check themselves, and the TOML files that they are read from."""

import codecs
import copy
import os
import tomllib
import typing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from warpenvs.checks import between, convert, suggestion
from warpenvs.compiler.runtime.launch import MAX_ENVS, MAX_THREADS
from warpenvs.envs.building import build_task
from warpenvs.envs.kernel.program import MAX_STEPS
from warpenvs.envs.randomization import per_env_draws
from warpenvs.envs.registry import stored_task, task_name
from warpenvs.envs.rendering import CAMERA_KEYWORDS, picture_options
from warpenvs.files import blaming
from warpenvs.rng.seeds import MAX_SEED
from warpenvs.run.rollouts.trajectories import MANIFEST, read_manifest
from warpenvs.task.built import BuiltTask

VERSION = 1
_LIMITS = {"steps", "episodes"}
# Of a saved run's config. A default in place of a lost one would replay other episodes.
_REPLAYED = "num_envs rebuild max_episode_steps keywords randomize variation num_rebuilds steps episodes"

EnvCount = Annotated[int, between(1, MAX_ENVS)]
BuildCount = Annotated[int, between(1, 2**30)]
_Limit = Annotated[int | None, between(1, 2**62)]


@dataclass(frozen=True)
class EnvConfig:
    """A batch of envs. The fields are the keywords of `gymnasium.make_vec`, with the task's own in `keywords`."""

    task: str
    num_envs: EnvCount = 4096
    seed: Annotated[int, between(0, MAX_SEED)] = 0
    rebuild: Annotated[int, between(0, 2**30)] = 0
    device: str = "auto"
    threads: Annotated[int | None, between(1, MAX_THREADS)] = None
    max_episode_steps: Annotated[int | None, between(-1, MAX_STEPS)] = None
    keywords: dict[str, Any] = field(default_factory=dict, hash=False)
    randomize: dict[str, Any] = field(default_factory=dict, hash=False)
    variation: dict[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        hints = typing.get_type_hints(type(self), include_extras=True)
        for each in fields(self):
            given = getattr(self, each.name)
            check = each.metadata.get("check")
            value = check(given, each.name) if check else convert(each.name, given, hints[each.name])
            object.__setattr__(self, each.name, copy.deepcopy(value))
        if self.max_episode_steps == 0:
            raise ValueError("max_episode_steps must be positive, or -1 for no limit, got 0")
        object.__setattr__(self, "task", task_name(self.task))
        camera = {name: value for name, value in self.keywords.items() if name in CAMERA_KEYWORDS}
        task = build_task(self.task, {name: x for name, x in self.keywords.items() if name not in camera}, ())
        picture_options(task, None, "state", camera)
        self._check_against(task)

    def _check_against(self, task: BuiltTask) -> None:
        per_env_draws(task, self.randomize, self.variation)

    @property
    def build_seed(self) -> int:
        """The seed of all that the envs share, such as terrain and `variation`. It is `seed + rebuild`."""
        return self.seed + self.rebuild

    def for_rebuild(self, rebuild: int) -> Self:
        """Make a copy of this config for another build.

        Args:
            rebuild: The copy's `rebuild`. Only that differs, and with it `build_seed`.
        """
        return replace(self, rebuild=rebuild)

    def env_keywords(self) -> dict[str, Any]:
        """Collect the keywords with which `gymnasium.make_vec` makes this config's envs, given the task's id."""
        named = {each.name: copy.deepcopy(getattr(self, each.name)) for each in fields(EnvConfig)}
        return {**named.pop("keywords"), **{name: value for name, value in named.items() if name != "task"}}


@dataclass(frozen=True)
class RolloutConfig(EnvConfig):
    """The settings of a scripted rollout, as a frozen dataclass that checks itself when it is made.

    Args:
        task: The task's name, such as "Ant-v5", or `module:Id` for one of your own.
        num_envs: The number of envs.
        seed: The first env's seed. Env i gets `seed + i`.
        rebuild: The number of the first build.
        device: "cpu", "cuda", "cuda:1" or "auto", as for a vector env.
        threads: The number of CPU threads; by default, the cores that this process may use.
        max_episode_steps: The time limit in steps. None is the task's own, and -1 is no limit.
        keywords: The task's own keywords, and the camera's.
        randomize: The parameters that differ by env, as for a vector env.
        variation: What differs by build, as for a vector env.
        num_rebuilds: The number of builds, which share the steps or episodes evenly.
        steps: The steps of each env. With neither limit, it is all of a recording, or else 1,000.
        episodes: In place of `steps`, the number of episodes over all envs.
        policy: "random", "zero", "controller", `module:function`, or the path of a training run or of recorded actions.
        save: A new folder for the trajectories.
        minari: The id of a new Minari dataset for the trajectories.
        video: The path of an `.mp4`, `.mkv`, `.mov` or `.gif` to write.
        video_envs: The indices of the envs in the video.
    """

    num_rebuilds: BuildCount = 1
    steps: _Limit = None
    episodes: _Limit = None
    policy: str = "random"
    save: str | None = None
    minari: str | None = None
    video: str | None = None
    video_envs: tuple[int, ...] = (0,)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("policy", "save", "minari", "video"):
            if getattr(self, name) == "":  # as from a shell variable that is not set
                raise ValueError(f"{name} must not be empty")
        for name in ("policy", "save", "video"):
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, os.path.expanduser(path))
        if self.steps is not None and self.episodes is not None:
            raise ValueError("give steps or episodes, not both")
        if (self.steps or self.episodes or self.num_rebuilds) < self.num_rebuilds:
            raise ValueError(
                f"{self.steps or self.episodes} steps or episodes are too few for {self.num_rebuilds} rebuilds"
            )
        if self.episodes is not None and self.max_episode_steps == -1:
            raise ValueError("a limit by episodes needs a time limit, or it might never be reached")
        if self.video is None and self.video_envs != (0,):
            raise ValueError("video_envs needs a video")


ConfigT = TypeVar("ConfigT", bound=EnvConfig)


def config_from(values: Mapping[str, Any], kind: type[ConfigT]) -> ConfigT:
    values = dict(values)
    known = [each.name for each in fields(kind)]
    if (version := values.pop("version", VERSION)) != VERSION:
        raise ValueError(f"this config has version {version!r}, and this release reads version {VERSION}")
    for key in values:
        if key not in known:
            raise ValueError(f"there is no key {key!r}.{suggestion(key, known)} The keys are: {', '.join(known)}.")
    if "task" not in values:
        raise ValueError('the key task is missing, as in task = "Ant-v5"')
    return kind(**values)


def merged(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are merged at every depth. An empty one takes the place of what was there."""
    result = dict(values)
    for key, value in changes.items():
        both_tables = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_tables and value else value
    return result


def _overridden(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A limit of one kind takes the place of one of the other."""
    replaced = _LIMITS if _LIMITS & {*overrides} else set()
    return merged({key: value for key, value in values.items() if key not in replaced}, overrides)


@contextmanager
def _blaming(path: str | os.PathLike[str], overrides: Mapping[str, Any]) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        also = f", with {', '.join(overrides)} overridden" if overrides else ""
        raise ValueError(f"{os.fspath(path)}{also}: {error}") from None


def load_config(path: str | os.PathLike[str], **overrides: Any) -> RolloutConfig:
    """Read a rollout's config from a TOML file, or make the one that replays a folder of trajectories.

    Args:
        path: The file or the folder.
        **overrides: Keys to change. A dict is merged into its table, and `steps` or `episodes` replaces either limit.

    Raises:
        ValueError: For an unknown key or a wrong value. The message names the file.
    """
    if not Path(path).is_dir():
        return read_config(path, RolloutConfig, overrides)
    values = _replay_values(Path(path))
    with _blaming(path, overrides):
        return config_from(_overridden(values, overrides), RolloutConfig)


def read_config(path: str | os.PathLike[str], kind: type[ConfigT], overrides: Mapping[str, Any]) -> ConfigT:
    values = _toml_values(Path(path))
    with _blaming(path, overrides):
        return config_from(_overridden(values, overrides), kind)


def _toml_values(path: Path) -> dict[str, Any]:
    data = path.read_bytes()
    with _blaming(path, {}):
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
        return tomllib.loads("\n".join(text.replace("\r\n", "\n").split("\r")))


def _replay_values(folder: Path) -> dict[str, Any]:
    """The saved run's config, less its outputs and its machine."""
    dropped = ("save", "minari", "video", "video_envs", "device", "threads")
    config = read_manifest(folder, _REPLAYED.split())["config"]
    with blaming(folder / MANIFEST):
        task = stored_task(config["task"], folder)
    saved = {key: value for key, value in config.items() if key not in dropped}
    return saved | {"task": task, "policy": str(folder.absolute())}
