"""Users' tasks, against the same rules run on MuJoCo and NumPy."""

import copy
import dataclasses
import pickle
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest
import torch
from batches import actions_for, assert_same, make
from gymnasium.utils.env_checker import check_env
from host_reads import no_host_reads
from mujoco_rules import Reference

import warpenvs
from warpenvs.cli import main
from warpenvs.envs.outputs import numpy_output
from warpenvs.run.train.checkpoint import Checkpoint

MODEL = Path(__file__).parent / "probe.xml"


class Probe(warpenvs.Task):
    """Uses all of the API."""

    xml_file = str(MODEL)
    frame_skip = 3
    keyframe = "start"
    push: float = 2.0
    weights = np.array([1.0, 0.5])

    def terrain(self, rng):
        return {"ground": rng.uniform(size=(6, 5))}

    def variables(self):
        return {"kicks": 0, "touched": False, "past": np.zeros((2, 3)), "bias": 0.5}

    def action_space(self):
        return gym.spaces.Box(-1, 1, (3,))

    def reset(self, sim, rng):
        sim.joint("ball").qpos[:2] = rng.uniform(-0.2, 0.2, 2)
        sim.joint("swing").qvel = rng.normal()
        sim.body("goal").mocap_pos[2] += rng.integers(3) * 0.1
        sim.vars.bias += sim.site("tip").xpos[0]

    def apply_action(self, sim, action, rng):
        sim.ctrl += 0.1 * action[0]
        sim.body("ball").xfrc_applied[:2] = self.push * action[1:]
        sim.joint("swing").qfrc_applied = 0.01 * rng.standard_normal()

    def reward(self, sim, action):
        terms = self.weights * [-np.linalg.norm(sim.geom("goal").xpos - sim.body("ball").xpos), sim.time]
        return {"near": terms[0], "late": terms[1], "effort": -action @ action}

    def info(self, sim):
        return {"kicks": sim.vars.kicks, "center": sim.body("ball").subtree_com}

    def terminated(self, sim):
        return (sim.vars.kicks >= 2) & sim.vars.touched

    def update(self, sim, action, rng):
        kicked = rng.random() < 0.3
        sim.qvel[0] += np.where(kicked, 0.1, 0.0)
        sim.mocap_pos[0, 0] += 0.01
        sim.vars.kicks += kicked
        sim.vars.touched |= sim.sensor("touch")[0] > 1
        sim.vars.past = np.stack([action, sim.vars.past[0]])

    def observe(self, sim):
        tip, ball = sim.site("tip"), sim.body("ball")
        return {
            "state": np.hstack([sim.qpos, sim.qvel, sim.act, sim.ctrl, sim.steps, sim.vars.bias, sim.vars.touched]),
            "past": sim.vars.past,
            "frames": np.hstack([tip.xpos, tip.xmat.ravel(), abs(tip.xquat), tip.linvel, tip.angvel, ball.linvel]),
            "senses": np.hstack([sim.sensor("gyro"), sim.sensor("range"), sim.ground_height("ground", ball.xpos)]),
            "forces": 0.01 * np.hstack([sim.sensor("touch"), ball.contact_force, sim.actuator_force]),
            "fields": np.hstack([sim.cinert.ravel(), sim.cvel.ravel(), sim.qfrc_actuator, sim.ten_length]),
            "solved": 0.01 * np.hstack([sim.cfrc_ext.ravel(), sim.qfrc_constraint]),
        }


class Plain(warpenvs.Task):
    xml_file = "pendulum.xml"

    def reward(self, sim, action):
        return sim.qpos[0]

    def observe(self, sim):
        return sim.qpos


PENDULUM = """<mujoco><worldbody><body name="rod"><joint name="pin" axis="0 1 0"/><geom size=".1" pos=".5 0 0"/></body>
</worldbody><actuator><motor joint="pin"/></actuator></mujoco>"""


@pytest.fixture(autouse=True)
def only_here(tmp_path, monkeypatch):
    """Tasks that a test registers are gone after it, and its working folder has a model."""
    (tmp_path / "pendulum.xml").write_text(PENDULUM)
    monkeypatch.chdir(tmp_path)
    registries = [(each, dict(each)) for each in (gym.registry, warpenvs.envs.registry.entries())]
    warpenvs.register("warpenvs/Probe-v0", Probe)
    yield
    for registry, before in registries:
        registry.clear()
        registry.update(before)


