"""Snapshots, their files, and copies of envs."""

import contextlib
import copy
import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
import warp as wp
from batches import MODES, QUICK_TASKS, SOME_TASKS, actions_for, assert_same, make
from gymnasium.error import ResetNeeded
from host_reads import no_host_reads
from tiers import sweep

NOISY = {"mass": (0.8, 1.2), "action_noise": (0.1, 0.2), "observation_noise": 0.01}
CASES = {task: (task, {}) for task in SOME_TASKS} | {"noisy": ("HalfCheetah-v5", {"randomize": NOISY})}


def under_way(task="Hopper-v5", count=7, mode="NextStep", steps=9, **options):
    """With some envs that have just ended, and others in the middle of an episode."""
    envs = make(task, count, mode, **{"max_episode_steps": 9, **options})
    envs.reset(seed=0)
    for index, actions in enumerate(actions_for(envs, steps)):
        envs.last = envs.step(actions)[0]
        if index == 3:
            envs.reset(options={"reset_mask": np.arange(count) % 2 == 0})
    return envs


def future(envs, steps=30):
    return [envs.step(actions) for actions in actions_for(envs, steps, seed=1)]


@pytest.mark.parametrize("case", sweep(CASES, quick=[*QUICK_TASKS, "noisy"]))
@pytest.mark.parametrize("mode, output", list(zip(MODES, ["numpy", "torch", "numpy"], strict=True)))
def test_a_restored_snapshot_replays_bit_for_bit(case, mode, output, tmp_path):
    task, options = CASES[case]
    envs = under_way(task, mode=mode, output=output, **options)
    saved, want = envs.snapshot(), future(envs)
    saved.save(tmp_path / "saved.npz")
    for each, source in [
        (envs, saved),
        (make(task, 7, mode, output=output, max_episode_steps=9, **options), tmp_path / "saved.npz"),
    ]:
        assert_same(each.restore(source), envs.last)
        assert_same(future(each), want)


def test_a_masked_restore_spares_the_others():
    envs, twin, mask = under_way(), under_way(), np.arange(7) < 3
    saved, first = envs.snapshot(), future(envs)
    future(twin)
    envs.restore(saved, torch.tensor(mask))
    got, second = ([result[:4] for result in future(each)] for each in (envs, twin))
    assert_same(got, [result[:4] for result in first], rows=(mask, mask))
    assert_same(got, second, rows=(~mask, ~mask))


@pytest.mark.parametrize(
    "source", [4, np.int64(4), torch.tensor(4), np.full(40, 4), wp.array(np.full(40, 4), device="cpu")]
)
def test_one_env_can_be_restored_into_many_for_planning(source):
    envs, planner = under_way(), make("Hopper-v5", 40, max_episode_steps=9)
    planner.restore(envs.snapshot(), source=source)
    for actions in actions_for(envs, 20):
        want = [np.repeat(x[[4]], 40, axis=0) for x in envs.step(actions)[:4]]
        assert_same(planner.step(actions[[4] * 40])[:4], want)


def test_single_and_vector_envs_take_each_others_snapshots():
    single, planner = gym.make("warpenvs/Hopper-v5").unwrapped, make("Hopper-v5", 3)
    single.reset(seed=0), single.step(np.ones(3)), single.np_random.integers(9)
    planner.restore(single.snapshot())
    want = single.step(np.ones(3))[0], single.reset()[0]
    single.restore(planner.snapshot(), source=2)
    assert_same((planner.step(np.ones((3, 3)))[0][1], planner.reset()[0][1]), want)
    assert_same((single.step(np.ones(3))[0], single.reset()[0]), want)


def test_snapshots_stay_on_the_device():
    envs = under_way(output="torch")
    with no_host_reads():
        saved, reward = envs.snapshot(), envs.step(torch.zeros(7, 3))[1]
        envs.restore(saved, mask=reward > 0, source=reward.argmax())
        observation = envs.restore(saved)
    assert_same(observation, envs.last)


def test_a_whole_restore_brings_back_the_build_and_the_ranges():
    options = {
        "randomize": {"friction": (0.5, 1.5)},
        "variation": {"color": 0.3, "size": (0.9, 1.1)},
        "observation": "rgb",
        "width": 16,
        "height": 16,
    }
    envs = under_way(seed=4, rebuild=2, **options)
    saved, want = envs.snapshot(), future(envs)
    envs.rebuild()
    envs.set_randomization("friction", (2, 3))
    envs.restore(saved)
    assert envs.build_seed == 6
    assert_same(future(envs), want)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
@pytest.mark.parametrize("output", ["numpy", "torch"])
def test_a_copy_goes_on_as_the_original_does_and_apart_from_it(duplicate, output):
    envs = under_way("HalfCheetah-v5", output=output, randomize=NOISY)
    envs.action_space.seed(0)
    twin = duplicate(envs)
    assert twin.spec == envs.spec
    assert_same((twin.action_space.sample(), future(twin)), (envs.action_space.sample(), future(envs)))

    unstarted = duplicate(make("CartPole-v1", 2, seed=5))
    with pytest.raises(ResetNeeded):
        unstarted.step([0, 0])
    assert_same(unstarted.reset(), make("CartPole-v1", 2).reset(seed=5))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_wrapped_single_env_can_be_copied(duplicate):
    env = gym.make("warpenvs/Ant-v5", ctrl_cost_weight=0.5, max_episode_steps=3)
    env.reset(seed=1), env.step(np.ones(8))
    twin = duplicate(env)
    assert_same(*([each.step(np.ones(8)), each.step(np.ones(8)), each.reset()] for each in (twin, env)))
    assert twin.np_random_seed == 1


