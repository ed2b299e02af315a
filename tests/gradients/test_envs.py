"""`differentiable=True`: the gradients of whole steps, where they stop, and what they keep."""

import copy
import gc
import pickle
import weakref

import gymnasium as gym
import mujoco
import numpy as np
import pytest
import torch
from batches import MODES, actions_for, assert_same, make
from differences import STEPS, central, episode_errors, flat, relative_errors, rounded
from host_reads import no_host_reads
from tiers import sweep

import warpenvs
from warpenvs import measured
from warpenvs.adapters import EpisodeStatistics, NormalizeObservation, NormalizeReward
from warpenvs.compiler import FLOAT64, TraceError
from warpenvs.compiler.runtime.tensors import TorchBuffers
from warpenvs.envs.registry import entries
from warpenvs.physics import UnsupportedModel
from warpenvs.task.mujoco_system import MujocoSystem

briefly = pytest.mark.usefixtures("without_the_optimiser")


class Puck(warpenvs.Task):
    """It has each kind of thing that lasts between steps, and draws in a loop."""

    xml_file = "puck.xml"
    frame_skip = 3
    weight = warpenvs.Tunable(1.0)

    def variables(self):
        return {"work": 0.0, "count": 0}

    def reset(self, sim, rng):
        sim.qvel[0] = rng.uniform(0.5, 1)

    def apply_action(self, sim, action, rng):
        def control(timestep):
            sim.ctrl = 0.3 * sim.ctrl + 0.5 * action + rng.uniform(-0.1, 0.1 + 0.1 * np.tanh(sim.qvel[0]))
            sim.vars.work += sim.ctrl @ sim.qvel

        sim.body("mark").mocap_pos[0] += 0.1 * action[1]
        sim.qfrc_applied[0] = np.where(action[0] > 0, action[1] * np.sqrt(action[0]), 0.0)
        sim.every_timestep(control)

    def reward(self, sim, action):
        return self.weight * sim.qvel[0] ** 2 + 0.01 * sim.contact("puck").force[2]

    def update(self, sim, action, rng):
        sim.vars.count += 1

    def observe(self, sim):
        late = measured(sim.qvel[0] ** 2, noise=0.1 * sim.qvel[0] ** 2, delay=(0, 2), history=2)
        heavy = sim.parameter("mass")[2] * sim.qvel[0]
        return np.hstack([sim.qpos, sim.qvel, np.sin(late), sim.vars.work, sim.body("mark").xpos[0], heavy])


@pytest.fixture(scope="module", autouse=True)
def registered():
    warpenvs.register("warpenvs/Puck-v0", Puck)
    yield
    for name in [name for name in entries() if name.startswith("Puck")]:
        del gym.registry[entries().pop(name).id]


def differentiable(task, count=4, mode="SameStep", **options):
    envs = make(task, count, mode, output="torch", differentiable=True, **options)
    envs.reset(seed=0)
    return envs


def leaf_actions(envs, steps):
    return torch.tensor(0.5 * actions_for(envs, steps), requires_grad=True)


def gradient(output, *inputs):
    found = torch.autograd.grad(output.sum(), inputs, retain_graph=True, allow_unused=True, materialize_grads=True)
    return found[0] if len(inputs) == 1 else found


def reaches(output, actions):
    """For each step and env, whether the output has a gradient by its action."""
    return gradient(output, actions).ne(0).any(-1).int().tolist() if output.requires_grad else None


@pytest.mark.slow
@pytest.mark.parametrize("task", ["Hopper-v5", "Walker2d-v5", "HalfCheetah-v5", "Ant-v5", "Humanoid-v5"])
def test_a_step_in_float32_against_differences_of_gymnasium(task, request):
    if task != "HalfCheetah-v5":
        request.getfixturevalue("without_the_optimiser")
    reference = gym.make(task).unwrapped
    model, data, rng = reference.model, reference.data, np.random.default_rng(0)
    model.opt.solver, model.opt.iterations, model.opt.tolerance = mujoco.mjtSolver.mjSOL_NEWTON, 200, 1e-15
    rows, touching = [], []
    for index in range(3 * 128):
        if index % 48 == 0:
            reference.reset(seed=index)
        action = rng.uniform(reference.action_space.low, reference.action_space.high)
        rows.append(np.r_[data.qpos, data.qvel, action])
        reference.step(action)
        touching.append(data.ncon > 0)
    assert np.mean(touching[2::3]) > 0.25
    (rows,) = rounded(rows[2::3])
    weights = rng.normal(size=(128, 1 + len(reference.observation_space.low)))
    sizes = [model.nq, model.nv, model.nu]

    def step(row):
        qpos, qvel, action = np.split(row, np.cumsum(sizes)[:-1])
        reference.set_state(qpos, qvel)
        return np.hstack(reference.step(action)[:2])

    envs = differentiable(task, 128, "Disabled")
    given = torch.tensor(rows, requires_grad=True)
    qpos, qvel, action = given.split(sizes, 1)
    envs.unwrapped.set_state(qpos, qvel)
    observation, reward, *_ = envs.step(action)
    got = gradient(torch.column_stack([observation, reward]) * torch.tensor(weights), given).numpy()
    wanted = [central(lambda x: (np.array([*map(step, x)]) * weights).sum(1), rows, each) for each in STEPS]
    assert np.quantile(relative_errors(got, *wanted), 0.9) < 2e-4


