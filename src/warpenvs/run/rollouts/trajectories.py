"""Saved trajectories: a folder of `.npy` files that are written as a rollout goes, and read back as episodes."""

import json
import os
import tokenize
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.checks import checked_count
from warpenvs.envs.registry import is_stored_task
from warpenvs.files import Draft, blaming, read_json, require_keys, writing
from warpenvs.rng.seeds import MAX_SEED

FORMAT = "warpenvs trajectories"
VERSION = 1
MANIFEST = "trajectories.json"
_BY_STEP = ("actions", "rewards", "terminated", "truncated", "counted")


@dataclass(frozen=True)
class Episode:
    """T steps of one env: episode number `index` of the env with this `seed`, in this `rebuild` and `build_seed`."""

    seed: int
    rebuild: int
    build_seed: int
    index: int
    observations: NDArray[Any]  # T + 1
    actions: NDArray[Any]
    rewards: NDArray[np.float64]
    terminated: bool
    truncated: bool  # neither is true if the rollout stopped first


def _build_folder(root: Path, rebuild: int) -> Path:
    return root / f"rebuild-{rebuild:d}"


class _GrowingArray:
    """An `.npy` file whose first axis grows. NumPy pads its header so that the length can be written again."""

    def __init__(self, path: Path, like: NDArray[Any]) -> None:
        self._file: IO[bytes] = path.open("wb")
        self._dtype = like.dtype
        self._shape = like.shape[1:]
        self._length = 0
        self._write_header()

    def _write_header(self) -> None:
        header = {"descr": np.lib.format.dtype_to_descr(self._dtype), "fortran_order": False}
        np.lib.format.write_array_header_1_0(self._file, {**header, "shape": (self._length, *self._shape)})

    def extend(self, rows: NDArray[Any]) -> None:
        self._file.write(np.ascontiguousarray(rows, self._dtype).tobytes())
        self._length += len(rows)

    def close(self) -> None:
        with self._file:
            self._file.seek(0)
            self._write_header()


