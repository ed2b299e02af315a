"""MuJoCo Playground's tasks against EnvPool's port. Only the tests of missing models run without its packages."""

import importlib.util
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from scipy import stats

import warpenvs
from warpenvs import quat
from warpenvs.cli import main
from warpenvs.envs.building import task_class
from warpenvs.envs.registry import entries
from warpenvs.run.config import read_config
from warpenvs.run.train.config import TrainConfig
from warpenvs.tasks.playground import base

ROOT = Path(__file__).parents[2]
benchmark = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/playground.py")))
GO1, ROUGH, G1, PANDA, LEAP = TASKS = benchmark.TASKS


def with_envpool(test):
    there = importlib.util.find_spec("envpool")
    return pytest.mark.slow(pytest.mark.skipif(not there, reason="needs EnvPool, of the bench extra")(test))


def eager(task, **keywords):
    return gym.make(f"warpenvs/{task}", backend="mujoco", **keywords).unwrapped


@pytest.fixture
def no_models(monkeypatch):
    monkeypatch.setattr(base, "PACKAGES", ("a_package_that_is_not_installed",))


@pytest.mark.parametrize("task", TASKS)
def test_missing_models_say_what_to_install(task, no_models):
    words = r"the model mujoco_playground/_src/.*\.xml is not installed.*'warpenvs\[playground\]'.*model_dir="
    with pytest.raises(FileNotFoundError, match=words):
        gym.make_vec(f"warpenvs/{task}", 2)


def test_a_command_says_so_too_and_leaves_no_run(no_models, tmp_path, capsys):
    assert main(["train", GO1, "--out", str(tmp_path / "run")]) == 2
    assert "pip install 'warpenvs[playground]'" in capsys.readouterr().err
    assert not list(tmp_path.glob("run/*"))


def test_a_wrong_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=f"mjx_single_cube.xml is not in {tmp_path}"):
        eager(PANDA, model_dir=tmp_path)
    with pytest.raises(TypeError, match="model_dir must be the path of a folder"):
        eager(PANDA, model_dir=3)
    with pytest.raises(ValueError, match="model_dir would have no effect"):
        eager(PANDA, model_dir=tmp_path, xml_file="arm.xml")


@with_envpool
def test_a_given_folder_takes_the_place_of_the_packages(tmp_path, monkeypatch):
    installed = base.model_file(task_class(GO1).xml_file)
    folder = next(each for each in installed.parents if (each / "mujoco_menagerie").exists())
    for part in ("mujoco_playground/_src/locomotion/go1", "mujoco_menagerie/unitree_go1"):
        shutil.copytree(folder / part, tmp_path / part)
    scene = tmp_path / installed.relative_to(folder)
    scene.write_text(scene.read_text().replace("<worldbody>", '<worldbody><site name="mark"/>'))
    assert eager(GO1, model_dir=tmp_path).model.site("mark").bodyid == 0


@with_envpool
@pytest.mark.parametrize("recipe", ["go1", "panda_pick_cube"])
def test_recipes_load(recipe):
    assert read_config(ROOT / "configs" / f"{recipe}.toml", TrainConfig, {}).iterations > 10


def envpool_draws(seed, count):
    """Its first uniform numbers, as C++ makes them from a Mersenne twister."""
    words = np.random.RandomState(seed).randint(2**32, size=(count, 2), dtype=np.uint32)
    return words @ [2.0**-64, 2.0**-32]


def stage_joystick(sim, seed, observation, info):
    """The observation has no place or heading, so those come from the draws."""
    truth, size = observation["privileged_state"][0], sim.model.nu
    draws = envpool_draws(seed, size + 10)
    joints = len(observation["state"][0]) + 15
    sim.qpos[:2] = draws[:2] - 0.5
    sim.qpos[3:7] = quat.from_euler([0, 0, 3.14 * (2 * draws[2] - 1)])
    sim.qpos[7:] = sim.model.key("home" if size == 12 else "knees_bent").qpos[7:] + truth[joints : joints + size]
    sim.ctrl = sim.qpos[7:]
    sim.vars.command = info["command"][0]
    if size == 12:
        sim.qvel[:6] = draws[3:9] - 0.5
        sim.vars.steps_until_next_cmd = int(info["steps_until_next_cmd"][0])
    else:
        sim.qvel[:6] = draws[-7:-1] - 0.5
        sim.vars.gait_frequency = 1.25 + 0.25 * draws[-1]


