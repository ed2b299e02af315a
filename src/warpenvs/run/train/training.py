"""A training run from start to end: envs, ranks, iterations and checkpoints."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from warpenvs.envs.vector import WarpVectorEnv
from warpenvs.rng.seeds import spread_seed
from warpenvs.run.train.checkpoint import COLUMNS, Checkpoint, Series
from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.curves import curve
from warpenvs.run.train.folder import RunFolder, earlier_run
from warpenvs.run.train.fused import FusedLearner, suits
from warpenvs.run.train.ppo import Learner
from warpenvs.run.train.ranks import Ranks, cores_per_rank, joined
from warpenvs.run.train.schedules import follow

_STEPS, _SECONDS = COLUMNS.index("steps"), COLUMNS.index("seconds")
_TERMS = "rewards/"  # begins their tags
_STRETCHES = 50  # of a run


@dataclass(frozen=True)
class Trained:
    task: str
    out: str
    device: str
    ranks: int
    steps: int
    resumed_at: int  # steps; 0 for a new run
    seconds: float  # spent on iterations, those before a resume included
    steps_per_second: float
    training_return: float | None  # the mean over the last stretch in which episodes ended, exploration included
    reward_terms: dict[str, float]  # the mean of each per step, over the last stretch


def train(
    config: TrainConfig,
    out: str | os.PathLike[str],
    *,
    resume: bool = False,
    overwrite: bool = False,
    watch: Callable[[list[list[float]]], None] = lambda history: None,
) -> Trained | None:
    """Train a policy into the folder `out`. Only the first rank calls `watch`, and has a result."""
    if not os.fspath(out):  # as from a shell variable that is not set
        raise ValueError('the name of the run\'s folder is empty; give "." for the working folder')
    out = Path(out).expanduser()
    with joined(config.device) as ranks, ExitStack() as stack:
        stack.enter_context(torch_threads(config.threads or cores_per_rank()))
        with ranks.together():
            saved = earlier_run(out, config, resume, overwrite)
            history = saved.history if saved else []
            series: Series = saved.series if saved else {}
            learner = start(config, ranks, saved.envs["rebuild"] if saved else None)
            stack.callback(learner.envs.close)
            if saved:
                saved.load(learner)
            folder = RunFolder(out) if ranks.rank == 0 else None
            if folder:
                stack.callback(folder.close)
                # Another process may have trained here while this one compiled.
                if (latest := earlier_run(out, config, resume, overwrite)) and latest.history != history:
                    raise FileExistsError(f"another process has just trained in {out}")
        first = Checkpoint.of(learner, history, series, out)
        resumed_at = len(history) * config.batch_size
        with ranks.together():
            if folder:
                folder.start(first, new=saved is None)
                watch(history)
        interrupted = stack.enter_context(_deferred_signals())
        due = time.monotonic() + config.checkpoint_seconds
        while len(history) < config.iterations:
            row, others = _iteration(learner, history)
            history.append(row)
            series = {tag: series.get(tag, []) for tag in others}  # a resumed task may have lost a term
            for tag, value in others.items():
                series[tag].append(value)
            if folder:
                folder.log(row, others)
                watch(history)
            stop, save = ranks.any(interrupted.is_set(), time.monotonic() >= due)
            if stop or save or len(history) == config.iterations:
                checkpoint = Checkpoint.of(learner, history, series, out)
                due = time.monotonic() + config.checkpoint_seconds
                with ranks.together():
                    if folder:
                        folder.save(checkpoint)
            if stop:
                raise KeyboardInterrupt(
                    f"{out} holds {history[-1][_STEPS]:,.0f} steps, and --resume goes on from there"
                )
    steps = int(history[-1][_STEPS])
    seconds = history[-1][_SECONDS]
    returns = curve(history, _STRETCHES).returns
    last = float(returns[-1]) if len(returns) else None
    stretch = max(1, len(history) // _STRETCHES)
    terms = {tag.removeprefix(_TERMS): fmean(x[-stretch:]) for tag, x in series.items() if tag.startswith(_TERMS)}
    result = Trained(
        config.task, str(out), ranks.device, ranks.count, steps, resumed_at, seconds, steps / seconds, last, terms
    )
    return result if folder else None


def start(config: TrainConfig, ranks: Ranks, rebuild: int | None = None) -> Learner:
    """A learner on this rank's envs, in that build or else the config's first."""
    share = ranks.share(config.num_envs)
    if config.minibatches > len(share) * config.rollout_steps:
        raise ValueError(
            f"{len(share) * config.rollout_steps} samples are too few for {config.minibatches} minibatches"
        )
    own = replace(config, device=ranks.device, threads=config.threads or cores_per_rank())
    keywords: dict[str, Any] = own.env_keywords() | {
        "observation": "flat",
        "num_envs": len(share),
        "rebuild": rebuild or config.rebuild,
    }
    envs = WarpVectorEnv(task=config.task, output="torch", autoreset_mode="SameStep", **keywords)
    learner = (FusedLearner if ranks.device == "cpu" and suits(config) else Learner)(config, envs, ranks)
    follow(config.schedule, learner.envs, 0)
    learner.reset(_first_seed(learner))
    return learner


def _first_seed(learner: Learner) -> int:
    return spread_seed(learner.config.seed) + learner.ranks.share(learner.config.num_envs).start


def _iteration(learner: Learner, history: list[list[float]]) -> tuple[list[float], dict[str, float]]:
    """Returns the history's next row, and other numbers by tag. Only to read them does it wait for the device."""
    config = learner.config
    done = len(history)
    started = time.perf_counter()
    # From the steps alone, so that a resumed run has the values of an unbroken one.
    scheduled = follow(config.schedule, learner.envs, done * config.batch_size)
    if learner.envs.build_seed < config.build_seed + done * config.num_rebuilds // config.iterations:
        learner.envs.rebuild()
        learner.reset(_first_seed(learner))
    results = learner.iterate(done).tolist()
    if not all(map(math.isfinite, results)):
        raise ValueError(
            f"the losses are no longer finite after {done * config.batch_size:,} steps; try a lower learning_rate"
        )
    seconds = time.perf_counter() - started + (history[-1][_SECONDS] if history else 0.0)
    row = [(done + 1) * config.batch_size, seconds, *results]
    terms = {_TERMS + name: mean for name, mean in zip(learner.terms, row[len(COLUMNS) :], strict=True)}
    tunables = {f"schedule/{name}": float(values.mean()) for name, values in scheduled.items()}
    return row[: len(COLUMNS)], terms | tunables


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _deferred_signals() -> Iterator[threading.Event]:
    """Ctrl-C, or a scheduler's SIGTERM, only sets the event, so that the iteration can end and be saved."""
    event = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: event.set()) for number in numbers}
    try:
        yield event
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
