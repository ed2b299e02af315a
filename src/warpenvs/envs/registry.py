"""The tasks that exist. They are named by strings, so that registering them imports nothing."""

import importlib
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import ModuleType

import gymnasium

from warpenvs.checks import suggestion

NAMESPACE = "warpenvs"


@dataclass(frozen=True)
class Entry:
    task: str | type  # a user's class, or module:Class under `warpenvs.tasks`
    summary: str
    max_episode_steps: int
    reward_threshold: float | None = None
    id: str = ""  # in Gymnasium's registry, once it is there


# Those that Gymnasium has too.
TASKS = {
    "CartPole-v1": Entry("classic.cartpole:CartPole", "Balance a pole on a cart", 500, 475.0),
    "Pendulum-v1": Entry("classic.pendulum:Pendulum", "Swing up a rod", 200),
    "Acrobot-v1": Entry("classic.acrobot:Acrobot", "Swing up two links", 500, -100.0),
    "MountainCar-v0": Entry("classic.mountain_car:MountainCar", "Rock a car out of a valley", 200, -110.0),
    "MountainCarContinuous-v0": Entry(
        "classic.mountain_car_continuous:MountainCarContinuous", "Rock a car out of a valley, by throttle", 999, 90.0
    ),
    "InvertedPendulum-v5": Entry("gymnasium.inverted_pendulum:InvertedPendulum", "Balance a pole", 1000, 950.0),
    "InvertedDoublePendulum-v5": Entry(
        "gymnasium.inverted_double_pendulum:InvertedDoublePendulum", "Balance two poles", 1000, 9100.0
    ),
    "Reacher-v5": Entry("gymnasium.reacher:Reacher", "Reach a target with two joints", 50, -3.75),
    "Pusher-v5": Entry("gymnasium.pusher:Pusher", "Push a cylinder with an arm", 100, 0.0),
    "Swimmer-v5": Entry("gymnasium.swimmer:Swimmer", "Swim with three links", 1000, 360.0),
    "Hopper-v5": Entry("gymnasium.hopper:Hopper", "Hop on one leg, in a plane", 1000, 3800.0),
    "Walker2d-v5": Entry("gymnasium.walker2d:Walker2d", "Walk on two legs, in a plane", 1000),
    "HalfCheetah-v5": Entry("gymnasium.half_cheetah:HalfCheetah", "Run on two legs, in a plane", 1000, 4800.0),
    "Ant-v5": Entry("gymnasium.ant:Ant", "Run on four legs", 1000, 6000.0),
    "Humanoid-v5": Entry("gymnasium.humanoid:Humanoid", "Walk upright", 1000),
    "HumanoidStandup-v5": Entry("gymnasium.humanoid_standup:HumanoidStandup", "Get up from the floor", 1000),
}
OWN_TASKS = {
    "Quadruped-v0": Entry(
        "robots.quadruped:Quadruped", "Follow velocity commands over rough ground, under pushes", 1000
    ),
    "CubeLift-v0": Entry("robots.cube_lift:CubeLift", "Pick up a cube with an arm", 100),
    "MotionTracking-v0": Entry("robots.motion_tracking:MotionTracking", "Follow a motion clip with a quadruped", 1000),
    "MoviA-v0": Entry("movi.presets:MoviA", "Push thrown cubes, cylinders and spheres", 480),
    "MoviB-v0": Entry("movi.presets:MoviB", "Push thrown bodies of nine shapes, some concave", 480),
    "MoviSphere-v0": Entry("movi.presets:MoviSphere", "Push thrown spheres", 480),
    # MuJoCo Playground's, under EnvPool's ids.
    "Go1JoystickFlatTerrain-v1": Entry(
        "playground.go1_joystick:Go1JoystickFlatTerrain", "Follow velocity commands with a Go1", 1000
    ),
    "Go1JoystickRoughTerrain-v1": Entry(
        "playground.go1_joystick:Go1JoystickRoughTerrain", "Follow velocity commands with a Go1, on rough ground", 1000
    ),
    "G1JoystickFlatTerrain-v1": Entry(
        "playground.g1_joystick:G1JoystickFlatTerrain", "Follow velocity commands with a G1 humanoid", 1000
    ),
    "PandaPickCube-v1": Entry("playground.panda_pick_cube:PandaPickCube", "Carry a box to a target with a Panda", 150),
    "LeapCubeReorient-v1": Entry(
        "playground.leap_cube_reorient:LeapCubeReorient", "Turn a cube to a goal in a LEAP hand", 1000
    ),
}
# The DeepMind Control Suite, under Shimmy's names. For each domain: what it is about, and its tasks.
_DOMAINS = {
    "acrobot": ("two links with one motor", "swingup swingup_sparse"),
    "ball_in_cup": ("a ball on a string", "catch"),
    "cartpole": ("poles on a cart", "balance balance_sparse swingup swingup_sparse two_poles three_poles"),
    "cheetah": ("a planar runner", "run"),
    "dog": ("a dog with 73 joints", "stand walk trot run fetch"),
    "finger": ("a finger and a body on a hinge", "spin turn_easy turn_hard"),
    "fish": ("a fish with fins", "upright swim"),
    "hopper": ("one planar leg", "stand hop"),
    "humanoid": ("a humanoid with 21 joints", "stand walk run run_pure_state"),
    "humanoid_CMU": ("a humanoid with 56 joints", "stand walk run"),
    "manipulator": ("a planar arm with a gripper", "bring_ball bring_peg insert_ball insert_peg"),
    "pendulum": ("a pole on a weak motor", "swingup"),
    "point_mass": ("a mass on a plane", "easy hard"),
    "quadruped": ("a body on four legs", "walk run escape fetch"),
    "reacher": ("an arm of two links", "easy hard"),
    "stacker": ("a planar arm and boxes", "stack_2 stack_4"),
    "swimmer": ("a chain in a fluid", "swimmer6 swimmer15"),
    "walker": ("a planar biped", "stand walk run"),
}
SUITE_TASKS = {
    f"{domain}-{task}-v0": Entry(
        f"dm_control.{domain.lower()}:{f'{domain}_{task}'.title().replace('_', '')}", f"DeepMind Control: {about}", 1000
    )
    for domain, (about, tasks) in _DOMAINS.items()
    for task in tasks.split()
}
BUNDLED_TASKS = TASKS | OWN_TASKS | SUITE_TASKS

