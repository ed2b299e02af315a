"""The host's decisions about a GPU, with made-up devices in its place."""

import argparse
import contextlib
import sys
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock

import numpy as np
import pytest
import torch
import warp as wp
from batches import make

from warpenvs import cli
from warpenvs.compiler import Batch, Call
from warpenvs.compiler.runtime import buffers, device, launch, streams, tensors
from warpenvs.compiler.runtime.device import resolve_device
from warpenvs.compiler.runtime.occupancy import occupancy
from warpenvs.envs.outputs import numpy_output, torch_output
from warpenvs.run.train import ranks


@dataclass
class Gpu:
    """By default an H100."""

    ordinal: int = 0
    name: str = "H100"
    arch: int = 90
    sm_count: int = 132
    total_memory: float = 80e9
    is_capturing: bool = False
    context_guard: MagicMock = field(default_factory=MagicMock)
    is_cuda, is_cpu = True, False

    @property
    def alias(self):
        return f"cuda:{self.ordinal}"

    def __str__(self):
        return self.alias


V100 = Gpu(name="V100", arch=70)


@pytest.fixture
def machine(monkeypatch):
    def install(*gpus, driver=(13, 0)):
        monkeypatch.setattr(wp, "get_cuda_devices", lambda: list(gpus))
        monkeypatch.setattr(wp, "get_cuda_driver_version", lambda: driver)
        monkeypatch.setattr(wp, "get_cuda_toolkit_version", lambda: (13, 4))
        monkeypatch.setattr(wp, "get_cuda_supported_archs", lambda: [75, 80, 90])
        monkeypatch.setattr(device, "_current_cuda_device", lambda: "cuda:0")

    return install


@pytest.mark.parametrize(
    ("gpus", "driver", "words"),
    [
        ([], None, "no CUDA device or driver"),
        ([], (12, 4), r"driver is for CUDA 12\.4.*CUDA 13 \(R580 or later\)"),
        ([V100], (13, 0), r"V100 has compute capability 7\.0.*needs 7\.5"),
    ],
)
@pytest.mark.parametrize("name", ["cuda", "cuda:0"])
def test_an_old_driver_or_card_is_named(machine, gpus, driver, words, name):
    machine(*gpus, driver=driver)
    with pytest.raises(ValueError, match=f"{words}.*Choose from: auto, cpu\\.$"):
        resolve_device(name)


def test_auto_passes_over_an_old_card(machine):
    machine(V100)
    with pytest.warns(UserWarning, match="running on the CPU. V100"):
        assert resolve_device("auto").is_cpu
    machine(V100, Gpu(1))
    assert resolve_device("auto").alias == resolve_device("cuda").alias == "cuda:1"


@pytest.mark.parametrize(
    ("task", "num_envs", "options", "asked"),
    [
        ("HalfCheetah-v5", 1, {}, "cpu"),
        ("HalfCheetah-v5", 255, {}, "cpu"),
        ("HalfCheetah-v5", 1024, {}, "auto"),
        ("CartPole-v1", 4096, {}, "cpu"),
        ("CartPole-v1", 65536, {}, "auto"),
        ("CartPole-v1", 1, {"device": "cuda"}, "cuda"),
        ("CartPole-v1", 1, {"output": "torch"}, "auto"),
        ("Rover-v0", 1, {"observation": "depth"}, "auto"),
    ],
)
def test_auto_keeps_small_numpy_batches_on_the_cpu(monkeypatch, task, num_envs, options, asked):
    resolve = Mock(return_value=resolve_device("cpu"))
    for module in (numpy_output, torch_output):
        monkeypatch.setattr(module, "resolve_device", resolve)
    make(task, num_envs, **{"device": "auto", **options})
    resolve.assert_called_once_with(asked)