def rewritten(path, header=None, **arrays):
    with np.load(path) as saved:
        contents = {**saved, **arrays}
    contents["header"] = np.array(json.dumps(json.loads(str(contents["header"])) | (header or {})))
    np.savez(path, **contents)


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "cut in half": (lambda path: path.write_bytes(path.read_bytes()[:2000]), "not a whole snapshot"),
    "cut by a byte": (lambda path: path.write_bytes(path.read_bytes()[:-1]), "not a whole snapshot"),
    "empty": (lambda path: path.write_bytes(b""), "not a whole snapshot"),
    "flipped": (flip_a_byte, "not a whole snapshot"),
    "a pickle": (lambda path: path.write_bytes(pickle.dumps({})), "not a whole snapshot"),
    "holding a pickle": (lambda path: rewritten(path, qpos=np.array([{}])), "not a whole snapshot"),
    "later version": (lambda path: rewritten(path, {"version": 2}), "version 2"),
    "short array": (lambda path: rewritten(path, qvel=np.zeros((3, 6))), "other names, shapes or types"),
    "another task": (lambda path: under_way("Walker2d-v5").snapshot().save(path), "of Walker2d-v5, not Hopper-v5"),
    "other keywords": (lambda path: rewritten(path, {"keywords": {"frame_skip": 1}}), "frame_skip=1, not 4"),
    "another model": (lambda path: rewritten(path, {"model": {"body_mass": [1.0]}}), "whose body_mass differs"),
    "other parameters": (lambda path: rewritten(path, {"randomize": {"mass": {}}}), r"their own \['mass'\]"),
    "other size": (lambda path: under_way(count=3).snapshot().save(path), "3 envs and this has 7"),
}


@pytest.mark.parametrize("damage, words", DAMAGE.values(), ids=DAMAGE)
def test_a_bad_file_is_refused_with_the_state_untouched(damage, words, tmp_path):
    envs, path = under_way(), tmp_path / "saved.npz"
    under_way(steps=2).snapshot().save(path)
    damage(path)
    with pytest.raises(ValueError, match=words):
        envs.restore(path)
    assert_same(future(envs), future(under_way()))


def test_no_flipped_bit_in_the_headers_of_a_file_changes_what_is_restored(tmp_path):
    envs, path = under_way("Pendulum-v1", 2000), tmp_path / "saved.npz"
    envs.snapshot().save(path)
    data, want = path.read_bytes(), envs.qpos
    member, directory = data.index(b"qpos.npy"), data.rindex(b"qpos.npy")
    for place in [*range(member - 30, member + 100), *range(directory - 46, directory)]:
        for bit in (1, 16):
            path.write_bytes(data[:place] + bytes([data[place] ^ bit]) + data[place + 1 :])
            with contextlib.suppress(ValueError):
                envs.restore(path)
            assert_same(envs.qpos, want)


@pytest.mark.slow
def test_a_model_with_another_joint_axis_is_refused(tmp_path):
    text = (Path(gym.__file__).parent / "envs/mujoco/assets/inverted_pendulum.xml").read_text()
    (tmp_path / "turned.xml").write_text(text.replace('axis="0 1 0"', 'axis="0 -1 0"'))
    envs = make("InvertedPendulum-v5", 7, xml_file=str(tmp_path / "turned.xml"))
    with pytest.raises(ValueError, match="another model, whose jnt_axis differs"):
        envs.restore(under_way("InvertedPendulum-v5").snapshot())


def test_a_single_envs_seed_is_restored():
    env, envs = gym.make("warpenvs/CartPole-v1").unwrapped, make("CartPole-v1", 2)
    env.reset(seed=5)
    saved = env.snapshot()
    env.reset(seed=9)
    env.restore(saved), envs.restore(saved)
    assert (env.np_random_seed, envs.np_random_seed) == (5, (5, 5))


def test_other_mistakes():
    envs = under_way()
    with pytest.raises(ResetNeeded):
        make("Hopper-v5", 7).snapshot()
    with pytest.raises(ResetNeeded):
        make("Hopper-v5", 7).restore(envs.snapshot(), mask=np.ones(7, bool))
    with pytest.raises(ValueError, match="source must be from 0 to 6"):
        envs.restore(envs.snapshot(), source=np.arange(1, 8))
    with pytest.raises(TypeError, match="a snapshot or the path"):
        envs.restore({})


def test_a_file_of_version_1_still_opens():
    """The file is `under_way(...).snapshot()`, as the first release wrote it. Never write it again."""
    options = {"task": "HalfCheetah-v5", "count": 2, "randomize": NOISY}
    envs = make("HalfCheetah-v5", 2, max_episode_steps=9, randomize=NOISY)
    envs.restore(Path(__file__).parent / "snapshot_v1.npz")
    assert_same(future(envs, 12), future(under_way(**options), 12), 1e-3, scaled=True)
