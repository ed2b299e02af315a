"""What is captured in a graph replays as it would have run."""

import gc
import weakref

import numpy as np
import pytest
import torch
import warp as wp
from batches import MODES, actions_for, assert_same, leaves, make
from mujoco_oracle import gymnasium_model

from warpenvs.adapters import EpisodeStatistics, NormalizeObservation, NormalizeReward
from warpenvs.physics import Simulation
from warpenvs.rng import PerEnvSeededRNG
from warpenvs.run.bench import baselines

IMAGES = {"observation": ["rgb", "depth"], "width": 16, "height": 12, "variation": {"light": 40, "color": 0.3}}


def twins(task, device, mode="SameStep", wrap=lambda envs: envs, **options):
    options = {"device": device, "output": "torch", "max_episode_steps": 7, "seed": 0, **options}
    pair = [wrap(make(task, 40, mode, **options)) for _ in range(2)]
    for envs in pair:
        envs.reset(seed=0)
    return pair


def captured(function, *inputs):
    """Gives a function that copies its arguments into the captured ones, replays, and returns the captured result."""
    graph, inputs = torch.cuda.CUDAGraph(), [each.clone() for each in inputs]
    with torch.cuda.graph(graph):
        result = function(*inputs)

    def replay(*given):
        for recorded, each in zip(inputs, given, strict=True):
            recorded.copy_(each)
        graph.replay()
        return result

    return replay


def tensor_actions(envs, steps):
    return torch.tensor(actions_for(envs, steps), device=envs.unwrapped.device)


def check_replays(graphed, eager, steps=16):
    stream = tensor_actions(eager, steps)
    replay = captured(graphed.step, stream[0])
    for actions in stream:
        assert_same(replay(actions), eager.step(actions))


@pytest.mark.parametrize(
    ("task", "mode"),
    [
        *[("HalfCheetah-v5", mode) for mode in MODES],
        ("Rover-v0", "SameStep"),
        pytest.param("Ant-v5", "SameStep", marks=pytest.mark.slow),
        pytest.param("MoviA-v0", "NextStep", marks=pytest.mark.slow),
    ],
)
def test_a_step_replays(device, task, mode):
    check_replays(*twins(task, device, mode))


@pytest.mark.parametrize("mode", MODES)
def test_the_wrappers_replay(device, mode):
    def wrap(envs):
        return NormalizeReward(NormalizeObservation(EpisodeStatistics(envs)))

    graphed, eager = twins("Pendulum-v1", device, mode, wrap)
    for envs in (graphed, eager):  # cuBLAS cannot start up within a capture
        envs.step(tensor_actions(envs, 1)[0])
    check_replays(graphed, eager)
    assert graphed.env.env.totals() == eager.env.env.totals() and eager.env.env.totals()["episodes"] >= 40
    assert graphed.state_dict() == eager.state_dict() and graphed.env.state_dict() == eager.env.state_dict()


def test_images_replay_in_the_looks_and_terrain_of_each_build(device):
    graphed, eager = twins("Rover-v0", device, **IMAGES)
    first_build, actions = eager.snapshot(), tensor_actions(eager, 1)[0]
    replay, images = captured(graphed.step, actions), []
    for change in (lambda envs: None, lambda envs: (envs.rebuild(), envs.reset()), lambda x: x.restore(first_build)):
        change(graphed), change(eager)
        assert_same(replay(actions), want := eager.step(actions))
        images.append(leaves(want[0]))
    assert_same(images[2], images[0])
    built_so = twins("Rover-v0", device, rebuild=1, **IMAGES)[0]
    assert_same(leaves(built_so.step(actions)[0]), images[1])
    assert all((images[0][name] != images[1][name]).mean() > 0.2 for name in ("/rgb", "/depth"))


def test_a_rebuild_frees_nothing_that_a_warp_graph_uses():
    graphed, eager = twins("Rover-v0", "cpu", **IMAGES)
    actions, camera = tensor_actions(eager, 1)[0], weakref.ref(graphed._pictures._observation_cameras[""])
    with wp.ScopedCapture(device="cpu") as capture:
        replayed = graphed.step(actions)
    for _ in range(5):  # the terrains' trees have different numbers of nodes
        for envs in (graphed, eager):
            envs.rebuild(), envs.reset()
        gc.collect()
        assert camera() is not None
        wp.capture_launch(capture.graph)
        assert_same(replayed, eager.step(actions))


