"""The command line."""

import json
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import torch
from batches import ALL_TASKS
from tiers import sweep

from warpenvs.cli import main
from warpenvs.envs.registry import entries
from warpenvs.run import RolloutConfig
from warpenvs.run.bench import baselines
from warpenvs.run.bench.resets import reset_pair
from warpenvs.run.rollouts.runner import Rollout


def run(capsys, line):
    try:
        status = main(line.split())
    except SystemExit as stop:
        status = stop.code
    return status, *capsys.readouterr()


def run_json(capsys, line):
    status, out, err = run(capsys, f"{line} --json")
    assert (status, err) == (0, "")
    return json.loads(out)


def test_list(capsys):
    ids = [each.id for each in entries().values()]
    assert ids[: len(ALL_TASKS)] == [f"warpenvs/{task}" for task in ALL_TASKS]
    assert [task["id"] for task in run_json(capsys, "list")] == ids
    assert [line.split()[0] for line in run(capsys, "list")[1].splitlines()[1:]] == ids


def test_rollout_reports_when_no_episode_has_ended(capsys):
    status, out, _ = run(capsys, "rollout HalfCheetah-v5 --num-envs 5 --steps 10")
    assert status == 0 and "return so far" in out and "steps/s" in out and "length" not in out
    assert run_json(capsys, "rollout HalfCheetah-v5 --num-envs 5 --steps 10")["returns"]["mean"] is None


