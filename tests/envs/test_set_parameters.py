"""Parameters that a task's reset sets, on a kernel and on MuJoCo."""

import copy
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest
import torch
import warp as wp
from batches import actions_for, assert_same
from host_reads import no_host_reads
from mujoco_oracle import converged, scaled_errors
from workbench import DRAWS, XML, mujoco_observation, seen_by_rays

import warpenvs
from warpenvs.cli import main
from warpenvs.data.record.robot_source import RobotScenes
from warpenvs.envs.kernel.program import Program
from warpenvs.envs.registry import entries
from warpenvs.run.view.mirror import Mirror

TARGET, HAND = 1, 3
SET = ["geom_pos", "geom_size", "site_pos", "body_pos", "body_quat", "mass", "damping"]
ALL_DRAWS = DRAWS | {"size": {"of": "upper", "range": (0.8, 1.2), "when": "build"}, "gain": (0.5, 2), "armature": None}


class Moving(warpenvs.Task):
    xml_file = str(XML)
    frame_skip = 2

    def reset(self, sim, rng):
        sim.qpos[:2] = rng.uniform([-0.2, -0.5], [0.5, 0.5])
        sim.set_parameter("geom_size", rng.uniform(0.03, 0.07, (2, 1)), of=["target", "hand"])
        sim.set_parameter("site_pos", sim.parameter("site_pos", "goal") + rng.uniform(-0.05, 0.05, 3), of="goal")
        sim.set_parameter("body_pos", [0.2, 0.01, 0.0], of="lower")
        sim.set_parameter("body_quat", np.hstack([1, rng.normal(0, 0.05, 3)]), of="upper")
        sim.set_parameter("mass", sim.parameter("mass", "lower") * rng.uniform(1, 2), of="lower")
        sim.set_parameter("damping", sim.parameter("damping", "arm_.*") * rng.uniform(1, 3, 2), of="arm_.*")

        def place():
            sim.set_parameter("geom_pos", sim.geom("hand").xpos + rng.uniform(-0.12, 0.12, 3), of="target")

        sim.redraw_until(place, lambda: (self.gap(sim) > -0.005) & (self.gap(sim) < 0.01), tries=1000)

    def gap(self, sim):
        radii = sim.parameter("geom_size", ["target", "hand"])[:, 0]
        return np.linalg.norm(sim.geom("target").xpos - sim.geom("hand").xpos) - radii.sum()

    def reward(self, sim, action):
        return 0.0

    def info(self, sim):
        return {"gap": self.gap(sim)}

    def observe(self, sim):
        return np.hstack([sim.qpos, sim.qvel, *map(sim.sensor, range(3))])


class Settling(warpenvs.Task):
    """It sets constants too, and moves bodies that are fixed to the world."""

    xml_file = "stand.xml"
    frame_skip = 2

    def reset(self, sim, rng):
        sim.set_parameter("friction", 0.08, of=["floor", "object"])
        sim.set_parameter("body_pos", [0, 0, 0.051], of="stand")
        sim.set_parameter("body_quat", np.hstack([1, rng.normal(0, 0.02, 3)]), of="table")
        sim.set_parameter("geom_size", rng.uniform([0.2, 0.2, 0.018], [0.3, 0.3, 0.024]), of="top")
        sim.qvel[6] = 1
        sim.settle(2)

    def reward(self, sim, action):
        return 0.0

    def observe(self, sim):
        return np.hstack([sim.qpos, sim.qvel, *map(sim.sensor, range(6))])


@pytest.fixture(autouse=True, scope="module")
def registered():
    tasks = {"Moving-v0": Moving, "Settling-v0": Settling}
    for name, task in tasks.items():
        warpenvs.register(name, task)
    yield
    for name in tasks:
        gym.registry.pop(name), entries().pop(name)


def moving(count, **options):
    return gym.make_vec("Moving-v0", count, device="cpu", threads=1, **options)


