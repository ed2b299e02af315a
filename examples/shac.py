"""Teach HalfCheetah to run by short-horizon actor-critic (Xu and others, 2022), and score it on Gymnasium's env.

    python examples/shac.py

The actor climbs the exact gradient of a few steps' rewards, plus a learnt value of the state that they lead to. Both
the short horizon and the bound on each env's gradient are needed, since contacts make gradients grow by orders of
magnitude.
"""

import argparse
import time

import gymnasium as gym
import torch
from torch import Tensor, nn

import warpenvs  # noqa: F401

ENVS = 256
HORIZON = 8
DISCOUNT = 0.99
SMOOTHING = 0.95  # TD's lambda
VALUE_SCALE = 30.0
LEARNING_RATE = 2e-3


def network(inputs: int, outputs: int) -> nn.Module:
    hidden = [[nn.Linear(width, 64), nn.ELU(), nn.LayerNorm(64)] for width in (inputs, 64)]
    return nn.Sequential(*hidden[0], *hidden[1], nn.Linear(64, outputs))


class Agent(nn.Module):
    def __init__(self, observations: int, actions: int) -> None:
        super().__init__()
        self.actor = network(observations, actions)
        self.critic = network(observations, 1)
        self.log_spread = nn.Parameter(torch.full((actions,), -1.0))
        self.register_buffer("mean", torch.zeros(observations))
        self.register_buffer("mean_square", torch.ones(observations))

    def scaled(self, observation: Tensor) -> Tensor:
        return (observation - self.mean) / (self.mean_square - self.mean**2 + 1e-2).sqrt()

    def act(self, observation: Tensor, explores: bool = True) -> Tensor:
        middle = self.actor(self.scaled(observation))
        return torch.tanh(middle + explores * self.log_spread.exp() * torch.randn_like(middle))

    def value(self, observation: Tensor) -> Tensor:
        return VALUE_SCALE * self.critic(self.scaled(observation))[..., 0]


def returns(rewards: Tensor, values: Tensor, ended: Tensor, smoothing: float) -> Tensor:
    """For each step of a window, TD(lambda)'s return. `values` are those of the states that the steps led to."""
    later = values[-1]
    found = []
    for step in reversed(range(len(rewards))):
        later = rewards[step] + DISCOUNT * torch.where(ended[step], values[step], values[step].lerp(later, smoothing))
        found.insert(0, later)
    return torch.stack(found)


def train(iterations: int, max_gradient_norm: float | None) -> Agent:
    options = {"output": "torch", "differentiable": True, "max_gradient_norm": max_gradient_norm}
    envs = gym.make_vec("warpenvs/HalfCheetah-v5", ENVS, autoreset_mode="SameStep", **options)
    observation, _ = envs.reset(seed=ENVS * torch.initial_seed())
    agent = Agent(observation.shape[1], envs.single_action_space.shape[0]).to(observation.device)
    own = [*agent.actor.parameters(), agent.log_spread]
    for_actor, for_critic = (
        torch.optim.Adam(x, betas=(0.7, 0.95), fused=True) for x in (own, agent.critic.parameters())
    )
    for iteration in range(iterations):
        for optimizer in (for_actor, for_critic):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - iteration / iterations)
        envs.unwrapped.detach()
        observation = observation.detach()
        window = []
        for _ in range(HORIZON):
            seen = observation
            observation, reward, terminated, truncated, info = envs.step(agent.act(seen))
            window.append((seen.detach(), reward, info["final_obs"], terminated, terminated | truncated))
        seen, rewards, reached, terminated, ended = map(torch.stack, zip(*window, strict=True))
        values = agent.value(reached) * ~terminated

        # A sum over the envs, and not a mean, so that the bound does not depend on their number.
        begins = torch.cat([torch.ones_like(ended[:1]), ended[:-1]])
        for_actor.zero_grad()
        (-(returns(rewards, values, ended, 1.0) * begins).sum()).backward(inputs=own)
        nn.utils.clip_grad_norm_(own, ENVS * HORIZON)
        for_actor.step()

        seen = seen.flatten(0, 1)
        targets = returns(rewards.detach(), values.detach(), ended, SMOOTHING).flatten()
        for batch in torch.cat([torch.randperm(len(seen)) for _ in range(4)]).chunk(16):
            for_critic.zero_grad()
            ((agent.value(seen[batch]) - targets[batch]) / VALUE_SCALE).square().mean().backward()
            for_critic.step()
        agent.mean.lerp_(seen.mean(0), 1 / (iteration + 2))
        agent.mean_square.lerp_(seen.square().mean(0), 1 / (iteration + 2))
    return agent.cpu()


def score(agent: Agent, episodes: int) -> float:
    envs = gym.make_vec("HalfCheetah-v5", episodes)
    observation, _ = envs.reset(seed=0)
    total = 0.0
    for _ in range(envs.spec.max_episode_steps):
        with torch.no_grad():
            action = agent.act(torch.tensor(observation).float(), explores=False)
        observation, reward, *_ = envs.step(action.numpy())
        total += reward.mean()
    return total


def main(iterations: int = 500, max_gradient_norm: float = 2000.0, seed: int = 0, episodes: int = 8) -> float:
    """Returns the mean return on Gymnasium."""
    torch.manual_seed(seed)
    return score(train(iterations, max_gradient_norm or None), episodes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--iterations", type=int, default=500, help=f"of {ENVS * HORIZON} env steps each")
    parser.add_argument("--max-gradient-norm", type=float, default=2000.0, help="0 for no bound")
    parser.add_argument("--seed", type=int, default=0)
    torch.set_num_threads(1)
    start = time.process_time()
    print(f"return {main(**vars(parser.parse_args())):.0f}, after {time.process_time() - start:.0f} s of CPU time")