@pytest.mark.parametrize(
    "task, name, size", [("Ant-v5", "-a;$(b).mp4", (960, 960)), ("CartPole-v1", "c.gif", (1200, 800))]
)
def test_rollout_films_a_grid_of_the_chosen_envs(capsys, tmp_path, monkeypatch, task, name, size):
    monkeypatch.chdir(tmp_path)
    run_json(capsys, f"rollout {task} --num-envs 9 --steps 4 --video={name} --video-envs 8 0 8")
    assert [path.name for path in tmp_path.iterdir()] == [name]
    header, *frames = imageio_ffmpeg.read_frames(str(tmp_path / name))
    assert (header["size"], len(frames)) == (size, 4) and frames[0] != frames[-1]
    last = np.frombuffer(frames[-1], np.uint8).reshape(2, size[1] // 2, 2, size[0] // 2, 3).astype(float)
    assert abs(last[0, :, 0] - last[1, :, 0]).mean() < 0.5 * abs(last[0, :, 0] - last[0, :, 1]).mean()
    assert last[1, :, 1].mean() < 2


def test_an_interrupted_video_leaves_the_old_one(tmp_path):
    def interrupt(steps):
        raise KeyboardInterrupt

    (path := tmp_path / "old.mp4").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        Rollout(RolloutConfig("CartPole-v1", 2, video=str(path))).run(interrupt)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


CONFIGS = Path(__file__).parents[2] / "configs"
EXAMPLES = sorted(path.name for path in CONFIGS.glob("rollout_*.toml"))


@pytest.mark.parametrize("name", sweep(EXAMPLES, quick=["rollout_pendulum_controller.toml"]))
def test_the_example_configs_run_and_flags_override_them(capsys, monkeypatch, name):
    monkeypatch.chdir(CONFIGS)
    summary = run_json(
        capsys, f"rollout {name} --steps 2e1 --num-envs 3 --num-rebuilds 2 --seed 5 --set max_episode_steps=4"
    )
    assert [(each["build_seed"], each["steps"]) for each in summary["rebuilds"]] == [(5, 10), (6, 10)]
    assert summary["lengths"]["max"] == 4 and summary["rebuilds"][0]["config"]["randomize"]
    assert "rebuild 1, seed 6" in run(capsys, f"rollout {name} --episodes 4 --num-rebuilds 2 --seed 5")[1]


def test_both_ways_to_reset_give_the_same_and_are_timed(capsys):
    masked, indexed = reset_pair(100, "cpu", None)
    for mask in torch.rand(3, 100, generator=torch.Generator().manual_seed(0)) < 0.3:
        torch.testing.assert_close(masked(mask), indexed(mask), rtol=0, atol=1e-7)
    results = run_json(capsys, "bench --resets --num-envs 100 --rounds 1 --seconds 0.001")
    assert [each["percent"] for each in results] == [1, 10, 50, 100] and all(each["speedup"] > 0 for each in results)


def test_bench_measures_what_is_there_and_names_what_is_not(capsys, monkeypatch):
    monkeypatch.setattr(baselines.importlib.util, "find_spec", lambda name: None)
    line = "bench HalfCheetah-v5 --num-envs 4 --rounds 1 --seconds 0.01"
    ours, reference, *others = run_json(capsys, line)
    assert (ours["library"], ours["speedup"], reference["library"]) == ("warpenvs", 1, "gymnasium")
    assert reference["speedup"] == pytest.approx(ours["steps_per_second"] / reference["steps_per_second"])
    missing = [each for each in others if each["library"] != "mujoco-rollout"]  # which comes with MuJoCo
    assert len(missing) == len(others) - 1
    assert [(each["how"], each["steps_per_second"]) for each in missing] == [("not installed", None)] * 2
    assert "not installed" in run(capsys, line)[1]


@pytest.mark.parametrize(
    "line, words",
    [
        ("", "COMMAND"),
        ("rollout Ant-v4", "Did you mean 'Ant-v5'"),
        ("rollout Ant-v5 --num-envs 0", "num_envs must be from 1"),
        ("rollout Ant-v5 --num-envs many", "--num-envs"),
        ("rollout Ant-v5 --steps -1", "steps must be from 1"),
        ("rollout Ant-v5 --seed -1", "seed must be from 0"),
        ("rollout Ant-v5 --device cuda:99", "'cuda:99' is not available"),
        ("rollout Ant-v5 --envs 3", "--envs"),
        ("rollout Ant-v5 --video ant.txt", "must end in one of .mp4"),
        ("rollout Ant-v5 --video no/such/ant.mp4", "folder that exists"),
        ("rollout Ant-v5 --num-envs 4 --video ant.mp4 --video-envs 4", "from 0 to 3"),
        ("rollout Ant-v5 --video-envs 4", "video_envs needs a video"),
        ("rollout Ant-v5 --steps 5 --episodes 5", "steps or episodes, not both"),
        ("rollout Ant-v5 --steps 1.5", "--steps"),
        ("rollout Ant-v5 --set randomize.mas=[1,2]", "Did you mean 'mass'"),
        ("rollout Ant-v5 --set steps=many", "steps must be an int"),
        ("rollout Ant-v5 --set steps", "KEY=VALUE"),
        ("rollout Ant-v5 --num-envs 1 --policy randm", "Did you mean 'random'"),
        ("rollout Ant-v5 --num-envs 1 --policy nowhere:act", "cannot load the policy nowhere:act"),
        ("rollout Ant-v5 --num-envs 1 --policy controller", "no controller for Ant-v5"),
        ("rollout Ant-v5 --steps 5 --set episodes=3", "not both"),
        ("rollout Ant-v5 --minari ant", "a Minari id looks like"),
        ("rollout missing.toml", "missing.toml"),
        ("rollout \x1b[31m.toml", "\\x1b[31m.toml"),
        ("rollout Ant-v5 --\x1b[31m", "--\\x1b[31m"),
        ("rollout Ant-v5 --set keywords.xml_file=\U0001f600.xml", "\U0001f600.xml' is neither a file"),
        ("train --resume --out=", "--out is empty"),
        ("bench Ant-v5 --resets", "takes no task"),
        ("bench Ant-v5 --against brax", "brax"),
        ("bench Ant-v5 --seconds 0", "seconds"),
        ("bench Ant-v5 --threads 0", "threads"),
    ],
)
def test_a_mistake_is_one_line(capsys, line, words):
    status, out, err = run(capsys, line)
    assert (status, out, err.count("\n")) == (2, "", 1) and words in err


def test_check_spells_out_a_models_control_characters(capsys, tmp_path):
    (path := tmp_path / "m.xml").write_text(
        '<mujoco><worldbody><body><joint name="a&#27;[31m" damping="1 2"/><geom size=".1"/></body></worldbody></mujoco>'
    )
    status, out, err = run(capsys, f"check {path}")
    assert status == 2 and "a\\x1b[31m" in out and "\x1b" not in out + err
