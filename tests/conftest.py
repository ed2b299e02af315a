import multiprocessing
import os

import mujoco
import pytest
import warp as wp
from tiers import sweep

from warpenvs.compiler.runtime.device import resolve_device

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
resolve_device("cpu")  # starts Warp quietly, before a test module can make an array


@pytest.fixture(autouse=True, scope="session")
def no_mujoco_log():
    """Gymnasium's own HalfCheetah makes MuJoCo print a warning, and write it to a file in the working directory."""
    mujoco.set_mju_user_warning(lambda message: None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not (resolve_device("auto").is_cuda and torch.cuda.is_available()):
            pytest.skip("needs a CUDA device, and a build of torch for it")


@pytest.fixture
def one_torch_thread():
    """Small networks train faster so, above all beside other test processes, and alike on any number of cores."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def same_start_method():
    """Importing TorchRL changes how every later process starts."""
    method = multiprocessing.get_start_method(allow_none=True)
    yield
    multiprocessing.set_start_method(method, force=True)


@pytest.fixture
def without_the_optimiser(monkeypatch):
    """A kernel that runs only briefly then compiles in a third of the time, or far less if it has many outputs."""
    monkeypatch.setattr(wp.config, "optimization_level", 0)


@pytest.fixture(params=sweep(["unoptimised", "optimised"], quick=["unoptimised"]))
def optimised_in_the_slow_tier(request):
    """For a test that is nearly all compiling, of a kernel that no other test uses."""
    if request.param == "unoptimised":
        request.getfixturevalue("without_the_optimiser")
