"""Training runs: their folders, resuming, ranks and the commands."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import mujoco
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from warpenvs.cli import main
from warpenvs.run import load_policy
from warpenvs.run.config import read_config
from warpenvs.run.train.checkpoint import COLUMNS, Checkpoint
from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.evaluation import evaluate
from warpenvs.run.train.ranks import Ranks
from warpenvs.run.train.training import start, train

ROOT = Path(__file__).parent.parent.parent
SMALL = {"num_envs": 8, "rollout_steps": 8, "epochs": 2, "minibatches": 2, "threads": 1, "max_episode_steps": 10}
CONFIG = TrainConfig("Pendulum-v1", total_steps=6 * 64, device="cpu", **SMALL)
FLAGS = ["Pendulum-v1", "--device=cpu", *(f"--set={key}={value}" for key, value in SMALL.items())]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    train(CONFIG, folder := tmp_path_factory.mktemp("run"))
    return folder


def learnt(folder):
    arrays = Checkpoint.read(folder).arrays
    return arrays | {"history": np.delete(arrays["history"], COLUMNS.index("seconds"), axis=1)}


def logged(folder, name):
    return EventAccumulator(str(folder / "tensorboard")).Reload().Scalars(name)


def failing_at(iteration):
    def watch(history):
        if len(history) == iteration:
            raise RuntimeError("cut short")

    return watch


def test_torchs_default_dtype_changes_neither_training_nor_a_policy(finished, tmp_path):
    observation = np.array([0.6, 0.8, 1.0])
    torch.set_default_dtype(torch.float64)
    try:
        action = load_policy(finished)(observation)
        train(CONFIG, tmp_path)
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(action, load_policy(finished)(observation))
    np.testing.assert_equal(learnt(tmp_path), learnt(finished))


def test_a_run_leaves_its_logs_curve_and_config(finished):
    assert [event.step for event in logged(finished, "losses/value_loss")] == list(range(64, 385, 64))
    assert {event.value for event in logged(finished, "charts/episodic_length")} == {10}
    assert (finished / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((finished / "config.json").read_text())["total_steps"] == 384


@pytest.mark.parametrize("cut", [3, *(pytest.param(cut, marks=pytest.mark.slow) for cut in (1, 4))])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, cut):
    config = replace(CONFIG, num_rebuilds=3, checkpoint_seconds=0)
    train(config, tmp_path / "whole")
    with pytest.raises(RuntimeError, match="cut short"):
        train(config, tmp_path / "cut", watch=failing_at(cut))
    assert train(config, tmp_path / "cut", resume=True).resumed_at == (cut - 1) * 64
    np.testing.assert_equal(learnt(tmp_path / "cut"), learnt(tmp_path / "whole"))
    assert Checkpoint.read(tmp_path / "cut").envs["rebuild"] == 2
    assert [event.step for event in logged(tmp_path / "cut", "losses/entropy")] == list(range(64, 385, 64))


def test_ctrl_c_saves_first(tmp_path, finished):
    handler = signal.getsignal(signal.SIGINT)  # not Python's default in a shell's background job

    def watch(history):
        if len(history) == 2:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt, match="128 steps"):
        train(CONFIG, tmp_path, watch=watch)
    assert signal.getsignal(signal.SIGINT) is handler
    assert main(["train", "--out", str(tmp_path), "--resume", "--threads", "1", "--device", "cpu"]) == 0
    np.testing.assert_equal(learnt(tmp_path), learnt(finished))


@pytest.mark.slow
def test_a_killed_run_resumes_and_a_live_one_is_left_alone(tmp_path, capsys):
    line = ["train", *FLAGS, "--out", str(tmp_path), "--set", "checkpoint_seconds=0"]
    with subprocess.Popen([sys.executable, "-m", "warpenvs", *line]) as process:
        try:
            while not (tmp_path / "curve.png").exists():
                assert process.poll() is None
                time.sleep(0.05)
            assert main([*line, "--overwrite"]) == 2 and "another process" in capsys.readouterr().err
        finally:
            process.kill()
    done = len(Checkpoint.read(tmp_path).history) * 64
    assert main([*line, "--resume", "--total-steps", str(done + 64), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["resumed_at"], result["steps"]) == (done, done + 64) and not list(tmp_path.glob("*.partial"))


@pytest.mark.skipif(sys.platform != "linux", reason="asks GNU OpenMP")
def test_the_command_keeps_idle_threads_from_spinning(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    line = [sys.executable, "-m", "warpenvs", "train", "--resume", "--out", tmp_path]  # ends once torch is loaded
    done = subprocess.run(line, env=environment | {"OMP_DISPLAY_ENV": "VERBOSE"}, capture_output=True, text=True)
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", done.stderr)) == {"0"}


def test_a_run_is_replaced_only_when_asked(tmp_path, finished):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    (tmp_path / "notes.txt").write_text("mine")
    other = replace(CONFIG, seed=1, total_steps=64)
    with pytest.raises(FileExistsError, match=r"--resume.*--overwrite"):
        train(other, tmp_path)
    with pytest.raises(ValueError, match="seed is 0, not 1"):
        train(other, tmp_path, resume=True)
    with pytest.raises(ValueError, match="minibatches"):
        train(replace(other, minibatches=1000), tmp_path, overwrite=True)
    assert train(CONFIG, tmp_path, resume=True).resumed_at == 384
    np.testing.assert_equal(learnt(tmp_path), learnt(finished))
    assert train(other, tmp_path, overwrite=True).steps == 64
    assert len(logged(tmp_path, "losses/entropy")) == 1 and (tmp_path / "notes.txt").read_text() == "mine"


def test_a_run_that_blows_up_keeps_its_last_checkpoint(tmp_path):
    with pytest.raises(ValueError, match="no longer finite"):
        train(replace(CONFIG, learning_rate=1e30, checkpoint_seconds=0), tmp_path)
    assert all(np.isfinite(array).all() for array in Checkpoint.read(tmp_path).arrays.values())


def test_runs_with_neighbouring_seeds_share_no_stream():
    first, second = (set(start(replace(CONFIG, seed=seed), Ranks()).envs.np_random_seed) for seed in (1, 2))
    assert len(first | second) == 16


def test_two_ranks_see_the_episodes_of_one_process():
    config = replace(CONFIG, randomize={"m": [0.5, 2.0]})
    whole, *halves = (start(config, ranks).envs for ranks in (Ranks(), Ranks("cpu", 0, 2), Ranks("cpu", 1, 2)))
    for actions in torch.randn(25, 8, 1, generator=torch.Generator().manual_seed(0)):
        parts = [envs.step(half)[:4] for envs, half in zip(halves, actions.split(4), strict=True)]
        for together, *apart in zip(whole.step(actions)[:4], *parts, strict=True):
            assert torch.equal(together, torch.cat(apart))


RANK_SCRIPT = """
import sys, torch, torch.distributed
from warpenvs.cli import main
from warpenvs.run.train.ppo import Normalizer
from warpenvs.run.train.ranks import joined
from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.training import start

