"""MuJoCo Playground's tasks against EnvPool's port: `python benchmarks/playground.py [ID...] [--run RUN...]`.

For each id, this compares the spaces, episodes under the same random actions, and the speed. For each run, it scores
the policy here, on EnvPool, and as an ONNX file on C MuJoCo. It needs the extras `bench` and `onnx`, and onnxruntime.
"""

import argparse
import itertools
import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from warpenvs.envs.registry import entries, entry, task_name
from warpenvs.run import load_policy
from warpenvs.run.train.checkpoint import Checkpoint

TASKS = [name for name, each in entries().items() if str(each.task).startswith("playground.")]
# EnvPool loads a model for each env, which is slow, so its batches are small.
POOL_SIZE = 8
TIMED_POOL_SIZE = 32
ASSETS = "mujoco/playground/assets"  # under EnvPool's `base_path`
ORACLES = {"shipped": "EnvPool", "converged": "EnvPool, converged", "mujoco": "C MuJoCo"}
AXES = ("forwards", "sideways", "turning")
# Where the privileged group has the true velocity, in the terms of a command.
VELOCITY = {"Go1": [57, 58, 50], "G1": [112, 113, 105]}

Floats = NDArray[np.float64]
Groups = dict[str, Any]
Actor = Callable[[Groups, int, NDArray[np.int_]], Any]  # from the observations, the step and the episodes' numbers


def groups(observation: Any) -> Groups:
    return dict(observation.items()) if isinstance(observation, (dict, gym.spaces.Dict)) else {"state": observation}


def our_envs(task: str, count: int, **keywords: Any) -> Any:
    return gym.make_vec(entry(task).id, count, device="cpu", threads=1, **keywords)


def their_envs(task: str, count: int, seed: int = 0, **keywords: Any) -> Any:
    import envpool

    warnings.filterwarnings("ignore", ".*precision lowered")  # about the spaces that EnvPool declares
    return envpool.make_gymnasium(task, num_envs=count, num_threads=1, seed=seed, **keywords)


def converging_models(task: str, folder: Path, edit: Callable[[str], str] = str) -> str:
    """A `base_path` for EnvPool, whose models let the solver converge. Playground's stop it after 1 to 5 iterations."""
    import envpool

    source = Path(envpool.make_spec(task).config.base_path, ASSETS)
    shutil.copytree(source, folder / ASSETS, copy_function=lambda old, new: Path(new).symlink_to(old))
    for path in (folder / ASSETS).rglob("*.xml"):
        text = re.sub(r'\b(ls_)?iterations="\d+"', r'\1iterations="100"', edit(path.read_text()))
        path.unlink()
        path.write_text(text)
    return str(folder)


class Tally:
    """Each episode's length, and the sums and last values of its reward, terms, observations and their squares."""

    def __init__(self, task: str, episodes: int, term_units: Mapping[str, float] | None = None) -> None:
        self.velocity = VELOCITY.get(task.partition("Joystick")[0])
        self.is_panda = task.startswith("Panda")
        self.term_units = term_units or {}
        self.lengths = np.zeros(episodes)
        self.sums: dict[str, Floats] = {}
        self.last: dict[str, Floats] = {}

    def add(self, episodes: Any, step: Sequence[Any], rows: Any = slice(None)) -> None:
        """`rows` picks those of the step's outputs that belong to these episodes."""
        observation, reward, terminated, _, info = step
        values = {"reward": reward, "terminated": terminated}
        values |= {key: self.term_units.get(key, 1) * x for key, x in info.items() if key.startswith("reward_")}
        for name, group in groups(observation).items():
            values |= {f"{name} mean": group, f"{name} square": np.square(group)}
        if self.velocity:
            velocity = observation["privileged_state"][:, self.velocity]
            values |= {"error": abs(velocity - info["command"])}
        if self.is_panda:
            values |= {"height": observation[:, 11], "miss": np.linalg.norm(observation[:, 49:52], axis=1)}
        self.lengths[episodes] += 1
        for key, value in values.items():
            if key not in self.sums:
                self.sums[key] = np.zeros((len(self.lengths), *value.shape[1:]))
                self.last[key] = np.zeros_like(self.sums[key])
            self.sums[key][episodes] += value[rows]
            self.last[key][episodes] = value[rows]

    def means(self, key: str) -> Floats:
        """Over the steps of each episode."""
        return (self.sums[key].T / self.lengths).T