def stage_panda(sim, seed, observation, info):
    sim.qpos = observation[0, :16]
    sim.body("mocap_target").mocap_pos = sim.qpos[-7:-4] + observation[0, 49:52]


def stage_leap(sim, seed, observation, info):
    """The observation has the cube's turn from the goal, which comes from the draws."""
    truth = observation["privileged_state"][0]
    u, v, w = envpool_draws(seed, 3) * [1, 2 * np.pi, 2 * np.pi]
    goal = np.sqrt([1 - u, 1 - u, u, u]) * [np.sin(v), np.cos(v), np.sin(w), np.cos(w)]
    rows = truth[104:110].reshape(2, 3)
    sim.ctrl = sim.qpos[:16] = truth[57:73]
    sim.qpos[-7:-4] = sim.site("grasp_site").xpos - truth[101:104]
    sim.qpos[-4:] = quat.multiply(quat.from_matrix(np.vstack([np.cross(*rows), rows])), goal)
    sim.body("goal").mocap_quat = goal


class Twins:
    """EnvPool's env on a model whose solver converges, and our rules on C MuJoCo from the same start. No noise."""

    def __init__(self, task, folder, seed, edit=str, only_theirs=(), **keywords):
        keywords |= {} if task == PANDA else {"noise_level": 0.0}
        base_path = benchmark.converging_models(task, folder, edit)
        self.theirs = benchmark.their_envs(task, 1, seed, base_path=base_path, **keywords, **dict(only_theirs))
        keywords["xml_file"] = str(folder / benchmark.ASSETS / "mujoco_playground/_src" / task_class(task).xml_file)
        self.units = benchmark.term_units(task, self.theirs)
        self.earned = set()
        self.observation, info = self.theirs.reset()
        stage = {PANDA: stage_panda, LEAP: stage_leap}.get(task, stage_joystick)
        first = self.observation

        class Staged(task_class(task)):
            def reset(self, sim, rng):
                super().reset(sim, rng)
                stage(sim, seed, first, info)
                self.sense(sim)

        warpenvs.register("Staged-v0", Staged)
        try:
            self.ours = gym.make("Staged-v0", backend="mujoco", **keywords).unwrapped
        finally:
            del gym.registry["Staged-v0"], entries()["Staged-v0"]
        self.assert_observed(self.ours.reset(seed=0)[0])

    def assert_observed(self, ours):
        for name, group in benchmark.groups(self.observation).items():
            np.testing.assert_allclose(benchmark.groups(ours)[name], group[0], rtol=1e-4, atol=1e-4, err_msg=name)

    def step(self, action):
        """Asserts that both give the same. Returns whether they have terminated."""
        action = np.float32(action)
        observation, reward, terminated, _, self.info = self.ours.step(action)
        self.observation, their_reward, their_end, _, their_info = self.theirs.step(action[None].astype(float))
        for name, unit in self.units.items():
            assert self.info.get(name, 0) == pytest.approx(unit * their_info[name][0], rel=1e-4, abs=1e-6), name
            self.earned |= {name} if their_info[name][0] else set()
        assert reward == pytest.approx(their_reward[0], rel=1e-4, abs=1e-6)
        assert terminated == their_end[0]
        if not terminated:  # which draws the Go1 a new command
            self.assert_observed(observation)
        return terminated

    def play(self, steps):
        """Under random actions. Returns whether they have terminated."""
        rng = np.random.default_rng(0)
        return any(self.step(rng.uniform(-1, 1, self.ours.action_space.shape)) for _ in range(steps))

    def unearned(self):
        """The terms of both that have been zero throughout, so that nothing has tested them."""
        names = {name.removeprefix("reward_") for name in self.units.keys() - self.earned}
        return {name for name in names if f"{name}_scale" in self.ours.tunables}