def test_training_ranks_need_a_gpu_each_and_recording_ranks_share(machine, monkeypatch):
    machine(Gpu(0), Gpu(1))
    arguments, taken = argparse.Namespace(device=None, threads=1), []
    assert cli.record._machine(arguments)["device"] == "cuda:0"  # and not "auto", which small batches take as the CPU
    for rank in range(3):
        for name, value in {"TORCHELASTIC_RUN_ID": "job", "RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 3}.items():
            monkeypatch.setenv(name, str(value))
        taken.append(cli.record._machine(arguments)["device"])
    assert taken == ["cuda:0", "cuda:1", "cuda:0"]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(ValueError, match=r"machine has 2.*--nproc-per-node 2.*--device cpu"), ranks.joined("auto"):
        pass


@pytest.fixture
def kernel(monkeypatch):
    """As large as a quadruped's, with no state."""
    compiled = {"register_count": 255, "local_memory_size": 4080}
    monkeypatch.setattr(wp, "get_cuda_kernel_properties", lambda *_: compiled)
    parts = np.zeros(0, np.uint64)
    return Mock(workspace=80_000, states={}, arguments={}, compiled=compiled, label="a robot", part_addresses=parts)


def batch_on(gpu, kernel, num_envs, output_bytes=0):
    memory = MagicMock(device=gpu, empty=lambda shape, dtype: np.broadcast_to(np.zeros((), dtype), shape))
    return Batch(kernel, num_envs, memory, output_bytes=output_bytes)


@pytest.mark.parametrize(
    ("num_envs", "threads", "width"),
    [(1, 1, 8), (4096, 4096, 8), (4225, 4225, 16), (8449, 8449, 32), (65536, 33792, 32), (10**6, 33792, 32)],
)
def test_a_launch_spreads_small_batches_and_caps_large_ones(kernel, monkeypatch, num_envs, threads, width):
    batch, recorded = batch_on(Gpu(), kernel, num_envs), Mock()
    monkeypatch.setattr(wp, "launch", recorded)
    Call(batch)()
    assert recorded.call_args.args[1] == batch.share == threads
    assert batch.workspace.nbytes == 80_000 * (threads + -threads % 32)
    # Every width shares the module that was compiled for whole warps.
    assert (recorded.call_args.kwargs["block_dim"], recorded.return_value.block_dim) == (32, width)
    batch.buffers.launch.assert_called_once_with(recorded.return_value)


def test_a_kernel_with_no_workspace_has_a_thread_to_each_env(kernel):
    kernel.workspace = 0
    assert batch_on(Gpu(), kernel, 10**6).launch_size == 10**6


@pytest.mark.parametrize(
    ("registers", "arch", "each"), [(255, 90, 256), (128, 90, 512), (129, 90, 384), (24, 89, 1536)]
)
def test_fewer_registers_leave_room_for_more_threads(kernel, registers, arch, each):
    kernel.compiled["register_count"] = registers
    assert occupancy(kernel, Gpu(arch=arch, sm_count=10)).resident == 10 * each


def test_the_memory_check_counts_the_workspace_and_the_drivers_stacks(kernel):
    """The stacks take 1.103 GB, and the workspace of 33,792 threads 2.703 GB."""
    gpu = Gpu(total_memory=3e9)
    with pytest.raises(MemoryError, match=r"65,536 envs need at least 3\.9 GB, and cuda:0 has 3\.0 GB.* 23,392 could"):
        batch_on(gpu, kernel, 65536, output_bytes=1000)
    assert batch_on(gpu, kernel, 23_392, output_bytes=1000).launch_size == 23_392


@pytest.mark.parametrize(
    "error",
    [RuntimeError("Failed to allocate 9 bytes on device 'cuda:0'"), torch.OutOfMemoryError("CUDA out of memory.\nTry")],
)
def test_the_command_line_reports_a_full_device_in_one_line(monkeypatch, capsys, error):
    monkeypatch.setattr(cli.list_tasks, "run", Mock(side_effect=[error, RuntimeError("a defect")]))
    assert cli.main(["list"]) == 2
    report = capsys.readouterr().err
    assert "try fewer envs" in report and report.count("\n") == 1
    with pytest.raises(RuntimeError, match="a defect"):
        cli.main(["list"])


@pytest.fixture
def torchs_stream(monkeypatch):
    """Its handle is 0 for the default stream. `scopes` lists what Warp has been told to use."""
    stream = SimpleNamespace(cuda_stream=7, is_capturing=False, scopes=[])

    def scope(chosen, sync_enter, sync_exit):
        stream.scopes.append((chosen, sync_enter, sync_exit))
        return contextlib.nullcontext()

    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda ordinal: stream)
    monkeypatch.setattr(wp, "ScopedStream", scope)
    for module in (streams, tensors):
        monkeypatch.setattr(module, "warp_stream", lambda alias, handle: stream)
    return stream


@pytest.mark.parametrize(
    ("handle", "capturing", "follows", "waits"),
    [(0, None, False, False), (7, None, True, True), (7, "torch", True, False), (7, "warp", False, False)],
)
def test_warps_arrays_follow_torchs_stream(torchs_stream, handle, capturing, follows, waits):
    torchs_stream.cuda_stream, torchs_stream.is_capturing = handle, capturing == "torch"
    memory, command = buffers.Buffers(Gpu(is_capturing=capturing == "warp")), Mock()
    memory.launch(command)
    assert torchs_stream.scopes == [(torchs_stream if follows else None, waits, waits)]
    assert command.launch.called and memory.device.context_guard.__exit__.called
    assert memory.is_capturing == bool(capturing)


def test_a_program_without_torch_stays_on_warps_stream(torchs_stream, monkeypatch):
    monkeypatch.delitem(sys.modules, "torch")
    assert streams.torch_side_stream(Gpu()) is None


@pytest.mark.parametrize("kind", [buffers.Buffers, tensors.TorchBuffers])
def test_torchs_capture_refuses_copies_from_the_host_and_first_uses(torchs_stream, kernel, kind):
    torchs_stream.is_capturing, memory = True, kind(Gpu())
    for values in (np.zeros(3), torch.zeros(3)):
        with pytest.raises(TypeError, match=r"would not record.*Pass an array on cuda:0"):
            memory.readable(values)
    with pytest.raises(TypeError, match="would not record a copy from the host"):
        memory.assign(Mock(), np.zeros(3))
    with pytest.raises(ValueError, match="first use of a robot"):
        launch.Batch(kernel, 4, memory)


def test_within_torchs_capture_warps_arrays_are_of_torchs_memory(torchs_stream, monkeypatch):
    torchs_stream.is_capturing, empty = True, torch.empty
    monkeypatch.setattr(
        torch, "empty", allocate := Mock(side_effect=lambda shape, dtype, device: empty(shape, dtype=dtype))
    )
    array = buffers.Buffers(Gpu(1)).empty((2, 3), np.int32)
    assert (array.shape, array.dtype, allocate.call_args.kwargs["device"]) == ((2, 3), wp.int32, "cuda:1")


def test_torch_output_refuses_warps_capture_of_another_stream(torchs_stream):
    memory, command = tensors.TorchBuffers(Gpu(is_capturing=True)), Mock()
    with pytest.raises(ValueError, match=r"capture it with torch\.cuda\.graph"):
        memory.launch(command)
    torchs_stream.is_capturing = True
    memory.launch(command)
    command.launch.assert_called_once_with(torchs_stream)
