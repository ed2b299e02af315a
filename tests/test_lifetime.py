"""The life of a process: many builds, Ctrl-C, a cache that is shared, damaged or read-only, and too little memory."""

import gc
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import warp as wp
from batches import actions_for, assert_same, make, python
from mujoco_oracle import gymnasium_model

from warpenvs.compiler import FLOAT32, Batch, Call, Kernel
from warpenvs.compiler.runtime import cache, memory
from warpenvs.compiler.runtime.buffers import HostBuffers
from warpenvs.physics import Simulation

# The smallest program that uses the cache.
DOUBLE = """
import numpy as np
from warpenvs.compiler import FLOAT32, Batch, Call, Kernel
from warpenvs.compiler.runtime.buffers import HostBuffers
from warpenvs.compiler.runtime.device import resolve_device
x = np.arange(5, dtype=np.float32)
kernel = Kernel("doubling", lambda io: io.write("y", 2 * io.read("x", FLOAT32, 1)))
Call(Batch(kernel, 5, HostBuffers(resolve_device("cpu"))))(x=x, y=x)
assert x.tolist() == [0, 2, 4, 6, 8]
"""


def with_cache(path):
    return os.environ | {"WARP_CACHE_PATH": str(path)}


@pytest.mark.slow
def test_processes_share_a_cold_cache_and_mend_a_damaged_one(tmp_path):
    command, options = [sys.executable, "-c", DOUBLE], {"env": with_cache(tmp_path), "stderr": subprocess.PIPE}
    together = [subprocess.Popen(command, **options) for _ in range(3)]
    assert [(each.communicate()[1], each.returncode) for each in together] == [(b"", 0)] * 3
    (binary,) = tmp_path.rglob("*.o")
    whole = binary.read_bytes()
    binary.write_bytes(whole[:100] + bytes(len(whole) - 100))
    assert python(DOUBLE, env=with_cache(tmp_path)).stderr == ""
    assert binary.read_bytes()[100:].strip(b"\0") and not cache.is_damaged(binary.parent)
    next(binary.parent.glob("*.meta")).write_text("")
    assert cache.is_damaged(binary.parent)


def test_a_damaged_kernel_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setattr(wp.config, "kernel_cache_dir", str(tmp_path))
    kernel, x = Kernel("halving", lambda io: io.write("y", 0.5 * io.read("x", FLOAT32, 1))), np.ones(1, np.float32)
    kernel.load(wp.get_device("cpu"))
    kernel.on(wp.get_device("cpu")).module.unload()
    (binary,) = tmp_path.rglob("*.o")
    binary.write_bytes(binary.read_bytes()[:100])
    Call(Batch(kernel, 1, HostBuffers(wp.get_device("cpu"))))(x=x, y=x)
    assert x == 0.5 and binary.stat().st_size > 100


@pytest.mark.slow
def test_a_cache_that_cannot_be_made_is_replaced(tmp_path):
    (tmp_path / "file").touch()
    assert "Set WARP_CACHE_PATH" in python(DOUBLE, env=with_cache(tmp_path / "file" / "cache")).stderr


def test_a_cache_that_cannot_be_written_is_replaced(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # permissions would not stop root
    monkeypatch.setattr(wp.config, "kernel_cache_dir", str(tmp_path / "file"))
    kernel, x = Kernel("tripling", lambda io: io.write("y", 3 * io.read("x", FLOAT32, 1))), np.ones(1, np.float32)
    with pytest.warns(UserWarning, match="Set WARP_CACHE_PATH"):
        Call(Batch(kernel, 1, HostBuffers(wp.get_device("cpu"))))(x=x, y=x)
    assert x == 3


@pytest.mark.slow
def test_a_build_for_a_cpu_without_avx_gives_the_same_episodes(tmp_path):
    code = (
        "import warp, numpy, gymnasium, warpenvs\n"
        "warp.config.cpu_compiler_flags = ''\n"
        "envs = gymnasium.make_vec('warpenvs/Hopper-v5', 13, device='cpu')\n"
        "start = envs.reset(seed=0)[0]\n"
        "numpy.save('seen', [start, *[envs.step(numpy.full((13, 3), 0.3))[0] for _ in range(15)]])\n"
    )
    python(code, cwd=tmp_path)
    envs, seen = make("Hopper-v5", 13), np.load(tmp_path / "seen.npy")
    assert_same(seen[0], envs.reset(seed=0)[0])
    assert_same(seen[1:], np.array([envs.step(np.full((13, 3), 0.3))[0] for _ in range(15)]), 1e-3)


def test_envs_built_stepped_and_closed_by_many_threads_match_and_leave_nothing():
    def run(seed):
        envs = make("Hopper-v5", 256, threads=2)
        results = envs.reset(seed=seed), *map(envs.step, actions_for(envs, 3))
        state = weakref.ref(envs.unwrapped._engine.state["qpos"])
        envs.close()
        return results, state

    alone, threads = [run(seed)[0] for seed in range(4)], threading.active_count()
    with ThreadPoolExecutor(8) as pool:
        together, states = zip(*pool.map(run, [*range(4)] * 10), strict=True)
    assert_same(together, alone * 10)
    gc.collect()
    assert not any(state() is not None for state in states) and threading.active_count() <= threads


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_leaves_every_env_after_the_same_whole_step(threads):
    envs, twin = (make("HalfCheetah-v5", 4096, threads=threads, seed=0) for _ in range(2))
    (actions,) = actions_for(envs, 1)
    envs.reset(), twin.reset()
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            while True:
                envs.step(actions)
    finally:
        signal.signal(signal.SIGALRM, previous)
    steps = envs.unwrapped._engine.state["episode"][0, :4096]
    assert steps.min() == steps.max()
    for _ in range(steps[0]):
        twin.step(actions)
    assert_same(envs.step(actions), twin.step(actions))


@pytest.mark.parametrize(
    "build", [lambda count: make("Ant-v5", count), lambda count: Simulation(gymnasium_model("ant"), count, "cpu")]
)
def test_a_batch_past_memory_is_refused_before_it_allocates(build, monkeypatch):
    monkeypatch.setattr(memory, "host_memory", lambda: 8e9)
    build(1)
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError, match=r"1,000,000,000 envs need at least .* and cpu has 8.0 GB"):
            build(10**9)
        assert tracemalloc.get_traced_memory()[1] < 1e8
    finally:
        tracemalloc.stop()
