"""The table of docs/tasks.md: python benchmarks/parity.py [TASK ...]. Gymnasium's side takes about 25 minutes.

With --errors, only the errors of one step, by block of the observation, beside those that the tests have on record.
"""

import argparse
import sys
from pathlib import Path

import mujoco
import numpy as np

from warpenvs.envs.registry import TASKS

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from parity import (
    RECORDED,
    bounds,
    figures,
    observation_blocks,
    one_step_errors,
    our_episodes,
    reference_episodes,
    standard_scores,
)

EPISODES = 1000


def print_errors(tasks: list[str], states: int) -> None:
    print("| Task | Quantity | Median / 99th percentile / worst percent | On record | Largest share of a bound |")
    print("|---" * 5 + "|")
    for task in tasks:
        blocks, recorded = observation_blocks(task), RECORDED.get(task, {})
        for name, errors in one_step_errors(task, states)[0].items():
            share = max(figures(errors) / bounds(task, name))
            if name in (*blocks, "reward", *recorded) or not share < 1:
                cells = [" / ".join(f"{x:.1e}" for x in row) for row in (figures(errors), recorded.get(name, ()))]
                print(f"| {task} | {name} | {' | '.join(cells)} | {share:.0%} |", flush=True)


def print_table(tasks: list[str], states: int) -> None:
    print("| Task | Observation error | Reward error | Return | Gymnasium's | z | Length | Gymnasium's | z |")
    print("|---" * 9 + "|")
    for task in tasks:
        errors, _ = one_step_errors(task, states)
        worst_block = np.max([errors[name] for name in observation_blocks(task)], axis=0)
        cells = ["{:.0e} / {:.0e}".format(*figures(each)) for each in (worst_block, errors["reward"])]
        ours, theirs = our_episodes(task, EPISODES, seed=0), reference_episodes(task, EPISODES, seed=10**6)
        for a, b, score in zip(ours, theirs, standard_scores(ours, theirs), strict=True):
            cells += [f"{a.mean():,.1f}", f"{b.mean():,.1f}", f"{score:+.1f}"]
        print(f"| {task} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", default=list(TASKS))
    parser.add_argument("--errors", action="store_true", help="print only the errors of one step")
    parser.add_argument("--states", type=int, default=1000, help="from which a step is compared")
    arguments = parser.parse_args()
    mujoco.set_mju_user_warning(lambda message: None)
    (print_errors if arguments.errors else print_table)(arguments.tasks, arguments.states)


if __name__ == "__main__":
    main()