def play_here(task: str, episodes: int, actor: Actor, seed: int = 0, **keywords: Any) -> Tally:
    envs = our_envs(task, episodes, autoreset_mode="Disabled", **keywords)
    tally = Tally(task, episodes)
    observation, _ = envs.reset(seed=seed)
    going = np.ones(episodes, bool)
    for count in range(envs.spec.max_episode_steps):
        step = envs.step(actor(groups(observation), count, np.arange(episodes)))
        tally.add(going, step, going)
        observation = step[0]
        going = going & ~(step[2] | step[3])
        if not going.any():
            break
    return tally


def term_units(task: str, envs: Any) -> dict[str, float]:
    """By name, what each of EnvPool's terms must be multiplied by, for them to add up to the reward."""
    names = [key.removeprefix("info:") for key in envs.spec._state_keys if key.startswith("info:reward_")]
    if task.startswith("Panda"):
        return {name: envs.config.get(f"{name.removeprefix('reward_')}_scale", 1) for name in names}
    units = dict.fromkeys(names, envs.config["ctrl_dt"])
    return units | ({"reward_success": envs.config["success_reward"]} if task.startswith("Leap") else {})


def play_on_envpool(task: str, episodes: int, actor: Actor, seed: int = 0, **keywords: Any) -> Tally:
    envs = their_envs(task, min(episodes, POOL_SIZE), seed, **keywords)
    tally = Tally(task, episodes, term_units(task, envs))
    for first in range(0, episodes, POOL_SIZE):
        slots = np.arange(min(episodes - first, POOL_SIZE), dtype=np.int32)
        observation = groups(envs.reset(slots)[0])
        for count in itertools.count():
            step = envs.step(np.asarray(actor(observation, count, first + slots), float), slots)
            tally.add(first + slots, step)
            going = ~(step[2] | step[3])
            slots = slots[going]
            observation = {name: group[going] for name, group in groups(step[0]).items()}
            if not going.any():
                break
    return tally


def play_on_oracle(kind: str, task: str, episodes: int, actor: Actor) -> Tally:
    if kind == "mujoco":
        return play_on_mujoco(task, episodes, actor)
    with tempfile.TemporaryDirectory() as folder:
        keywords = {"base_path": converging_models(task, Path(folder))} if kind == "converged" else {}
        return play_on_envpool(task, episodes, actor, **keywords)


def play_on_mujoco(task: str, episodes: int, actor: Actor, seed: int = 0, **keywords: Any) -> Tally:
    """The rules in NumPy, on C MuJoCo."""
    env = gym.make(entry(task).id, backend="mujoco", **keywords)
    tally = Tally(task, episodes)

    def batched(value: Any) -> Any:
        return {key: batched(each) for key, each in value.items()} if isinstance(value, dict) else np.array([value])

    for episode in range(episodes):
        observation = batched(env.reset(seed=seed + episode)[0])
        for count in itertools.count():
            action = actor(groups(observation), count, np.array([episode]))[0]
            step = [batched(each) for each in env.step(action)]
            tally.add([episode], step)
            observation = step[0]
            if step[2][0] or step[3][0]:
                break
    return tally


def random_actor(episodes: int, size: int) -> Actor:
    """An episode's actions depend only on its number."""
    return lambda _, step, numbers: np.random.default_rng(step).uniform(-1, 1, (episodes, size))[numbers]


