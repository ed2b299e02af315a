"""No host sync, shown without a GPU. Each check also runs with a sync planted, and must then fail."""

import numpy as np
import pytest
import torch
import warp as wp
from batches import MODES, TASK_SWEEP, actions_for, assert_same, make
from host_reads import HostRead, no_host_reads

from warpenvs.envs.kernel.engine import Engine


def step_and_reset(envs, actions):
    """A step; with autoreset off, also the masked reset that a training loop would add."""
    result = envs.step(actions)
    if envs.autoreset_mode.value != "Disabled":
        return result
    return result, envs.reset(options={"reset_mask": result[3]})


def check_replay_equals_eager(task, mode, num_envs=64):
    """A graph holds launches and nothing that the host decided, so a replay drifts if the host decides anything."""
    captured, eager = (make(task, num_envs, mode, output="torch", max_episode_steps=7, threads=2) for _ in range(2))
    stream = torch.tensor(actions_for(eager, 63))
    for envs in (captured, eager):
        envs.reset(seed=0)
        for index in range(3):  # so that episodes end at different steps
            envs.step(stream[index])
            envs.reset(options={"reset_mask": torch.arange(num_envs) % 4 == index})
    actions, episodes = stream[0].clone(), 0
    with wp.ScopedCapture(device="cpu") as capture:
        replayed = step_and_reset(captured, actions)
    for each in stream[3:]:
        actions.copy_(each)
        wp.capture_launch(capture.graph)
        assert_same(replayed, step_and_reset(eager, each))
        episodes += int((replayed[0] if mode == "Disabled" else replayed)[3].sum())
    assert episodes > 0


def check_nothing_is_read(task, mode, **options):
    envs = make(task, 20, mode, output="torch", max_episode_steps=3, **options)
    stream, mask = torch.tensor(actions_for(envs, 10)), wp.array(np.arange(20) % 3 == 0, device="cpu")
    envs.reset(seed=0)
    with no_host_reads():
        for actions in stream:
            step_and_reset(envs, actions)
        envs.reset(seed=1, options={"reset_mask": mask})
        envs.unwrapped.set_state(envs.unwrapped.qpos, envs.unwrapped.qvel, mask)


@pytest.mark.parametrize("task", TASK_SWEEP)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("check", [check_replay_equals_eager, check_nothing_is_read])
def test_no_sync(task, mode, check):
    check(task, mode)


@pytest.mark.parametrize("mode", MODES)
def test_images_read_nothing_back(mode):
    check_nothing_is_read("Hopper-v5", mode, observation=["rgb", "depth"], width=16, height=16)


def test_a_step_is_one_launch(monkeypatch):
    envs, launches = make("Ant-v5", 8, "SameStep", output="torch", max_episode_steps=2, threads=1), []
    envs.reset(seed=0)
    launch = wp.Launch.launch
    monkeypatch.setattr(wp.Launch, "launch", lambda *args: (launches.append(1), launch(*args)))
    monkeypatch.setattr(wp, "launch", None)
    for _ in range(5):
        envs.step(torch.zeros(8, 8))
    assert len(launches) == 5


def test_a_capture_refuses_actions_that_it_would_replay_stale():
    envs = make("CartPole-v1", 4, output="torch")
    envs.reset(seed=0)
    with pytest.raises(TypeError, match=r"would not record.*int16"), wp.ScopedCapture(device="cpu"):
        envs.step(torch.zeros(4, dtype=torch.int16))


def plant(monkeypatch, after_step):
    step = Engine.step
    monkeypatch.setattr(Engine, "step", lambda self, a, outputs: (step(self, a, outputs), after_step(self, outputs)))


def test_replay_notices_a_reset_that_the_host_decides(monkeypatch):
    def reset_if_any_ended(engine, outputs):
        if (engine.state["episode"][1, : engine.num_envs] != 0).any():
            engine.reset(None, outputs["truncated"], dict(engine.task.conventions.reset_options), {})

    plant(monkeypatch, reset_if_any_ended)
    with pytest.raises(AssertionError, match="Not equal"):
        check_replay_equals_eager("CartPole-v1", "NextStep")


PLANTED_READS = {
    "item": lambda ended: ended.sum().item(),
    "nonzero": lambda ended: ended.nonzero(),
    "torch.nonzero": torch.nonzero,
    "tolist": lambda ended: ended.tolist(),
    "numpy": lambda ended: ended.numpy(),
    "cpu": lambda ended: ended.cpu(),
    "if": lambda ended: bool(ended.any()),
    "asarray": np.asarray,
    "boolean index": lambda ended: ended[ended],
    "Warp numpy": lambda ended: wp.from_torch(ended).numpy(),
    "Warp synchronize": lambda ended: wp.synchronize(),
}


@pytest.mark.parametrize("read", PLANTED_READS.values(), ids=PLANTED_READS)
def test_the_guard_notices_a_read(monkeypatch, read):
    plant(monkeypatch, lambda engine, outputs: read(outputs["terminated"]))
    with pytest.raises(HostRead):
        check_nothing_is_read("CartPole-v1", "SameStep")
