"""Draws the README's pictures from training runs: for each task, frames of its first run's policy, and all its curves.

python benchmarks/pictures.py RUN [RUN ...]. The README's are of its own command's run, and of learning.py's for Ant.
"""

import argparse
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

from warpenvs.run import load_policy
from warpenvs.run.train.checkpoint import Checkpoint
from warpenvs.run.train.curves import curve, draw_curves

DOCS = Path(__file__).parent.parent / "docs"
FRAMES, WARM_UP, STRIDE = 5, 100, 2  # the last two in steps
CAMERA = {"width": 200, "height": 150, "camera_name": "track"}


def strip(task: str, run: Path) -> np.ndarray:
    policy, frames = load_policy(run), []
    with closing(gym.make(f"warpenvs/{task}", render_mode="rgb_array", **CAMERA)) as env:
        observation, _ = env.reset(seed=0)
        for step in range(WARM_UP + FRAMES * STRIDE):
            if step >= WARM_UP and step % STRIDE == 0:
                frames.append(env.render())
            observation, *_ = env.step(policy(observation))
    return np.hstack(frames)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    tasks: dict[str, list[Checkpoint]] = {}
    for saved in map(Checkpoint.read, parser.parse_args().runs):
        tasks.setdefault(saved.settings["task"], []).append(saved)
    Image.fromarray(np.vstack([strip(task, runs[0].path) for task, runs in tasks.items()])).save(DOCS / "policies.png")
    draw_curves(DOCS / "curves.png", {task: [curve(run.history) for run in runs] for task, runs in tasks.items()})
    for name in ("policies.png", "curves.png"):  # a palette keeps the repository small
        Image.open(DOCS / name).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
            DOCS / name, optimize=True
        )


if __name__ == "__main__":
    main()