_entries: dict[str, Entry] = {}


def register_tasks() -> None:
    for name, each in BUNDLED_TASKS.items():
        add(replace(each, id=f"{NAMESPACE}/{name}"))


def add(new: Entry) -> None:
    name = new.id.removeprefix(f"{NAMESPACE}/")
    gymnasium.register(
        new.id,
        entry_point="warpenvs.envs.single:WarpEnv",
        vector_entry_point="warpenvs.envs.vector:WarpVectorEnv",
        max_episode_steps=new.max_episode_steps,
        reward_threshold=new.reward_threshold,
        kwargs={"task": name},
    )
    _entries[name] = new


def entries() -> Mapping[str, Entry]:
    """By name: the id, less this package's namespace."""
    return _entries


def task_name(text: str) -> str:
    """A task's name, from itself or from its id. As in Gymnasium, "module:Name" first imports that module."""
    module, colon, name = text.removeprefix(f"{NAMESPACE}:").rpartition(":")
    name = name.removeprefix(f"{NAMESPACE}/")
    if colon:
        try:
            import_from_anywhere(module)
        except ImportError as error:
            raise ValueError(f"cannot load the task {text}: {error}") from None
    if name not in _entries:
        known = f"{suggestion(name, _entries)} The tasks are: {', '.join(_entries)}."
        raise ValueError(f"there is no task {text!r}.{known}")
    return module + colon + name


def stored_task(text: str, source: str | os.PathLike[str]) -> str:
    """As `task_name`, for a task that a stored run names.

    Its module is code that the user has not asked for: it is imported only for want of the task, and with a notice.
    """
    if not isinstance(text, str):
        raise ValueError(f"its task must be a string, got {text!r}")
    module, _, name = text.removeprefix(f"{NAMESPACE}:").rpartition(":")
    if not module or module in sys.modules:
        return task_name(text)
    if name.removeprefix(f"{NAMESPACE}/") in _entries:
        return task_name(name)
    print(f"warpenvs: importing the module {module!r} for the task {name!r} of {os.fspath(source)}", file=sys.stderr)
    return task_name(text)


def is_stored_task(name: str, stored: str) -> bool:
    """Whether a task's name is the one that a run has stored, with or without its module."""
    return name in (stored, stored.rpartition(":")[2])


def entry(text: str) -> Entry:
    return _entries[task_name(text).rpartition(":")[2]]


def import_from_anywhere(module: str) -> ModuleType:
    """Also from the working folder, as `python -m` has it, and an installed command does not."""
    if not all(part.isidentifier() for part in module.split(".")):
        raise ImportError(f"{module!r} is not a module's name")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return importlib.import_module(module)
