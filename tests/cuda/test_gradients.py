"""Backward kernels on a device, in its graphs, and in CUDA's form on a CPU."""

import numpy as np
import pytest
import torch
from batches import actions_for, make
from differences import relative_errors
from mujoco_oracle import gymnasium_model, visited_states

from warpenvs.compiler.passes import emit
from warpenvs.physics import Simulation, rollout
from warpenvs.task.built import BuiltTask


def differentiable(task, device):
    envs = make(task, 70, "SameStep", device=device, output="torch", differentiable=True, max_episode_steps=7)
    envs.reset(seed=0)
    return envs


def window(envs, actions):
    """The gradient of its rewards."""
    envs.unwrapped.detach()
    actions = actions.detach().requires_grad_()
    return torch.autograd.grad(sum(envs.step(action)[1].sum() for action in actions), actions)[0]


def assert_near(got, want):
    assert np.quantile(relative_errors(got.reshape(len(got), -1), want.reshape(len(want), -1)), 0.75) < 1e-3


@pytest.mark.gpu
@pytest.mark.parametrize("task", ["HalfCheetah-v5", pytest.param("Ant-v5", marks=pytest.mark.slow)])
def test_an_envs_gradients_on_a_gpu_are_the_cpus(task):
    on_gpu, on_cpu = (differentiable(task, device) for device in ("cuda", "cpu"))
    actions = torch.tensor(actions_for(on_cpu, 2))
    assert_near(
        window(on_gpu, actions.cuda()).cpu().numpy().swapaxes(0, 1), window(on_cpu, actions).numpy().swapaxes(0, 1)
    )


@pytest.mark.gpu
def test_rollouts_and_jacobians_on_a_gpu_are_the_cpus():
    model = gymnasium_model("half_cheetah")
    qpos, qvel, ctrl = (x.astype(np.float32) for x in visited_states(model, 70))
    results = []
    for device in ("cuda", "cpu"):
        mass = torch.tensor(np.tile(model.body_mass, (70, 1)), dtype=torch.float32, device=device, requires_grad=True)
        rollout(model, qpos, qvel, np.stack([ctrl] * 3, 1), parameters={"mass": mass}).qvel.sum().backward()
        sim = Simulation(model, 70, device)
        sim.set_state(qpos, qvel)
        in_numpy = rollout(model, qpos, qvel, ctrl[:, None], device=device).qvel
        results.append([mass.grad.cpu().numpy(), in_numpy, *(x.numpy() for x in sim.jacobians(ctrl))])
    for got, want in zip(*results, strict=True):
        assert_near(got, want)


def test_a_captured_window_and_its_backward_pass_replay(device):
    graphed, eager = (differentiable("Pendulum-v1", device) for _ in range(2))
    stream = torch.tensor(actions_for(eager, 16), device=device).split(4)
    for envs in (graphed, eager):
        window(envs, stream[0])
    graph, given = torch.cuda.CUDAGraph(), stream[0].clone()
    with torch.cuda.graph(graph):
        result = window(graphed, given)
    for actions in stream[1:]:
        given.copy_(actions)
        graph.replay()
        assert torch.equal(result, window(eager, actions))


@pytest.mark.slow
def test_the_cuda_form_of_a_backward_kernel_gives_the_same_bits_on_a_cpu(monkeypatch):
    usual = differentiable("Rover-v0", "cpu")
    monkeypatch.setattr(emit, "_MOST_CUDA_STACK_BYTES", 0)
    monkeypatch.setattr(BuiltTask, "lanes", emit.AS_THREADS)
    threaded = differentiable("Rover-v0", "cpu")
    assert threaded.unwrapped._engine.program.backward.step.workspace
    actions = torch.tensor(actions_for(usual, 12))
    assert torch.equal(window(threaded, actions), window(usual, actions))