def variant(**members):
    gym.registry.pop("Variant-v0", None)
    warpenvs.register("Variant-v0", type("Variant", (Plain,), members))
    return "Variant-v0"


def row(values, env):
    return {key: row(x, env) for key, x in values.items() if key[0] != "_"} if isinstance(values, dict) else values[env]


def assert_near(got, want, tolerance):
    assert not isinstance(want, dict) or got.keys() == want.keys()
    for key in want if isinstance(want, dict) else ():
        np.testing.assert_allclose(got[key], want[key], tolerance, tolerance, err_msg=key)
    if not isinstance(want, dict):
        np.testing.assert_allclose(got, want, tolerance, tolerance)


def follow(envs, steps, tolerance, scale=1.5):
    """Compare every env with its reference through resets. Returns how many episodes ended."""
    references = [Reference(envs, 7 + env, envs.unwrapped.build_seed) for env in range(envs.num_envs)]
    start, ended, episodes = envs.reset(seed=7), np.zeros(envs.num_envs, bool), 0
    for env, reference in enumerate(references):
        for got, want in zip(start, reference.reset(), strict=True):
            assert_near(row(got, env), want, tolerance)
    for actions in scale * actions_for(envs, steps):
        observation, reward, terminated, _, info = envs.step(actions)
        for env, reference in enumerate(references):
            if ended[env]:
                assert_near(row(observation, env), reference.reset()[0], tolerance)
                continue
            for got, want in zip((observation, reward, terminated, info), reference.step(actions[env]), strict=True):
                assert_near(row(got, env), want, tolerance)
        ended, episodes = terminated, episodes + terminated.sum()
    return episodes


def test_every_part_of_the_api_matches_mujoco_through_resets():
    assert follow(make("Probe-v0", 5, seed=3), 25, 1e-3) >= 5


def test_every_part_of_the_api_is_the_same_on_the_eager_backend():
    env = gym.make("warpenvs/Probe-v0", backend="mujoco")
    reference = Reference(make("Probe-v0", 1), 7)
    env.action_space.seed(0)
    for seed in (7, None):
        for got, want in zip(env.reset(seed=seed), reference.reset(), strict=True):
            assert_near(got, want, 1e-6)
        for _ in range(25):
            observation, reward, terminated, _, info = env.step(action := 1.5 * env.action_space.sample())
            for got, want in zip((observation, reward, terminated, info), reference.step(action), strict=True):
                assert_near(got, want, 1e-5)


@pytest.mark.slow
def test_the_quadruped_matches_mujoco_until_it_lands():
    """On a height field, MuJoCo's contacts are not quite ours, so later steps are judged by behaviour."""
    follow(make("Quadruped-v0", 3, seed=1), 2, 1e-3, scale=0.2)


@pytest.mark.slow
def test_the_quadruped_stands_on_terrain_that_each_rebuild_redraws():
    envs, heights = make("Quadruped-v0", 32, "Disabled", seed=0), []
    for _ in range(2):
        envs.reset(seed=0)
        fell = np.any([envs.step(np.zeros((32, 12)))[2] for _ in range(100)], axis=0)
        assert fell.mean() < 0.1
        heights.append(envs.unwrapped.qpos[~fell, 2])
        envs.unwrapped.rebuild()
    assert all(((z > 0.22) & (z < 0.4)).all() and z.std() > 0.004 for z in heights)
    again = make("Quadruped-v0", 32, "Disabled", seed=0, rebuild=2)
    assert_same(*[[each.reset(seed=0), *map(each.step, np.zeros((20, 32, 12)))] for each in (envs, again)])


@pytest.mark.slow
def test_the_arm_matches_mujoco_in_the_air():
    follow(make("CubeLift-v0", 3), 6, 2e-3, scale=0.3)


@pytest.mark.slow
def test_a_script_lifts_the_cube():
    envs = make("CubeLift-v0", 16, "Disabled")
    observation, _ = envs.reset(seed=0)
    for step in range(99):
        goal, targets = np.tile([0.5, 0, 0.2], (16, 1)), observation[:, 14:19]
        cube = goal - observation[:, 26:29]
        x, y, z = (cube + np.array([0, 0, 0.06]) if step < 25 else cube if step < 55 else goal).T
        out, up = np.hypot(x, y), z + 0.1 - 0.2
        elbow = 2 * np.arccos(np.hypot(out, up) / 0.7)
        shoulder = np.arctan2(out, up) - elbow / 2
        wanted = np.c_[np.arctan2(y, x), shoulder, elbow, np.pi - shoulder - elbow, 0 * x]
        observation, *_, info = envs.step(np.c_[(wanted - targets) / 0.04, np.full(16, 1 if step < 45 else -1)])
    assert info["success"].all()