def z_scores(ours: Floats, theirs: Floats) -> Floats:
    """The mean difference between episodes with the same actions, in standard errors. Rounding is no difference."""
    differences = ours - theirs
    error = differences.std(axis=0, ddof=1) / np.sqrt(len(differences))
    return differences.mean(axis=0) / np.maximum(error, 1e-5 * abs(theirs).mean(axis=0) + 1e-9)


@dataclass(frozen=True)
class Row:
    name: str
    ours: float
    theirs: float
    z: float


def agreement(ours: Tally, theirs: Tally) -> list[Row]:
    """The length, the reward and each term, then of each group the entry whose mean or mean square differs most."""
    samples = {"episode length": (ours.lengths, theirs.lengths)}
    for key in theirs.sums:
        if key.startswith("reward") and (key in ours.sums or theirs.sums[key].any()):
            samples[key] = ours.means(key), theirs.means(key)
        elif key.endswith((" mean", " square")):
            worst = abs(z_scores(ours.means(key), theirs.means(key))).argmax()
            samples[f"{key}, entry {worst}"] = ours.means(key)[:, worst], theirs.means(key)[:, worst]
    return [Row(name, a.mean(), b.mean(), float(z_scores(a, b))) for name, (a, b) in samples.items()]


def space_differences(task: str, ours: Any, theirs: Any) -> list[str]:
    """In shapes and bounds. EnvPool's spaces are float64, and ours float32."""
    here = groups(ours.observation_space) | {"action": ours.action_space}
    there = groups(theirs.observation_space) | {"action": theirs.action_space}
    if here.keys() != there.keys():
        return sorted(here.keys() ^ there.keys())
    bounds = {name: [(space.low, space.high) for space in (here[name], there[name])] for name in here}
    differences = [name for name, pair in bounds.items() if not np.array_equal(*pair)]
    return differences + ["time limit"] * (entry(task).max_episode_steps != theirs.config["max_episode_steps"])


def speeds(task: str, num_envs: int, seconds: float, rounds: int = 5) -> Floats:
    """Env steps per CPU second, as (rounds, 2): ours and EnvPool's in turn, under random actions, resets included."""
    rng = np.random.default_rng(0)
    ours = our_envs(task, num_envs)
    size = ours.single_action_space.shape[0]
    contenders = [
        (ours, rng.uniform(-1, 1, (64, num_envs, size)).astype(np.float32)),
        (their_envs(task, TIMED_POOL_SIZE), rng.uniform(-1, 1, (64, TIMED_POOL_SIZE, size))),
    ]
    for envs, actions in contenders:
        envs.reset()
        for action in actions:  # or all episodes would be at their start
            envs.step(action)
    rates = np.zeros((rounds, 2))
    for turn, (side, (envs, actions)) in itertools.product(range(rounds), enumerate(contenders)):
        start = time.process_time()
        steps = 0
        while time.process_time() - start < seconds / rounds:
            envs.step(actions[rng.integers(len(actions))])
            steps += actions.shape[1]
        rates[turn, side] = steps / (time.process_time() - start)
    return rates


def report_agreement(task: str, episodes: int, oracles: Sequence[str]) -> None:
    env = gym.make(entry(task).id, device="cpu")
    differences = space_differences(task, env, their_envs(task, 1))
    print(f"Spaces and time limit: {', '.join(f'{name} DIFFERS' for name in differences) or 'the same'}")
    actor = random_actor(episodes, env.action_space.shape[0])
    ours = play_here(task, episodes, actor)
    for kind in oracles:
        theirs = play_on_oracle(kind, task, episodes, actor)
        print(f"\n| Mean of {episodes} episodes | Here | {ORACLES[kind]} | z |\n|---|---|---|---|")
        for row in agreement(ours, theirs):
            print(f"| {row.name} | {row.ours:.4g} | {row.theirs:.4g} | {row.z:+.1f} |", flush=True)