@with_envpool
def test_the_go1_is_envpools_step_by_step_until_it_falls(tmp_path):
    twins = Twins(GO1, tmp_path, seed=1, soft_joint_pos_limit_factor=0.6)
    assert twins.play(80)
    assert twins.unearned() == {"stand_still"}


@with_envpool
def test_the_g1_is_envpools_step_by_step_until_it_falls(tmp_path):
    idle = "lin_vel_z base_height torques action_rate energy dof_acc feet_clearance feet_height alive"
    twins = Twins(
        G1, tmp_path, seed=1, **{f"{name}_scale": 1e-4 if name == "dof_acc" else 0.1 for name in idle.split()}
    )
    assert twins.play(80)
    assert twins.unearned() == {"stand_still"}


@with_envpool
@pytest.mark.parametrize("task", [GO1, G1])
def test_a_robot_that_is_told_to_stand_is_envpools(task, tmp_path):
    limits = ["command_a0", "command_a1", "command_a2"]
    if task == G1:
        limits = [f"{axis}_{end}" for axis in ("lin_vel_x", "lin_vel_y", "ang_vel_yaw") for end in ("min", "max")]
    twins = Twins(task, tmp_path, seed=3, only_theirs=dict.fromkeys(limits, 0.0))
    twins.play(12)
    assert "reward_stand_still" in twins.earned


@with_envpool
@pytest.mark.parametrize("task", [ROUGH, LEAP])
def test_the_first_steps_are_envpools(task, tmp_path):
    """EnvPool's MuJoCo is 3.6, whose contacts with height fields and between boxes are not those of ours."""
    assert not Twins(task, tmp_path, seed=1).play(2)


def floating(text):
    flag = '<flag eulerdamp="disable"'
    return text.replace(flag, f'{flag} contact="disable"').replace("<option ", '<option gravity="0 0 -0.3" ')


@with_envpool
def test_the_hand_is_envpools_step_by_step_as_the_cube_sinks_through_it(tmp_path):
    twins = Twins(LEAP, tmp_path, seed=2, edit=floating, joint_vel_scale=-0.1, ema_alpha=0.7)
    assert twins.play(30)
    assert not twins.unearned()


@with_envpool
def test_a_goal_that_is_met_pays_as_envpools_does_and_spins_away(tmp_path):
    twins = Twins(LEAP, tmp_path, seed=2, edit=floating, success_threshold=3.2)
    twins.step(np.zeros(16))
    assert "reward_success" in twins.earned
    env = twins.ours
    env.set_tunable("success_threshold", 0.0)
    spin = env.get_variable("goal_spin")
    assert ((spin >= 2) & (spin <= 10)).all()  # EnvPool draws from 1 to 5, and turns for two steps' time
    for decay in (1, 0.8):
        goal = env.data.body("goal").xquat.copy()
        mujoco.mju_quatIntegrate(goal, decay * spin, env.dt)
        info = env.step(np.zeros(16))[4]
        np.testing.assert_allclose(env.data.body("goal").xquat, goal, atol=1e-6)
        assert (info["success"], info["success_count"]) == (0, 1)


def reaching(model, observation, height):
    """The Panda's action that takes its gripper to that height over the box, and keeps it from turning."""
    data = mujoco.MjData(model)
    data.qpos = observation[:16]
    data.qpos[:7] += observation[-8:-1]  # the servos' targets
    mujoco.mj_forward(model, data)
    jacobian = np.zeros((6, model.nv))
    mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], model.site("gripper").id)
    way = [*observation[9:11], height] - data.site("gripper").xpos
    turns = np.linalg.pinv(jacobian[:, :7]) @ [*way, 0, 0, 0] / 0.04
    return np.append(turns / max(1, abs(turns).max()), 1)


@with_envpool
def test_the_panda_is_envpools_step_by_step_to_the_box_and_into_the_floor(tmp_path):
    twins = Twins(PANDA, tmp_path, seed=10)  # whose box is within easy reach
    model = twins.ours.model
    for height in [0.12] * 35 + [0.03] * 25:
        twins.step(reaching(model, twins.observation[0], height))
    assert not twins.unearned()
    for _ in range(30):
        twins.step(reaching(model, twins.observation[0], -0.02))
        if not twins.info["reward_no_floor_collision"]:
            return
    pytest.fail("the fingers never touched the floor")


