"""Parameters that differ by env or by build."""

import copy
import hashlib
import inspect

import gymnasium
import mujoco
import numpy as np
import pytest
import torch
import warp as wp
from batches import actions_for, assert_same, make, python
from host_reads import no_host_reads
from mujoco_oracle import converged, mjcf, scaled_errors
from parity import reference_steps
from scipy import stats
from tiers import sweep

from warpenvs.compiler import Kernel

PHYSICAL = dict.fromkeys(["mass", "inertia", "size", "friction", "damping", "armature", "gain"], (0.7, 1.3))
PHYSICAL["gravity"] = {"range": (-1, 1), "how": "add"}
MASS = {"mass": (0.8, 1.2)}


def give_parameters(model, values):
    """As docs/randomization.md defines them, by MuJoCo's own fields."""
    size = np.where(model.body_weldid > 0, values["size"], 1)
    ratio = np.divide(values["mass"], model.body_mass, out=np.ones(model.nbody), where=model.body_mass > 0)
    model.body_inertia *= (ratio * values["inertia"] * size**5)[:, None]
    model.body_mass = values["mass"] * size**3
    model.body_pos *= size[model.body_parentid, None]
    owners = {"body_ipos": slice(None), "jnt_pos": model.jnt_bodyid, "site_pos": model.site_bodyid}
    for field, bodies in (owners | dict.fromkeys(["geom_pos", "geom_size", "geom_aabb"], model.geom_bodyid)).items():
        getattr(model, field)[:] *= size[bodies, None]
    model.geom_rbound *= size[model.geom_bodyid]
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE  # its boxes are of the old sizes
    model.geom_friction[:, 0], model.actuator_gainprm[:, 0] = values["friction"], values["gain"]
    model.dof_damping, model.dof_armature = values["damping"][model.dof_jntid], values["armature"][model.dof_jntid]
    model.opt.gravity = values["gravity"]
    mujoco.mj_setConst(model, mujoco.MjData(model))


def assert_matches_mujoco(envs, task):
    reference, names = gymnasium.make(task).unwrapped, list(PHYSICAL)
    nominal, parameters = converged(reference.model), {name: envs.get_parameter(name) for name in names}
    states, actions, *_ = reference_steps(task, envs.num_envs)
    qpos, qvel = np.split(states, [nominal.nq], axis=1)
    envs.set_state(qpos, qvel)
    got, want = envs.step(actions), []
    for env in range(envs.num_envs):
        reference.model = copy.copy(nominal)
        give_parameters(reference.model, {name: parameters[name][env] for name in names})
        reference.set_state(qpos[env], qvel[env])
        want.append(reference.step(actions[env])[:2])
    for ours, theirs in zip(got[:2], zip(*want, strict=True), strict=True):
        errors = scaled_errors(ours, np.array(theirs))
        assert np.median(errors) < 1e-5 and np.percentile(errors, 95) < 1e-3


ROBOTS = ["HalfCheetah-v5", "Ant-v5", "Hopper-v5", "Swimmer-v5", "Pusher-v5", "Humanoid-v5"]


@pytest.mark.parametrize("task", sweep(ROBOTS, quick=["HalfCheetah-v5"]))
def test_a_randomised_env_matches_mujoco_with_the_same_parameters(task):
    envs = make(task, 200, randomize=PHYSICAL)
    envs.reset(seed=0)
    assert_matches_mujoco(envs, task)


def test_nothing_compounds_or_goes_stale_over_1000_resets():
    envs = make("HalfCheetah-v5", 50, "SameStep", randomize=MASS, max_episode_steps=1)
    envs.reset(seed=0)
    factors = []
    for _ in range(1000):
        envs.step(np.zeros((50, 6)))
        factors.append(envs.get_parameter("mass")[:, 1:] / envs.model.body_mass[1:])
    assert np.min(factors) >= 0.8 and np.max(factors) <= 1.2
    assert stats.kstest(np.ravel(factors), stats.uniform(0.8, 0.4).cdf).pvalue > 0.001
    calm = make("HalfCheetah-v5", 50, "Disabled", randomize={"mass": None})
    calm.reset(seed=0)
    calm.set_parameter("mass", envs.get_parameter("mass"))
    calm.set_state(envs.qpos, envs.qvel)
    assert_same(calm.step(np.ones((50, 6)))[1], envs.step(np.ones((50, 6)))[1])
    assert_matches_mujoco(calm, "HalfCheetah-v5")


