"""Scoring a trained policy, on warpenvs or on a reference: the task's original, or else its rules on C MuJoCo."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import gymnasium
import mujoco
import numpy as np
import torch
from gymnasium.error import DependencyNotInstalled
from numpy.typing import NDArray

from warpenvs.checks import checked_count
from warpenvs.compiler.runtime.buffers import is_tensor
from warpenvs.compiler.runtime.launch import MAX_ENVS
from warpenvs.envs.eager import EagerEnv
from warpenvs.envs.inputs import restart_persistent
from warpenvs.envs.registry import TASKS, entry
from warpenvs.envs.rendering import CAMERA_KEYWORDS
from warpenvs.envs.vector import WarpVectorEnv
from warpenvs.files import blaming
from warpenvs.rng.seeds import MAX_SEED
from warpenvs.run.suite_reference import has_suite_reference, suite_reference
from warpenvs.run.train.checkpoint import Checkpoint
from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.inputs import grouped_space
from warpenvs.run.train.ppo import Agent
from warpenvs.run.train.training import torch_threads
from warpenvs.run.video import Video, check_video

_REFERENCE_BATCH = 50  # of Gymnasium's envs at a time, since each takes megabytes


@dataclass(frozen=True)
class Score:
    task: str
    env: str  # "warpenvs", "gymnasium", "dm_control", or "mujoco" for the eager backend
    trained_steps: int
    episodes: int
    mean_return: float
    std_return: float
    standard_error: float  # of the mean
    mean_length: float
    returns: list[float]  # that of episode i, which starts from `seed + i`


def saved_policy(run: str | os.PathLike[str], device: str) -> Callable[[Any], Any]:
    saved = Checkpoint.read(run)
    with closing(nominal_envs(saved.config(device=device), 1)) as envs:
        return _policy(saved, envs)


def saved_agent(saved: Checkpoint, envs: WarpVectorEnv) -> Agent:
    config = saved.config()
    with blaming(saved.path):  # the task may have lost a group since
        agent = Agent(config, grouped_space(envs), envs.single_action_space).to(envs.device)
    saved.load_agent(agent)
    return agent


def _policy(saved: Checkpoint, envs: WarpVectorEnv) -> Callable[[Any], Any]:
    agent = saved_agent(saved, envs)
    device = envs.device

    def policy(observation: Any) -> Any:
        inputs, given = agent.actor_inputs.read(observation, device)
        action = agent.act(inputs)
        return action.to(given.device) if is_tensor(given) else action.cpu().numpy()[()]

    return policy


def nominal_envs(config: TrainConfig, count: int, **options: Any) -> WarpVectorEnv:
    """The task as it is specified, without what training varied."""
    nominal = replace(config, num_envs=count, randomize={}, variation={}, max_episode_steps=_time_limit(config))
    return WarpVectorEnv(
        task=config.task,
        output="torch",
        autoreset_mode="Disabled",
        observation="flat",
        **nominal.env_keywords(),
        **options,
    )


def _time_limit(config: TrainConfig) -> int | None:
    return None if config.max_episode_steps == -1 else config.max_episode_steps


def evaluate(
    run: str | os.PathLike[str],
    *,
    episodes: int = 50,
    seed: int = 0,
    reference: bool = False,
    video: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    watch: Callable[[int], None] = lambda ended: None,
) -> Score:
    """Run the likeliest actions for one episode from each of `episodes` seeds. The video is of the first."""
    episodes = checked_count(episodes, "episodes", 1, MAX_ENVS)
    seed = checked_count(seed, "seed", 0, MAX_SEED - episodes)
    saved = Checkpoint.read(run)
    config = saved.config(device=device, threads=threads)
    if video is not None:
        check_video(video := os.path.expanduser(video), [0], 1)
    with ExitStack() as stack:
        stack.enter_context(torch_threads(1))  # the batches are small, and a score should not depend on the cores
        envs = nominal_envs(config, 1 if reference else episodes, render_mode=video and "rgb_array")
        stack.callback(envs.close)
        film = None if video is None else Video(video, [0], envs.metadata["render_fps"])
        if film:
            stack.callback(film.discard)
        policy = _policy(saved, envs)
        if reference:
            returns, lengths = _on_reference(config, policy, range(seed, seed + episodes), envs, film, watch)
        else:
            returns, lengths = _on_ours(envs, policy, seed, film, watch)
        if film:
            film.finish()
    spread = float(returns.std(ddof=1)) if episodes > 1 else 0.0
    return Score(
        task=config.task,
        env=_reference_name(config) if reference else "warpenvs",
        trained_steps=len(saved.history) * config.batch_size,
        episodes=episodes,
        mean_return=float(returns.mean()),
        std_return=spread,
        standard_error=spread / episodes**0.5,
        mean_length=float(lengths.mean()),
        returns=returns.tolist(),
    )


def _on_ours(envs: WarpVectorEnv, policy: Any, seed: int, film: Video | None, watch: Any) -> NDArray[Any]:
    observation, _ = envs.reset(seed=seed)
    totals = torch.zeros(2, envs.num_envs, dtype=torch.float64, device=envs.device)
    going = torch.ones(envs.num_envs, dtype=torch.bool, device=envs.device)
    while going.any():
        if film and going[0]:
            film.add(envs.render())
        observation, reward, terminated, truncated, _ = envs.step(policy(observation))
        totals += torch.stack([reward * going, going])
        going &= ~(terminated | truncated)
        watch(envs.num_envs - int(going.sum()))
    return totals.cpu().numpy()


def _on_reference(
    config: TrainConfig, policy: Any, seeds: range, ours: WarpVectorEnv, film: Video | None, watch: Any
) -> NDArray[Any]:
    totals = np.zeros((2, len(seeds)))
    ended = 0
    ours.reset(seed=seeds[0])  # for the film, with the parameters that the first episode's reset sets
    with ExitStack() as stack:
        stack.enter_context(_mujoco_warnings())
        envs = [stack.enter_context(_reference(config)) for _ in seeds[:_REFERENCE_BATCH]]
        for first in range(0, len(seeds), len(envs)):
            for env in envs:
                if isinstance(env.unwrapped, EagerEnv):
                    restart_persistent(env.unwrapped)
            going = {k: env.reset(seed=seed)[0] for k, (env, seed) in enumerate(zip(envs, seeds[first:], strict=False))}
            while going:
                if film and first == 0 and 0 in going:
                    film.add(_frames(envs[0].unwrapped, ours))
                for k, action in zip(list(going), policy(np.stack(list(going.values()))), strict=True):
                    going[k], reward, terminated, truncated, _ = envs[k].step(action)
                    totals[:, first + k] += float(reward), 1
                    if terminated or truncated:
                        del going[k]
                        ended += 1
                watch(ended)
    return totals


def _task_keywords(config: TrainConfig) -> dict[str, Any]:
    return {name: value for name, value in config.keywords.items() if name not in CAMERA_KEYWORDS}


def _reference_name(config: TrainConfig) -> str:
    if has_suite_reference(config.task, _task_keywords(config)):
        return "dm_control"
    return "gymnasium" if config.task in TASKS else "mujoco"


def _reference(config: TrainConfig) -> gymnasium.Env[Any, Any]:
    keywords = _task_keywords(config)
    limit = _time_limit(config) or entry(config.task).max_episode_steps
    if _reference_name(config) == "dm_control":
        flat = gymnasium.wrappers.FlattenObservation(suite_reference(config.task, **keywords))
        return gymnasium.wrappers.TimeLimit(flat, limit)
    if _reference_name(config) == "mujoco":
        eager = EagerEnv(task=config.task, observation="flat", build_seed=config.build_seed, keywords=keywords)
        return gymnasium.wrappers.TimeLimit(eager, limit)
    try:
        return gymnasium.make(config.task, _time_limit(config), **keywords)
    except ImportError as error:  # its MuJoCo envs import their renderer, used or not
        raise DependencyNotInstalled(f'{error}; the reference needs pip install "gymnasium[mujoco]"') from None


@contextmanager
def _mujoco_warnings() -> Iterator[None]:
    """They become Python's, once each, and leave no log file behind."""
    messages: list[str] = []
    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(messages.append)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(previous)
    for message in dict.fromkeys(messages):
        if "settotalmass" not in message:  # Gymnasium's own HalfCheetah has it, and users cannot act on that
            warnings.warn(f"MuJoCo: {message}", stacklevel=1)


def _frames(reference: Any, ours: WarpVectorEnv) -> Any:
    """The reference's state as we draw it, since its own renderer needs OpenGL."""
    if isinstance(reference, EagerEnv) and len(mocap := reference._physics().mocap):
        stored = ours._engine.state["mocap"]  # which `set_state` leaves alone
        ours._engine.buffers.assign(stored, np.broadcast_to(mocap[:, None], stored.shape))
    if hasattr(reference, "physics"):  # dm_control's, which moves its targets in the model
        for name in ours._engine.program.own.names:
            ours._engine.set_parameter(name, getattr(reference.physics.model, name)[None], None)
        reference = reference.physics
    if hasattr(reference, "data"):
        ours.set_state(reference.data.qpos[None], reference.data.qvel[None])
    else:
        ours.set_attr("state", np.array(reference.state, dtype=float))
    return ours.render()
