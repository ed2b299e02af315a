import gymnasium as gym
import pytest
import torch
from cpu_graphs import stand_in_for_cuda_graphs
from rover import Rover

import warpenvs
from warpenvs.envs.registry import entries


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """A test for a GPU also runs on the CPU, where torch's graphs have a stand-in."""
    if request.param == "cpu":
        stand_in_for_cuda_graphs(monkeypatch)
        return "cpu"
    return f"cuda:{torch.cuda.current_device()}"


@pytest.fixture(autouse=True)
def rover():
    warpenvs.register("warpenvs/Rover-v0", Rover, 7)
    yield
    del gym.registry["warpenvs/Rover-v0"], entries()["Rover-v0"]