def report_speed(task: str, num_envs: int, seconds: float) -> None:
    rates = speeds(task, num_envs, seconds)
    ours, theirs = np.median(rates, axis=0)
    ratios = rates[:, 0] / rates[:, 1]
    spread = f"{np.median(ratios):.1f} times, from {ratios.min():.1f} to {ratios.max():.1f}"
    print(f"\nSteps per CPU second: {ours:,.0f} here with {num_envs} envs, {theirs:,.0f} on EnvPool: {spread}")


def onnx_actor(run: str, folder: Path) -> Actor:
    import onnxruntime

    path = folder / "policy.onnx"
    subprocess.run([sys.executable, "-m", "warpenvs", "export", run, "--out", path], check=True, capture_output=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    sources = {each.name: "state" if each.name == "observation" else each.name for each in session.get_inputs()}
    return lambda seen, *_: session.run(None, {name: np.float32(seen[group]) for name, group in sources.items()})[0]


def report_run(run: str, episodes: int, onnx_episodes: int, oracles: Sequence[str]) -> None:
    """On the task's own values, whatever the run's keywords were."""
    task = Checkpoint.read(run).config().task
    policy = load_policy(run)

    def actor(seen: Groups, *_: Any) -> Any:
        return policy(seen if len(seen) > 1 else seen["state"])

    tallies = {"here": play_here(task, episodes, actor)}
    tallies |= {ORACLES[kind]: play_on_oracle(kind, task, episodes, actor) for kind in oracles}
    with tempfile.TemporaryDirectory() as folder:
        tallies["ONNX on C MuJoCo"] = play_on_mujoco(task, onnx_episodes, onnx_actor(run, Path(folder)))
    size = our_envs(task, 1).single_action_space.shape[0]
    tallies["zero actions, here"] = play_here(task, episodes, lambda _, step, numbers: np.zeros((len(numbers), size)))

    columns = ["Played", "Episodes", "Return", "Terminated"] + [f"Error {axis}" for axis in AXES] * ("Joystick" in task)
    columns += ["Box ends over 10 cm up", "Median miss, m"] * task.startswith("Panda")
    print(f"\n## {run}: {task}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for name, tally in tallies.items():
        returns = tally.sums["reward"]
        cells = [name, str(len(returns)), f"{returns.mean():.1f} ± {returns.std(ddof=1) / np.sqrt(len(returns)):.1f}"]
        cells.append(f"{tally.sums['terminated'].mean():.1%}")
        if tally.velocity:
            cells += [f"{error:.2f}" for error in tally.sums["error"].sum(axis=0) / tally.lengths.sum()]
        if tally.is_panda:
            cells += [f"{np.mean(tally.last['height'] > 0.13):.1%}", f"{np.median(tally.last['miss']):.3f}"]
        print(f"| {' | '.join(cells)} |")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="ID", help="by default all, unless runs are given")
    parser.add_argument("--run", nargs="+", default=[], help="folders that `warpenvs train` made")
    parser.add_argument("--episodes", type=int, default=128, help="on each side; 0 leaves out the agreement")
    parser.add_argument("--against", nargs="+", choices=ORACLES, default=["shipped", "converged"])
    parser.add_argument("--seconds", type=float, default=2.0, help="of timing on each side; 0 leaves it out")
    parser.add_argument("--num-envs", type=int, default=1024, help="of ours, when timed")
    parser.add_argument("--onnx-episodes", type=int, default=4)
    arguments = parser.parse_args(argv)
    for task in map(task_name, arguments.tasks or ([] if arguments.run else TASKS)):
        print(f"\n## {task}\n")
        if arguments.episodes:
            report_agreement(task, arguments.episodes, arguments.against)
        if arguments.seconds:
            report_speed(task, arguments.num_envs, arguments.seconds)
    for run in arguments.run:
        report_run(run, arguments.episodes, arguments.onnx_episodes, arguments.against)


if __name__ == "__main__":
    main()
