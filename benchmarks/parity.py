"""The table of docs/tasks.md: python benchmarks/parity.py [TASK ...]. Gymnasium's side takes about 25 minutes."""

import sys
from pathlib import Path

import mujoco
import numpy as np

from warpenvs.envs.registry import TASKS

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from parity import one_step_errors, our_episodes, reference_episodes, standard_scores

EPISODES = 1000


def main() -> None:
    mujoco.set_mju_user_warning(lambda message: None)
    print("| Task | Observation error | Reward error | Return | Gymnasium's | z | Length | Gymnasium's | z |")
    print("|---" * 9 + "|")
    for task in sys.argv[1:] or TASKS:
        errors, _ = one_step_errors(task)
        cells = ["{:.0e} / {:.0e}".format(*np.percentile(errors[name], [50, 99])) for name in ("observation", "reward")]
        ours, theirs = our_episodes(task, EPISODES, seed=0), reference_episodes(task, EPISODES, seed=10**6)
        for a, b, score in zip(ours, theirs, standard_scores(ours, theirs), strict=True):
            cells += [f"{a.mean():,.1f}", f"{b.mean():,.1f}", f"{score:+.1f}"]
        print(f"| {task} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