def edited(values):
    model = converged(mujoco.MjModel.from_xml_path(str(XML)))
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE  # its boxes are of the old places
    model.body_inertia[1:] *= (values["mass"][1:] / model.body_mass[1:])[:, None]
    model.body_mass = values["mass"]
    model.dof_damping = values["damping"][model.dof_jntid]
    for name in ("geom_pos", "geom_size", "site_pos", "body_pos"):
        getattr(model, name)[:] = values[name]
    model.body_quat = values["body_quat"] / np.linalg.norm(values["body_quat"], axis=1, keepdims=True)
    model.geom_rbound[[TARGET, HAND]] = values["geom_size"][[TARGET, HAND], 0]
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def models_of(envs):
    values = {name: envs.get_parameter(name) for name in SET}
    return [edited({name: x[env] for name, x in values.items()}) for env in range(envs.num_envs)]


def test_envs_step_as_mujoco_does_with_what_their_resets_set():
    envs = moving(40)
    gaps = envs.reset(seed=0)[1]["gap"]
    assert (gaps > -0.005).all() and (gaps < 0.01).all() and (gaps < 0).sum() > 5
    models = models_of(envs)
    errors = []
    for actions in actions_for(envs, 10):
        want = list(map(mujoco_observation, models, envs.qpos, envs.qvel, actions))
        errors.append(scaled_errors(envs.step(actions)[0], np.array(want)))
    assert np.median(errors) < 1e-5 and np.percentile(errors, 95) < 1e-3


def test_nothing_compounds_and_a_snapshot_holds_it(tmp_path):
    envs, restored = (moving(9, max_episode_steps=2, autoreset_mode="SameStep") for _ in range(2))
    envs.reset(seed=0)
    envs.snapshot().save(tmp_path / "saved.npz")
    restored.restore(tmp_path / "saved.npz")
    for actions in actions_for(envs, 40):
        assert_same(restored.step(actions), envs.step(actions))
    factors = envs.get_parameter("mass")[:, 2] / envs.model.body_mass[2]
    assert (factors > 1).all() and (factors < 2).all() and len(set(factors)) == 9
    before = envs.get_parameter("geom_pos")
    envs.reset(options={"reset_mask": np.arange(9) == 4})
    assert ((envs.get_parameter("geom_pos") != before).any(axis=(1, 2)) == (np.arange(9) == 4)).all()


def test_the_viewer_has_the_places_and_sizes_of_each_episode():
    envs = moving(3)
    mirror = Mirror(envs)
    for seed in (0, 3):
        envs.reset(seed=seed)
        mirror.read()
        poses = mirror.poses()
        for env, model in enumerate(models_of(envs)):
            data = mujoco.MjData(model)
            data.qpos = envs.qpos[env]
            mujoco.mj_kinematics(model, data)
            assert_same(poses.positions[env], data.geom_xpos, 1e-12)
            assert_same(poses.scales[env], model.geom_size[:, 0] / envs.model.geom_size[:, 0], 1e-12)


def compiled(envs, env):
    """An env of `Settling`, from a model file that has its values."""
    model = envs.model
    spec = mujoco.MjSpec.from_file(str(Path(__file__).with_name("stand.xml")))

    def own(name, part):
        return envs.get_parameter(name)[env, part.id]

    for geom in spec.geoms:
        part = model.geom(geom.name)
        geom.friction[0] = own("friction", part)
        if geom.name != "object":
            geom.pos, geom.size = own("geom_pos", part), own("geom_size", part)
    spec.geom("object").meshname = ["wedge", "slab"][int(own("mesh", model.body("object")))]
    for site in spec.sites:
        site.pos = own("site_pos", model.site(site.name))
    for name in ("stand", "table", "fore"):
        spec.body(name).pos, spec.body(name).quat = (own(x, model.body(name)) for x in ("body_pos", "body_quat"))
    spec.body("ball").ipos = own("com", model.body("ball"))
    angle, length = envs.get_parameter("qpos0")[env, -2:]
    spec.joint("turn").ref, spec.joint("slide").ref = np.degrees(angle), length
    return converged(spec.compile())