@briefly
@pytest.mark.filterwarnings("ignore:invalid value encountered in sqrt")
def test_a_users_task_against_its_rules_on_mujoco():
    assert np.quantile(episode_errors("warpenvs/Puck-v0", steps=5), 0.75) < 2e-4


@briefly
@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "keywords"),
    [("Pusher-v5", {}), ("fish-swim-v0", {}), ("cartpole-swingup-v0", {"action_repeat": 20, "frame_stack": 3})],
)
def test_other_tasks_against_their_rules_on_mujoco(task, keywords):
    assert np.quantile(episode_errors(f"warpenvs/{task}", **keywords), 0.75) < 2e-4


@briefly
@pytest.mark.parametrize("task", sweep(["Pendulum-v1", "MountainCarContinuous-v0"], quick=["Pendulum-v1"]))
def test_classic_tasks_against_gymnasium(task):
    envs = differentiable(task)
    actions = leaf_actions(envs, 5)
    got = gradient(sum(flat(result[0]).sum(1) + result[1] for result in map(envs.step, actions)), actions)

    def totals(rows):
        reference = gym.make_vec(task, 4, "sync")
        reference.reset(seed=0)
        return sum(result[0].sum(1) + result[1] for result in map(reference.step, rows.T[..., None]))

    np.testing.assert_allclose(
        got[..., 0].T, central(totals, actions.detach().double().numpy()[..., 0].T, 1e-2), atol=1e-4
    )


@briefly
def test_discrete_actions_leave_gradients_by_parameters():
    def final_state(length):
        envs = differentiable("CartPole-v1", randomize={"length": None})
        envs.unwrapped.set_parameter("length", length)
        return [envs.step(action) for action in actions_for(envs, 4)][-1][0].sum()

    length = torch.tensor(0.5, requires_grad=True)
    want = (final_state(torch.tensor(0.51)) - final_state(torch.tensor(0.49))) / 0.02
    assert gradient(final_state(length), length) == pytest.approx(want.item(), rel=2e-3)


@briefly
@pytest.mark.parametrize("mode", MODES)
def test_steps_are_those_of_an_env_without_gradients_and_read_nothing_back(mode):
    envs = differentiable("Puck-v0", 9, mode, max_episode_steps=3)
    plain = make("Puck-v0", 9, mode, output="torch", max_episode_steps=3)
    plain.reset(seed=0)
    actions = leaf_actions(envs, 8)
    with no_host_reads():
        results = [envs.step(action) for action in actions]
        results.append(envs.reset(options={"reset_mask": (mask := torch.arange(9) > 4)}))
        sum(result[0].sum() for result in results).backward()
    wanted = [*map(plain.step, actions), plain.reset(options={"reset_mask": mask})]
    assert_same(torch.utils._pytree.tree_map(torch.Tensor.detach, results), wanted)


@briefly
def test_gradients_stop_at_an_autoreset_and_reach_the_final_observation():
    envs = differentiable("Pendulum-v1", 1, max_episode_steps=2)
    actions = leaf_actions(envs, 3)
    _, (observation, reward, *_, info), (later, *_) = map(envs.step, actions)
    assert reaches(info["final_obs"], actions) == reaches(reward, actions) == [[1], [1], [0]]
    assert reaches(observation, actions) == [[0], [0], [0]]
    assert reaches(later, actions) == [[0], [0], [1]]

    envs = differentiable("Pendulum-v1", 1, "NextStep", max_episode_steps=2)
    actions = leaf_actions(envs, 4)
    found = [reaches(observation.sum() + reward, actions) for observation, reward, *_ in map(envs.step, actions)]
    assert np.squeeze(found).tolist() == [[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0], [0, 0, 0, 1]]


