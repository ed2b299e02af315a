"""Every kernel compiles for CUDA anywhere. The tests marked `gpu` run it where there is a device."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import warp as wp
from batches import ALL_TASKS, MODES, actions_for, assert_same, make
from kernels import Compiled
from mujoco_oracle import gymnasium_model, scaled_errors, visited_states, workshop

from warpenvs.compiler import INT, Array, List, Table, cast, distinct, kernel, launch, when
from warpenvs.compiler.device import quiet
from warpenvs.compiler.emit import AS_THREADS
from warpenvs.envs.copying import copy_kernel
from warpenvs.envs.tasks.ant import Ant
from warpenvs.physics import Simulation
from warpenvs.physics.importer import import_model
from warpenvs.physics.readouts import _sensors, reading_kernel
from warpenvs.physics.simulation import build_kernel
from warpenvs.render.camera import pixel_kernel
from warpenvs.rng import PerEnvSeededRNG
from warpenvs.rng import kernels as rng_kernels


def rarer_constructs(x):
    index, counts, kept = cast(x[0], INT), Array([0.0, 0.0]), List(limit=1)
    for value in distinct(index // 3):
        counts[value].add(Table([1.0, np.inf, np.nan])[index])
    for item in Table(list(x)):
        with when(item > 0):
            kept.push(np.arctan2(np.exp(item), np.floor(x[1])))
    for item in kept:
        counts[index].add(item**1.5)
    return {"count": counts[0].get(), "index": index, "overflow": kept.overflow}


RANDOMIZE = {"mass": (0.8, 1.2), "action_noise": (0.1, 0.2), "observation_noise": 0.01}
KERNELS = {task: lambda task=task: make(task, 1).unwrapped._engine.program.kernel for task in ALL_TASKS}
KERNELS["a custom task"] = lambda: make("Quadruped-v0", 1).unwrapped._engine.program.kernel
KERNELS["Simulation"] = lambda: Simulation(gymnasium_model("ant"), 1, "cpu")._batch.kernel
KERNELS["robot features"] = lambda: build_kernel(import_model(workshop()))
KERNELS["sensors"] = lambda: reading_kernel(import_model(workshop()), _sensors)[0]
KERNELS["ray caster"] = pixel_kernel
KERNELS["camera"] = lambda: make("Ant-v5", 1, observation="rgb").unwrapped._pictures._eye.pose_kernel
KERNELS["randomised"] = lambda: make("HalfCheetah-v5", 1, randomize=RANDOMIZE).unwrapped._engine.program.kernel
KERNELS["scenes"] = lambda: make("MoviB-v0", 1).unwrapped._engine.program.kernel
KERNELS["snapshots"] = copy_kernel
KERNELS["PerEnvSeededRNG"] = lambda: SimpleNamespace(warp_kernel=rng_kernels.sample)
KERNELS["constructs"] = lambda: Compiled(rarer_constructs, np.zeros((1, 2), np.float32)).kernel


@pytest.mark.parametrize("build", KERNELS.values(), ids=KERNELS)
def test_kernel_compiles_for_sm_90(build, tmp_path):
    with quiet():
        wp.compile_aot_module(build().warp_kernel.module, arch=90, module_dir=tmp_path, use_ptx=False)
    (cubin,) = tmp_path.glob("*.cubin")
    assert cubin.read_bytes().startswith(b"\x7fELF")


def test_the_cuda_form_of_a_kernel_gives_the_same_bits_on_a_cpu(monkeypatch):
    """With a workspace, and with fewer threads than envs."""
    usual = make("Ant-v5", 100, max_episode_steps=20)
    monkeypatch.setattr(kernel, "_recent", {})
    monkeypatch.setattr(Ant, "lanes", AS_THREADS)
    monkeypatch.setattr(launch, "_MOST_CUDA_THREADS", 64)
    threaded = make("Ant-v5", 100, max_episode_steps=20)
    workspace = threaded.unwrapped._engine.batch.workspace.view(np.int32).reshape(2, -1, 32)
    workspace[:] = 12345
    assert_same(threaded.reset(seed=0), usual.reset(seed=0))
    for actions in actions_for(usual, 30):
        assert_same(threaded.step(actions), usual.step(actions))
    assert (workspace != 12345).any(axis=1).all()  # every thread has used memory of its own


def on_gpu(task, num_envs=512, mode="SameStep", **options):
    envs = make(task, num_envs, mode, **{"device": "cuda", "output": "torch", "max_episode_steps": 7, **options})
    envs.reset(seed=0)
    return envs


def gpu_actions(envs, steps):
    return torch.tensor(actions_for(envs, steps), device=envs.device)


@pytest.mark.gpu
@pytest.mark.parametrize("task", ALL_TASKS)
def test_the_gpu_agrees_with_the_cpu(task):
    default = wp.get_device()
    gpu, cpu = (make(task, 1000, "Disabled", device=device) for device in ("cuda", "cpu"))
    assert_same(gpu.reset(seed=0), cpu.reset(seed=0), 1e-6)
    for actions in actions_for(cpu, 30):
        state = cpu.unwrapped.qpos, cpu.unwrapped.qvel
        gpu.unwrapped.set_state(*state), cpu.unwrapped.set_state(*state)
        for got, want in zip(gpu.step(actions)[:2], cpu.step(actions)[:2], strict=True):
            errors = scaled_errors(got, want)
            assert np.median(errors) < 1e-5 and np.percentile(errors, 99) < 1e-3
    assert wp.get_device() == default


@pytest.mark.gpu
def test_simulation_on_the_gpu_agrees_with_the_cpu():
    model = gymnasium_model("ant")
    (qpos, qvel, ctrl), sims = visited_states(model, 200), [Simulation(model, 200, each) for each in ("cuda", "cpu")]
    for sim in sims:
        sim.set_state(qpos, qvel)
        sim.step(torch.tensor(ctrl, device="cuda"), 5)
    assert np.median(scaled_errors(*(sim.qvel.numpy() for sim in sims))) < 1e-5


@pytest.mark.gpu
def test_images_on_the_gpu_agree_with_the_cpu():
    options = {"observation": ["rgb", "segmentation"], "output": "torch"}
    gpu, cpu = (make("Ant-v5", 8, device=device, **options).reset(seed=0)[0] for device in ("cuda", "cpu"))
    for name in cpu:
        assert gpu[name].is_cuda and (gpu[name].cpu() == cpu[name]).float().mean() > 0.98


@pytest.mark.gpu
def test_draws_on_the_gpu_are_the_cpus():
    gpu, cpu = (PerEnvSeededRNG(0, 1000, device) for device in ("cuda", "cpu"))
    for method, parameters in [("normal", (0, 1)), ("integer", (0, 9)), ("poisson", (30,)), ("uniform", (0, 1))]:
        assert_same(*(getattr(rng, f"sample_{method}_warp")(*parameters, 9).numpy() for rng in (gpu, cpu)), 1e-7)


@pytest.mark.gpu
def test_a_snapshot_replays_on_the_gpu():
    envs = on_gpu("HalfCheetah-v5", randomize=RANDOMIZE)
    saved, stream = envs.snapshot(), gpu_actions(envs, 20)
    want = [envs.step(actions) for actions in stream]
    envs.restore(saved)
    assert_same([envs.step(actions) for actions in stream], want)


@pytest.mark.gpu
def test_batch_size_changes_no_bit_on_the_gpu():
    small, large = on_gpu("Ant-v5", 3), on_gpu("Ant-v5", 4097)
    for actions in gpu_actions(large, 30):
        assert_same(small.step(actions[:3]), large.step(actions), rows=(slice(3), slice(3)))


@pytest.mark.gpu
@pytest.mark.parametrize("mode", MODES)
def test_a_cuda_graph_replays_a_step(mode):
    captured, eager = on_gpu("Ant-v5", mode=mode), on_gpu("Ant-v5", mode=mode)
    stream, graph = gpu_actions(eager, 40), torch.cuda.CUDAGraph()
    actions = stream[0].clone()
    with torch.cuda.graph(graph):
        replayed = captured.step(actions)
    for each in stream:
        actions.copy_(each)
        graph.replay()
        assert_same(replayed, eager.step(each))


@pytest.mark.gpu
def test_dropping_envs_does_not_break_a_capture():
    actions, dropped = torch.zeros(512, dtype=torch.int64, device="cuda"), []
    for _ in range(30):
        envs, graph = on_gpu("CartPole-v1"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            dropped.clear()
            gc.collect()
            reward = envs.step(actions)[1]
        graph.replay()
        assert reward.sum().item() == 512
        dropped.append(envs)


@pytest.mark.gpu
def test_a_side_stream_orders_the_step_after_slow_work():
    racing, patient = on_gpu("Ant-v5"), on_gpu("Ant-v5")
    stream, matrix = gpu_actions(patient, 10), torch.randn(8192, 8192, device="cuda")
    want = [patient.step(actions) for actions in stream]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        got = [racing.step(actions + 0 * (matrix @ matrix)[0, 0]) for actions in stream]
        assert_same(got, want)


@pytest.mark.gpu
def test_a_trace_shows_no_copy_and_no_sync():
    envs = on_gpu("Ant-v5")
    stream, activities = gpu_actions(envs, 100), torch.profiler.ProfilerActivity
    with torch.profiler.profile(activities=[activities.CPU, activities.CUDA]) as profile:
        with torch.profiler.record_function("stepping"):
            for actions in stream:
                envs.reset(options={"reset_mask": envs.step(actions)[2]})
        torch.cuda.synchronize()
    events = profile.events()
    span = next(e.time_range for e in events if e.name == "stepping" and e.device_type == torch.autograd.DeviceType.CPU)
    during = [event.name for event in events if span.start <= event.time_range.start <= span.end]
    assert any("warpenvs" in event.name for event in events)
    assert not [name for name in during if "Synchronize" in name or "Memcpy" in name]
