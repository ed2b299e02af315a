"""How speed goes with the batch and the threads: python benchmarks/scaling.py [--plot docs/scaling.png]"""

import argparse
import statistics

from matplotlib.figure import Figure

from warpenvs.run.bench.baselines import Setting, ours
from warpenvs.run.bench.throughput import WARM_UP_STEPS, bench, rate

TASKS = ("CartPole-v1", "HalfCheetah-v5", "Ant-v5")
SIZES = (1, 8, 64, 1024, 16_384, 262_144, 1_048_576)
THREADS = 2


def by_size(task: str) -> tuple[list[float], list[float], list[float]]:
    """Steps per second, ours and Gymnasium's, and their ratio; Gymnasium's only while its batch is the same."""
    rates: tuple[list[float], list[float], list[float]] = [], [], []
    for size in SIZES:
        against = ["gymnasium"] if size <= 64 else []
        own, *others = bench(Setting(task, size, THREADS, "cpu"), against, 3, 0.4, lambda _: None)
        rates[0].append(own.steps_per_second or 0)
        for other in others:
            rates[1].append(other.steps_per_second or 0)
            rates[2].append(other.speedup or 0)
    return rates


def gain_of_threads(task: str, size: int) -> float:
    contenders = [ours(Setting(task, size, threads, "cpu")) for threads in (1, THREADS)]
    for contender in contenders * WARM_UP_STEPS:
        contender.step()
    rounds = [[rate(contender, 0.3) for contender in contenders] for _ in range(15)]
    return statistics.median(several / one for one, several in rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot")
    path, figure = parser.parse_args().plot, Figure(figsize=(7, 3.6), layout="constrained")
    plot = figure.add_subplot(xscale="log", yscale="log", xlabel="envs", ylabel="env steps per second")
    print(
        "| Nanoseconds per env step | " + " | ".join(f"{size:,}" for size in SIZES) + " | Times Gymnasium at 1, 8, 64 |"
    )
    print("|---" * (len(SIZES) + 2) + "|")
    for task in TASKS:
        own, reference, ratios = by_size(task)
        cells = [*[f"{1e9 / each:,.0f}" for each in own], ", ".join(f"{each:.1f}" for each in ratios)]
        print(f"| {task} | {' | '.join(cells)} |", flush=True)
        (line,) = plot.plot(SIZES, own, "o-", markersize=4, label=task)
        plot.plot(SIZES[: len(reference)], reference, "--", color=line.get_color())
    plot.plot([], [], "k--", label="Gymnasium")
    plot.legend(frameon=False)
    plot.grid(alpha=0.3)
    for size in (1024, 4096):
        print(f"{THREADS} threads over one, on {size:,} Ants: {gain_of_threads('Ant-v5', size):.2f}")
    if path:
        figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main()
