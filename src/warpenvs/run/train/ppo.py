"""Proximal policy optimisation (Schulman et al. 2017), to be read from top to bottom.

The rollout, the normalisation and the update stay on the envs' device, and read nothing back. On one GPU,
`experience` and `descend` are replayed from CUDA graphs, so they change the learner's tensors only in place.
On a CPU, fused.py computes the same networks and update without torch.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.graphs import Graphed, Tensors
from warpenvs.run.train.inputs import NetworkInputs, grouped_space
from warpenvs.run.train.ranks import Ranks
from warpenvs.run.train.terms import term_names, term_sums

_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU}
CLIP = 10.0  # of normalised observations and rewards
EPISODE_SUMS = ("episodes", "return_sum", "length_sum", "diverged")
LOSSES = ("policy_loss", "value_loss", "entropy", "approx_kl")
ADAM_EPSILON = 1e-5
AdamState = dict[Tensor, dict[str, Tensor]]  # by parameter, as torch keeps it


class Normalizer(nn.Module):
    """A running mean and variance of each entry, the same on every rank."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("variance", torch.ones(size, dtype=torch.float64))
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))

    def learn(self, rows: Tensor, ranks: Ranks) -> None:
        rows = rows.reshape(-1, len(self.mean))
        mean = rows.mean(0)
        offset = mean - self.mean
        variance = (rows - mean).square_().mean(0)
        moments = ranks.sum(len(rows) * torch.stack([offset, variance + offset**2]))
        total = self.count + len(rows) * ranks.count
        shift = moments[0] / total
        self.variance.copy_(((self.count * self.variance + moments[1]) / total - shift**2).clamp(min=0))
        self.mean += shift
        self.count.copy_(total)

    def scale(self) -> Tensor:
        return (self.variance + 1e-8).rsqrt().float()

    def forward(self, rows: Tensor, pick: Callable[[Tensor], Tensor] = lambda entries: entries) -> Tensor:
        """`pick` is for rows that have only some of the entries."""
        return (rows - pick(self.mean).float()).mul_(pick(self.scale())).clamp_(-CLIP, CLIP)


def _network(sizes: Sequence[int], activation: str, last_gain: float, generator: torch.Generator) -> nn.Sequential:
    layers: list[nn.Module] = []
    for k, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        with torch.random.fork_rng(devices=[]):  # its own first weights would take draws from the user's stream
            layer = nn.Linear(inputs, outputs, dtype=torch.float32)
        nn.init.orthogonal_(layer.weight, last_gain if k == len(sizes) - 2 else math.sqrt(2), generator)
        nn.init.zeros_(layer.bias)
        layers += [layer, _ACTIVATIONS[activation]()]
    return nn.Sequential(*layers[:-1])


def _generator(device: str, seed: int, *key: int) -> torch.Generator:
    state = np.random.SeedSequence(seed, spawn_key=key).generate_state(1, np.uint64)
    return torch.Generator(device).manual_seed(int(state[0]))


