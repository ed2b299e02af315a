"""The DeepMind Control Suite against dm_control and EnvPool: starts, single steps, and speed.

    python benchmarks/control_suite.py                    # all 49 tasks, as the rows of the manual's table
    python benchmarks/control_suite.py walker-walk-v0

It needs the `dm-control` and `bench` extras. Times are CPU time, on one thread.
"""

import argparse
import statistics
import time
import warnings

import gymnasium as gym
import numpy as np

from warpenvs.envs.randomization import Variation
from warpenvs.envs.registry import SUITE_TASKS, task_name
from warpenvs.run.suite_reference import suite_reference

ESCAPE = "quadruped-escape-v0"
SAME_START = 1e-3  # a scaled error; a start from other draws is far beyond it
OUR_ENVS, ENVPOOL_ENVS = 1024, 32


def scaled_error(got: np.ndarray, want: np.ndarray) -> float:
    return float(np.max(abs(got - want)) / (1 + np.max(abs(want))))


def flat(observation: dict) -> np.ndarray:
    return np.hstack([np.ravel(observation[name]) for name in sorted(observation)])


def start_errors(task: str, envs: gym.vector.VectorEnv, reference: gym.Env, episodes: int) -> list[float]:
    """In the state and the observation. A seed's episodes end at the first that differs, since all later ones do."""
    starts = []
    for episode in range(episodes):
        observation, _ = envs.reset(seed=None if episode else 0)
        starts.append(np.hstack([envs.qpos, envs.qvel, observation]))
    data = reference.unwrapped.physics.data
    compared = slice(3, envs.model.nq) if task == ESCAPE else slice(None)  # the rest depends on the terrain
    errors = []
    for seed in range(envs.num_envs):
        for episode, start in enumerate(starts):
            observation, _ = reference.reset(seed=None if episode else seed)
            want = np.hstack([data.qpos, data.qvel, flat(observation)])
            errors.append(scaled_error(start[seed, compared], want[compared]))
            if errors[-1] > SAME_START:
                break
    return errors


def models(task: str, envs: gym.vector.VectorEnv) -> dict[str, np.ndarray]:
    """The fields of dm_control's model that its reset sets, as each of our envs has them."""
    if task == "point_mass-hard-v0":
        return {"wrap_prm": envs.get_variable("directions").reshape(-1, 4)}
    if task != ESCAPE:
        return {name: envs.get_parameter(name) for name in envs._engine.program.own.names}
    field = envs.model.hfield("terrain")
    heights = Variation().draw(envs._task, envs.build_seed)[0].hfield_data.reshape(field.nrow[0], -1)
    origins = field.size[0] - envs.get_parameter("geom_pos")[:, envs.model.geom("terrain").id, :2]
    corners = np.rint(origins / 0.3).astype(int) - 100
    return {
        "hfield_data": np.stack([heights[y : y + 201, x : x + 201].ravel() * field.size[2] / 5 for x, y in corners])
    }


def step_errors(task: str, envs: gym.vector.VectorEnv, reference: gym.Env, steps: int, every: int) -> np.ndarray:
    """Of the observation and the reward, from states that our envs reach under random actions."""
    physics = reference.unwrapped.physics
    envs.reset(seed=0)
    envs.action_space.seed(0)
    fields = models(task, envs)
    errors = []
    for step in range(1, steps + 1):
        actions = envs.action_space.sample()
        state = {"qpos": envs.qpos, "qvel": envs.qvel, "act": envs._rows(envs._engine.state["act"])}
        observations, rewards, *_ = envs.step(actions)
        if step % every:
            continue
        reference.reset(seed=0)
        for env, action in enumerate(actions):
            for owner, arrays in ((physics.model, fields), (physics.data, state)):
                for name, values in arrays.items():
                    getattr(owner, name)[:] = values[env]
            physics.forward()
            observation, reward, *_ = reference.step(action)
            errors.append([scaled_error(observations[env], flat(observation)), scaled_error(rewards[env], reward)])
    return np.array(errors)


def speeds(task: str) -> tuple[float, float]:
    """Ours and EnvPool's steps a second, over a whole episode and the reset after it, in alternating stretches."""
    import envpool

    name = task.removesuffix("-v0").replace("-", "_").title().replace("_", "")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*precision lowered")
        theirs = envpool.make_gymnasium(f"{name}-v1", num_envs=ENVPOOL_ENVS, num_threads=1, seed=0)
    ours = gym.make_vec(f"warpenvs/{task}", OUR_ENVS, device="cpu", threads=1, seed=0)
    space = ours.single_action_space
    actions = np.random.default_rng(0).uniform(space.low, space.high, (91, OUR_ENVS, *space.shape))
    counts = np.array([OUR_ENVS, ENVPOOL_ENVS])
    seconds = np.zeros(2)
    for envs in (ours, theirs):
        envs.reset()
    for _ in range(11):  # 1,001 steps
        for side, envs in enumerate((ours, theirs)):
            start = time.process_time()
            for action in actions:
                envs.step(action[: counts[side]])
            seconds[side] += time.process_time() - start
    return tuple(1000 * counts / seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", default=list(SUITE_TASKS))
    parser.add_argument("--no-speed", action="store_true")
    arguments = parser.parse_args()
    from dm_control import suite

    timed = [] if arguments.no_speed else [f"{domain}-{name}-v0" for domain, name in suite.BENCHMARKING]
    print("| Task | Other starts | Observation | Reward | Steps/s | Over EnvPool |\n|---|---|---|---|---|---|")
    ratios = []
    for task in map(task_name, arguments.tasks):
        envs = gym.make_vec(f"warpenvs/{task}", 32, device="cpu", threads=1, observation="flat")
        reference = suite_reference(task)
        starts = np.array(start_errors(task, envs, reference, episodes=4))
        errors = np.percentile(step_errors(task, envs, reference, steps=200, every=20), [50, 90], axis=0)
        cells = [f"`{task.removesuffix('-v0')}`", f"{(starts > SAME_START).sum()} of {len(starts)}"]
        cells += [", ".join(f"{x:.0e}" if x >= 1e-15 else "0" for x in column) for column in errors.T]
        if task in timed:
            ours, theirs = speeds(task)
            ratios.append(ours / theirs)
        cells += [f"{float(f'{ours:.3g}'):,.0f}", f"{ratios[-1]:.1f}"] if task in timed else ["", ""]
        print("|", " | ".join(cells), "|", flush=True)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\nOver EnvPool in {len(ratios)} tasks: a geometric mean of {mean:.1f}, and at least {min(ratios):.1f}")


if __name__ == "__main__":
    main()
