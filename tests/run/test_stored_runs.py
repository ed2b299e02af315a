"""Checkpoints and trajectories are checked before use, and a run's folder is shared with its user."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

from warpenvs.cli import main
from warpenvs.envs.registry import entries
from warpenvs.run import RolloutConfig, load_config, load_episodes, load_policy, rollout
from warpenvs.run.train.checkpoint import Checkpoint
from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.training import train

SMALL = {"rollout_steps": 4, "epochs": 1, "minibatches": 1, "threads": 1, "device": "cpu", "hidden": (4, 3)}
CONFIG = TrainConfig("CartPole-v1", 4, total_steps=32, **SMALL)
RESUME = ["train", "--out", "run", "--resume", "--threads", "1", "--device", "cpu", "--total-steps", "48"]
MOMENT = "optimizer/actor.2.weight/exp_avg"
REGISTERING = """
from dataclasses import replace
from warpenvs.envs.registry import add, entry
add(replace(entry("CartPole-v1"), id="Pole-v0"))
"""


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    """Drawing one takes longer than these runs."""
    monkeypatch.setattr("warpenvs.run.train.folder.draw_curves", lambda path, curves: None)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    train(CONFIG, folder := tmp_path_factory.mktemp("run"))
    return folder


@pytest.fixture
def run(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copytree(finished, "run"))


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copytree(Path(__file__).with_name("trajectories_v1"), "saved"))


@pytest.fixture
def module(tmp_path, monkeypatch):
    """The name of one that can be imported, and that registers Pole-v0."""
    (tmp_path / "stored_pole.py").write_text(REGISTERING)
    monkeypatch.syspath_prepend(tmp_path)
    yield "stored_pole"
    sys.modules.pop("stored_pole", None)
    for registry in (gym.registry, entries()):
        registry.pop("Pole-v0", None)


def edit_checkpoint(run, change):
    arrays = dict(np.load(run / "checkpoint.npz"))
    header = json.loads(str(arrays.pop("header")))
    change(header, arrays)
    np.savez(run / "checkpoint.npz", header=np.array(json.dumps(header)), **arrays)


def edit_manifest(folder, change):
    manifest = json.loads((folder / "trajectories.json").read_text())
    change(manifest)
    (folder / "trajectories.json").write_text(json.dumps(manifest))


def array(name, change):
    return lambda header, arrays: arrays.update({name: change(arrays[name])})


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


CHECKPOINT_DAMAGE = {
    f"{MOMENT} has shape (1, 4), and this run needs (3, 4)": array(MOMENT, lambda x: x[:1]),
    "step has shape (0,)": array("optimizer/actor.0.bias/step", lambda x: np.zeros(0)),
    f"{MOMENT}_sq must not be negative": array(f"{MOMENT}_sq", lambda x: -1 - x),
    f"has no '{MOMENT}'": lambda header, arrays: arrays.pop(MOMENT),
    "actor.0.weight must be finite": array("agent/actor.0.weight", lambda x: x * np.nan),
    "running has shape (1, 3)": array("episodes/running", lambda x: x[:1]),
    "history must be finite numbers": array("history", lambda x: x.astype(str)),
    "seconds must be positive": array("history", np.zeros_like),
    "has no 'history'": lambda header, arrays: arrays.pop("history"),
    "config has no 'activation'": lambda header, arrays: header["config"].pop("activation"),
    "task must be a string": lambda header, arrays: header["config"].update(task=3),
    "has no 'rebuild'": lambda header, arrays: header["envs"].pop("rebuild"),
    "rebuild must be an int": lambda header, arrays: header["envs"].update(rebuild="1"),
    "has no 'model'": lambda header, arrays: header["envs"].pop("model"),
}


@pytest.mark.parametrize("words", CHECKPOINT_DAMAGE)
def test_a_damaged_checkpoint_is_named_and_its_folder_is_left_alone(run, capsys, words):
    edit_checkpoint(run, CHECKPOINT_DAMAGE[words])
    before = contents(run)
    assert main(RESUME) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert str(run / "checkpoint.npz") in line and words in line and contents(run) == before


@pytest.mark.parametrize("form", [np.asfortranarray, lambda x: x.astype(float)], ids=["Fortran's order", "float64"])
def test_moments_that_lie_otherwise_in_the_file_resume_alike(run, form):
    shutil.copytree(run, "plain")
    edit_checkpoint(run, array(MOMENT, form))
    for folder in (run, "plain"):
        train(replace(CONFIG, total_steps=48), folder, resume=True)
    for name in (MOMENT, "agent/actor.2.weight"):
        np.testing.assert_array_equal(Checkpoint.read(run).arrays[name], Checkpoint.read("plain").arrays[name])


def test_weights_that_are_not_finite_do_not_replace_a_checkpoint(run):
    before, checkpoint = contents(run), Checkpoint.read(run)
    checkpoint.arrays["agent/actor.0.bias"][0] = np.nan
    with pytest.raises(ValueError, match="no longer finite"):
        checkpoint.write()
    assert contents(run) == before


@pytest.mark.parametrize("how", ["resume", "overwrite"])
def test_a_run_replaces_its_own_logs_and_no_others(run, how):
    ours = contents(run / "tensorboard")
    for folder in (run / "tensorboard", run / "tensorboard" / "eval"):
        with SummaryWriter(str(folder)) as writer:
            writer.add_scalar("charts/episodic_return", 1.0)
    (run / "tensorboard" / "notes.txt").write_text("mine")
    (run / "tensorboard" / "events.out.tfevents.1").write_text("no events, though named so")
    theirs = contents(run / "tensorboard").items() - ours.items()
    train(replace(CONFIG, total_steps=48), run, **{how: True})
    assert len(theirs) == 4 and theirs <= contents(run).items() and not any(map(Path.exists, ours))
    logged = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("losses/entropy")
    assert [event.step for event in logged] == [16, 32, 48]


def test_a_run_whose_task_is_registered_imports_nothing_and_keeps_its_modules_name(run, module, capsys):
    edit_checkpoint(run, lambda header, arrays: header["config"].update(task=f"{module}:CartPole-v1"))
    assert load_policy(run)(np.zeros(4)) in (0, 1)
    assert main(["eval", "run", "--episodes", "1", "--device", "cpu"]) == 0 and main(RESUME) == 0
    assert module not in sys.modules and not capsys.readouterr().err
    assert Checkpoint.read(run).task == f"{module}:CartPole-v1" and len(Checkpoint.read(run).history) == 3


def test_a_run_imports_the_module_that_it_needs_and_says_so_once(run, module, capsys):
    edit_checkpoint(run, lambda header, arrays: header["config"].update(task=f"{module}:Pole-v0"))
    assert load_policy(run)(np.zeros(4)) == load_policy(run)(np.zeros(4))
    (line,) = capsys.readouterr().err.splitlines()
    assert f"importing the module '{module}'" in line and "checkpoint.npz" in line


@pytest.mark.parametrize(("task", "imports"), [("CartPole-v1", False), ("Pole-v0", True)])
def test_a_replay_imports_only_the_module_that_it_needs(saved, module, capsys, task, imports):
    edit_manifest(saved, lambda manifest: manifest["config"].update(task=f"{module}:{task}"))
    assert rollout(load_config(saved, device="cpu")).steps == 40
    assert (module in sys.modules) == (module in capsys.readouterr().err) == imports


def test_a_module_that_the_user_names_is_always_imported(module):
    assert RolloutConfig(f"{module}:CartPole-v1").task == f"{module}:CartPole-v1" and module in sys.modules


MANIFEST_DAMAGE = {
    "has no 'config'": lambda manifest: manifest.pop("config"),
    "has no 'rebuilds'": lambda manifest: manifest.pop("rebuilds"),
    "has no 'version'": lambda manifest: manifest.pop("version"),
    "config must be a JSON object": lambda manifest: manifest.update(config=[]),
    "config has no 'seed'": lambda manifest: manifest["config"].pop("seed"),
    "config has no 'keywords'": lambda manifest: manifest["config"].pop("keywords"),
    "seed must be an int": lambda manifest: manifest["config"].update(seed="0"),
    "rebuilds must be an int": lambda manifest: manifest.update(rebuilds=["0"]),
    "rebuilds must all differ": lambda manifest: manifest.update(rebuilds=[0, 0]),
}


@pytest.mark.parametrize("words", MANIFEST_DAMAGE)
def test_a_damaged_manifest_is_named(saved, capsys, words):
    edit_manifest(saved, MANIFEST_DAMAGE[words])
    assert main(["rollout", "saved"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "trajectories.json" in line and words in line


@pytest.mark.parametrize(
    ("name", "change"),
    [
        *((name, lambda x: x[:-1]) for name in ("actions", "observations", "final_observations", "truncated")),
        ("actions", lambda x: x[:, :1]),
        ("actions", lambda x: x.astype(str)),
        ("rewards", np.ravel),
        ("terminated", lambda x: x.astype(float)),
        ("counted", lambda x: x & (np.arange(len(x)) != 3)[:, None]),
    ],
)
def test_trajectories_whose_files_disagree_are_refused(saved, name, change):
    np.save(path := saved / "rebuild-0" / f"{name}.npy", change(np.load(path)))
    with pytest.raises(ValueError, match=rf"\b{name}\.npy (has|must|counts)"):
        list(load_episodes(saved))


@pytest.mark.parametrize("key", ["policy", "save", "minari", "video"])
def test_an_empty_name_is_refused(key):
    with pytest.raises(ValueError, match=f"{key} must not be empty"):
        RolloutConfig("CartPole-v1", **{key: ""})
