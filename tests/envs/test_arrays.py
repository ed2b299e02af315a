"""The arrays that go in and come out."""

import gymnasium as gym
import numpy as np
import pytest
import torch
import warp as wp
from batches import MODES, QUICK_TASKS, SOME_TASKS, actions_for, assert_same, leaves, make
from gymnasium.vector import AutoresetMode
from tiers import sweep

from warpenvs.envs.outputs import numpy_output

OUTPUTS = ["numpy", "torch"]
FORMS = sweep(SOME_TASKS, quick=[*QUICK_TASKS, "InvertedPendulum-v5"])


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", FORMS)
def test_outputs_are_safe_to_keep_and_to_change(task, mode, output):
    envs, twin = (make(task, 5, mode, output=output, max_episode_steps=2) for _ in range(2))
    kept, copies = [envs.reset(seed=0)], [leaves(twin.reset(seed=0))]
    for actions in actions_for(envs, 6):
        kept.append(envs.step(actions))
        copies.append(leaves(scribbled := twin.step(actions)))
        for array in scribbled[:4]:
            array[...] = 1
    assert_same([leaves(result) for result in kept], copies)


ACTION_FORMS = {
    "float64": lambda a: a.astype(np.float64),
    "float16": lambda a: a.astype(np.float16),
    "big-endian": lambda a: a.astype(">f4"),
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "column-major": np.asfortranarray,
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "list": lambda a: a.tolist(),
    "tuple of rows": tuple,
    "requires grad": lambda a: torch.tensor(a, requires_grad=True) * 1,
    "transposed tensor": lambda a: torch.tensor(a.T.copy(), dtype=torch.float64).T,
    "negated view": lambda a: torch.tensor(-1j * a).conj().imag,
    "bfloat16": lambda a: torch.tensor(a).bfloat16(),
    "warp": lambda a: wp.array(a, device="cpu"),
}


@pytest.mark.parametrize("form", ACTION_FORMS.values(), ids=ACTION_FORMS)
@pytest.mark.parametrize("output", OUTPUTS)
def test_odd_actions_are_read_right(form, output):
    envs, plain = (make("HalfCheetah-v5", 11, output=output) for _ in range(2))
    envs.reset(seed=0), plain.reset(seed=0)
    actions = np.round(actions_for(envs, 1)[0] * 16) / 16
    assert_same(envs.step(form(actions))[:4], plain.step(actions)[:4])


@pytest.mark.parametrize("dtype", [np.int32, np.uint8, np.uint64, bool, torch.int64, torch.int16, torch.bool], ids=str)
def test_discrete_actions_of_any_integer_type(dtype):
    envs, plain = (make("CartPole-v1", 11) for _ in range(2))
    envs.reset(seed=0), plain.reset(seed=0)
    actions = actions_for(envs, 1)[0]
    converted = torch.tensor(actions).to(dtype) if isinstance(dtype, torch.dtype) else actions.astype(dtype)
    assert_same(envs.step(converted), plain.step(actions))


def test_a_discrete_tensor_out_of_range_ends_that_env_alone():
    envs = make("CartPole-v1", 4, output="torch")
    envs.reset(seed=0)
    assert envs.step(torch.tensor([1, 2, -1, 2**32]))[4]["diverged"].tolist() == [False, True, True, True]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", FORMS)
def test_torch_output_is_the_dense_float32_form_of_numpy_output(task, mode):
    dense, exact = (make(task, 6, mode, output=output, max_episode_steps=3) for output in ("torch", "numpy"))
    start, forms = dense.reset(seed=0)[0], set()
    assert start.numpy() in dense.observation_space
    exact.reset(seed=0)
    for index, actions in enumerate(actions_for(exact, 12)):
        if index == 1:
            (
                dense.reset(options={"reset_mask": torch.arange(6) < 2}),
                exact.reset(options={"reset_mask": np.arange(6) < 2}),
            )
        got, want = leaves(dense.step(torch.tensor(actions))), leaves(exact.step(actions))
        forms.add(tuple(got))
        assert {array.dtype.name for array in got.values()} == {"float32", "bool"}
        for path, array in want.items():
            parent, _, row = path.rpartition("/")
            ours = got[parent][int(row)] if parent.endswith("final_obs") else got[path]
            np.testing.assert_array_equal(ours, array.astype(ours.dtype), err_msg=path)
        assert not any(got[path].any() for path in got.keys() - want.keys() if not path.endswith("/final_obs"))
    assert len(forms) == 1


def test_output_through_device_buffers_is_the_same(monkeypatch):
    """On CUDA, NumPy output goes through Warp's arrays. This takes that path on the CPU."""
    direct = make("Ant-v5", 5, "SameStep", max_episode_steps=2)
    monkeypatch.setattr(numpy_output, "HostBuffers", numpy_output.CopyingBuffers)
    copied, single = make("Ant-v5", 5, "SameStep", max_episode_steps=2), gym.make("warpenvs/Ant-v5")
    assert_same(copied.reset(seed=[3, 4, 5, 6, 7]), start := direct.reset(seed=3))
    assert_same(single.reset(seed=3)[0], start[0][0])
    for actions in actions_for(direct, 5):
        assert_same(copied.step(torch.tensor(actions)), direct.step(actions))
    assert_same(copied.unwrapped.qpos, direct.unwrapped.qpos)


def test_the_mode_is_published_per_instance_and_the_spec_rebuilds_the_env():
    first, second = make("CartPole-v1", 2, AutoresetMode.DISABLED), make("CartPole-v1", 3, "SameStep", seed=1)
    assert first.metadata["autoreset_mode"] is first.autoreset_mode is AutoresetMode.DISABLED
    assert second.metadata["autoreset_mode"] is second.autoreset_mode is AutoresetMode.SAME_STEP
    again = gym.make_vec(gym.envs.registration.EnvSpec.from_json(second.spec.to_json()))
    assert isinstance(again, gym.vector.VectorEnv)
    assert_same(again.reset(), second.reset())