@with_envpool
def test_the_panda_terminates_when_the_box_is_out_of_bounds():
    env = eager(PANDA)
    for x, is_out in [(0.99, False), (1.01, True)]:
        env.reset(seed=0)
        env.set_state(np.hstack([env.qpos[:9], x, env.qpos[10:]]), env.qvel)
        assert env.step(np.zeros(8))[2] == is_out


@with_envpool
def test_the_g1_gets_its_pushes_and_commands_on_time():
    env = eager(G1, push_interval=[0.012, 0.012], push_magnitude=[2.0, 2.0], command_steps=8, frame_skip=1)
    env.reset(seed=0)
    speeds, commands = [env.qvel[:2]], []
    for _ in range(20):
        commands.append(env.step(np.zeros(29))[4]["command"])
        speeds.append(env.qvel[:2])
    jumps = np.linalg.norm(np.diff(speeds, axis=0), axis=1)
    assert (np.flatnonzero(jumps > 1) + 1).tolist() == [6, 12, 18]
    assert (np.flatnonzero(np.diff(commands, axis=0).any(axis=1)) + 1).tolist() == [8, 16]


@with_envpool
@pytest.mark.parametrize("task", [GO1, G1, PANDA, LEAP])
def test_spaces_and_noisy_starts_are_envpools(task, tmp_path):
    ours, theirs = eager(task), benchmark.their_envs(task, 1, base_path=benchmark.converging_models(task, tmp_path))
    assert benchmark.space_differences(task, ours, theirs) == []
    starts = [[max(benchmark.groups(ours.reset(seed=k)[0]).values(), key=np.size) for k in range(150)]]
    starts.append([max(benchmark.groups(theirs.reset()[0]).values(), key=np.size)[0] for _ in range(600)])
    chances = stats.ks_2samp(*(np.round(np.float64(each), 4) for each in starts)).pvalue
    assert chances.min() > 0.01 / len(chances), chances.argmin()


@with_envpool
def test_the_go1s_kernel_has_envpools_episodes_and_commands(tmp_path):
    episodes = 96
    actor = benchmark.random_actor(episodes, 12)
    ours = benchmark.play_here(GO1, episodes, actor)
    theirs = benchmark.play_on_envpool(GO1, episodes, actor, base_path=benchmark.converging_models(GO1, tmp_path))
    rows = benchmark.agreement(ours, theirs)
    assert len(rows) == 22 and all(abs(row.z) < 4 for row in rows), rows

    # After many redraws, an entry is zero as often as a draw is.
    envs = benchmark.our_envs(GO1, 512, command_seconds=0.02)
    envs.reset(seed=0)
    commands = [envs.step(np.zeros((512, 12), np.float32))[4]["command"] for _ in range(30)][-1]
    np.testing.assert_allclose((commands != 0).mean(axis=0), [0.9, 0.25, 0.5], atol=0.07)
    np.testing.assert_allclose(abs(commands).max(axis=0), [1.5, 0.8, 1.2], rtol=0.05)


@with_envpool
@pytest.mark.parametrize("task", [GO1, PANDA])
def test_a_kernel_follows_the_same_rules(task):
    compiled, plain = gym.make(f"warpenvs/{task}", device="cpu"), eager(task)
    compiled.action_space.seed(0)
    pairs = [(compiled.reset(seed=5), plain.reset(seed=5))]
    pairs += [
        (compiled.step(action), plain.step(action)) for action in [compiled.action_space.sample() for _ in range(8)]
    ]
    for (observation, *_, info), (expected, *_, expected_info) in pairs:
        for name, group in benchmark.groups(expected).items():
            np.testing.assert_allclose(benchmark.groups(observation)[name], group, rtol=1e-3, atol=2e-3, err_msg=name)
        for name, value in expected_info.items():
            np.testing.assert_allclose(info[name], value, rtol=1e-3, atol=1e-6, err_msg=name)
