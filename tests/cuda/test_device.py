"""Stepping on a GPU: its results, its streams and its limits."""

import gymnasium as gym
import numpy as np
import pytest
import torch
import warp as wp
from batches import ALL_TASKS, actions_for, assert_same, leaves, make
from mujoco_oracle import gymnasium_model, scaled_errors, visited_states

from warpenvs.compiler.runtime.device import resolve_device, usable_gpus
from warpenvs.compiler.runtime.occupancy import occupancy
from warpenvs.envs.outputs import numpy_output
from warpenvs.physics import Simulation
from warpenvs.rng import PerEnvSeededRNG

RANDOMIZE = {"mass": (0.8, 1.2), "action_noise": (0.1, 0.2), "observation_noise": 0.01}


@pytest.fixture
def copying(monkeypatch):
    """NumPy output takes CUDA's path on a CPU too."""
    monkeypatch.setattr(numpy_output, "HostBuffers", numpy_output.CopyingBuffers)


def on_gpu(task, num_envs=512, mode="SameStep", **options):
    envs = make(task, num_envs, mode, **{"device": "cuda", "output": "torch", "max_episode_steps": 7, **options})
    envs.reset(seed=0)
    return envs


def gpu_actions(envs, steps):
    return torch.tensor(actions_for(envs, steps), device=envs.device)


def assert_mostly_close(got, want):
    """A contact that one side just makes and the other just misses leaves a few envs far apart."""
    errors = scaled_errors(got, want)
    assert np.median(errors) < 1e-5 and np.percentile(errors, 99) < 1e-3


@pytest.mark.gpu
@pytest.mark.parametrize(
    "task", [x if x in ("CartPole-v1", "Ant-v5") else pytest.param(x, marks=pytest.mark.slow) for x in ALL_TASKS]
)
def test_the_gpu_agrees_with_the_cpu(task):
    default = wp.get_device()
    gpu, cpu = (make(task, 1000, "Disabled", device=device) for device in ("cuda", "cpu"))
    assert_same(gpu.reset(seed=0), cpu.reset(seed=0), 1e-6)
    for actions in actions_for(cpu, 30):
        state = cpu.unwrapped.qpos, cpu.unwrapped.qvel
        gpu.unwrapped.set_state(*state), cpu.unwrapped.set_state(*state)
        for got, want in zip(gpu.step(actions)[:2], cpu.step(actions)[:2], strict=True):
            assert_mostly_close(got, want)
    assert wp.get_device() == default


@pytest.mark.parametrize("task", ["Rover-v0", pytest.param("MoviA-v0", marks=pytest.mark.slow)])
def test_a_users_task_and_scenes_go_on_from_a_snapshot_of_the_cpu(device, task, request):
    cpu = make(task, 200, "Disabled", observation="flat", max_episode_steps=-1)
    request.getfixturevalue("copying")
    other = make(task, 200, "Disabled", observation="flat", max_episode_steps=-1, device=device)
    assert_mostly_close(other.reset(seed=0)[0], cpu.reset(seed=0)[0])
    for actions in actions_for(cpu, 20):
        other.restore(cpu.snapshot())
        assert_mostly_close(other.step(actions)[0], cpu.step(actions)[0])


def test_a_single_env_is_a_batch_of_one(device, copying):
    env, envs = gym.make("warpenvs/HalfCheetah-v5", device=device), make("HalfCheetah-v5", 1, device=device)
    got, want = [env.reset(seed=3)[0]], [envs.reset(seed=3)[0][0]]
    saved = env.unwrapped.snapshot()
    for actions in actions_for(envs, 5):
        got += env.step(actions[0])[:2]
        want += [each[0] for each in envs.step(actions)[:2]]
    assert_same([*got, env.unwrapped.restore(saved)], [*want, want[0]])


