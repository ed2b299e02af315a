"""Saved trajectories: a folder of `.npy` files that are written as a rollout goes, and read back as episodes."""

import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

FORMAT, VERSION = "warpenvs trajectories", 1
_MANIFEST = "trajectories.json"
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
        self._dtype, self._shape, self._length = like.dtype, like.shape[1:], 0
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
        if folder.exists():
            raise ValueError(f"{folder} exists already; choose a new folder for the trajectories")
        self._folder, self._partial = folder, folder.with_name(f".{folder.name}.{os.getpid()}.partial")
        self._arrays: dict[str, _GrowingArray] = {}
        self._rebuilds: list[int] = []

    def start_build(self, rebuild: int, observations: NDArray[Any]) -> None:
        self._close_arrays()
        self._rebuilds.append(rebuild)
        _build_folder(self._partial, rebuild).mkdir(parents=True)
        self._extend(observations=observations[None], final_observations=observations[:0])

    def add_step(self, observations: NDArray[Any], final: list[NDArray[Any]], **by_step: NDArray[Any]) -> None:
        """`final` has the last observation of each env that ended, in order. `by_step` has each of `_BY_STEP`."""
        self._extend(observations=observations[None], **{name: by_step[name][None] for name in _BY_STEP})
        if final:
            self._extend(final_observations=np.stack(final))

    def _extend(self, **arrays: NDArray[Any]) -> None:
        for name, rows in arrays.items():
            if name not in self._arrays:
                self._arrays[name] = _GrowingArray(
                    _build_folder(self._partial, self._rebuilds[-1]) / f"{name}.npy", rows
                )
            self._arrays[name].extend(rows)

    def _close_arrays(self) -> None:
        while self._arrays:
            self._arrays.popitem()[1].close()

    def finish(self, config: dict[str, Any]) -> None:
        self._close_arrays()
        manifest = {"format": FORMAT, "version": VERSION, "rebuilds": self._rebuilds, "config": config}
        (self._partial / _MANIFEST).write_text(json.dumps(manifest, indent=2, default=_plain), encoding="utf-8")
        try:
            self._partial.rename(self._folder)
        except OSError as error:
            spare = self._partial.rename(self._folder.with_name(f"{self._folder.name}-{os.getpid()}"))
            raise OSError(f"cannot make {self._folder} ({error.strerror}); the trajectories are in {spare}") from None

    def discard(self) -> None:
        """Remove whatever is unfinished."""
        try:
            self._close_arrays()
        finally:
            shutil.rmtree(self._partial, ignore_errors=True)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else os.fspath(value)


def is_saved_run(path: str) -> bool:
    return os.path.isfile(os.path.join(path, _MANIFEST))


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / _MANIFEST).read_text(encoding="utf-8-sig"))
        kind, version = manifest["format"], manifest["version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{folder} is not a folder of saved trajectories ({error})") from None
    if (kind, version) != (FORMAT, VERSION):
        raise ValueError(f"{folder} holds {kind} of version {version}; this release reads {FORMAT} of {VERSION}")
    return manifest


def _read_array(path: Path) -> NDArray[Any]:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(f"{path} is not a whole .npy file of numbers ({error})") from None


def recorded_actions(path: Path, task: str, rebuild: int) -> NDArray[Any]:
    """From an `.npy` file, or from one build of a folder of trajectories."""
    if not path.is_dir():
        return _read_array(path)
    manifest = read_manifest(path)
    if manifest["config"]["task"] != task:
        raise ValueError(f"{path} is a recording of {manifest['config']['task']}, not {task}")
    if rebuild not in (rebuilds := manifest["rebuilds"]):
        raise ValueError(f"{path} has the rebuilds {rebuilds}, and not {rebuild}")
    return _read_array(_build_folder(path, rebuild) / "actions.npy")


def load_episodes(folder: str | os.PathLike[str]) -> Iterator[Episode]:
    """The episodes that a rollout counted, build by build and env by env. Files are mapped, not loaded."""
    manifest = read_manifest(Path(folder))
    seed = manifest["config"]["seed"]
    for rebuild in manifest["rebuilds"]:
        names = (*_BY_STEP, "observations", "final_observations")
        saved = {name: _read_array(_build_folder(Path(folder), rebuild) / f"{name}.npy") for name in names}
        ended = saved["terminated"] | saved["truncated"]
        final_rows = np.cumsum(ended).reshape(ended.shape) - 1
        for env in range(ended.shape[1]):
            length = int(saved["counted"][:, env].sum())
            stops = sorted({*(np.flatnonzero(ended[:length, env]) + 1).tolist(), length} - {0})
            for index, (start, stop) in enumerate(zip([0, *stops], stops, strict=False)):
                observations, last = np.array(saved["observations"][start : stop + 1, env]), (stop - 1, env)
                if ended[last]:
                    observations[-1] = saved["final_observations"][final_rows[last]]
                actions, rewards = (np.array(saved[name][start:stop, env]) for name in ("actions", "rewards"))
                ends = bool(saved["terminated"][last]), bool(saved["truncated"][last])
                yield Episode(seed + env, rebuild, seed + rebuild, index, observations, actions, rewards, *ends)