CLASSIC = {
    "CartPole-v1": ["masscart", "masspole", "length", "gravity", "force_mag"],
    "Pendulum-v1": ["m", "l", "g"],
    "Acrobot-v1": ["LINK_LENGTH_1", "LINK_MASS_1", "LINK_MASS_2", "LINK_COM_POS_1", "LINK_COM_POS_2", "LINK_MOI"],
    "MountainCar-v0": ["force", "gravity"],
    "MountainCarContinuous-v0": ["power"],
}


@pytest.mark.parametrize("task", sweep(CLASSIC, quick=["MountainCar-v0"]))
def test_classic_constants_match_the_references_with_the_same_values(task):
    names = CLASSIC[task]
    envs, reference = make(task, 9, randomize=dict.fromkeys(names, (0.5, 2))), gymnasium.make_vec(task, 9, "sync")
    assert_same(envs.reset(seed=0), reference.reset(seed=0), 1e-7)
    for index, env in enumerate(each.unwrapped for each in reference.envs):
        vars(env).update({name: envs.get_parameter(name)[index] for name in names})
        if task == "CartPole-v1":
            env.total_mass, env.polemass_length = env.masspole + env.masscart, env.masspole * env.length
    for actions in actions_for(envs, 4):
        assert_same(envs.step(actions), reference.step(actions), 1e-6)


NOISY = {**MASS, "action_noise": (0.1, 0.2), "observation_noise": 0.01}


def test_turning_it_on_changes_no_start():
    varied, plain = (make("HalfCheetah-v5", 9, "SameStep", max_episode_steps=1, randomize=r) for r in (NOISY, None))
    varied.reset(seed=0), plain.reset(seed=0)
    for actions in actions_for(plain, 10):
        assert_same((varied.qpos, varied.qvel), (plain.qpos, plain.qvel))
        assert (varied.step(actions)[1] != plain.step(actions)[1]).all()


def test_an_env_still_depends_only_on_its_own_seed():
    draws = {**NOISY, "mass": {"range": (0.8, 1.2), "when": "build"}}
    alone, crowd = (make("HalfCheetah-v5", count, max_episode_steps=4, randomize=draws) for count in (1, 11))
    single = gymnasium.make("warpenvs/HalfCheetah-v5", randomize=draws)
    start = alone.reset(seed=17)
    assert_same(start, crowd.reset(seed=7), rows=(slice(1), slice(10, 11)))
    assert_same(single.reset(seed=17)[0], start[0][0])
    masses, deviations = crowd.get_parameter("mass"), crowd.get_parameter("action_noise")
    for index, actions in enumerate(actions_for(crowd, 12)):
        result = alone.step(actions[10:])
        assert_same(result, crowd.step(actions), rows=(slice(1), slice(10, 11)))
        if index < 4:
            assert_same(single.step(actions[10])[0], result[0][0])
    assert_same(crowd.get_parameter("mass"), masses)
    assert_same(single.unwrapped.get_parameter("mass"), masses[10])
    assert (crowd.get_parameter("action_noise") != deviations).all() and len(np.unique(masses[:, 1])) == 11


def test_noise_has_its_deviation_and_the_task_judges_the_true_values():
    envs = make("Pendulum-v1", 4000, randomize={"action_noise": 0.1, "observation_noise": 0.02})
    envs.reset(seed=0)
    envs.state = np.tile([1.0, 0.0], (4000, 1))
    observation, (angle, velocity) = envs.step(np.zeros((4000, 1)))[0], envs.state.T
    torque = (velocity / 0.05 - 15 * np.sin(1)) / 3
    for noise in (torque / 0.1, (observation[:, 0] - np.cos(angle)) / 0.02, (observation[:, 2] - velocity) / 0.02):
        assert stats.kstest(noise, stats.norm.cdf).pvalue > 0.001
    assert envs.reset()[0] in envs.observation_space


@pytest.fixture
def nothing_compiles(monkeypatch):
    def start():
        monkeypatch.setattr(Kernel, "__init__", lambda *args: pytest.fail("a kernel was traced"))

    return start


