"""The learner of ppo.py on a CPU, where fused.h runs its networks, its loss and Adam.

With layers this small, torch spends more time between its matrix products than in them.
"""

import ctypes
import itertools
from importlib.resources import files
from typing import Any

import torch
from torch import Tensor, nn

from warpenvs.compiler.runtime.host import HostFunction
from warpenvs.run.train.config import ACTIVATIONS, TrainConfig
from warpenvs.run.train.ppo import ADAM_EPSILON, LOSSES, AdamState, Learner
from warpenvs.run.train.ranks import Ranks

_FORWARD, _GRADIENT, _ADAM = range(3)
_BLOCK = 64  # samples
_TILE = 8  # the most rows of one
_LINE = 16  # floats in a cache line, which every SIMD width divides
_PRODUCTS_PER_THREAD = 30_000_000  # fewer do not repay its waking
_MOST_WEIGHTS = 300_000  # of a layer


def suits(config: TrainConfig) -> bool:
    """Layers that are larger than the cache are quicker in torch."""
    return all(inputs * outputs <= _MOST_WEIGHTS for inputs, outputs in itertools.pairwise(config.hidden))


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Layer(ctypes.Structure):
    """Its sizes; the strides of its outputs' and its inputs' rows; and places among the weights, and in the scratch."""

    _fields_ = _fields(ctypes.c_int64, "inputs outputs row before_row weights biases before after transposed")


class Perceptron(ctypes.Structure):
    _fields_ = _fields(ctypes.c_void_p, "layers inputs")


class Job(ctypes.Structure):
    _fields_ = (
        *_fields(Perceptron, "actor critic"),
        *_fields(ctypes.c_int64, "stage count of_critic depth activation discrete log_std size scratch_size"),
        *_fields(ctypes.c_double, "clip value_weight entropy_weight max_grad_norm epsilon"),
        *_fields(ctypes.c_void_p, "weights gradients exp_avg exp_avg_sq step learning_rate scratch"),
        *_fields(ctypes.c_void_p, "order actions old_logs gains returns losses outputs"),
    )