@pytest.mark.slow
def test_both_back_ends_settle_and_step_as_a_model_that_was_compiled_with_the_values():
    draws = {
        "com": {"of": "ball", "range": (-0.01, 0.01)},
        "geom_pos": {"of": ["ball", "post", "floor"], "range": (-0.003, 0.003)},
        "geom_size": {"of": ["post", "ball"], "range": (0.95, 1.05)},
        "site_pos": (-0.005, 0.005),
        "body_pos": {"of": "fore", "range": (-0.02, 0.02)},
        "qpos0": (-0.02, 0.02),
        "mesh": {"of": "object", "choices": ["wedge", "slab"]},
    }
    envs = gym.make_vec("Settling-v0", 12, device="cpu", threads=1, randomize=draws)
    eager = gym.make("Settling-v0", backend="mujoco", randomize=draws)
    settled = envs.reset(seed=0)[0]
    assert set(envs.get_parameter("mesh")[:, envs.model.body("object").id]) == {0, 1}
    assert (settled[:, 31] > 0).all() and (settled[:, 31] < 0.29).all()  # that ray meets the mesh
    models = [compiled(envs, env) for env in range(12)]
    for env, model in enumerate(models):
        want = mujoco_observation(model, envs.model.qpos0, np.eye(14)[6], 0).astype(np.float32)
        assert_same(settled[env], want, 2e-4)
        assert_same(eager.reset(seed=env)[0], want, 1e-5)
    for actions in actions_for(envs, 10):
        want = list(map(mujoco_observation, models, envs.qpos, envs.qvel, actions))
        assert_same(envs.step(actions)[0], np.array(want, np.float32), 2e-4)


@pytest.mark.slow
def test_a_camera_draws_the_places_and_sizes_of_each_episode():
    options = {"observation": "segmentation", "width": 64, "height": 48, "max_episode_steps": 1}
    automatic, manual = (moving(3, autoreset_mode=mode, **options) for mode in ("SameStep", "Disabled"))
    automatic.reset(seed=0), manual.reset(seed=0)
    images = manual.step(np.zeros((3, 3)))[0]
    assert_same(np.stack(automatic.step(np.zeros((3, 3)))[4]["final_obs"]), images)
    for image, model, qpos in zip(images, models_of(manual), manual.qpos, strict=True):
        assert np.mean(image == seen_by_rays(model, qpos, *image.shape)) > 0.998 and (image == TARGET).any()


@pytest.mark.slow
def test_a_replayed_graph_draws_and_sets_without_the_host():
    captured, stepped = (moving(5, randomize=ALL_DRAWS, output="torch", max_episode_steps=2) for _ in range(2))
    captured.reset(seed=0), stepped.reset(seed=0)
    actions = torch.zeros(5, 3)
    with wp.ScopedCapture(device="cpu") as capture:
        replayed = captured.step(actions)
    for envs in (captured, stepped):
        envs.set_randomization("kp", {"distribution": "normal", "mean": 3, "std": 0.1})
    for _ in range(7):
        wp.capture_launch(capture.graph)
        with no_host_reads():
            result = stepped.step(actions)
        assert_same(replayed, result)
    assert (captured.get_parameter("kp")[:, 0] > 2.5 * 8).all()


def test_mujoco_takes_the_same_values():
    env = gym.make("Moving-v0", backend="mujoco").unwrapped
    envs = moving(1)
    assert_same(env.reset(seed=3)[0], envs.reset(seed=3)[0][0], 1e-5)
    for _ in range(3):
        for name in SET:
            assert_same(env.get_parameter(name), envs.get_parameter(name)[0], 1e-6)
        twin = copy.deepcopy(env)
        for actions in actions_for(envs, 3):
            observation = env.step(actions[0])[0]
            assert_same(observation, twin.step(actions[0])[0])
            assert_same(observation[:2], envs.step(actions)[0][0, :2], 1e-4)
        env.reset(), envs.reset()


@pytest.mark.slow
def test_mujoco_draws_what_a_kernel_draws_and_steps_alike():
    eager, kernel = (gym.make("Moving-v0", backend=x, randomize=ALL_DRAWS).unwrapped for x in ("mujoco", "warp"))
    for seed in (3, None, 4):
        assert_same(eager.reset(seed=seed)[0], kernel.reset(seed=seed)[0], 1e-5)
        for name in ALL_DRAWS:
            assert_same(eager.get_parameter(name), kernel.get_parameter(name), 1e-6)
        assert_same(eager.step(np.ones(3))[0], kernel.step(np.ones(3))[0], 1e-3)


@pytest.mark.slow
def test_a_reset_cannot_set_what_is_drawn_for_the_build():
    with pytest.raises(ValueError, match='sets the mass that is drawn with "when": "build"'):
        gym.make("Moving-v0", randomize=ALL_DRAWS).unwrapped.set_randomization("mass", {"range": 2, "when": "build"})


