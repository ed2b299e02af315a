"""Groups for the actor and the critic, and the terms of the reward, from training to the commands."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from host_reads import no_host_reads
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from warpenvs.cli import main
from warpenvs.run import load_episodes, load_policy
from warpenvs.run.train.checkpoint import COLUMNS, Checkpoint
from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.evaluation import evaluate
from warpenvs.run.train.ranks import Ranks
from warpenvs.run.train.training import start, train


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    monkeypatch.setattr("warpenvs.run.train.folder.draw_curves", lambda path, curves: None)


@pytest.fixture(scope="module")
def policy(slider_run):
    return load_policy(slider_run)


def logged(folder):
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    tags = [tag for tag in events.Tags()["scalars"] if tag != "charts/steps_per_second"]
    return {tag: {event.step: event.value for event in events.Scalars(tag)} for tag in tags}


def learnt(folder):
    arrays = Checkpoint.read(folder).arrays
    return arrays | {"history": np.delete(arrays["history"], COLUMNS.index("seconds"), axis=1)}


def test_each_network_reads_its_groups_alone_and_nothing_is_read_back(slider):
    learner = start(slider, Ranks())
    with no_host_reads():
        learner.iterate(0)
    names = np.array(2 * ["action"] + 3 * ["secret"] + 2 * ["state"])
    for network, groups in ((learner.outputs, slider.actor_groups), (learner.values, slider.critic_groups)):
        changed = network(torch.eye(7)) != network(torch.zeros(7, 7))
        assert changed.reshape(7, -1).any(1).tolist() == np.isin(names, groups).tolist()


def test_a_policy_takes_its_groups_in_any_form(slider_run, policy):
    rng = np.random.default_rng(0)
    groups = {"state": rng.normal(size=(5, 2, 1)), "secret": rng.normal(size=(5, 3)), "action": rng.normal(size=(5, 2))}
    flat = np.hstack([groups[name].reshape(5, -1) for name in sorted(groups)])
    own = np.delete(flat, [2, 3, 4], axis=1)

    stored = {name.removeprefix("agent/"): x for name, x in Checkpoint.read(slider_run).arrays.items()}
    rows = np.delete((flat - stored["normalize.mean"]) / np.sqrt(stored["normalize.variance"]), [2, 3, 4], axis=1)
    rows = rows.clip(-10, 10)
    for layer in (0, 2, 4):
        rows = (np.tanh(rows) if layer else rows) @ stored[f"actor.{layer}.weight"].T + stored[f"actor.{layer}.bias"]
    want = [1, 0.4] + [4, 0.3] * rows.clip(-1, 1)

    without_secret = {name: groups[name] for name in ("state", "action")}
    for given in (groups, without_secret, groups | {"secret": None}, flat, {"flat": flat}, own, own.tolist()):
        np.testing.assert_allclose(policy(given), want, atol=1e-4)
    np.testing.assert_allclose(policy({name: x[3] for name, x in groups.items()}), want[3], atol=1e-4)
    tensors = policy({name: torch.tensor(x) for name, x in without_secret.items()})
    torch.testing.assert_close(tensors, torch.tensor(want).float(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("observation", "words"),
    [
        (np.zeros(1), "the shape (4,) for 'action' and 'state', or (7,) for all groups"),
        (np.zeros((7, 1)), "got (7, 1)"),
        (0.0, "got ()"),
        ({"action": np.zeros(2), "secret": np.zeros(2)}, "'state' is not among ['action', 'secret']"),
        ({"action": np.zeros(3), "state": np.zeros((1, 1))}, "'action' must have the shape (2,)"),
        ({"action": np.zeros((3, 2)), "state": np.zeros((4, 2, 1))}, "the same batch axes"),
    ],
)
def test_a_wrong_shape_is_refused(policy, observation, words):
    with pytest.raises(ValueError) as refusal:
        policy(observation)
    assert words in str(refusal.value)


def test_a_policy_without_groups_takes_only_its_vector(request):
    policy = load_policy(request.path.with_name("checkpoint_v1.npz"))
    rows = np.random.default_rng(0).normal(size=(20, 4))
    np.testing.assert_array_equal(policy({"state": rows, "rgb": None}), policy(rows))
    for wrong in (rows[:, :1], rows.T, {"left": rows, "right": rows}):
        with pytest.raises(ValueError, match=r"the shape \(4,\)"):
            policy(wrong)
    with pytest.raises(TypeError, match="must be numbers"):
        policy(None)


def test_each_terms_mean_is_logged_with_the_last_steps_of_episodes(slider_run):
    logs = logged(slider_run)
    assert {tag for tag in logs if tag.startswith("rewards/")} == {"rewards/near", "rewards/bonus", "rewards/clock"}
    assert logs["rewards/bonus"] == dict.fromkeys(range(64, 321, 64), 0.5)
    clock = 0.1 * (np.arange(40) % 10 + 1)
    np.testing.assert_allclose(list(logs["rewards/clock"].values()), clock.reshape(5, 8).mean(1), rtol=1e-6)
    saved = Checkpoint.read(slider_run)
    returns = np.array(saved.history)[:, COLUMNS.index("return_sum")]
    assert 64 * np.sum(list(saved.series.values())) == pytest.approx(returns.sum(), rel=1e-5)


def test_a_stock_tasks_terms_add_up_to_its_reward():
    learner = start(TrainConfig("HalfCheetah-v5", 4, max_episode_steps=3, rollout_steps=8, device="cpu"), Ranks())
    with torch.no_grad():
        rollout = learner.collect(learner.exploration(torch.Generator().manual_seed(0)))
    assert learner.terms == ["reward_forward", "reward_ctrl"]
    assert float(rollout.term_sums.sum()) == pytest.approx(float(rollout.rewards.sum()), abs=1e-4)


def test_a_run_resumes_exactly_with_its_logs(slider, slider_run, tmp_path, capsys):
    def watch(history):
        if len(history) == 3:
            raise RuntimeError("cut short")

    with pytest.raises(RuntimeError, match="cut short"):
        train(replace(slider, checkpoint_seconds=0), tmp_path, watch=watch)
    line = f"train --out {tmp_path} --resume --threads 1 --device cpu --actor-groups".split()
    assert main([*line, "state"]) == 2 and "its actor_groups is ['action', 'state']" in capsys.readouterr().err
    assert main([*line, "state", "action", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["reward_terms"]["bonus"] == 0.5
    np.testing.assert_equal(learnt(tmp_path), learnt(slider_run))
    assert logged(tmp_path) == logged(slider_run)


def test_a_run_that_stored_no_terms_logs_them_from_where_it_resumes(slider, slider_run, tmp_path):
    shutil.copytree(slider_run, tmp_path, dirs_exist_ok=True)
    saved = Checkpoint.read(tmp_path)
    replace(saved, tags=[], arrays={name: x for name, x in saved.arrays.items() if "series" not in name}).write()
    for steps in (384, 448):
        train(replace(slider, total_steps=steps), tmp_path, resume=True)
    assert logged(tmp_path)["rewards/bonus"] == {384: 0.5, 448: 0.5}


def test_the_commands_take_such_a_run(slider_run, policy, tmp_path, capsys):
    scores = [evaluate(slider_run, episodes=3, reference=flag, device="cpu").returns for flag in (False, True)]
    np.testing.assert_allclose(*scores, atol=1e-4)
    line = f"rollout Slider-v0 --policy {slider_run} --episodes 3 --device cpu --save {tmp_path / 'saved'}"
    assert main(line.split()) == 0
    episodes = list(load_episodes(tmp_path / "saved"))
    np.testing.assert_allclose([each.rewards.sum() for each in episodes], scores[0], atol=1e-4)
    np.testing.assert_allclose(episodes[0].actions, policy(episodes[0].observations[:-1]), atol=1e-5)
    assert main(f"check Slider-v0 --policy {slider_run} --steps 20".split()) == 0
    assert "agree for 20 steps" in capsys.readouterr().out
    assert main(f"rollout CartPole-v1 --policy {slider_run}".split()) == 2
    assert "was trained on Slider-v0" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (
            "Slider-v0 --critic-groups state secrets",
            "critic_groups names 'secrets', which is no group of the task. Did",
        ),
        ("CartPole-v1 --set actor_groups=state", "has no groups"),
        ("Slider-v0 --set actor_groups=[]", "one or more groups"),
        ("Slider-v0 --set actor_groups=[1]", "one or more groups"),
    ],
)
def test_wrong_groups_are_one_line_and_write_nothing(slider, tmp_path, capsys, line, words):
    assert main(f"train {line} --device cpu --out {tmp_path / 'run'}".split()) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert words in error and not list(tmp_path.iterdir())