def _stride(columns: int) -> int:
    """An odd number of cache lines, or the rows would compete for a few cache sets."""
    return _LINE * (-(-columns // _LINE) | 1)


class _Shelf:
    """Gives out the places of matrices in one array."""

    def __init__(self) -> None:
        self.size = 0

    def place(self, columns: int, rows: int = 1) -> int:
        start = self.size
        self.size += _stride(columns) * rows
        return start


def _linears(network: nn.Sequential) -> list[nn.Linear]:
    return [each for each in network if isinstance(each, nn.Linear)]


def _laid_out(linears: list[nn.Linear], weights: _Shelf, scratch: _Shelf) -> ctypes.Array[Layer]:
    layers = (Layer * len(linears))()
    before = scratch.place(linears[0].in_features, _BLOCK)
    for layer, linear in zip(layers, linears, strict=True):
        layer.outputs, layer.inputs = linear.weight.shape
        layer.row = _stride(layer.outputs)
        layer.before_row = _stride(layer.inputs)
        layer.weights = weights.place(layer.outputs, -(-layer.inputs // _TILE) * _TILE)
        layer.biases = weights.place(layer.outputs)
        layer.before = before
        layer.after = before = scratch.place(layer.outputs, _BLOCK)
        layer.transposed = scratch.place(layer.inputs, layer.outputs)
    return layers


class FusedLearner(Learner):
    """The agent's parameters become views of one array. Results depend on the number of torch's threads."""

    def __init__(self, config: TrainConfig, envs: Any, ranks: Ranks, lanes: int | None = None) -> None:
        source = f"#define BLOCK {_BLOCK}\n" + files(__package__).joinpath("fused.h").read_text(encoding="utf-8")
        self._run = HostFunction("the learner", source, [Layer, Perceptron, Job], lanes)
        self._job = Job(depth=len(config.hidden) + 1, activation=ACTIVATIONS.index(config.activation))
        for name in ("clip", "value_weight", "entropy_weight", "max_grad_norm"):
            setattr(self._job, name, getattr(config, name))
        self._threads = torch.get_num_threads()
        super().__init__(config, envs, ranks)

    def start_adam(self) -> None:
        config = self.config
        job = self._job
        samples = config.batch_size // self.ranks.count
        job.discrete = self.agent.discrete
        job.epsilon = ADAM_EPSILON
        self._lay_out()
        self._weights, self._exp_avg, self._exp_avg_sq = torch.zeros(3, job.size, dtype=torch.float32)
        self._step = self._weights.new_zeros(())
        self._gradients = self._weights.new_zeros(self._parts(samples // config.minibatches, 3), job.size)
        self._scratch = self._weights.new_zeros(self._parts(samples, 3), job.scratch_size)
        self._point(weights=self._weights, exp_avg=self._exp_avg, exp_avg_sq=self._exp_avg_sq, step=self._step)
        self._point(gradients=self._gradients, scratch=self._scratch, learning_rate=self.learning_rate)
        for parameter, view in self._views(self._weights).items():
            parameter.data = view.copy_(parameter.data)

    def _lay_out(self) -> None:
        job = self._job
        weights = _Shelf()
        scratch = _Shelf()
        actor, critic = map(_linears, (self.agent.actor, self.agent.critic))
        scratch.place(actor[-1].out_features)  # the first row is for the loss
        job.log_std = weights.place(actor[-1].out_features)
        self._layers = [_laid_out(linears, weights, scratch) for linears in (actor, critic)]
        job.actor.layers, job.critic.layers = map(ctypes.addressof, self._layers)
        job.size = weights.size
        job.scratch_size = scratch.size

    def _views(self, flat: Tensor) -> dict[Tensor, Tensor]:
        """For each parameter, its entries in an array that is laid out as the weights are."""
        agent = self.agent
        views: dict[Tensor, Tensor] = {}
        if not agent.discrete:
            views[agent.log_std] = flat[self._job.log_std :][: len(agent.log_std)]
        for network, layers in zip((agent.actor, agent.critic), self._layers, strict=True):
            for linear, layer in zip(_linears(network), layers, strict=True):
                views[linear.weight] = flat[layer.weights :].as_strided(linear.weight.shape, (1, layer.row))
                views[linear.bias] = flat[layer.biases :][: layer.outputs]
        return views

    def _point(self, **tensors: Tensor) -> None:
        for name, tensor in tensors.items():
            assert tensor.is_contiguous()
            setattr(self._job, name, tensor.data_ptr())

    def _parts(self, samples: int, passes: float) -> int:
        """How many threads share that many passes over all weights. A gradient takes three."""
        products = int(samples * passes * self._job.size)
        return max(1, min(self._threads, samples // _BLOCK, products // _PRODUCTS_PER_THREAD))

    def _launch(self, stage: int, count: int = 0, parts: int = 1) -> None:
        self._job.stage = stage
        self._job.count = count
        self._run(self._job, parts)

    def outputs(self, normalized: Tensor) -> Tensor:
        return self._forward(self.agent.actor_inputs.pick(normalized), of_critic=False)

    def values(self, normalized: Tensor) -> Tensor:
        return self._forward(self.agent.critic_inputs.pick(normalized), of_critic=True)[..., 0]

    def _forward(self, inputs: Tensor, of_critic: bool) -> Tensor:
        job = self._job
        inputs = inputs.contiguous()
        outputs = self._weights.new_empty(*inputs.shape[:-1], self._layers[of_critic][-1].outputs)
        job.of_critic = of_critic
        job.actor.inputs = job.critic.inputs = inputs.data_ptr()
        job.outputs = outputs.data_ptr()
        count = inputs.shape[:-1].numel()
        self._launch(_FORWARD, count, min(self._parts(count, 0.5), len(self._scratch)))
        return outputs

    def update(self, batch: list[Tensor], generator: torch.Generator) -> Tensor:
        observations, actions, old_logs, gains, returns = batch
        inputs = [each.pick(observations).contiguous() for each in (self.agent.actor_inputs, self.agent.critic_inputs)]
        self._job.actor.inputs, self._job.critic.inputs = (each.data_ptr() for each in inputs)
        parts = len(self._gradients)
        losses = torch.zeros(parts, len(LOSSES), dtype=torch.float64)
        self._point(actions=actions, old_logs=old_logs, gains=gains, returns=returns, losses=losses)
        gradient, *others = self._gradients
        for rows in self.minibatches(len(observations), generator):
            self._point(order=rows)
            self._launch(_GRADIENT, len(rows), parts)
            for other in others:
                gradient += other
            if self.ranks.count > 1:
                self.ranks.sum(gradient).div_(self.ranks.count)
            self._launch(_ADAM)
        return losses.sum(0) / (self.config.epochs * self.config.minibatches)

    def adam_state(self) -> AdamState:
        exp_avg, exp_avg_sq = self._views(self._exp_avg), self._views(self._exp_avg_sq)
        return {x: {"step": self._step, "exp_avg": exp_avg[x], "exp_avg_sq": exp_avg_sq[x]} for x in exp_avg}

    def load_adam_state(self, state: AdamState) -> None:
        for parameter, moments in self.adam_state().items():
            for name, values in moments.items():
                values.copy_(state[parameter][name])