def test_numpy_output_comes_in_one_copy_and_is_safe_to_keep(device, copying, monkeypatch):
    envs, copies, copy = make("Rover-v0", 9, "SameStep", device=device), [], wp.copy
    envs.reset(seed=0)
    first, *later = actions_for(envs, 9)
    then = leaves(kept := envs.step(first))
    monkeypatch.setattr(wp, "copy", lambda to, origin: (copies.append(to.device.is_cpu), copy(to, origin)))
    monkeypatch.setattr(wp.array, "numpy", None)
    for actions in later:
        envs.step(actions)
    assert sum(copies) == len(later)
    assert_same(leaves(kept), then)


def test_numpy_output_through_copies_refuses_a_graph(device, copying):
    envs = make("CartPole-v1", 4, device=device)
    envs.reset(seed=0)
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(ValueError, match='use output="torch"'):
        envs.step(np.zeros(4, int))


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
def test_no_bit_depends_on_the_width_of_a_warp_or_on_the_envs_to_a_thread():
    small = on_gpu("Ant-v5", 3)
    fit = occupancy(small._engine.program.kernel, resolve_device("cuda"))
    larger = [on_gpu("Ant-v5", count) for count in (40 * fit.multiprocessors, 2 * fit.resident + 5)]
    assert [envs._engine.batch.envs_per_warp for envs in (small, *larger)] == [8, 16, 32]
    assert larger[1]._engine.batch.launch_size == fit.resident
    for envs in (small, *larger):
        envs.reset(seed=[index % 3 for index in range(envs.num_envs)])
    for actions in gpu_actions(small, 30):
        want = small.step(actions)[0]
        for envs in larger:
            rows = torch.arange(envs.num_envs, device=envs.device) % 3
            assert torch.equal(envs.step(actions[rows])[0], want[rows])


@pytest.mark.gpu
def test_a_batch_past_the_gpus_memory_is_refused():
    with pytest.raises(MemoryError, match=r"and cuda:\d+ has"):
        make("Ant-v5", 10**9, device="cuda", output="torch")


@pytest.mark.gpu
def test_auto_takes_the_gpu_where_it_gains():
    batches = [(8, "numpy"), (4096, "numpy"), (8, "torch")]
    assert [make("Ant-v5", n, device="auto", output=x).device[:3] for n, x in batches] == ["cpu", "cud", "cud"]


def late(values):
    """A temporary copy, which the current stream writes only after slow work."""
    matrix = torch.ones(8192, 8192, device="cuda")
    return values + 0 * (matrix @ matrix)[0, 0]


@pytest.mark.gpu
def test_a_side_stream_orders_the_step_after_slow_work():
    racing, patient = on_gpu("Ant-v5"), on_gpu("Ant-v5")
    stream = gpu_actions(patient, 10)
    want = [patient.step(actions) for actions in stream]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_same([racing.step(late(actions)) for actions in stream], want)


@pytest.mark.gpu
def test_a_side_stream_orders_a_simulation_and_draws_too():
    def outcome(delay):
        sim, rng = Simulation(gymnasium_model("inverted_pendulum"), 64, "cuda"), PerEnvSeededRNG(0, 64, "cuda")
        for high in torch.arange(1.0, 321.0, device="cuda").reshape(5, 64) / 100:
            sim.step(wp.to_torch(rng.sample_uniform_warp(0, delay(high), 1)) - delay(high)[:, None] / 2)
        return sim.qvel.numpy()

    want = outcome(lambda values: values)
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_same(outcome(late), want)


@pytest.mark.gpu
def test_work_on_another_gpu_leaves_torchs_current_one():
    if len(usable_gpus()) < 2:
        pytest.skip("needs two GPUs")
    with torch.cuda.device(0):
        make("CartPole-v1", 4, device="cuda:1").reset(seed=[1, 2, 3, 4])
        Simulation(gymnasium_model("inverted_pendulum"), 4, "cuda:1").step(np.ones((4, 1)))
        PerEnvSeededRNG(0, 4, "cuda:1").sample_normal_warp(0, np.ones(4), 1)
        assert torch.cuda.current_device() == 0 and resolve_device("cuda").alias == "cuda:0"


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
