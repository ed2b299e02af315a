"""From saved trajectories to a Minari dataset."""

import contextlib
import os
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import DependencyNotInstalled

from warpenvs.envs.registry import entry, stored_task
from warpenvs.files import blaming
from warpenvs.run.rollouts.trajectories import MANIFEST, Episode, load_episodes, read_manifest


def checked_minari(dataset_id: str) -> Any:
    """The `minari` module, if it is installed and could make this dataset."""
    try:
        import h5py  # noqa: F401
        import minari
        from minari.dataset.minari_dataset import parse_dataset_id
    except ImportError:
        raise DependencyNotInstalled('exporting needs Minari: pip install "minari[hdf5]" pillow') from None
    try:
        parse_dataset_id(dataset_id)
    except (ValueError, TypeError):
        raise ValueError(
            f"a Minari id looks like ant/random-v0, with two or more letters before a slash; got {dataset_id!r}"
        ) from None
    if dataset_id in minari.list_local_datasets():
        raise ValueError(f"the Minari dataset {dataset_id} exists already; choose another id")
    return minari


def export_minari(folder: str | os.PathLike[str], dataset_id: str) -> Any:
    """Make a local Minari dataset of saved episodes. One that the rollout cut short counts as truncated.

    Args:
        folder: The folder that the config's `save` named.
        dataset_id: The id of the new dataset, such as "ant/random-v0".

    Returns:
        The `MinariDataset`.

    Raises:
        ValueError: If the id is malformed or taken.
        gymnasium.error.DependencyNotInstalled: If the `minari` extra is not installed.
    """
    minari = checked_minari(dataset_id)
    needed = ("max_episode_steps", "keywords", "randomize", "variation", "policy")
    config = read_manifest(Path(folder), needed)["config"]
    varied = {name: config[name] for name in ("randomize", "variation") if config[name]}
    with blaming(Path(folder, MANIFEST)):
        task_id = entry(stored_task(config["task"], folder)).id
        env = gymnasium.make(task_id, config["max_episode_steps"], **config["keywords"], **varied, observation="flat")

    def buffer(episode: Episode) -> Any:
        last = np.arange(len(episode.rewards)) == len(episode.rewards) - 1
        same_bodies = episode.build_seed == 0 or "size" not in varied.get("variation", ())
        return minari.data_collector.EpisodeBuffer(
            # Only then does `reset(seed=)` start it on the dataset's env, which is build 0 of seed 0.
            seed=episode.seed if episode.index == episode.rebuild == 0 and same_bodies else None,
            observations=episode.observations,
            actions=episode.actions,
            rewards=episode.rewards,
            terminations=last & episode.terminated,
            truncations=last & (episode.truncated or not episode.terminated),
            infos={},
        )

    with warnings.catch_warnings(), contextlib.ExitStack() as on_failure:
        warnings.filterwarnings("ignore", ".*is set to None")  # authors and links, which are the user's to add

        def buffers() -> Iterator[Any]:
            # Minari asks for episodes once it has made the dataset's folder, so that folder is nobody else's.
            on_failure.callback(shutil.rmtree, minari.storage.get_dataset_path(dataset_id), ignore_errors=True)
            yield from map(buffer, load_episodes(folder))

        dataset = minari.create_dataset_from_buffers(dataset_id, buffers(), env, algorithm_name=config["policy"])
        on_failure.pop_all()
        return dataset
