"""Configs, and the files that they are read from."""

import dataclasses

import gymnasium as gym
import pytest
from batches import assert_same, make

from warpenvs.run import RolloutConfig, load_config

CLEAN = """task = "warpenvs/Ant-v5"
num_envs = 16
episodes = 1000000

[keywords]
frame_skip = 5

[randomize]
mass = [0.8, 1.2]  # café
"""
EXPECTED = RolloutConfig("Ant-v5", 16, episodes=10**6, keywords={"frame_skip": 5}, randomize={"mass": [0.8, 1.2]})

FORMS = {
    "clean": CLEAN.encode(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "1e6": CLEAN.replace("1000000", "1e6").replace("= 5", "= 5.0").encode(),
    "versioned": f"version = 1\n{CLEAN}".encode(),
}


@pytest.mark.parametrize("contents", FORMS.values(), ids=FORMS)
def test_a_file_reads_like_a_clean_one(contents, tmp_path):
    (tmp_path / "run.toml").write_bytes(contents)
    config = load_config(tmp_path / "run.toml")
    assert config == EXPECTED and type(config.episodes) is int


@pytest.mark.parametrize(
    "old, new, words",
    [
        ("num_envs", "num_env", "no key 'num_env'. Did you mean 'num_envs'"),
        ("[randomize]", "[randomise]", "Did you mean 'randomize'"),
        ("frame_skip", "frameskip", "Did you mean 'frame_skip'"),
        ("mass", "masses", "Did you mean 'mass'"),
        ("Ant-v5", "Ant-v4", "Did you mean 'Ant-v5'"),
        ("16", '"16"', "num_envs must be an int, got '16'"),
        ("16", "1.5", "num_envs must be an int"),
        ("16", "true", "num_envs must be an int"),
        ("16", "0", "num_envs must be from 1"),
        ("16", "", "line 2"),
        ("16", "16\nsteps = 5", "not both"),
        ("16", "16\nversion = 2", "version 2"),
        ('task = "warpenvs/Ant-v5"', "", "task is missing"),
    ],
)
def test_a_mistake_names_the_file_and_the_way_out(old, new, words, tmp_path):
    (tmp_path / "run.toml").write_text(CLEAN.replace(old, new), encoding="utf-8")
    with pytest.raises(ValueError, match=rf"run\.toml: .*{words}"):
        load_config(tmp_path / "run.toml")


def test_overrides_merge_tables_and_replace_the_limit(tmp_path):
    (tmp_path / "run.toml").write_bytes(FORMS["clean"])
    config = load_config(tmp_path / "run.toml", steps=7, randomize={"gain": 2})
    assert config == dataclasses.replace(EXPECTED, steps=7, episodes=None, randomize={"mass": [0.8, 1.2], "gain": 2})


def test_an_override_of_a_nested_key_keeps_its_siblings(tmp_path):
    (path := tmp_path / "run.toml").write_text('task = "Pendulum-v1"\nrandomize.m = {range = [1, 3], when = "build"}')
    assert load_config(path, randomize={"m": {"range": [1, 2]}}).randomize == {"m": {"range": [1, 2], "when": "build"}}
    assert load_config(path, randomize={"m": {}}).randomize == {"m": {}}
    with pytest.raises(ValueError, match=r"run\.toml, with seed overridden: seed must"):
        load_config(path, seed=-1)


def test_a_config_is_hashable_and_its_keywords_are_copies():
    config = dataclasses.replace(EXPECTED)
    config.env_keywords()["randomize"].clear()
    assert {config} == {EXPECTED}


def test_for_rebuild_changes_only_the_rebuild_of_a_copy():
    config = dataclasses.replace(EXPECTED, seed=10)
    before, third = dataclasses.asdict(config), config.for_rebuild(3)
    assert dataclasses.asdict(third) == before | {"rebuild": 3} and (config.build_seed, third.build_seed) == (10, 13)
    third.randomize["mass"].append(0)
    assert dataclasses.asdict(config) == before
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.rebuild = 1


def test_a_config_gives_the_keywords_of_its_envs():
    config = RolloutConfig("Pendulum-v1", 3, seed=4, rebuild=2, device="cpu", keywords={"g": 3.7})
    envs = gym.make_vec(f"warpenvs/{config.task}", **config.env_keywords())
    assert envs.g == 3.7
    assert_same(envs.reset(), make("Pendulum-v1", 3, seed=4, rebuild=2).reset())
