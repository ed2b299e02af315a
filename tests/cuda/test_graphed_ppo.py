"""PPO as it runs on one GPU, from graphs."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from warpenvs.run.train import graphs, training
from warpenvs.run.train.checkpoint import Checkpoint
from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.evaluation import evaluate
from warpenvs.run.train.ranks import Ranks
from warpenvs.run.train.training import train

# The minibatches have two sizes, the learning rate falls, and a rebuild comes after the graphs are recorded.
SMALL = {"rollout_steps": 5, "epochs": 2, "minibatches": 2, "hidden": (8,), "max_episode_steps": 7, "threads": 1}
SMALL |= {"num_envs": 7, "total_steps": 8 * 35, "num_rebuilds": 2}


def learnt(folder):
    arrays = Checkpoint.read(folder).arrays
    return arrays | {"history": np.delete(arrays["history"], 1, axis=1)}  # less the seconds


def assert_alike(got, want, device):
    """cuBLAS may choose other kernels within a graph, which round differently."""
    assert got.keys() == want.keys()
    for name, values in want.items():
        if device == "cpu" or values.dtype.kind != "f":
            np.testing.assert_array_equal(got[name], values, err_msg=name)
        else:
            np.testing.assert_allclose(got[name], values, rtol=1e-3, atol=1e-4, err_msg=name)


@pytest.fixture
def recorded(monkeypatch):
    """The names of the functions that have been captured."""
    monkeypatch.setattr(training, "suits", lambda config: False)  # a CPU that stands in for a GPU runs torch's learner
    names, record = [], graphs.Graphed._record
    monkeypatch.setattr(
        graphs.Graphed, "_record", lambda self, given: names.append(self._function.__name__) or record(self, given)
    )
    return names


@pytest.mark.parametrize("task", ["CartPole-v1", "Rover-v0"])
def test_graphs_change_nothing_that_is_learnt(device, task, tmp_path, monkeypatch, recorded):
    config = TrainConfig(task, device=device, **SMALL)
    for graphed in (False, True):
        monkeypatch.setattr(Ranks, "is_one_gpu", graphed)
        train(config, tmp_path / str(graphed))
    assert recorded == ["descend", "descend", "experience"]
    assert_alike(learnt(tmp_path / "True"), learnt(tmp_path / "False"), device)


def test_a_graphed_run_resumes(device, tmp_path, monkeypatch, recorded):
    monkeypatch.setattr(Ranks, "is_one_gpu", True)
    config = TrainConfig("Pendulum-v1", device=device, **SMALL | {"num_rebuilds": 1, "anneal": False})
    train(config, tmp_path / "whole")
    train(replace(config, total_steps=4 * 35), tmp_path / "cut")
    assert train(config, tmp_path / "cut", resume=True).resumed_at == 4 * 35
    assert recorded.count("experience") == 3
    assert_alike(learnt(tmp_path / "cut"), learnt(tmp_path / "whole"), device)


def test_a_result_outlives_later_replays(device):
    doubled = graphs.Graphed(lambda x: (2 * x,), device)
    results = [doubled(torch.full((2,), value, device=device))[0] for value in range(4)]
    assert torch.stack(results)[:, 0].tolist() == [0, 2, 4, 6]


def test_only_a_lone_gpu_is_graphed():
    assert [ranks.is_one_gpu for ranks in (Ranks("cuda:1"), Ranks("cuda:0", 0, 2), Ranks())] == [True, False, False]


@pytest.mark.gpu
def test_by_default_a_policy_is_learnt_on_the_gpu_and_scores_on_the_cpu(tmp_path, recorded):
    result = train(TrainConfig("CartPole-v1", 128, minibatches=4, total_steps=300_000), tmp_path)
    assert result.device.startswith("cuda") and recorded == ["descend", "experience"]
    assert all(evaluate(tmp_path, episodes=10, device=device).mean_return > 475 for device in ("auto", "cpu"))
