"""Exported policies, as onnxruntime runs them."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import pytest

from warpenvs.cli import main
from warpenvs.run import load_policy
from warpenvs.run.train.checkpoint import Checkpoint
from warpenvs.run.train.evaluation import evaluate
from warpenvs.run.train.export import export
from warpenvs.run.train.training import train


def session(path):
    onnx.checker.check_model(str(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


@pytest.mark.parametrize("activation", ["tanh", "relu", "elu"])
def test_it_acts_as_the_loaded_policy_does_where_both_clip(slider, tmp_path, monkeypatch, activation):
    monkeypatch.setattr("warpenvs.run.train.folder.draw_curves", lambda path, curves: None)
    train(replace(slider, activation=activation), tmp_path)
    saved = Checkpoint.read(tmp_path)
    saved.arrays["agent/actor.4.weight"] *= 10
    saved.write()
    model, policy, rng = session(export(tmp_path).out), load_policy(tmp_path), np.random.default_rng(0)
    for count in (1, 500):
        scale = 10 ** rng.uniform(-2, 2, (count, 1))
        groups = {
            "action": scale * rng.normal(size=(count, 2)),
            "state": (scale * rng.normal(size=(count, 2)))[..., None],
        }
        (actions,) = model.run(None, {name: x.astype(np.float32) for name, x in groups.items()})
        np.testing.assert_allclose(actions, policy(groups), atol=1e-4, strict=True)
    low, high = np.float32([[-3, 0.1], [5, 0.7]])
    at_a_bound = (actions == low) | (actions == high)
    assert ((actions >= low) & (actions <= high)).all() and at_a_bound.any() and not at_a_bound.all()


def test_it_describes_itself_and_earns_the_runs_score_on_mujoco(slider_run, capsys):
    assert main(["export", str(slider_run), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["inputs"], result["outputs"]) == ({"action": [2], "state": [2, 1]}, {"_action": [2]})
    model = session(slider_run / "policy.onnx")
    facts = {name: json.loads(text) for name, text in model.get_modelmeta().custom_metadata_map.items()}
    assert facts["control_dt"] == pytest.approx(0.05) and facts["action_high"] == pytest.approx([5, 0.7])
    assert (facts["task"], facts["trained_steps"], facts["actuator_names"]) == ("Slider-v0", 320, ["push", "trim"])

    env = gym.make("Slider-v0", backend="mujoco")
    observation, total = env.reset(seed=3)[0], 0.0
    for _ in range(10):
        (actions,) = model.run(None, {each.name: observation[each.name][None] for each in model.get_inputs()})
        observation, reward, *_ = env.step(actions[0])
        total += reward
    assert total == pytest.approx(evaluate(slider_run, episodes=1, seed=3, device="cpu").mean_return, abs=1e-4)


def test_a_checkpoint_of_version_1_balances_gymnasiums_pole(tmp_path, capsys):
    checkpoint = Path(__file__).with_name("checkpoint_v1.npz")
    assert main(["export", str(checkpoint), "--out", str(tmp_path / "pole.onnx")]) == 0
    assert "(batch, 4)" in capsys.readouterr().out
    model, policy, env = session(tmp_path / "pole.onnx"), load_policy(checkpoint), gym.make("CartPole-v1")
    observation, _ = env.reset(seed=0)
    for _ in range(500):
        (actions,) = model.run(["action"], {"observation": observation[None]})
        assert actions.dtype == np.int64 and actions.tolist() == [policy(observation)]
        observation, _, terminated, *_ = env.step(actions[0])
        assert not terminated


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("nowhere", "holds no training run"),
        ("run --out run/checkpoint.npz", "must end in .onnx"),
        ("run --out=", "must end in .onnx"),
        ("run --out no/policy.onnx", "there is no folder no"),
        ("run --out folder.onnx", "cannot write folder.onnx"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(tmp_path, monkeypatch, capsys, line, words):
    monkeypatch.chdir(tmp_path)
    Path("run").mkdir()
    Path("folder.onnx").mkdir()
    shutil.copy(Path(__file__).with_name("checkpoint_v1.npz"), "run/checkpoint.npz")
    before = {*tmp_path.rglob("*")}
    assert main(["export", *line.split()]) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert words in error and {*tmp_path.rglob("*")} == before


def test_it_says_what_to_install(monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "warpenvs.run.train.export")
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert main(["export", "run"]) == 2 and "warpenvs[onnx]" in capsys.readouterr().err
