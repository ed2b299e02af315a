"""Trains each recipe on three seeds, and scores the policies here and on Gymnasium's own envs.

python benchmarks/learning.py OUT [RECIPE ...] [--threads N]. Finished runs in OUT are kept, so it can be run in parts.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

from warpenvs.run.config import read_config
from warpenvs.run.train.checkpoint import Checkpoint
from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.curves import curve, draw_curves
from warpenvs.run.train.evaluation import evaluate
from warpenvs.run.train.training import train

CONFIGS = Path(__file__).parent.parent / "configs"
RECIPES = ["cartpole", "pendulum", "halfcheetah", "hopper", "walker2d", "ant", "humanoid"]
SEEDS, EPISODES = (1, 2, 3), 30


def measure(recipe: str, seed: int, folder: Path, threads: int | None) -> dict[str, float]:
    if not (saved := folder / "scores.json").exists():
        config = read_config(CONFIGS / f"{recipe}.toml", TrainConfig, {"seed": seed, "threads": threads})
        started = time.process_time()
        train(config, folder, overwrite=True)
        result = {"steps": config.total_steps, "cpu_seconds": time.process_time() - started}
        for name, reference in (("ours", False), ("theirs", True)):
            score = evaluate(folder, episodes=EPISODES, reference=reference, threads=threads)
            result |= {name: score.mean_return, f"{name}_error": score.standard_error}
        saved.write_text(json.dumps(result))
    return json.loads(saved.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("recipes", nargs="*", default=RECIPES)
    parser.add_argument("--threads", type=int)
    arguments, curves = parser.parse_args(), {}
    print("| Recipe | Steps | CPU seconds | Median on Gymnasium | By seed, on Gymnasium | By seed, here |")
    print("|---|---|---|---|---|---|")
    for recipe in arguments.recipes:
        folders = [arguments.out / f"{recipe}-{seed}" for seed in SEEDS]
        runs = [measure(recipe, *each, arguments.threads) for each in zip(SEEDS, folders, strict=True)]
        medians = [f"{np.median([run[key] for run in runs]):,.0f}" for key in ("steps", "cpu_seconds", "theirs")]
        scores = [", ".join(f"{x[key]:.0f} ± {x[key + '_error']:.0f}" for x in runs) for key in ("theirs", "ours")]
        print("|", " | ".join([recipe, *medians, *scores]), "|", flush=True)
        saved = [Checkpoint.read(folder) for folder in folders]
        if (task := saved[0].settings["task"]).endswith("-v5"):
            curves[task] = [curve(each.history) for each in saved]
    if curves:
        draw_curves(arguments.out / "curves.png", curves)


if __name__ == "__main__":
    main()