@briefly
@pytest.mark.parametrize("how", ["reset", "restore", "set_state", "divergence"])
def test_what_overwrites_some_envs_cuts_only_their_gradients(how):
    envs = differentiable("Pendulum-v1", 2)
    start, mask = envs.unwrapped.snapshot(), torch.tensor([True, False])
    actions = leaf_actions(envs, 2)
    envs.step(actions[0])
    if how == "set_state":
        envs.unwrapped.set_state(np.ones((2, 1)), np.ones((2, 1)), mask)
        shown = envs.unwrapped.qpos
    elif how == "divergence":
        shown, reward, _, _, info = envs.step(torch.tensor([[np.nan], [0.0]]))
        shown = shown.sum(1) + reward + info["final_obs"].sum(1)
    else:
        shown = envs.reset(options={"reset_mask": mask})[0] if how == "reset" else envs.unwrapped.restore(start, mask)
    assert reaches(shown, actions) == [[0, 1], [0, 0]]
    assert reaches(envs.step(actions[1])[0], actions) == [[0, 1], [1, 1]]


@briefly
def test_gradients_reach_a_state_and_a_variable_that_were_set():
    def outputs(qpos, qvel, work):
        envs.reset(seed=0)
        envs.unwrapped.set_state(qpos, qvel)
        envs.unwrapped.set_variable("work", work, torch.tensor([True, False]))
        observation = envs.step(torch.full((2, 2), 0.3))[0]
        return torch.column_stack([observation, envs.unwrapped.qvel, envs.unwrapped.get_variable("work")]).double()

    envs = differentiable("Puck-v0", 2)
    inputs = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in ([[0, 1]] * 2, [[1, 2]] * 2, 3.0)]
    assert torch.autograd.gradcheck(outputs, inputs, eps=1e-2, atol=2e-4)


@briefly
def test_parameters_keep_their_gradients_across_resets_noise_and_detach(monkeypatch):
    monkeypatch.setattr(MujocoSystem, "precision", lambda _: FLOAT64)  # or rounding would swamp the differences
    noises = {"action_noise": None, "observation_noise": 0.1}
    envs = differentiable("Puck-v0", 2, max_episode_steps=2, randomize={"mass": None, "damping": (0.5, 2), **noises})

    def outputs(mass, own_mass, deviation):
        envs.unwrapped.set_parameter("mass", mass)
        envs.unwrapped.set_parameter("mass", own_mass, torch.tensor([False, True]))
        envs.unwrapped.set_parameter("action_noise", deviation)
        envs.unwrapped.detach()
        first, _ = envs.reset(seed=0)
        results = [envs.step(torch.full((2, 2), 0.5)) for _ in range(3)]
        return torch.cat([first, *(x for result in results for x in (result[0], result[4]["final_obs"]))]).double()

    inputs = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in ([0, 0, 1], [0, 0, 2], 0.05)]
    assert torch.autograd.gradcheck(outputs, inputs, eps=3e-3, atol=3e-4)
    with pytest.raises(ValueError, match=r"damping is drawn or set by this env.*'damping': None"):
        envs.unwrapped.set_parameter("damping", torch.ones(2, requires_grad=True))
    envs.unwrapped.set_parameter("mass", np.array([0, 0, 1.0]))
    envs.unwrapped.set_randomization("action_noise", 0.1)
    assert not envs.reset()[0].requires_grad


@briefly
def test_a_gradient_takes_the_tunable_of_its_own_step():
    envs = differentiable("Puck-v0")
    actions = leaf_actions(envs, 2)
    first = envs.step(actions[0])[1]
    before = gradient(first, actions)
    envs.unwrapped.set_tunable("weight", 5.0)
    envs.step(actions[1])
    envs.close()
    assert torch.equal(gradient(first, actions), before)


@pytest.mark.parametrize("task", sweep(["Puck-v0", "HalfCheetah-v5"], quick=["Puck-v0"]))
def test_a_gradient_is_bit_identical_whatever_the_neighbours_do(task, request):
    if task == "Puck-v0":
        request.getfixturevalue("without_the_optimiser")

    def gradients(seeds, actions):
        envs = differentiable(task, len(seeds), max_gradient_norm=20.0, max_episode_steps=9)
        envs.reset(seed=seeds)
        actions = actions.clone().requires_grad_()
        return gradient(sum(result[0].sum(1) + result[1] for result in map(envs.step, actions)), actions)

    actions = torch.tensor(actions_for(make(task, 37, output="torch"), 12))
    alone = gradients([21], actions[:, 21:22])
    actions[3::2, :21:2] = torch.nan
    actions[5, 22] = 1e30
    crowd = gradients(list(range(37)), actions)
    assert torch.equal(crowd[:, 21:22], alone) and alone.ne(0).any() and crowd.isfinite().all()


