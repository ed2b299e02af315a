"""Whole env steps per second through each library's public API.

Libraries take turns, and a ratio is the median over rounds of the ratio within a round, so that a machine that slows
down for a while slows both sides.
"""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from warpenvs.checks import checked_count
from warpenvs.run.bench.baselines import CONTENDERS, Contender, Setting, Unavailable

# Robots start in the air, where steps are cheap. By this many they are on the floor.
WARM_UP_STEPS = 30


@dataclass(frozen=True)
class Result:
    task: str
    library: str
    how: str  # what was measured, or why nothing was
    num_envs: int | None = None
    steps_per_second: float | None = None  # the median over rounds
    speedup: float | None = None  # of warpenvs over this library


def check_length(rounds: int, seconds: float) -> None:
    checked_count(rounds, "rounds", 1, 10_000)
    if not 0 < seconds < math.inf:
        raise ValueError(f"seconds must be a positive number, got {seconds}")


def bench(
    setting: Setting, against: Sequence[str], rounds: int, seconds: float, on_progress: Callable[[str], None]
) -> list[Result]:
    """Measure warpenvs and the libraries named, each for `seconds` in each round. On CUDA, also a captured step."""
    contenders = {}
    skipped = []
    own = ["warpenvs"] if setting.device == "cpu" else ["warpenvs", "warpenvs-graph"]
    for library in dict.fromkeys([*own, *against]):
        on_progress(f"{setting.task}: starting {library}")
        try:
            contenders[library] = contender = CONTENDERS[library](setting)
        except Unavailable as reason:
            skipped.append(Result(setting.task, library, str(reason)))
            continue
        for _ in range(WARM_UP_STEPS // contender.steps_per_call):
            contender.step()

    rates: dict[str, list[float]] = {library: [] for library in contenders}
    for index in range(rounds):
        on_progress(f"{setting.task}: round {index + 1} of {rounds}")
        for library, contender in contenders.items():
            rates[library].append(rate(contender, seconds))

    results = []
    for library, contender in contenders.items():
        speedup = statistics.median(a / b for a, b in zip(rates["warpenvs"], rates[library], strict=True))
        median = statistics.median(rates[library])
        results.append(Result(setting.task, library, contender.how, contender.num_envs, median, speedup))
    return results + skipped


def rate(contender: Contender, seconds: float) -> float:
    """Env steps per second, over at least so many seconds."""
    contender.wait()
    start = time.perf_counter()
    steps = 0
    elapsed = 0.0
    while elapsed < seconds:
        # In growing bursts, so that a device is waited for only now and then.
        burst = 1 + steps // 8
        for _ in range(burst):
            contender.step()
        contender.wait()
        steps = steps + burst
        elapsed = time.perf_counter() - start
    return steps * contender.steps_per_call * contender.num_envs / elapsed