class TrajectoryWriter:
    """Memory stays flat. The folder gets its name only when it is whole, and never replaces another."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() or folder.is_symlink():
            raise ValueError(f"{folder} exists already; choose a new folder for the trajectories")
        self._folder = folder
        self._draft = Draft(folder)
        self._arrays: dict[str, _GrowingArray] = {}
        self._rebuilds: list[int] = []

    def start_build(self, rebuild: int, observations: NDArray[Any]) -> None:
        self._rebuilds.append(rebuild)
        with writing(self._folder):
            self._close_arrays()
            _build_folder(self._draft.path, rebuild).mkdir(parents=True)
        self._extend(observations=observations[None], final_observations=observations[:0])

    def add_step(self, observations: NDArray[Any], final: list[NDArray[Any]], **by_step: NDArray[Any]) -> None:
        """`final` has the last observation of each env that ended, in order. `by_step` has each of `_BY_STEP`."""
        self._extend(observations=observations[None], **{name: by_step[name][None] for name in _BY_STEP})
        if final:
            self._extend(final_observations=np.stack(final))

    def _extend(self, **arrays: NDArray[Any]) -> None:
        with writing(self._folder):
            for name, rows in arrays.items():
                if name not in self._arrays:
                    path = _build_folder(self._draft.path, self._rebuilds[-1]) / f"{name}.npy"
                    self._arrays[name] = _GrowingArray(path, rows)
                self._arrays[name].extend(rows)

    def _close_arrays(self) -> None:
        while self._arrays:
            self._arrays.popitem()[1].close()

    def finish(self, config: dict[str, Any]) -> None:
        manifest = {"format": FORMAT, "version": VERSION, "rebuilds": self._rebuilds, "config": config}
        with writing(self._folder):
            self._close_arrays()
            (self._draft.path / MANIFEST).write_text(json.dumps(manifest, indent=2, default=_plain), encoding="utf-8")
            try:
                self._draft.publish()
            except OSError:
                if not (os.path.lexists(self._folder) and self._draft.path.exists()):
                    raise
                self._draft.target = spare = self._folder.with_name(f"{self._folder.name}-{os.getpid()}")
                self._draft.publish()
                raise OSError(f"{self._folder} was taken meanwhile; the trajectories are in {spare}") from None

    def discard(self) -> None:
        """Remove whatever is unfinished."""
        for array in self._arrays.values():
            with suppress(OSError):  # on a full disk, closing fails as writing did
                array.close()
        self._arrays.clear()
        self._draft.discard()


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else os.fspath(value)


def is_saved_run(path: str) -> bool:
    return os.path.isfile(os.path.join(path, MANIFEST))


def read_manifest(folder: Path, keys: Iterable[str] = ()) -> dict[str, Any]:
    """Its config has a task, a seed, and these other keys."""
    try:
        manifest = read_json(folder / MANIFEST)
        require_keys(manifest, ("format", "version"), MANIFEST)
    except (OSError, ValueError) as error:
        raise ValueError(f"{folder} is not a folder of saved trajectories ({error})") from None
    kind, version = manifest["format"], manifest["version"]
    if (kind, version) != (FORMAT, VERSION):
        raise ValueError(f"{folder} holds {kind} of version {version}; this release reads {FORMAT} of {VERSION}")
    with blaming(folder / MANIFEST):
        config = manifest["config"]
        require_keys(config, ("task", "seed", *keys), "its config")
        if not isinstance(config["task"], str):
            raise ValueError(f"its task must be a string, got {config['task']!r}")
        checked_count(config["seed"], "its seed", 0, MAX_SEED)
        _check_rebuilds(manifest["rebuilds"])
    return manifest


def _check_rebuilds(rebuilds: Any) -> None:
    if not isinstance(rebuilds, list) or not rebuilds:
        raise ValueError(f"its rebuilds must be a list of ints, got {rebuilds!r}")
    distinct = {checked_count(rebuild, "each of its rebuilds", 0, 2**31 - 1) for rebuild in rebuilds}
    if len(distinct) < len(rebuilds):
        raise ValueError(f"its rebuilds must all differ, got {rebuilds}")


def _read_array(path: Path) -> NDArray[Any]:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, SyntaxError, TypeError, OverflowError, tokenize.TokenError) as error:
        raise ValueError(f"{path} is not a whole .npy file of numbers ({error})") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{path} must hold numbers, got {array.dtype}")
    return array


def _read_build(folder: Path) -> dict[str, NDArray[Any]]:
    """Its arrays, which must be of the same steps and envs."""
    paths = {name: folder / f"{name}.npy" for name in (*_BY_STEP, "observations", "final_observations")}
    saved = {name: _read_array(path) for name, path in paths.items()}

    def require_shape(name: str, shape: tuple[int, ...], by: str) -> None:
        if saved[name].shape != shape:
            raise ValueError(f"{paths[name]} has shape {saved[name].shape}, and {by} needs {shape}")

    if saved["rewards"].ndim != 2:
        raise ValueError(f"{paths['rewards']} must have shape (steps, envs), got {saved['rewards'].shape}")
    steps, envs = saved["rewards"].shape
    for name in ("terminated", "truncated", "counted"):
        require_shape(name, (steps, envs), "rewards.npy")
        if saved[name].dtype != bool:
            raise ValueError(f"{paths[name]} must hold bools, got {saved[name].dtype}")
    require_shape("actions", (steps, envs, *saved["actions"].shape[2:]), "rewards.npy")
    observation = saved["observations"].shape[2:]
    require_shape("observations", (steps + 1, envs, *observation), "rewards.npy")
    ends = int(np.count_nonzero(saved["terminated"] | saved["truncated"]))
    require_shape("final_observations", (ends, *observation), "what terminated.npy and truncated.npy say")
    if (saved["counted"][1:] > saved["counted"][:-1]).any():
        raise ValueError(f"{paths['counted']} counts a step of an env that has played its share")
    return saved


def recorded_actions(path: Path, task: str, rebuild: int) -> NDArray[Any]:
    """From an `.npy` file, or from one build of a folder of trajectories."""
    if not path.is_dir():
        return _read_array(path)
    manifest = read_manifest(path)
    if not is_stored_task(task, manifest["config"]["task"]):
        raise ValueError(f"{path} is a recording of {manifest['config']['task']}, not {task}")
    if rebuild not in (rebuilds := manifest["rebuilds"]):
        raise ValueError(f"{path} has the rebuilds {rebuilds}, and not {rebuild}")
    return _read_array(_build_folder(path, rebuild) / "actions.npy")


def load_episodes(folder: str | os.PathLike[str]) -> Iterator[Episode]:
    """Read the episodes that a rollout counted, build by build and env by env. Files are mapped, not loaded.

    Args:
        folder: The folder that the config's `save` named.

    Yields:
        Episodes of T steps, with T + 1 `observations`, T `actions` and T `rewards`. The bools `terminated` and
        `truncated` are both False if the rollout stopped first. Each also has its env's `seed`, its `rebuild` and
        `build_seed`, and its `index` among that env's episodes.
    """
    manifest = read_manifest(Path(folder))
    seed = manifest["config"]["seed"]
    for rebuild in manifest["rebuilds"]:
        saved = _read_build(_build_folder(Path(folder), rebuild))
        ended = saved["terminated"] | saved["truncated"]
        final_rows = np.cumsum(ended).reshape(ended.shape) - 1
        for env in range(ended.shape[1]):
            length = int(saved["counted"][:, env].sum())
            stops = sorted({*(np.flatnonzero(ended[:length, env]) + 1).tolist(), length} - {0})
            for index, (start, stop) in enumerate(zip([0, *stops], stops, strict=False)):
                observations = np.array(saved["observations"][start : stop + 1, env])
                last = (stop - 1, env)
                if ended[last]:
                    observations[-1] = saved["final_observations"][final_rows[last]]
                actions, rewards = (np.array(saved[name][start:stop, env]) for name in ("actions", "rewards"))
                ends = bool(saved["terminated"][last]), bool(saved["truncated"][last])
                yield Episode(seed + env, rebuild, seed + rebuild, index, observations, actions, rewards, *ends)
