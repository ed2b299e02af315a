"""Tunables that change over a training run."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from warpenvs.cli import main
from warpenvs.run import load_policy
from warpenvs.run.train.checkpoint import COLUMNS, Checkpoint
from warpenvs.run.train.evaluation import evaluate
from warpenvs.run.train.ranks import Ranks
from warpenvs.run.train.training import start, train

SCHEDULE = {
    "bonus": [[32, -1.0], [160, 3], [224, 2.0]],
    "goals": [[0, 7.0], [128, [5.0, 9.0]], [128, [0.0, 2.0]]],
    "tick": [[0, 0], [192, 2]],
}


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    monkeypatch.setattr("warpenvs.run.train.folder.draw_curves", lambda path, curves: None)


@pytest.fixture(scope="module")
def config(slider):
    return replace(slider, schedule=SCHEDULE, keywords={"bonus": 100.0}, num_rebuilds=2, checkpoint_seconds=0)


def test_training_follows_the_lines_and_scoring_does_not(config, tmp_path):
    train(config, tmp_path)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    logged = {tag: [event.value for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
    bonus = np.interp(range(0, 320, 64), *np.transpose(SCHEDULE["bonus"]))
    np.testing.assert_allclose([logged["rewards/bonus"], logged["schedule/bonus"]], [bonus, bonus], atol=1e-6)
    assert logged["schedule/goals"] == [7, 7, 1, 1, 1] and logged["schedule/tick"] == [0, 1, 1, 2, 2]

    policy, env = load_policy(tmp_path), gym.make("Slider-v0", backend="mujoco", bonus=100.0)
    observation, total = env.reset(seed=0)[0], 0.0
    for _ in range(10):
        observation, reward, *_ = env.step(policy(observation))
        total += reward
    for reference in (False, True):
        score = evaluate(tmp_path, episodes=1, reference=reference, device="cpu")
        assert score.mean_return == pytest.approx(total, abs=1e-3)


def test_the_first_episodes_start_under_the_schedule(config):
    assert start(config, Ranks()).observation[:, 2].tolist() == 8 * [7]


@pytest.mark.parametrize("cut", [2, 4])
def test_a_scheduled_run_resumes_exactly(config, tmp_path, cut):
    def watch(history):
        if len(history) == cut:
            raise RuntimeError("cut short")

    train(config, tmp_path / "whole")
    with pytest.raises(RuntimeError, match="cut short"):
        train(config, tmp_path / "cut", watch=watch)
    with pytest.raises(ValueError, match="another config: its schedule"):
        train(replace(config, schedule={}), tmp_path / "cut", resume=True)
    assert main(f"train --out {tmp_path / 'cut'} --resume --threads 1 --device cpu".split()) == 0
    runs = [Checkpoint.read(tmp_path / name).arrays for name in ("whole", "cut")]
    for arrays in runs:
        arrays["history"][:, COLUMNS.index("seconds")] = 0
    np.testing.assert_equal(*runs)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("schedule=3", "schedule must be a table"),
        ("schedule.bonus=[0,1]", "a list of [steps, value]"),
        ("schedule.bonus=[]", "a list of [steps, value]"),
        ("schedule.bonus=[[0.5,1]]", "the steps of schedule.bonus must be an int"),
        ("schedule.bonus=[[-1,1]]", "the steps of schedule.bonus must be from 0"),
        ("schedule.bonus=[[9,1],[8,1]]", "rising order"),
        ("schedule.bonus=[[0,1],[1e9,inf]]", "must be finite"),
        ("schedule.bonus=[[0,'high']]", "schedule.bonus must be"),
        ("schedule.goals=[[0,1],[1e9,[1,2,3]]]", "schedule.goals must have the shape (2,)"),
        ("schedule.bonsu=[[0,1]]", "Did you mean 'bonus'"),
        ("schedule.frame_skip=[[0,1]]", "no tunable 'frame_skip'"),
    ],
)
def test_a_wrong_schedule_is_one_line_and_writes_nothing(slider, tmp_path, capsys, setting, words):
    assert main(["train", "Slider-v0", "--set", setting, "--out", str(tmp_path / "run")]) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert words in error and not list(tmp_path.iterdir())