class Agent(nn.Module):
    """The actor gives logits, or the mean of a Gaussian whose -1 and 1 are the action's bounds."""

    low: Tensor
    high: Tensor

    def __init__(self, config: TrainConfig, observations: spaces.Space[Any], actions: Any) -> None:
        super().__init__()
        self.discrete = isinstance(actions, spaces.Discrete)
        generator = _generator("cpu", config.seed)
        outputs = spaces.flatdim(actions)
        self.actor_inputs = NetworkInputs(observations, config.actor_groups, "actor_groups")
        self.critic_inputs = NetworkInputs(observations, config.critic_groups, "critic_groups")
        self.normalize = Normalizer(spaces.flatdim(observations))
        self.actor = _network([self.actor_inputs.size, *config.hidden, outputs], config.activation, 0.01, generator)
        self.critic = _network([self.critic_inputs.size, *config.hidden, 1], config.activation, 1.0, generator)
        if not self.discrete:
            self.log_std = nn.Parameter(torch.full((outputs,), math.log(config.initial_std), dtype=torch.float32))
            bounded = actions.bounded_below & actions.bounded_above
            self.register_buffer("low", torch.tensor(np.where(bounded, actions.low, -1.0)).float())
            self.register_buffer("high", torch.tensor(np.where(bounded, actions.high, 1.0)).float())

    def draw(self, noise: Tensor, generator: torch.Generator) -> Tensor:
        """Fill it with what `sample` needs."""
        return noise.exponential_(generator=generator) if self.discrete else noise.normal_(generator=generator)

    def sample(self, outputs: Tensor, noise: Tensor) -> Tensor:
        if self.discrete:  # by Gumbel's trick, since `multinomial` checks its input on the host
            return (outputs - noise.log()).argmax(-1)
        return torch.addcmul(outputs, noise, self.log_std.exp())

    def log_probability(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Of each action, and the mean entropy."""
        if self.discrete:
            logs = outputs.log_softmax(-1)
            return logs.gather(-1, actions[..., None])[..., 0], -(logs.exp() * logs).sum(-1).mean()
        log_scale = (self.log_std + 0.5 * math.log(2 * math.pi)).sum()
        logs = -0.5 * ((actions - outputs) * (-self.log_std).exp()).square().sum(-1) - log_scale
        return logs, log_scale + 0.5 * len(self.log_std)

    def for_env(self, actions: Tensor) -> Tensor:
        return actions if self.discrete else torch.lerp(self.low, self.high, actions.clamp(-1, 1) / 2 + 0.5)

    @torch.no_grad()
    def act(self, inputs: Tensor) -> Tensor:
        """The likeliest action, for the raw entries of the actor's groups."""
        outputs = self.actor(self.normalize(inputs, self.actor_inputs.pick))
        return self.for_env(outputs.argmax(-1) if self.discrete else outputs)


@dataclass
class Experience:
    """Each but the first is (steps, envs, ...)."""

    term_sums: Tensor  # (terms,): of the reward, over all steps and envs
    observations: Tensor
    actions: Tensor
    rewards: Tensor
    terminated: Tensor
    truncated: Tensor
    diverged: Tensor
    successors: Tensor  # what each step led to: for an episode's last step, `final_obs`


def advantages(
    rewards: Tensor, values: Tensor, next_values: Tensor, terminated: Tensor, ended: Tensor, gamma: float, trace: float
) -> Tensor:
    """Generalised advantage estimation. A time limit ends the trace, but the value beyond it still counts."""
    result = rewards + gamma * next_values * ~terminated - values
    decay = gamma * trace * (~ended).float()
    for step in reversed(range(len(rewards) - 1)):
        result[step].addcmul_(decay[step], result[step + 1])
    return result


class Learner:
    """One rank's share of the training. `envs` has torch output, flat observations and same-step autoreset."""

    def __init__(self, config: TrainConfig, envs: Any, ranks: Ranks) -> None:
        self.config = config
        self.envs = envs
        self.ranks = ranks
        device = ranks.device
        graphed = ranks.is_one_gpu
        self.agent = Agent(config, grouped_space(envs), envs.single_action_space).to(device)
        # A tensor, since a graph would hold a number as it was. Adam wants a double on a CPU, and else a float.
        self.learning_rate = torch.zeros((), dtype=torch.float64 if device == "cpu" else torch.float32, device=device)
        self.start_adam()
        self.terms = term_names(envs)
        self.return_scale = Normalizer(1).to(device)
        # Of each env's episode so far: its return, its length and its discounted return.
        self.running = torch.zeros(envs.num_envs, 3, dtype=torch.float64, device=device)
        width = spaces.flatdim(envs.single_observation_space)
        self.observation = torch.zeros(envs.num_envs, width, dtype=torch.float32, device=device)
        self._experience: Callable[..., Tensors] = Graphed(self.experience, device) if graphed else self.experience
        self._descend: Callable[..., Tensors] = Graphed(self.descend, device) if graphed else self.descend

    def start_adam(self) -> None:
        self.optimizer = torch.optim.Adam(
            self.agent.parameters(), self.learning_rate, eps=ADAM_EPSILON, fused=True, capturable=self.ranks.is_one_gpu
        )

    def adam_state(self) -> AdamState:
        return dict(self.optimizer.state)

    def load_adam_state(self, state: AdamState) -> None:
        self.optimizer.state.update(state)

    def outputs(self, normalized: Tensor) -> Tensor:
        """The actor's, for whole observations."""
        return self.agent.actor(self.agent.actor_inputs.pick(normalized))

    def values(self, normalized: Tensor) -> Tensor:
        return self.agent.critic(self.agent.critic_inputs.pick(normalized))[..., 0]

    def reset(self, seed: int) -> None:
        self.observation.copy_(self.envs.reset(seed=seed)[0])
        self.running.zero_()

    def iterate(self, iteration: int) -> Tensor:
        """Collect a batch and learn from it. Returns `EPISODE_SUMS`, `LOSSES` and the terms' means, over all ranks."""
        config = self.config
        # Seeded afresh, so that a resumed run draws what an unbroken one would.
        generator = _generator(self.ranks.device, config.seed, iteration, self.ranks.rank)
        sums, terms, *batch = self._experience(self.exploration(generator), iteration == 0)
        remaining = 1 - iteration / config.iterations if config.anneal else 1.0
        self.learning_rate.fill_(config.learning_rate * remaining)
        losses = self.update(batch, generator) / self.ranks.count
        return self.ranks.sum(torch.cat([sums, losses, terms / config.batch_size]))

    def exploration(self, generator: torch.Generator) -> Tensor:
        """The noise for each step of a rollout."""
        shape = (self.config.rollout_steps, self.envs.num_envs, spaces.flatdim(self.envs.single_action_space))
        return self.agent.draw(self.observation.new_empty(shape), generator)

    @torch.no_grad()
    def experience(self, noise: Tensor, first: bool) -> Tensors:
        """Step the envs. Returns this rank's `EPISODE_SUMS` and term sums, then `loss`'s arguments for all samples."""
        config = self.config
        agent = self.agent
        rollout = self.collect(noise)
        ended = rollout.terminated | rollout.truncated
        sums = self.count_episodes(rollout, ended)
        rewards = (rollout.rewards * self.return_scale.scale()).clamp_(-CLIP, CLIP)
        if first:  # the actor's first outputs are near zero on any scale
            agent.normalize.learn(rollout.observations, self.ranks)
        observations = agent.normalize(rollout.observations)
        values, next_values = (self.values(x) for x in (observations, agent.normalize(rollout.successors)))
        gains = advantages(rewards, values, next_values, rollout.terminated, ended, config.gamma, config.gae_lambda)
        logs, _ = agent.log_probability(self.outputs(observations), rollout.actions)
        # Only now, so that the update sees observations as the rollout did.
        if not first:
            agent.normalize.learn(rollout.observations, self.ranks)
        samples = observations, rollout.actions, logs, gains, gains + values
        return sums, rollout.term_sums, *(each.flatten(0, 1) for each in samples)

    def collect(self, noise: Tensor) -> Experience:
        agent = self.agent
        before = self.observation
        steps = []
        infos = []
        for step_noise in noise:
            action = agent.sample(self.outputs(agent.normalize(before)), step_noise)
            after, reward, terminated, truncated, info = self.envs.step(agent.for_env(action))
            successor = torch.where(info["_final_obs"][:, None], info["final_obs"], after)
            steps.append((before, action, reward, terminated, truncated, info["diverged"], successor))
            infos.append(info)
            before = after
        by_step = [torch.stack(each) for each in zip(*steps, strict=True)]
        rollout = Experience(term_sums(infos, self.terms), *by_step)
        self.observation.copy_(before)
        return rollout

    def count_episodes(self, rollout: Experience, ended: Tensor) -> Tensor:
        """Returns this rank's `EPISODE_SUMS`, and learns the spread of discounted returns."""
        so_far = torch.stack([rollout.rewards, torch.ones_like(rollout.rewards), rollout.rewards], -1).double()
        for step, going_on in zip(so_far, ~ended[..., None], strict=True):
            step += self.running
            torch.mul(step, going_on, out=self.running)
            self.running[:, 2] *= self.config.gamma
        self.return_scale.learn(so_far[..., 2], self.ranks)
        return torch.stack([ended.sum(), *(so_far[..., :2] * ended[..., None]).sum((0, 1)), rollout.diverged.sum()])

    def minibatches(self, samples: int, generator: torch.Generator) -> Iterator[Tensor]:
        for _ in range(self.config.epochs):
            order = torch.randperm(samples, generator=generator, device=self.ranks.device)
            yield from order.tensor_split(self.config.minibatches)

    def update(self, batch: list[Tensor], generator: torch.Generator) -> Tensor:
        """Returns the mean `LOSSES`."""
        losses = list[Tensor]()
        for rows in self.minibatches(len(batch[0]), generator):
            losses += self._descend(*(each.index_select(0, rows) for each in batch))
        return torch.stack(losses).mean(0)

    def descend(self, *minibatch: Tensor) -> Tensors:
        """One step of the optimiser. Returns the `LOSSES` before it, as one tensor."""
        loss, parts = self.loss(*minibatch)
        self.optimizer.zero_grad()
        loss.backward()
        self.average_gradients()
        nn.utils.clip_grad_norm_(self.agent.parameters(), self.config.max_grad_norm, foreach=True)
        self.optimizer.step()
        return (parts,)

    def loss(
        self, observations: Tensor, actions: Tensor, old_logs: Tensor, gains: Tensor, returns: Tensor
    ) -> tuple[Tensor, Tensor]:
        config = self.config
        agent = self.agent
        logs, entropy = agent.log_probability(self.outputs(observations), actions)
        log_ratio = (logs - old_logs).clamp(max=20)  # an infinite ratio would make every weight NaN
        ratio = log_ratio.exp()
        gains = (gains - gains.mean()) / (gains.std(correction=0) + 1e-8)
        policy = -torch.minimum(gains * ratio, gains * ratio.clamp(1 - config.clip, 1 + config.clip)).mean()
        value = 0.5 * nn.functional.mse_loss(self.values(observations), returns)
        with torch.no_grad():
            parts = torch.stack([policy, value, entropy, (ratio - 1 - log_ratio).mean()])
        return policy + config.value_weight * value - config.entropy_weight * entropy, parts

    def average_gradients(self) -> None:
        if self.ranks.count > 1:
            gradients: list[Any] = [parameter.grad for parameter in self.agent.parameters()]
            mean = self.ranks.sum(nn.utils.parameters_to_vector(gradients)) / self.ranks.count
            nn.utils.vector_to_parameters(mean, gradients)