@briefly
def test_the_bound_scales_each_envs_gradient_by_itself():
    def gradients(bound):
        envs = differentiable("Pendulum-v1", 3, max_gradient_norm=bound)
        state = torch.ones(3, 3, requires_grad=True)
        envs.unwrapped.set_state(state[:, :1], state[:, 1:2])
        return gradient(envs.step(state[:, 2:])[0] * torch.tensor([[0.1], [100], [torch.inf]]), state)

    free, bounded = gradients(None), gradients(2.0)
    assert torch.equal(bounded[0], free[0]) and not bounded[2].any()
    torch.testing.assert_close(bounded[1], 2 * free[1] / free[1].norm())


@pytest.fixture
def tapes(monkeypatch):
    """Counts the bytes of those that are alive."""
    made, tape = [], TorchBuffers.tape

    def noting(*arguments):
        arrays = tape(*arguments)
        made.extend(weakref.ref(each.untyped_storage()) for each in arrays.values())
        return arrays

    monkeypatch.setattr(TorchBuffers, "tape", noting)
    gc.disable()  # so that a cycle would show
    yield lambda: sum(storage.nbytes() for each in made if (storage := each()) is not None)
    gc.enable()


@briefly
def test_memory_grows_by_a_tape_for_each_step_until_it_is_released(tapes):
    envs = differentiable("Pendulum-v1")
    wrapped = NormalizeReward(NormalizeObservation(EpisodeStatistics(envs)))
    each = 4 * envs.unwrapped._engine.program.backward.of_step.layout.size

    def total(steps):
        return sum(wrapped.step(action)[1].sum() for action in leaf_actions(envs, steps))

    loss = total(10)
    assert tapes() == 10 * each
    loss.backward()
    assert tapes() == 0
    with pytest.raises(RuntimeError, match=r"Call envs\.unwrapped\.detach\(\)"):
        total(1).backward()

    envs.unwrapped.detach()
    loss = total(20)
    envs.unwrapped.detach()
    assert tapes() == 20 * each
    del loss
    assert tapes() == 0

    total(3)
    with torch.no_grad():
        total(3)
    assert not envs.step(np.zeros((4, 1)))[0].requires_grad and tapes() == 0


@briefly
def test_a_copy_is_differentiable_from_where_it_was_made():
    envs = differentiable("Pendulum-v1", 1)
    actions = leaf_actions(envs, 2)
    envs.step(actions[0])
    for twin in (copy.deepcopy(envs), pickle.loads(pickle.dumps(envs))):
        assert reaches(twin.step(actions[1])[0], actions) == [[0], [1]]


class Redrawing(Puck):
    def update(self, sim, action, rng):
        sim.vars.work = rng.redraw_until(rng.random, lambda x: x > 0.5)


class Gripping(Puck):
    def edit(self, spec):
        spec.option.noslip_iterations = 2


@pytest.mark.parametrize(
    ("task", "options", "error", "words"),
    [
        ("Pendulum-v1", {"output": "numpy"}, ValueError, 'needs output="torch"'),
        ("Pendulum-v1", {"differentiable": "yes"}, (TypeError, ValueError), "differentiable"),
        ("Pendulum-v1", {"differentiable": False, "max_gradient_norm": 1}, ValueError, "needs differentiable=True"),
        ("Pendulum-v1", {"max_gradient_norm": 0}, ValueError, "must be positive"),
        ("Pendulum-v1", {"diferentiable": True}, TypeError, "differentiable"),
        ("Ant-v5", {"observation": "depth"}, ValueError, "images have no gradients"),
        ("MoviA-v0", {}, ValueError, "scenes have no gradients"),
        (Gripping, {}, UnsupportedModel, "noslip_iterations"),
        (Redrawing, {}, TraceError, r"rng\.redraw_until"),
    ],
)
def test_what_has_no_gradient_is_refused_by_name(task, options, error, words):
    if not isinstance(task, str):
        warpenvs.register(f"warpenvs/{(name := f'Puck{task.__name__}-v0')}", task)
        task = name
    with pytest.raises(error, match=words):
        make(task, 2, **{"output": "torch", "differentiable": True} | options)


def test_a_single_env_is_refused():
    with pytest.raises(TypeError, match=r"takes no differentiable=; use gymnasium\.make_vec"):
        gym.make("warpenvs/Pendulum-v1", differentiable=True)


@briefly
def test_a_task_may_have_a_keyword_of_the_same_name():
    class Own(Puck):
        differentiable = False

    warpenvs.register("warpenvs/PuckOwn-v0", Own)
    envs = make("PuckOwn-v0", 2, differentiable=True)
    assert envs.unwrapped.differentiable is True and isinstance(envs.reset()[0], np.ndarray)