@pytest.mark.parametrize("buffers", ["HostBuffers", "CopyingBuffers"])  # the second are CUDA's
def test_groups_are_a_dict_that_flattens_as_gymnasium_does(buffers, monkeypatch):
    monkeypatch.setattr(numpy_output, "HostBuffers", getattr(numpy_output, buffers))
    grouped, flat = make("Probe-v0", 3, "SameStep"), make("Probe-v0", 3, "SameStep", observation="flat")
    space, finals = grouped.single_observation_space, 0
    assert space["past"].shape == (2, 3) and flat.single_observation_space == gym.spaces.flatten_space(space)
    grouped.reset(seed=0), flat.reset(seed=0)
    for actions in actions_for(flat, 12):
        (groups, *_, info), (rows, *_, flat_info) = grouped.step(actions), flat.step(actions)
        assert groups in grouped.observation_space
        assert_same(gym.spaces.flatten(space, row(groups, 1)), rows[1])
        for env in np.flatnonzero(info.get("_final_obs", [])):
            assert_same(gym.spaces.flatten(space, info["final_obs"][env]), flat_info["final_obs"][env])
            finals += 1
    assert finals


def test_an_env_depends_only_on_its_seed_reads_nothing_back_and_leaves_nothing_in_a_reset():
    many, one = (make("Probe-v0", count, "Disabled", output="torch", observation="flat") for count in (19, 1))
    stream = torch.tensor(actions_for(many, 8))
    many.reset(seed=100)
    with no_host_reads():
        for actions in stream:
            many.step(actions)
    many.reset(seed=0, options={"reset_mask": torch.arange(19) == 17})
    one.reset(seed=17)
    for actions in stream:
        assert_same(many.step(actions), one.step(actions[17:18]), rows=(slice(17, 18), slice(None)))


def test_snapshots_and_copies_hold_variables_streams_and_terrain(tmp_path):
    envs, other = make("Probe-v0", 4, seed=5, rebuild=1), make("Probe-v0", 4)
    stream = actions_for(envs, 9)
    envs.reset()
    for actions in stream[:3]:
        envs.step(actions)
    envs.unwrapped.snapshot().save(tmp_path / "saved.npz")
    other.unwrapped.restore(tmp_path / "saved.npz")
    copied = pickle.loads(pickle.dumps(envs.unwrapped))
    for actions in stream[3:]:
        want = envs.step(actions)
        assert_same([other.step(actions), copied.step(actions)], [want, want])


def test_the_single_env_passes_the_checker_and_equals_the_batch():
    env, envs = gym.make("warpenvs/Probe-v0"), make("Probe-v0", 1, "Disabled")
    with pytest.warns(UserWarning, match="infinity"):
        check_env(env.unwrapped, skip_render_check=True)
    assert_same(env.reset(seed=4)[0], row(envs.reset(seed=4)[0], 0))
    for actions in actions_for(envs, 5):
        assert_same(env.step(actions[0])[0], row(envs.step(actions)[0], 0))


def test_images_show_mocap_bodies_where_the_task_has_put_them():
    envs = make("Probe-v0", 1, "SameStep", observation=["state", "segmentation"], max_episode_steps=4)
    goal = envs.unwrapped.model.geom("goal").id

    def column(observation):
        return np.argwhere(observation["segmentation"].squeeze() == goal)[:, 1].mean()

    first = column(envs.reset(seed=0)[0])
    *_, (after, *_, info) = map(envs.step, np.zeros((4, 1, 3)))
    assert column(info["final_obs"][0]) > first + 1.5 and abs(column(after) - first) < 1.5


def test_keywords_edits_parameters_and_discrete_actions():
    def edit(self, spec):
        spec.actuators[0].gear[0] = self.gear

    def apply_action(self, sim, action, rng):
        sim.ctrl = np.where(action == 1, self.levels[1], self.levels[0])

    def observe(self, sim):
        return np.hstack([sim.qvel, sim.parameter("mass")[1]])

    members = {"edit": edit, "apply_action": apply_action, "observe": observe}
    name = variant(gear=1, levels=[0, 1], action_space=lambda self: gym.spaces.Discrete(2), **members)
    envs = gym.make_vec(name, 2, device="cpu", gear=2.5, levels=(-1, 3), randomize={"mass": (0.5, 2)})
    envs.reset(seed=0)
    observation, masses = envs.step([0, 1])[0], envs.unwrapped.get_parameter("mass")[:, 1]
    assert (envs.unwrapped.gear, envs.unwrapped.levels) == (2.5, (-1, 3))
    for env, level in enumerate((-1, 3)):
        model = copy.copy(envs.unwrapped.model)
        model.body_inertia[1] *= masses[env] / model.body_mass[1]
        model.body_mass[1] = masses[env]
        data = mujoco.MjData(model)
        data.ctrl = level
        mujoco.mj_step(model, data)
        np.testing.assert_allclose(observation[env], [data.qvel[0], masses[env]], rtol=1e-5)


