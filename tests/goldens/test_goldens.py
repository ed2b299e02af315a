"""What the first release stored opens whole. Its files are beside this one; never write them again.

Each snapshot comes with its future: the observation, and then eight steps that pass through a reset.
"""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from batches import leaves

from warpenvs.envs.registry import entries
from warpenvs.run.train.checkpoint import Checkpoint
from warpenvs.run.train.evaluation import evaluate
from warpenvs.run.train.training import train

HERE = Path(__file__).parent
JUGGLER = "goldens.juggler:goldens/Juggler-v0"
SNAPSHOTS = {
    "quadruped": ("warpenvs/Quadruped-v0", {"max_episode_steps": 12, "randomize": {"mass": (0.8, 1.2)}}),
    "juggler": (JUGGLER, {}),
    "movi_a": ("warpenvs/MoviA-v0", {"max_episode_steps": 44}),
}


@pytest.fixture(autouse=True, scope="module")
def only_here():
    yield
    for registry in (gym.registry, entries()):
        registry.pop("goldens/Juggler-v0", None)


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_a_snapshot_has_the_future_that_it_had(name):
    task, options = SNAPSHOTS[name]
    envs = gym.make_vec(task, 3, device="cpu", **options)
    want = dict(np.load(HERE / f"{name}_future.npz"))
    actions = want.pop("actions")

    observation = envs.unwrapped.restore(HERE / f"{name}.npz")
    got = leaves([observation, *[envs.step(each)[:4] for each in actions]])

    assert got.keys() == want.keys()
    for path in want:
        tolerance = 0 if path.split("/")[1] == "0" else 1e-3
        np.testing.assert_allclose(got[path], want[path], tolerance, tolerance, err_msg=path, strict=True)


def test_a_checkpoint_of_a_users_task_is_scored_and_resumed(tmp_path, one_torch_thread):
    shutil.copy(HERE / "juggler_checkpoint.npz", tmp_path / "checkpoint.npz")
    assert evaluate(tmp_path, episodes=8, device="cpu").mean_return == pytest.approx(-5.486175, abs=1e-4)

    saved = Checkpoint.read(tmp_path)
    steps = saved.history[-1][0]
    config = saved.config(total_steps=steps + 1, threads=1, device="cpu")
    assert train(config, tmp_path, resume=True).resumed_at == steps
