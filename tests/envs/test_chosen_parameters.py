"""Parameters of chosen elements, other kinds of draw, and meshes that differ by env."""

import copy

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from batches import actions_for, assert_same, make
from mujoco_oracle import converged, scaled_errors
from scipy import stats
from workbench import DRAWS, LOWER, MESHES, OBJECT, XML, mujoco_observation, seen_by_rays

import warpenvs
from warpenvs.envs.registry import entries
from warpenvs.run.view.mirror import Mirror


class Bench(warpenvs.Task):
    xml_file = str(XML)
    frame_skip = 2

    def reset(self, sim, rng):
        sim.qpos[:2] = rng.uniform([-0.2, -0.5], [0.5, 0.5])
        sim.qvel = rng.normal(0, 0.5, 8)

    def reward(self, sim, action):
        return 0.0

    def observe(self, sim):
        return np.hstack([sim.qpos, sim.qvel, *map(sim.sensor, range(3))])


@pytest.fixture(autouse=True, scope="module")
def registered():
    warpenvs.register("Bench-v0", Bench)
    yield
    gym.registry.pop("Bench-v0"), entries().pop("Bench-v0")


def bench(count, **options):
    return gym.make_vec("Bench-v0", count, **{"device": "cpu", "threads": 1, "randomize": DRAWS, **options})


def compiled_with(mesh):
    spec = mujoco.MjSpec.from_file(str(XML))
    spec.geom("object").meshname = mesh
    return converged(spec.compile())


def edited(envs):
    """Each env's model, by MuJoCo's own compiler and fields."""
    compiled = [compiled_with(mesh) for mesh in MESHES]
    values = {name: envs.get_parameter(name) for name in DRAWS}
    for env in range(envs.num_envs):
        own = {name: x[env] for name, x in values.items()}
        model = copy.copy(compiled[int(own["mesh"][OBJECT])])
        model.body_inertia[1:OBJECT] *= (own["mass"][1:OBJECT] / model.body_mass[1:OBJECT])[:, None]
        model.body_mass[:OBJECT] = own["mass"][:OBJECT]
        model.body_ipos[LOWER] = own["com"][LOWER]
        model.dof_frictionloss = own["frictionloss"][model.dof_jntid]
        model.qpos0 = own["qpos0"]
        model.actuator_gainprm[:2, 0] = own["kp"][0], own["kd"][1]
        model.actuator_biasprm[:, 1:3] = -np.c_[own["kp"], own["kd"]]
        model.geom_friction[:, 0] = own["friction"]
        mujoco.mj_setConst(model, mujoco.MjData(model))
        yield model


def test_each_env_steps_as_mujoco_does_with_its_values_and_its_mesh():
    envs = bench(60)
    envs.reset(seed=0)
    assert set(envs.get_parameter("mesh")[:, OBJECT]) == {0, 1, 2}
    models = list(edited(envs))
    errors = []
    for actions in actions_for(envs, 10):
        want = list(map(mujoco_observation, models, envs.qpos, envs.qvel, actions))
        errors.append(scaled_errors(envs.step(actions)[0], np.array(want)))
    assert np.median(errors) < 1e-5 and np.percentile(errors, 95) < 1e-3


def test_draws_have_their_distributions_and_leave_the_others_nominal():
    envs = bench(3000)
    envs.reset(seed=0)
    model = envs.model
    mass, com, qpos0, kd, losses = map(envs.get_parameter, ["mass", "com", "qpos0", "kd", "frictionloss"])
    cut = stats.norm.cdf(-3)
    inner = qpos0[abs(qpos0[:, 0]) < 0.3, 0]
    laws = [
        (mass[:, 1] / model.body_mass[1], stats.loguniform(0.5, 2)),
        (com[:, LOWER, 0] - model.body_ipos[LOWER, 0], stats.uniform(-0.03, 0.06)),
        (com[:, LOWER, 2] - model.body_ipos[LOWER, 2], stats.uniform(-0.01, 0.03)),
        (inner, stats.truncnorm(-3, 3, scale=0.1)),
        (kd[:, 0], stats.uniform(0.15, 0.15)),
        (kd[:, 1], stats.uniform(0.4, 0.2)),
        (losses[:, 1], stats.uniform(0, 0.2)),
    ]
    for values, law in laws:
        assert stats.kstest(values, law.cdf).pvalue > 0.001
    assert abs(qpos0[:, 0]).max() <= 0.3 + 1e-12 and stats.binomtest(3000 - len(inner), 3000, 2 * cut).pvalue > 0.001
    assert stats.chisquare(np.bincount(envs.get_parameter("mesh")[:, OBJECT].astype(int))).pvalue > 0.001
    assert abs(mass[:, LOWER].mean() - (1.5 / np.log(4) * model.body_mass[LOWER] + 0.15)) < 0.01
    assert (mass[:, OBJECT] == model.body_mass[OBJECT]).all() and (qpos0[:, 2:] == model.qpos0[2:]).all()
    assert (com[:, 1] == com[0, 1]).all() and not kd[:, 2].any() and not losses[:, 2].any()


def test_the_released_forms_draw_numpys_numbers_in_their_order():
    draws = {"mass": (0.8, 1.2), "action_noise": (0.1, 0.2), "observation_noise": 0.01}
    envs = make("HalfCheetah-v5", 2, randomize=draws)
    envs.set_randomization("mass", {"range": (0.8, 1.2), "when": "build"})
    envs.reset(seed=4)
    rng = np.random.default_rng(np.random.SeedSequence(5, spawn_key=(0, 1)))
    assert (envs.get_parameter("mass")[1] == envs.model.body_mass * rng.uniform(0.8, 1.2, 8)).all()
    assert envs.get_parameter("action_noise")[1] == rng.uniform(0.1, 0.2)
    assert envs.snapshot()._header["randomize"]["mass"] == {"range": (0.8, 1.2), "when": "build", "how": "scale"}