def test_a_pattern_reads_the_rows_that_it_sets():
    def reset(self, sim, rng):
        sim.set_parameter("kd", [2, 3] * sim.parameter("kd", ".*") + sim.parameter("kd", "helper"), of=".*")

    warpenvs.register("Scaled-v0", type("Scaled", (Moving,), {"reset": reset}))
    env = gym.make("Scaled-v0", backend="mujoco").unwrapped
    gym.registry.pop("Scaled-v0"), entries().pop("Scaled-v0")
    env.reset(seed=0)
    np.testing.assert_allclose(env.get_parameter("kd"), [0.6, 0.6, 0])


def test_a_recording_refuses_objects_that_a_reset_changes(tmp_path, capsys):
    assert main(["record", "Moving-v0", "--scenes", "1", "--device", "cpu", "--out", str(tmp_path / "data")]) == 2
    assert "sets the body_pos of what would be recorded" in capsys.readouterr().err
    assert not (tmp_path / "data").exists()
    scenes = RobotScenes(Moving.__build__("Moving", {}, ()), "random", None)
    scenes.require_nominal({"geom_size": [3 * TARGET], "site_pos": [3], "damping": [0]})
    with pytest.raises(ValueError, match="sets the geom_size"):
        scenes.require_nominal({"geom_size": [3 * HAND]})


def test_mujoco_too_refuses_a_reset_that_sets_what_is_drawn_for_the_build():
    def made(body):
        return gym.make("Moving-v0", backend="mujoco", randomize={"mass": {"of": body, "range": 2, "when": "build"}})

    made("upper").reset(seed=0)
    with pytest.raises(ValueError, match='sets the mass that is drawn with "when": "build"'):
        made("lower").reset(seed=0)


@pytest.mark.slow
def test_a_reset_cannot_set_a_size_that_varies_by_build():
    rules = {"reset": lambda self, sim, rng: sim.set_parameter("size", 2.0), "observe": lambda self, sim: sim.qpos}
    warpenvs.register("Sized-v0", type("Sized", (Settling,), rules | {"xml_file": "slider.xml"}))
    with pytest.raises(ValueError, match="sets the size that variation draws"):
        gym.make("Sized-v0", variation={"size": (0.5, 0.6)})
    gym.registry.pop("Sized-v0"), entries().pop("Sized-v0")


@pytest.mark.parametrize(
    "rule, arguments, words",
    [
        ("update", ("mass", 2.0, "lower"), "update calls sim.set_parameter. Only reset may"),
        ("reset", ("mas", 2.0), "Did you mean 'mass'"),
        ("reset", ("mass", -1.0, "lower"), "mass would be -1"),
        ("reset", ("geom_pos", [1.0, 2.0], "target"), r"have the shape \(1, 3\), got \(2,\)"),
        ("reset", ("geom_pos", 0.0, "targt"), "Did you mean 'target'"),
        ("reset", ("geom_size", 0.1, "object"), "it is for solid primitives"),
        ("reset", ("body_pos", 0.1), "neither free nor mocap"),
        ("reset", ("mesh", 0), "a rule cannot set mesh"),
    ],
)
def test_bad_settings(rule, arguments, words):
    rules = {"reset": lambda self, sim, rng: None, rule: lambda self, sim, *_: sim.set_parameter(*arguments)}
    task = type("Bad", (Moving,), rules)
    with pytest.raises(ValueError, match=words):
        Program(task.__build__("Bad", {}, ()), ())


def test_mujoco_refuses_to_move_the_centre_of_a_simple_body(tmp_path):
    path = tmp_path / "simple.xml"
    path.write_text(Path(__file__).with_name("stand.xml").read_text().replace(' simple="false"', ""))
    env = gym.make("Settling-v0", backend="mujoco", xml_file=str(path), randomize={"com": (0.01, 0.02)})
    with pytest.raises(ValueError, match='the com of body "ball" only with simple="false"'):
        env.reset(seed=0)


@pytest.mark.parametrize(
    "draws, words",
    [
        ({"action_noise": 0.1}, "cannot randomize action_noise"),
        ({"size": (1.1, 1.2)}, 'geom "object", which is a mesh'),
    ],
)
def test_what_an_mjmodel_cannot_take_is_refused(draws, words):
    with pytest.raises(ValueError, match=words):
        gym.make("Moving-v0", backend="mujoco", randomize=draws).reset(seed=0)