def test_a_snapshot_is_taken_and_restored_in_a_graph(device):
    def look_ahead(envs, actions):
        saved = envs.snapshot()
        reward = envs.step(actions)[1]
        envs.restore(saved)
        return reward

    graphed, eager = twins("Pendulum-v1", device)
    graphed.snapshot()
    stream = tensor_actions(eager, 3)
    replay = captured(lambda actions: look_ahead(graphed, actions), stream[0])
    for actions in stream:
        assert_same(replay(actions), eager.step(actions)[1])
        graphed.step(actions)


def test_a_simulation_replays_with_and_without_tensors(device):
    def advance(sim, ctrl, forces):
        forces = forces.transpose(1, 2)  # Warp's graph for a CPU cannot record the copy that these strides need
        sim.step(ctrl, 2, xfrc_applied=wp.from_torch(forces.contiguous() if device == "cpu" else forces))
        sim.step()
        return sim.xpos

    model, generator = gymnasium_model("inverted_pendulum"), torch.Generator().manual_seed(0)
    graphed, eager = (Simulation(model, 40, device) for _ in range(2))
    inputs = [[torch.randn(40, *shape, generator=generator).to(device) for shape in ([1], [6, 3])] for _ in range(4)]
    assert_same(graphed.xpos.numpy(), eager.xpos.numpy())
    replay = captured(lambda *given: advance(graphed, *given), *inputs[0])
    for given in inputs:
        assert_same(replay(*given).numpy(), advance(eager, *given).numpy())
    assert eager.qvel.numpy().all()


def test_draws_replay(device):
    def draw(rng, high):
        return rng.sample_uniform_warp(0, high, 2), rng.sample_quaternion_warp(3), rng.sample_integer_warp(0, 99, ())

    graphed, eager = (PerEnvSeededRNG(0, 40, device) for _ in range(2))
    highs = torch.arange(1.0, 121.0, device=device).reshape(3, 40)
    replay = captured(lambda high: draw(graphed, high), highs[0])
    for high in highs:
        assert_same(*([x.numpy() for x in drawn] for drawn in (replay(high), draw(eager, high))))


def test_the_benchmarks_captured_step_moves_the_envs(device, monkeypatch):
    built, build = [], baselines._our_envs
    monkeypatch.setattr(baselines, "_our_envs", lambda *given: built.append(build(*given)) or built[-1])
    contender = baselines.ours_in_a_graph(setting := baselines.Setting("Pendulum-v1", 40, 1, device))
    eager = build(setting, "torch")
    for actions in tensor_actions(eager, 4)[1:]:  # the first are the capture's
        contender.step(), eager.step(actions)
    contender.wait()
    assert_same(built[0].qvel, eager.qvel)


@pytest.mark.gpu
def test_dropping_an_earlier_result_does_not_break_a_capture():
    def read(ctrl):
        kept.clear()
        sim.step(ctrl)
        return sim.xpos

    ctrl = torch.ones(40, 3, device="cuda")
    sim, eager = (Simulation(gymnasium_model("hopper"), 40, "cuda") for _ in range(2))
    kept = [sim.xpos, PerEnvSeededRNG(0, 40, "cuda").sample_quaternion_warp(3)]
    eager.step(ctrl)
    assert_same(captured(read, ctrl)(ctrl).numpy(), eager.xpos.numpy())


def test_dropping_envs_does_not_break_a_capture(device):
    def step(actions):
        dropped.clear()
        gc.collect()
        return envs.step(actions)[1]

    actions, dropped = torch.zeros(40, dtype=torch.int64, device=device), []
    for _ in range(3):
        envs, other = twins("CartPole-v1", device)
        assert captured(step, actions)(actions).sum().item() == 40
        dropped += [envs, other]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda envs: envs.step(np.zeros((40, 1))), TypeError, "would not record"),
        (lambda envs: envs.step(torch.zeros(40, 1)), TypeError, "would not record"),
        (lambda envs: envs.reset(seed=list(range(40))), TypeError, "would not record"),
        (lambda envs: envs.snapshot(), ValueError, "first use of snapshots"),
    ],
)
def test_what_a_cuda_graph_cannot_record_is_refused_and_spares_the_capture(mistake, error, words):
    def step(actions):
        with pytest.raises(error, match=words):
            mistake(graphed)
        return graphed.step(actions)

    graphed, eager = twins("Pendulum-v1", "cuda")
    actions = tensor_actions(eager, 1)[0].half()  # torch's graph records the conversion
    assert_same(captured(step, actions)(actions), eager.step(actions))


@pytest.mark.gpu
def test_warps_capture_of_a_torch_step_is_refused_on_cuda():
    envs, _ = twins("Pendulum-v1", "cuda")
    actions = tensor_actions(envs, 1)[0]
    with wp.ScopedCapture(device=envs.device), pytest.raises(ValueError, match=r"torch\.cuda\.graph"):
        envs.step(actions)
