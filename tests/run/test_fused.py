"""The fused learner against the one that torch's autograd and Adam run."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from tiers import sweep

from warpenvs.run.train import fused, ppo
from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.fused import FusedLearner
from warpenvs.run.train.ppo import Learner
from warpenvs.run.train.ranks import Ranks
from warpenvs.run.train.training import torch_threads


@pytest.fixture(autouse=True)
def without_envs(monkeypatch):
    monkeypatch.setattr(ppo, "grouped_space", lambda envs: envs.single_observation_space)
    monkeypatch.setattr(ppo, "term_names", lambda envs: [])
    monkeypatch.setattr(fused, "_PRODUCTS_PER_THREAD", 1)


def learners(seed, lanes=None, **keys):
    """Both kinds, with equal random weights, and a batch. The seed also draws every size and setting."""
    rng = np.random.default_rng(seed)
    groups = spaces.Dict({name: spaces.Box(-1, 1, (int(rng.integers(1, 30)),)) for name in "abc"})
    width = int(rng.choice([1, 2, 6, 17, 40]))
    actions = spaces.Discrete(width + 1) if seed % 2 else spaces.Box(-1, 1, (width,))
    drawn = {
        "hidden": tuple(rng.choice([1, 5, 16, 33, 64, 130], rng.integers(1, 4)).tolist()),
        "activation": ["tanh", "relu", "elu"][seed % 3],
        "actor_groups": [None, ("b",), ("a", "c")][rng.integers(3)],
        "critic_groups": [None, ("c",)][rng.integers(2)],
        "rollout_steps": int(rng.choice([3, 64, 77, 301])),
        "entropy_weight": rng.uniform(0, 0.1),
        "value_weight": rng.uniform(0.3, 2),
        "clip": rng.uniform(0.1, 0.3),
        "max_grad_norm": rng.choice([0.05, 1e3]).item(),
    }
    config = TrainConfig("CartPole-v1", 1, **{"epochs": 1, "minibatches": 1} | drawn | keys)
    envs = SimpleNamespace(num_envs=1, single_observation_space=groups, single_action_space=actions)
    with torch_threads(int(rng.integers(1, 4))):
        oracle, ours = Learner(config, envs, Ranks()), FusedLearner(config, envs, Ranks(), lanes)

    def normal(*shape):
        return torch.tensor(rng.normal(size=shape)).float()

    with torch.no_grad():
        for parameter in oracle.agent.parameters():
            parameter += normal(*parameter.shape) / parameter.shape[-1] ** 0.5 / 2
        ours.agent.load_state_dict(oracle.agent.state_dict())
        count = config.batch_size
        observations = 2 * normal(count, spaces.flatdim(groups))
        outputs = oracle.outputs(observations)
        taken = oracle.agent.sample(outputs, oracle.agent.draw(outputs.clone(), torch.Generator().manual_seed(seed)))
        logs = oracle.agent.log_probability(outputs, taken)[0] + 0.3 * normal(count)  # so that many are clipped
    for learner in (oracle, ours):
        learner.learning_rate.fill_(1e-3)
    return oracle, ours, [observations, taken, logs, 1 + 3 * normal(count), normal(count)]


def joined(learner, tensors):
    return torch.cat([tensors[parameter].flatten() for parameter in learner.agent.parameters()])


def assert_near(got, want, tolerance=1e-5):
    assert got.shape == want.shape
    assert (got - want).abs().max() <= tolerance * want.abs().max()


def assert_same_gradient(oracle, ours, batch):
    loss, parts = oracle.loss(*batch)
    want = torch.autograd.grad(loss, [*oracle.agent.parameters()])
    torch.testing.assert_close(ours.update(batch, torch.Generator()).float(), parts, rtol=1e-5, atol=1e-5)
    assert_near(joined(ours, ours._views(ours._gradients[0])), torch.cat([each.flatten() for each in want]))


@pytest.mark.parametrize("lanes", sweep([None, 4, 8, 16], quick=[None]))
def test_outputs_losses_and_gradients_equal_torchs(lanes):
    for seed in range(36):
        oracle, ours, batch = learners(seed, lanes)
        assert_near(ours.outputs(batch[0]), oracle.outputs(batch[0]))
        assert_near(ours.values(batch[0][None]), oracle.values(batch[0][None]))
        assert_same_gradient(oracle, ours, batch)


def test_a_ratio_past_its_bound_has_no_gradient():
    oracle, ours, batch = learners(0, rollout_steps=64)
    batch[2][:8] -= 200
    assert_same_gradient(oracle, ours, batch)


@pytest.mark.parametrize("seed", range(6))
def test_updates_equal_those_of_torchs_adam(seed):
    oracle, ours, batch = learners(seed, epochs=2, minibatches=3, rollout_steps=200)
    before = torch.nn.utils.parameters_to_vector(oracle.agent.parameters())
    losses = [learner.update(batch, torch.Generator().manual_seed(1)) for learner in (ours, oracle)]
    torch.testing.assert_close(losses[0].float(), losses[1], rtol=1e-4, atol=1e-5)
    moved = [torch.cat([x.flatten() for x in each.agent.parameters()]) - before for each in (ours, oracle)]
    assert_near(*moved, 1e-3)
    for name in ("step", "exp_avg", "exp_avg_sq"):
        assert_near(*(joined(x, {p: state[name] for p, state in x.adam_state().items()}) for x in (ours, oracle)), 1e-4)


@pytest.mark.parametrize("activation", ["tanh", "relu", "elu"])
def test_activations_hold_over_all_floats(activation):
    oracle, ours, batch = learners(0, hidden=(1,), activation=activation, critic_groups=None)
    sizes = torch.logspace(-30, 30, 6001)
    observations = torch.zeros(2 * len(sizes) + 2, batch[0].shape[1])
    observations[:, 0] = torch.cat([sizes, -sizes, torch.tensor([0, torch.nan])])
    for learner in (oracle, ours):
        for name, parameter in learner.agent.critic.named_parameters():
            parameter.data.fill_(name.endswith("weight"))
    torch.testing.assert_close(
        ours.values(observations), oracle.values(observations), rtol=5e-7, atol=0, equal_nan=True
    )