def test_constants_slices_and_draws_act_as_in_numpy():
    def reset(self, sim, rng):
        angle = sim.joint("pin").qpos
        sim.qpos = 0.25
        angle += rng.choice([-1.0, 0.5, 1.0])
        angle += rng.redraw_until(lambda: rng.uniform(-1, 1, 2), lambda x: x.min() > 0.2)[0]
        sim.qvel = rng.redraw_until(rng.normal, lambda x: x > 1)
        sim.vars.on = ~sim.vars.on
        sim.vars.drawn = rng.choice(np.eye(3), 4, p=[0.2, 0.5, 0.3]) @ [1, 2, 3] + rng.normal([0, 1, 2, 3], [1])

    def apply_action(self, sim, action, rng):
        sim.ctrl[:] = np.choose(rng.choice(2), [[-1.0], [2.0]])
        sim.qvel[:] = np.clip(sim.qvel, -self.limit, self.limit)

    def observe(self, sim):
        x, y, _ = sim.body("rod").xpos  # known while tracing
        known = [~(x > 1), ~(sim.body("rod").xmat[1, 1] > 0), ~(np.linalg.norm(sim.body(0).xpos) > y)]
        return np.concatenate([sim.qpos, sim.vars.drawn, [sim.vars.on, sim.qvel[0]], known], dtype=np.float32)

    def update(self, sim, action, rng):
        half = 0.5 * sim.joint("pin").qvel
        sim.qvel[0] = half if isinstance(sim, warpenvs.Sim) else half[0]  # recent NumPy refuses a vector of one

    members = {"reset": reset, "apply_action": apply_action, "observe": observe, "update": update}
    members |= {"variables": lambda self: {"on": True, "drawn": np.zeros(4)}}
    follow(gym.make_vec(variant(limit=1.0, **members), 8, device="cpu", limit=np.inf), 3, 1e-5)


def test_ints_keep_32_bits_copies_serve_as_scratch_and_info_may_be_nan():
    clip = np.sin(np.arange(3000.0)).reshape(-1, 3)
    odds = np.arange(50) / np.arange(50).sum()

    def variables(self):
        return {"drawn": 0, "count": 2**24, "cells": np.zeros(2, int), "timer": 1e6, "picks": np.zeros(5)}

    def reset(self, sim, rng):
        sim.vars.drawn = rng.integers(2**31)
        sim.vars.picks = np.hstack([rng.choice(10_000), rng.choice(50, p=odds), rng.choice(clip)])

    def update(self, sim, action, rng):
        sim.vars.count += 1
        sim.vars.timer += 0.01
        sim.vars.cells[:] = rng.uniform(-9, 9, 2)

    def info(self, sim):
        return {"nearest": np.min(np.where(sim.qpos > 5, sim.qpos, np.inf)), "none": 0 * np.log(0 * sim.qpos)}

    def observe(self, sim):
        flat, offset, kept = sim.geom(0).xpos, sim.geom(0).xpos, sim.vars
        flat[2] = 0
        offset -= 1
        memory = [kept.drawn % 1000, kept.count - 2**24, kept.timer - 1e6, kept.cells, kept.picks]
        return np.hstack([*memory, np.linalg.norm(flat), np.array(offset), np.choose(0 * sim.steps + 7, clip[:60])])

    envs = gym.make_vec(variant(variables=variables, reset=reset, update=update, info=info, observe=observe), 3)
    with np.errstate(all="ignore"):
        follow(envs, 3, 1e-5)
    assert not envs.step(np.zeros((3, 1)))[3].any()