with joined("cpu") as ranks:
    rows, normalizer = torch.arange(12.0).reshape(6, 2) ** 2, Normalizer(2)
    normalizer.learn(rows.split(3)[ranks.rank], ranks)
    torch.testing.assert_close(normalizer.variance.float(), rows.var(0, correction=0))
    learner = start(TrainConfig("Pendulum-v1", 8, rollout_steps=8), ranks)
    for iteration in range(2):
        learner.iterate(iteration)
    for values in [*learner.agent.state_dict().values(), *learner.return_scale.state_dict().values()]:
        assert torch.equal(*ranks.concatenate(values[None]))
    assert not torch.equal(*ranks.concatenate(learner.observation[None]))
    assert main([*sys.argv[1:], "--num-envs", "7"]) == 2
    assert main(sys.argv[1:]) == 0
    assert main(sys.argv[1:]) == 2
"""


def test_two_gloo_ranks_train_one_policy_that_one_process_can_resume(tmp_path):
    (tmp_path / "rank.py").write_text(RANK_SCRIPT)
    flags = [flag for flag in FLAGS if "num_envs" not in flag]
    line = ["train", *flags, "--num-envs", "8", "--total-steps", "192", "--out", str(tmp_path / "run"), "--json"]
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [*launch, "--nproc-per-node=2", tmp_path / "rank.py", *line], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout[done.stdout.index("{") :])["ranks"] == 2 and "cannot share" in done.stderr
    history = np.array(Checkpoint.read(tmp_path / "run").history)
    assert history[:, COLUMNS.index("episodes")].tolist() == [0, 8, 8]
    assert train(CONFIG, tmp_path / "run", resume=True).resumed_at == 192


@pytest.mark.parametrize("reference", [[], ["--reference"]])
def test_eval_scores_what_the_loaded_policy_earns_on_gymnasium(tmp_path, finished, capsys, reference):
    video = tmp_path / "policy.mp4"
    line = ["eval", str(finished), "--episodes", "52", "--seed", "3", "--video", str(video), "--json"]
    line += ["--device", "cpu"]
    assert main([*line, *reference]) == 0
    score, policy = json.loads(capsys.readouterr().out), load_policy(finished)
    env = gym.make("Pendulum-v1")
    for episode in (0, 51):
        observation, total = env.reset(seed=3 + episode)[0], 0.0
        for _ in range(10):
            observation, reward, *_ = env.step(policy(observation))
            total += reward
        assert score["returns"][episode] == pytest.approx(total, rel=1e-4)
    assert score["mean_return"] == pytest.approx(np.mean(score["returns"])) and score["mean_length"] == 10
    assert imageio_ffmpeg.count_frames_and_secs(str(video))[0] == 10


def test_train_can_go_on_to_score_and_film(tmp_path, capsys):
    run, video = tmp_path / "runs" / "pendulum", tmp_path / "runs" / "policy.mp4"
    assert main(["train", *FLAGS, "--total-steps=64", "--out", str(run), "--video", str(video), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["score"]["returns"] == evaluate(run, device="cpu").returns
    assert imageio_ffmpeg.count_frames_and_secs(str(video))[0] == 10


@pytest.fixture(scope="module")
def cheetah(tmp_path_factory):
    train(replace(CONFIG, task="HalfCheetah-v5", total_steps=64), folder := tmp_path_factory.mktemp("cheetah"))
    return folder


def test_the_reference_is_silent_and_leaves_no_log(tmp_path, cheetah, capfd, monkeypatch, recwarn):
    monkeypatch.chdir(tmp_path)
    silenced = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(None)  # as in a user's process
    try:
        assert main(["eval", str(cheetah), "--reference", "--episodes", "2", "--json"]) == 0
    finally:
        mujoco.set_mju_user_warning(silenced)
    out, error = capfd.readouterr()
    assert json.loads(out)["env"] == "gymnasium" and not error and not list(tmp_path.iterdir())
    assert not [each for each in recwarn if "settotalmass" in str(each.message)]


def test_the_reference_says_what_to_install(cheetah, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium.envs.mujoco.mujoco_rendering", None)
    assert main(["eval", str(cheetah), "--reference"]) == 2
    assert "gymnasium[mujoco]" in capsys.readouterr().err


def test_a_checkpoint_of_version_1_is_scored_and_resumed(tmp_path):
    shutil.copy(Path(__file__).with_name("checkpoint_v1.npz"), tmp_path / "checkpoint.npz")
    assert evaluate(tmp_path, episodes=3, reference=True, device="cpu").mean_return == 500
    saved = Checkpoint.read(tmp_path)
    steps = saved.history[-1][0]
    assert (
        train(saved.config(total_steps=steps + 1, threads=1, device="cpu"), tmp_path, resume=True).resumed_at == steps
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train --out OUT", "a config file or a task"),
        ("train --out OUT --resume", "holds no training run"),
        ("train CartPole-v1 --out OUT --set learning_rat=1", "Did you mean 'learning_rate'"),
        ("train CartPole-v1 --out OUT --set gamma=1.5", "gamma must be from 0 to 1"),
        ("train CartPole-v1 --out OUT --set activation=swish", "tanh, relu, elu"),
        ("train CartPole-v1 --out OUT --total-steps 0", "total_steps"),
        ("train CartPole-v1 --out OUT --resume --overwrite", "not both"),
        ("train CartPole-v1 --out=", "is empty"),
        ("train --out RUN --resume --set epochs=x", "warpenvs: epochs must be an int"),
        ("eval RUN --threads 0", "warpenvs: threads must be"),
        ("eval OUT", "holds no training run"),
        ("eval RUN --episodes 0", "episodes"),
        ("train Pendulum-v1 --out OUT --video OUT/films/a.mp4", "in a folder that exists"),
        ("train Pendulum-v1 --out OUT.mp4/run --video OUT.mp4", "must be a file"),
        ("eval RUN --video a.txt", "must end in"),
        ("eval RUN/config.json", "not a whole checkpoint"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(tmp_path, finished, capsys, line, words):
    assert main(line.replace("OUT", str(tmp_path / "out")).replace("RUN", str(finished)).split()) == 2
    error = capsys.readouterr().err
    assert words in error and error.count("\n") == 1 and not list(tmp_path.iterdir())


def test_a_pickle_in_a_checkpoint_is_not_loaded(tmp_path, finished):
    np.savez(tmp_path / "checkpoint.npz", **dict(np.load(finished / "checkpoint.npz")), extra=np.array([{}]))
    with pytest.raises(ValueError, match="allow_pickle=False"):
        evaluate(tmp_path)


# Playground's need its models, and are loaded beside its other tests.
OTHERS = ("rollout", "go1", "panda")
RECIPES = [path for path in sorted((ROOT / "configs").glob("*.toml")) if not path.name.startswith(OTHERS)]


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.stem)
def test_recipes_load(path):
    assert read_config(path, TrainConfig, {}).iterations > 10