def test_values_and_ranges_can_change_and_compile_nothing(nothing_compiles):
    envs, mask = make("HalfCheetah-v5", 4, randomize=MASS, output="torch"), torch.tensor([True, False, True, False])
    nominal = envs.model.body_mass
    nothing_compiles()
    make("HalfCheetah-v5", 9, randomize={"mass": {"range": (1, 3), "when": "build", "how": "add"}})
    envs.reset(seed=0)
    before = envs.get_parameter("mass")
    with no_host_reads():
        envs.set_parameter("mass", 2 * before, mask)
    assert_same(envs.get_parameter("mass"), torch.where(mask[:, None], 2 * before, before))
    envs.set_randomization("mass", 3)
    envs.reset()
    np.testing.assert_allclose(envs.get_parameter("mass"), [3 * nominal] * 4, rtol=1e-6)
    envs.set_randomization("mass", None)
    envs.set_parameter("mass", nominal)
    envs.reset(seed=1)
    np.testing.assert_allclose(envs.get_parameter("mass"), [nominal] * 4, rtol=1e-6)
    np.testing.assert_allclose(envs.get_parameter("gravity"), [[0, 0, -9.81]] * 4, rtol=1e-6)


def test_a_randomised_step_replays_in_a_graph():
    captured, eager = (
        make("HalfCheetah-v5", 9, randomize=NOISY, output="torch", max_episode_steps=3) for _ in range(2)
    )
    captured.reset(seed=0), eager.reset(seed=0)
    with wp.ScopedCapture(device="cpu") as capture:
        replayed = captured.step(actions := torch.ones(9, 6))
    for index in range(12):
        if index == 5:
            captured.set_randomization("mass", (2, 3)), eager.set_randomization("mass", (2, 3))
        wp.capture_launch(capture.graph)
        assert_same(replayed, eager.step(actions))


def starts_by_rebuild():
    envs = gymnasium.make_vec(
        "warpenvs/CartPole-v1", 256, device="cpu", autoreset_mode="SameStep", max_episode_steps=1, seed=3
    )
    builds = []
    for _ in range(4):
        builds.append([envs.reset()[0]] + [envs.step([0] * 256)[0] for _ in range(9)])
        envs.unwrapped.rebuild()
    return np.array(builds)


@pytest.mark.slow
def test_no_start_repeats_over_rebuilds_and_each_repeats_in_a_new_process():
    starts = starts_by_rebuild()
    assert len(np.unique(starts.reshape(-1, 4), axis=0)) == 4 * 256 * 10
    assert_same(starts[0, 0], gymnasium.make_vec("CartPole-v1", 256, "sync").reset(seed=3)[0])
    code = f"import hashlib, gymnasium, numpy as np, warpenvs\n{inspect.getsource(starts_by_rebuild)}\n"
    code += "print(hashlib.sha256(starts_by_rebuild().tobytes()).hexdigest())"
    assert python(code).stdout.strip() == hashlib.sha256(starts.tobytes()).hexdigest()


VARIED = {
    "variation": {"light": 40, "color": 0.3, "size": (0.9, 1.1)},
    "observation": ["state", "rgb"],
    "randomize": {"friction": {"range": (0.5, 1.5), "when": "build"}},
    "width": 32,
    "height": 32,
}


def test_rebuilding_gives_the_next_build_and_compiles_nothing(nothing_compiles):
    envs, seen = make("Hopper-v5", 3, seed=5, **VARIED), []
    nothing_compiles()
    for k in range(3):
        direct = make("Hopper-v5", 3, seed=5, rebuild=k, **VARIED)
        assert envs.build_seed == direct.build_seed == 5 + k
        assert_same(envs.reset(), direct.reset())
        for actions in actions_for(envs, 3):
            assert_same(envs.step(actions), direct.step(actions))
        seen.append((envs.get_parameter("size"), envs.get_parameter("friction")))
        envs.rebuild()
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step(actions)
    sizes, frictions = map(np.array, zip(*seen, strict=True))
    assert len(np.unique(sizes[:, :, 1])) == 3 and len(np.unique(frictions[:, :, 1])) == 9
    assert_same(make("Hopper-v5", 3, seed=7, **VARIED).get_parameter("size"), sizes[2])


