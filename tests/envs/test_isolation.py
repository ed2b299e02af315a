"""An env depends only on its own seed and actions, and one that diverges is contained."""

import hashlib
import inspect
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest
from batches import (
    MODES,
    MUJOCO_TASKS,
    QUICK_TASKS,
    TASK_SWEEP,
    actions_for,
    assert_same,
    leaves,
    make,
    python,
)
from mujoco_oracle import mjcf
from tiers import sweep

from warpenvs.physics.collision import MAX_CONTACTS


def episode_of(task, num_envs, slot, steps=30, **options):
    """What the env with seed 7 and fixed actions sees, among others."""
    envs, seeds = make(task, num_envs, "SameStep", max_episode_steps=20, **options), 100 + np.arange(num_envs)
    actions, seeds[slot] = actions_for(envs, steps, seed=num_envs), 7
    actions[:, slot] = actions_for(make(task, 1), steps)[:, 0]
    return [envs.reset(seed=seeds)[0][slot]] + [[x[slot] for x in envs.step(each)[:4]] for each in actions]


@pytest.mark.parametrize("task", TASK_SWEEP)
def test_batch_size_slot_and_threads_change_no_bit(task):
    alone = episode_of(task, 1, 0)
    crowd = 200 if task.startswith("Humanoid") else 4096
    for num_envs, slot, threads in [(7, 0, 1), (7, 6, 2), (33, 0, 3), (33, 32, 1), (crowd, 0, 2), (crowd, -1, 5)]:
        assert_same(episode_of(task, num_envs, slot, threads=threads), alone)


def digest():
    envs = gymnasium.make_vec("warpenvs/Ant-v5", 33, device="cpu")
    envs.reset(seed=0)
    steps = [envs.step(a)[0] for a in np.random.default_rng(0).uniform(-1, 1, (40, 33, 8))]
    return hashlib.sha256(np.array(steps).tobytes()).hexdigest()


@pytest.mark.slow
def test_another_process_gives_the_same_bits():
    code = f"import hashlib, gymnasium, numpy as np, warpenvs\n{inspect.getsource(digest)}\nprint(digest())"
    assert python(code).stdout.strip() == digest()


def test_envs_can_run_in_several_threads_at_once():
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: episode_of("Ant-v5", 200, 5), range(3))
    assert_same(others, [first, first])


def poison_action(value):
    def poison(envs, actions):
        actions[2, 1] = value

    return poison


def poison_state(name, value):
    def poison(envs, actions):
        state = {"qpos": envs.unwrapped.qpos, "qvel": envs.unwrapped.qvel}
        state[name][2, 0] = value
        envs.unwrapped.set_state(**state, mask=np.arange(9) == 2)

    return poison


POISONS = {
    "NaN action": poison_action(np.nan),
    "infinite action": poison_action(-np.inf),
    "infinite reward": poison_action(1e30),
    "NaN position": poison_state("qpos", np.nan),
    "infinite velocity": poison_state("qvel", np.inf),
}


@pytest.mark.parametrize("poison", POISONS.values(), ids=POISONS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("output", ["numpy", "torch"])
def test_a_diverged_env_ends_alone(poison, mode, output):
    dirty, clean = (make("Ant-v5", 9, mode, output=output) for _ in range(2))
    bad, (*before, poisoned, after) = np.arange(9) == 2, actions_for(clean, 5)
    dirty.reset(seed=0), clean.reset(seed=0)
    for actions in before:
        last, _ = dirty.step(actions)[0], clean.step(actions)
    want = clean.step(poisoned)
    poison(dirty, poisoned)
    got = observation, reward, terminated, truncated, info = dirty.step(poisoned)
    assert all(np.isfinite(x).all() for x in leaves(got).values())
    assert_same(got[:4], want[:4], rows=(~bad, ~bad))
    assert (reward[2], terminated[2], truncated[2]) == (0, False, True)
    np.testing.assert_array_equal(info["diverged"], bad)
    np.testing.assert_array_equal((info["final_obs"] if mode == "SameStep" else observation)[2], last[2])

    got = dirty.step(after)
    assert_same(got[:4], clean.step(after)[:4], rows=(~bad, ~bad))
    if mode == "Disabled":  # frozen until it is reset
        np.testing.assert_array_equal(got[0][2], last[2])
        assert got[3][2] and got[4]["diverged"][2] and got[1][2] == 0
        dirty.reset(options={"reset_mask": bad})
    for actions in before:
        got = dirty.step(actions)
        assert not np.any(np.asarray(got[4].get("diverged", False))) and got[1][2] != 0


@pytest.mark.parametrize("task", sweep(["CartPole-v1", "Pendulum-v1", *MUJOCO_TASKS], quick=QUICK_TASKS))
def test_a_state_past_1e10_has_diverged(task):
    envs = make(task, 2)
    envs.reset(seed=0)
    qpos = envs.unwrapped.qpos
    qpos[1, 0] = 2e10
    envs.unwrapped.set_state(qpos, envs.unwrapped.qvel)
    _, _, terminated, truncated, info = envs.step(actions_for(envs, 1)[0])
    assert info["diverged"].tolist() == truncated.tolist() == [False, True] and not terminated[1]


def test_large_actions_are_clamped_but_charged_in_full():
    envs = make("HalfCheetah-v5", 2)
    envs.reset(seed=[0, 0])
    observation, _, _, truncated, info = envs.step([[1.0] * 6, [1e6] * 6])
    np.testing.assert_array_equal(observation[0], observation[1])
    np.testing.assert_allclose(info["reward_ctrl"], [-0.6, -0.6e12], rtol=1e-6)
    assert not truncated.any()


@pytest.mark.parametrize("output", ["numpy", "torch"])
def test_contact_overflow_is_reported_for_that_env(tmp_path, output):
    balls = "".join(f'<geom size=".1" pos="{k % 9} {k // 9} 0"/>' for k in range(MAX_CONTACTS + 1))
    body = f'<body><joint name="x" type="slide" axis="1 0 0"/><joint type="slide"/>{balls}</body>'
    (tmp_path / "pile.xml").write_text(mjcf(body, '<actuator><motor joint="x" ctrlrange="-1 1"/></actuator>'))
    envs = make("HalfCheetah-v5", 2, xml_file=tmp_path / "pile.xml", output=output)
    envs.reset(seed=0)
    envs.unwrapped.set_state([[0, 1.0], [0, 0.09]], np.zeros((2, 2)))
    assert envs.step(np.zeros((2, 1)))[4]["contact_overflow"].tolist() == [False, True]
