"""What the worked tasks' policies do: `python benchmarks/worked_tasks.py RUN... [--picture FILE]`.

The runs are folders that `warpenvs train` made from configs/quadruped.toml or configs/cube_lift.toml.
"""

import argparse
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from warpenvs.run import load_policy
from warpenvs.run.train.checkpoint import Checkpoint

EPISODES = 256
UNSEEN = {"seed": 1000, "rebuild": 0}  # a build, and so a terrain, that the recipes do not train on
AXES = ("forwards, m/s", "sideways, m/s", "turning, rad/s")


def episodes(run: str, policy: Any) -> tuple[dict[str, Any], list[Any]]:
    """Each info key as (steps, envs, ...), with "alive"; and some frames of the first env."""
    config = Checkpoint.read(run).config()
    options = {"autoreset_mode": "Disabled", "render_mode": "rgb_array", "width": 320, "height": 320}
    envs = gym.make_vec(f"warpenvs/{config.task}", EPISODES, **UNSEEN, **options, **config.keywords)
    (observation, _), alive, infos, frames = envs.reset(), np.ones(EPISODES, bool), [], []
    for _ in range(envs.spec.max_episode_steps):
        observation, _, terminated, _, info = envs.step(policy(observation))
        alive = alive & ~terminated
        infos.append(info | {"alive": alive})
        frames.append(envs.render())
    return {key: np.array([info[key] for info in infos]) for key in infos[0] if key in infos[-1]}, frames


def tracking_error(found: dict[str, Any]) -> str:
    error = abs(found["velocity"] - found["command"])[found["alive"]].mean(0)
    return ", ".join(f"{size:.2f} {name}" for size, name in zip(error, AXES, strict=True))


def draw(found: dict[str, Any], frame: Any, path: str) -> None:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    grid, seconds = figure.add_gridspec(3, 2, width_ratios=[1, 1.9]), 0.02 * np.arange(len(found["alive"]))
    picture = figure.add_subplot(grid[:, 0])
    picture.imshow(frame)
    picture.axis("off")
    for index, name in enumerate(AXES):
        plot = figure.add_subplot(grid[index, 1])
        plot.plot(seconds, found["velocity"][:, 0, index], linewidth=0.8, label="measured")
        plot.plot(seconds, found["command"][:, 0, index], "k--", linewidth=1, label="command")
        plot.set_ylabel(name.replace(", ", "\n"), fontsize=9)
        plot.tick_params(labelbottom=index == 2, labelsize=8)
    plot.set_xlabel("seconds", fontsize=9)
    figure.legend(*plot.get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False, fontsize=9)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--picture", help="of the last quadruped's first episode")
    arguments = parser.parse_args()
    for run in arguments.runs:
        found, frames = episodes(run, load_policy(run))
        if "success" in found:
            print(f"{run}: {found['success'][-1].mean():.0%} of episodes end with the cube at its goal")
            continue
        still, _ = episodes(run, lambda observation, size=(EPISODES, 12): np.zeros(size))
        print(f"{run}: {1 - found['alive'][-1].mean():.1%} of episodes end in a fall")
        print(f"  mean error: {tracking_error(found)}\n  standing still: {tracking_error(still)}")
        if arguments.picture:
            draw(found, frames[len(frames) // 2][0], arguments.picture)


if __name__ == "__main__":
    main()