def test_an_env_depends_only_on_its_seed_and_a_snapshot_holds_it_all(tmp_path):
    alone, crowd = bench(1, max_episode_steps=3), bench(11, max_episode_steps=3)
    last = (slice(1), slice(10, 11))
    assert_same(alone.reset(seed=17), crowd.reset(seed=7), rows=last)
    for envs in (alone, crowd):
        envs.set_randomization("mass", (3, 4))
        envs.set_randomization("mesh", {"range": (1, 2)})
    crowd.snapshot().save(tmp_path / "saved.npz")
    restored = bench(11, max_episode_steps=3)
    restored.restore(tmp_path / "saved.npz")
    for actions in actions_for(crowd, 9):
        result = crowd.step(actions)
        assert_same(alone.step(actions[10:]), result, rows=last)
        assert_same(restored.step(actions), result)
    factors = restored.get_parameter("mass")[:, 1:] / restored.model.body_mass[1:]
    assert (factors[:, :2] > 3).all() and (factors[:, 2] == 1).all()
    assert set(restored.get_parameter("mesh")[:, OBJECT]) == {1, 2}


def test_mujoco_steps_the_mesh_that_it_draws():
    envs, eager = bench(6), gym.make("Bench-v0", backend="mujoco", randomize=DRAWS).unwrapped
    envs.reset(seed=0)
    assert len(set(envs.get_parameter("mesh")[:, OBJECT])) > 1
    for seed, model in enumerate(edited(envs)):
        eager.reset(seed=seed)
        want = mujoco_observation(model, eager.qpos, eager.qvel, np.ones(3))
        assert_same(eager.step(np.ones(3))[0], want.astype(np.float32), 1e-4)


def test_the_viewer_says_that_it_lacks_the_meshes():
    with pytest.warns(UserWarning, match="the model's own meshes"):
        Mirror(bench(1))


@pytest.mark.slow
def test_a_camera_draws_each_envs_own_mesh_and_joint_offsets():
    envs = bench(6, observation="segmentation", width=64, height=48)
    envs.reset(seed=0)
    envs.set_parameter("mesh", [[-1, -1, -1, env % 3] for env in range(6)] * np.ones((6, 1)))
    images = envs.step(np.zeros((6, 3)))[0]
    for image, model, qpos in zip(images, edited(envs), envs.qpos, strict=True):
        assert np.mean(image == seen_by_rays(model, qpos, *image.shape)) > 0.998
    assert len({np.sum(image == 4) for image in images[:3]}) == 3


@pytest.mark.parametrize(
    "draws, words",
    [
        ({"mass": {"of": "uper", "range": (1, 2)}}, "no body's whole name matches 'uper'. Did you mean 'upper'"),
        ({"damping": {"of": "*_elbow", "range": (1, 2)}}, "Patterns are regular expressions"),
        ({"mass": {"of": 9}}, "no body 9"),
        ({"mass": {"of": []}}, "chooses no body"),
        ({"gravity": {"of": "upper"}}, "takes no `of`"),
        ({"kp": {"of": "helper"}}, "'helper' cannot change; it is for position servos"),
        ({"qpos0": {"of": "object"}}, "it is for hinges and slides"),
        ({"com": {"range": ([0, 0], [1, 1])}}, r"broadcast to the shape \(4, 3\)"),
        ({"com": {"range": ([0, 0, 2], 1)}}, "the lowest values and then the highest"),
        ({"mass": {"range": (0, 1), "distribution": "log_uniform"}}, "above 0"),
        ({"mass": {"range": (1, 2), "distribution": "gaussian"}}, "distribution must be one of"),
        ({"mass": {"range": (1, 2), "distribution": "normal"}}, "needs a std"),
        ({"mass": {"std": 0.5, "distribution": "normal"}}, "mass would be -"),
        ({"mass": {"std": 0.1}}, 'need "distribution": "normal"'),
        ({"mass": [{"range": (0.1, 1)}, {"of": "upper", "range": (-0.1, 0), "how": "add"}]}, "mass would be -"),
        ({"mass": [{"range": (1, 2)}, {"range": (1, 2), "when": "build"}]}, "the same `when`"),
        ({"mass": [{"range": (1, 2)}] * 5}, "at most 4"),
        ({"kd": {"range": ([1, 1, 1], 2), "shared": True}}, "only one range"),
        ({"mesh": (0, 1)}, "mesh needs a dict"),
        ({"mesh": {"of": "upper", "choices": "wedge"}}, "all have one mesh"),
        ({"mesh": {"of": "object", "choices": ["wedg"]}}, "Did you mean 'wedge'"),
        ({"mesh": {"of": "object", "choices": "wedge", "range": (0, 1)}}, "mesh would be 1"),
    ],
)
def test_bad_draws(draws, words):
    with pytest.raises((ValueError, TypeError), match=words):
        bench(1, randomize=draws)


def test_what_was_not_chosen_cannot_be_set_or_drawn():
    envs = bench(2)
    envs.reset(seed=0)
    mistakes = {
        "leave the others nominal": lambda: envs.set_parameter("mass", 2 * envs.model.body_mass),
        "make the env with more": lambda: envs.set_randomization("mass", {"of": "object", "range": 2}),
        "choices are compiled": lambda: envs.set_randomization("mesh", DRAWS["mesh"]),
        "mesh would be 3": lambda: envs.set_parameter("mesh", [-1, -1, -1, 3]),
        "by its place": lambda: envs.set_parameter("mesh", [-1, -1, -1, 0.5]),
    }
    for words, mistake in mistakes.items():
        with pytest.raises(ValueError, match=words):
            mistake()