def test_a_task_in_a_module_runs_from_the_command_line(tmp_path, one_torch_thread, capsys, monkeypatch):
    folder = tmp_path / "robots"
    folder.mkdir()
    shutil.move(tmp_path / "pendulum.xml", folder)
    (folder / "rod.py").write_text(
        "import warpenvs\n"
        "class Rod(warpenvs.Task):\n"
        "    xml_file = 'pendulum.xml'\n"
        "    def reward(self, sim, action): return sim.qpos[0]\n"
        "    def observe(self, sim): return {'angle': sim.qpos, 'speed': sim.qvel[0]}\n"
        "warpenvs.register('lab/Rod-v0', Rod, 20)\n"
    )
    commands = [
        "train robots.rod:lab/Rod-v0 --out run --num-envs 8 --total-steps 512 --device cpu",
        "eval run --json",
        "rollout robots.rod:lab/Rod-v0 --num-envs 2 --steps 5 --save saved --device cpu",
    ]
    monkeypatch.setattr(sys, "path", sys.path[:])
    assert [main(line.split()) for line in commands] == [0, 0, 0]
    assert "mean_return" in capsys.readouterr().out
    assert Checkpoint.read("run").config().task == "robots.rod:lab/Rod-v0"  # so that a new process finds it

    sent = pickle.dumps(gym.make_vec("lab/Rod-v0", 2, device="cpu").unwrapped)
    del sys.modules["robots.rod"], gym.registry["lab/Rod-v0"], warpenvs.envs.registry.entries()["lab/Rod-v0"]
    assert pickle.loads(sent).num_envs == 2


def rule(code):
    """A method that runs one statement, and returns `result`."""

    def method(self, sim, *others):
        exec(code, names := {"self": self, "sim": sim, "np": np, "result": sim.qpos[0], "rng": [None, *others][-1]})
        return names["result"]

    return method


