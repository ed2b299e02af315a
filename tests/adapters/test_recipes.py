"""The manual's recipes for TorchRL and skrl, run as they are written, against Gymnasium's own env."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from batches import assert_same, make_reference
from skrl.agents.torch.ppo import PPO
from skrl.memories.torch import RandomMemory
from skrl.models.torch import DeterministicMixin, GaussianMixin, Model
from skrl.trainers.torch import SequentialTrainer

pytestmark = pytest.mark.usefixtures("one_torch_thread")

PAGE = Path(__file__).parents[2] / "docs" / "trainers.md"
LIMIT = 4


def recipe(library):
    """Its env, with a time limit that a short test reaches."""
    code = re.search(rf"## {library}\n.*?```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]
    namespace = {}
    exec(code.replace("num_envs=8", f"num_envs=8, device='cpu', max_episode_steps={LIMIT}"), namespace)
    return namespace


def reference_steps(seed, actions, resets_again=False):
    """Each step's observation before it, its true observation after it, its reward and whether it timed out."""
    reference = make_reference("Pendulum-v1", 8, "SameStep", max_episode_steps=LIMIT)
    observation, steps = reference.reset(seed=seed)[0], []
    for step, action in enumerate(actions):
        if resets_again and step % LIMIT == 0:
            observation = reference.reset()[0]
        before, (observation, reward, _, truncated, info) = observation, reference.step(action)
        after = np.stack(info["final_obs"]) if truncated.any() else observation
        steps.append([before, after, reward.astype(np.float32)[:, None], truncated[:, None]])
    return [np.stack(column) for column in zip(*steps, strict=True)]


def test_torchrl_rollouts_hold_the_true_transitions():
    rollout = recipe("TorchRL")["rollout"].transpose(0, 1)
    keys = ["observation", ("next", "observation"), ("next", "reward"), ("next", "truncated")]
    assert rollout["next", "truncated"].sum() == 8 * 20 // LIMIT and not rollout["next", "terminated"].any()
    # TorchRL resets in `set_seed`, at the start of a rollout, and whenever all envs end together.
    assert_same([rollout[key] for key in keys], reference_steps(0, rollout["action"].numpy(), resets_again=True), 1e-5)


class Policy(GaussianMixin, Model):
    def __init__(self, **spaces):
        Model.__init__(self, **spaces)
        GaussianMixin.__init__(self)
        self.layer, self.log_std = torch.nn.Linear(3, 1), torch.nn.Parameter(torch.zeros(1))

    def compute(self, inputs, role):
        return self.layer(inputs["observations"]), {"log_std": self.log_std}


class Value(DeterministicMixin, Model):
    def __init__(self, **spaces):
        Model.__init__(self, **spaces)
        DeterministicMixin.__init__(self)
        self.layer = torch.nn.Linear(3, 1)

    def compute(self, inputs, role):
        return self.layer(inputs["observations"]), {}


def test_skrl_trains_on_the_true_steps():
    env = recipe("skrl")["env"]
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space, "device": env.device}
    models, memory = (
        {"policy": Policy(**spaces), "value": Value(**spaces)},
        RandomMemory(memory_size=10, num_envs=8, device=env.device),
    )
    options = {"rollouts": 10, "learning_epochs": 1, "experiment": {"write_interval": 0, "checkpoint_interval": 0}}
    agent, weights = PPO(models=models, memory=memory, cfg=options, **spaces), models["policy"].layer.weight.clone()
    SequentialTrainer(
        env=env, agents=agent, cfg={"timesteps": 10, "headless": True, "close_environment_at_exit": False}
    ).train()
    stored = {name: memory.get_tensor_by_name(name) for name in ("observations", "actions", "rewards", "truncated")}
    before, _, rewards, truncated = reference_steps(env.unwrapped.np_random_seed, stored.pop("actions").numpy())
    assert_same(list(stored.values()), [before, rewards, truncated], 1e-5)
    assert not models["policy"].layer.weight.equal(weights)
