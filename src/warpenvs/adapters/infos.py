"""From a batch's info, a dict of arrays and masks, to one dict per env."""

from collections.abc import Container
from typing import Any

import numpy as np
from numpy.typing import NDArray


def env_infos(info: dict[str, Any], envs: NDArray[np.intp], without: Container[str] = ()) -> list[dict[str, Any]]:
    """The dicts of these envs, each with the keys that it reports. The work does not grow with the batch."""
    dicts: list[dict[str, Any]] = [{} for _ in envs]
    for key, values in info.items():
        if f"_{key}" in info and key not in without:
            for entries, reported, value in zip(dicts, info[f"_{key}"][envs].tolist(), values[envs], strict=True):
                if reported:
                    entries[key] = value
    return dicts


def final_infos(info: dict[str, Any], ended: NDArray[np.intp]) -> list[dict[str, Any]]:
    """The last step's dicts of envs that ended under `EpisodeStatistics`, with the return and length in `episode`."""
    dicts = env_infos(info["final_info"], ended)
    episodes = info["episode"]
    for entries, total, length in zip(dicts, episodes["r"][ended].tolist(), episodes["l"][ended].tolist(), strict=True):
        entries["episode"] = {"r": total, "l": length}
    return dicts