@pytest.mark.parametrize(
    "members, words",
    [
        ({"xml_file": "missing.xml"}, "no xml_file 'missing.xml' in"),
        ({"xml_file": ""}, "needs an xml_file"),
        ({"keyframe": "home"}, "no key 'home'"),
        ({"edit": lambda self, spec: spec.delete(spec.actuators[0])}, "has no actuators"),
        ({"frame_skip": 0}, "frame_skip"),
        ({"height": 0.3}, "Variant.height has a name that envs use"),
        ({"reward": rule("sim.body('rdo')")}, "no body 'rdo'. Did you mean 'rod'"),
        ({"reward": rule("sim.sensor(0)")}, "no sensor 0"),
        ({"reward": rule("sim.vars.goal")}, "sim.vars has no 'goal'"),
        ({"reward": rule("sim.qposs")}, "Did you mean 'qpos'"),
        ({"reward": rule("if sim.qpos[0] > 0: pass")}, "np.where"),
        ({"reward": rule("sim.qpos[0] = 0")}, "Variant.reward changes sim"),
        ({"reward": rule("result = None")}, "reward must be numbers, got NoneType"),
        ({"reward": rule("result = np.hstack([sim.qpos, sim.qvel])")}, r"one number, got the shape \(2,\)"),
        ({"reward": rule("result = {'diverged': 1}")}, "key 'diverged'"),
        ({"reward": rule("result = {'a': 1}"), "info": rule("result = {'a': 1}")}, "both have the key 'a'"),
        ({"observe": rule("result = [sim.qpos, sim.body(1).xpos]")}, "np.hstack"),
        ({"terminated": rule("result = sim.qpos[0]")}, "one bool"),
        ({"terminated": rule("result = None")}, "one bool"),
        ({"reset": rule("sim.qpos = [1, 2]")}, r"sim.qpos has the shape \(1,\)"),
        ({"reset": rule("sim.time = 1")}, "sim.time cannot be set"),
        ({"reset": rule("sim.body('rod').xpos = 1")}, "xpos"),
        ({"reset": rule("sim.body('rod').mocap_pos = 1")}, "mocap"),
        ({"reset": rule("sim.qfrc_applied = 1")}, "would be lost"),
        ({"reset": rule("self.goal = sim.qpos")}, "sets self.goal"),
        ({"observe": rule("self.frame_skip += 1")}, "sets self.frame_skip"),
        ({"observe": rule("sim.parameter('mas')")}, "Did you mean 'mass'"),
        ({"update": rule("sim.vars.n += 0.5"), "variables": lambda self: {"n": 0}}, "starts as an int"),
        ({"reset": rule("sim.qpos = np.random.uniform()")}, "draws from np.random"),
        ({"reset": rule("sim.qpos = self.own.random()"), "own": np.random.default_rng(0)}, "draws from self.own"),
        ({"reset": rule("rng.gamma(1)")}, "rng has no 'gamma'. It has: random"),
        ({"reset": rule("sim.qpos[0] = [1, 2]")}, r"one entry .* shape \(2,\)"),
        ({"observe": rule("self.past.append(sim.qpos)"), "past": []}, "sets self.past"),
        ({"observe": rule("self.last['count'] += 1"), "last": {"count": np.zeros(1)}}, "sets self.last"),
        ({"observe": rule("np.eye(2)[sim.steps]")}, "in Variant.observe.*np.choose"),
        ({"observe": rule("np.sin(np.array([sim.time, 1.0]))")}, "np.hstack"),
        ({"observe": rule("np.zeros(2)[0] = sim.time")}, "np.zeros_like"),
        ({"observe": rule("sim.qpos.data")}, "has no `data`"),
        ({"apply_action": rule("pass")}, "returns a value"),
        ({"info": rule("result = {'episode': 1}")}, "key 'episode'"),
        ({"terminate": rule("pass")}, "Did you mean 'terminated'"),
        ({"truncated": rule("pass")}, "Variant.truncated must return one bool"),
        ({"action_space": gym.spaces.Discrete(2)}, "must be a method"),
        ({"setup": lambda self: setattr(self, "frame_skip", 4)}, "changes self.frame_skip"),
        ({"setup": lambda self: setattr(self.model.opt, "timestep", 1)}, "changes self.model.opt.timestep"),
        ({"variables": lambda self: {"n": 2**31}}, "32 bits"),
        ({"reset": rule("sim.vars.n = 2**31"), "variables": lambda self: {"n": 0}}, "32 bits"),
        ({"reset": rule("rng.integers(2**40)")}, "32 bits"),
        ({"reset": rule("rng.integers(3, 3)")}, "nothing to draw"),
        ({"reset": rule("sim._last = sim.qpos")}, "sim has no '_last'"),
        ({"reset": rule("sim.model.body_mass[1] = 40")}, "reset changes model.body_mass, which has no effect"),
        ({"reward": rule("self.model.opt.gravity[2] = 0")}, "changes model.opt.gravity"),
        ({"update": rule("sim.model.geom(0).friction = 2")}, "changes model.geom_friction"),
        ({"reset": rule("sim.model.body_mass[1] = rng.random()")}, "randomize="),
        ({"reset": rule("sim.body('rod').xpos[2] = 5")}, "reset writes to xpos, which is a copy"),
        ({"reset": rule("at = sim.geom(0).xpos; at[:2] += rng.random()")}, "writes to xpos"),
        ({"update": rule("sim.body('rod').xmat[0][1] *= 2")}, "writes to xmat"),
        ({"update": rule("sim.body('rod').linvel.fill(0)")}, "writes to linvel"),
        ({"reset": rule("sim.parameter('mass')[1] = rng.random()")}, r"writes to sim.parameter\('mass'\)"),
        ({"reward": rule("sim.actuator_force[:] = 0")}, "writes to sim.actuator_force"),
        ({"variables": lambda self: None}, "must return a dict"),
        ({"variables": lambda self: {"n": "text"}}, "finite numbers"),
        ({"terrain": lambda self, rng: {"hills": 0}}, "no hfield 'hills'"),
        ({"action_space": lambda self: gym.spaces.MultiBinary(2)}, "action space must be"),
    ],
)
def test_mistakes_in_rules(members, words):
    with pytest.raises(Exception, match=words):
        gym.make_vec(variant(**members), 2, device="cpu")


@pytest.mark.parametrize(
    "keywords, words",
    [({"pusch": 1}, "Did you mean 'push'"), ({"push": "hard"}, "a finite number"), ({"weights": {}}, "a list of")],
)
def test_mistakes_in_keywords(keywords, words):
    with pytest.raises(TypeError, match=words):
        make("Probe-v0", 1, **keywords)


@pytest.mark.parametrize(
    "arguments, words",
    [
        (("Ant-v5", Plain), "taken"),
        (("two words", Plain), "Malformed"),
        (("A-v0", Plain()), "subclass"),
        (("A-v0", Plain, 0), "max_episode_steps"),
        (("A-v0", warpenvs.Task), "needs a method observe"),
        (("A-v0", type("A", (Plain,), {"__init__": lambda self: None})), "__init__"),
        (("A-v0", dataclasses.dataclass(type("A", (Plain,), {}))), "dataclass"),
    ],
)
def test_mistakes_in_registering(arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        warpenvs.register(*arguments)