@pytest.mark.parametrize(
    "variation, moves_geometry", [({"light": 60}, False), ({"color": 0.3}, False), ({"size": 1.2}, True)]
)
def test_each_variation_shows_and_a_reset_leaves_it_alone(variation, moves_geometry):
    options = {"observation": ["rgb", "segmentation"], "width": 48, "height": 48, "seed": 1}
    varied, plain = make("Hopper-v5", 1, variation=variation, **options), make("Hopper-v5", 1, **options)
    got, want = varied.reset(seed=9)[0], plain.reset(seed=9)[0]
    assert (got["rgb"] != want["rgb"]).mean() > 0.02
    assert (got["segmentation"] != want["segmentation"]).any() == moves_geometry
    varied.reset(seed=123)
    assert_same(varied.reset(seed=9)[0], got)


def test_the_final_image_has_the_sizes_of_the_episode_that_ended():
    options = {"randomize": {"size": (0.7, 1.3)}, "observation": "segmentation", "max_episode_steps": 1}
    automatic, manual = (make("Hopper-v5", 3, mode, **options) for mode in ("SameStep", "Disabled"))
    automatic.reset(seed=0), manual.reset(seed=0)
    assert_same(np.stack(automatic.step(np.zeros((3, 3)))[4]["final_obs"]), manual.step(np.zeros((3, 3)))[0])


@pytest.mark.parametrize(
    "task, keywords, words",
    [
        ("Ant-v5", {"randomize": {"mas": (1, 2)}}, "no parameter 'mas'. Did you mean 'mass'"),
        ("Ant-v5", {"randomize": ["mass"]}, "randomize must be a dict"),
        ("Ant-v5", {"randomize": {"mass": (0, 1)}}, "mass would be 0"),
        ("Ant-v5", {"randomize": {"mass": (2, 1)}}, "the lower first"),
        ("Ant-v5", {"randomize": {"mass": (1, np.inf)}}, "mass would be"),
        ("Ant-v5", {"randomize": {"mass": {"range": (1, 2), "wen": "build"}}}, "Did you mean 'when'"),
        ("Ant-v5", {"randomize": {"mass": {"range": (1, 2), "when": "step"}}}, "when must be one of"),
        ("Ant-v5", {"randomize": {"damping": {"range": (-1, 1), "how": "add"}}}, "damping would be -1"),
        ("Ant-v5", {"randomize": {"friction": (0.001, 1)}}, "too stiff for float32"),
        ("Ant-v5", {"variation": {"colour": 0.1}}, "Did you mean 'color'"),
        ("Ant-v5", {"variation": {"size": (1, 2)}, "randomize": {"size": None}}, "not both"),
        ("CartPole-v1", {"randomize": {"action_noise": 0.1}}, "no parameter 'action_noise'"),
        ("CartPole-v1", {"variation": {"light": 10}}, "no lights"),
    ],
)
def test_bad_keywords(task, keywords, words):
    with pytest.raises((ValueError, TypeError), match=words):
        make(task, 2, **keywords)


@pytest.mark.parametrize("keyword", ["randomize", "variation"])
def test_sizes_of_too_many_geoms_are_refused_before_anything_compiles(keyword, tmp_path, nothing_compiles):
    body = '<body><joint name="j"/>' + '<geom size="1"/>' * 513 + "</body>"
    (path := tmp_path / "heap.xml").write_text(mjcf(body, '<actuator><motor joint="j"/></actuator>'))
    nothing_compiles()
    with pytest.raises(ValueError, match="513 geoms that collide"):
        make("InvertedPendulum-v5", 1, xml_file=str(path), **{keyword: {"size": (1, 2)}})


@pytest.mark.parametrize(
    "mistake, words",
    [
        (lambda envs: envs.set_parameter("gravity", [0, 0, 0]), "randomize={'gravity': None}"),
        (lambda envs: envs.set_parameter("mass", np.ones((2, 3))), r"mass must have shape \(2, 8\)"),
        (lambda envs: envs.set_parameter("mass", np.full(8, np.nan)), "mass would be nan"),
        (lambda envs: envs.set_randomization("mass", (-1, 1)), "mass would be"),
    ],
)
def test_a_bad_call_changes_nothing(mistake, words):
    envs, twin = (make("HalfCheetah-v5", 2, randomize=MASS, seed=0) for _ in range(2))
    with pytest.raises(ValueError, match=words):
        mistake(envs)
    envs.reset(), twin.reset()
    assert_same(envs.get_parameter("mass"), twin.get_parameter("mass"))
