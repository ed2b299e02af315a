"""Small neural networks inside a rule, such as a model of an actuator."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler import Array, Matrix, Table, Variable, array, cast, repeat, zeros
from warpenvs.compiler.strict import as_array, is_known, known, lift, lower
from warpenvs.compiler.trace.graph import current

_SUMS_AT_ONCE = 12  # enough to hide the latency of a multiply-add, and few enough to stay in registers

Layer = tuple[NDArray[np.float64], NDArray[np.float64]]


class Network:
    """A multilayer perceptron with fixed weights, to call in a rule, such as a learned model of an actuator.

    In a kernel it runs as loops, so its size adds almost no code.

    Args:
        layers: For each layer, a weight of shape (outputs, inputs) and a bias of shape (outputs,), as `torch.nn.Linear`
            has them.
        activation: The function that follows every layer but the last, such as `np.tanh`. It must treat each entry of
            an array alike and by itself.

    Raises:
        ValueError: If the layers do not fit each other or are not finite, or the activation mixes entries.
    """

    def __init__(self, layers: Sequence[tuple[Any, Any]], activation: Callable[[Any], Any]) -> None:
        if not callable(activation):
            raise TypeError(f"a network's activation must be a function, such as np.tanh, got {activation!r}")
        self._layers: list[Layer] = [(np.array(weight, float), np.array(bias, float)) for weight, bias in layers]
        self._activation = activation
        if not self._layers:
            raise ValueError("a network needs a layer")
        for index, (weight, bias) in enumerate(self._layers):
            if weight.ndim != 2 or not weight.size or bias.shape != weight.shape[:1]:
                raise ValueError(
                    f"layer {index} needs a weight of shape (outputs, inputs) and a bias of shape (outputs,), "
                    f"got {weight.shape} and {bias.shape}"
                )
            if index and weight.shape[1] != (given := len(self._layers[index - 1][1])):
                raise ValueError(f"layer {index} takes {weight.shape[1]} inputs, and the one before gives {given}")
            if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
                raise ValueError(f"layer {index} has numbers that are not finite")
        probe = np.array([[0.3, 1.7], [0.9, 0.6]])
        alone = [np.ravel(activation(np.full((1, 1), x)))[0] for x in probe.flat]
        if np.shape(activation(probe.copy())) != probe.shape or not np.allclose(activation(probe).ravel(), alone):
            raise ValueError("a network's activation must treat each entry of an array alike and by itself")

    def __call__(self, inputs: Any) -> Any:
        """Run the network, in a rule or on NumPy's arrays.

        Args:
            inputs: An array of shape (..., inputs).

        Returns:
            An array of shape (..., outputs).
        """
        values = known(inputs) if is_known(inputs) else as_array(inputs, "f")
        width = self._layers[0][0].shape[1]
        if values.shape[-1:] != (width,):
            raise ValueError(f"the network takes {width} inputs along the last axis, got the shape {values.shape}")
        if is_known(values):
            for weight, bias in self._layers[:-1]:
                values = self._activation(values @ weight.T + bias)
            return values @ self._layers[-1][0].T + self._layers[-1][1]
        return lift(self._traced(lower(values).reshape(-1, width)).reshape(*values.shape[:-1], -1))

    def _traced(self, rows: Matrix) -> Matrix:
        """Each unit is a record with an entry for each row, so that a weight is loaded once for them all."""
        units = Array([array([cast(x, current().real) for x in column]) for column in rows.T])
        for index, layer in enumerate(self._layers, start=1):
            units = self._traced_layer(layer, units, len(rows), index < len(self._layers))
        return np.stack([units.at(unit).get() for unit in range(len(self._layers[-1][1]))]).T

    def _traced_layer(self, layer: Layer, inputs: Array[Any], rows: int, is_hidden: bool) -> Array[Any]:
        weight, bias = layer
        block = min(max(_SUMS_AT_ONCE // rows, 1), len(bias))  # units that are summed together
        spare = -len(bias) % block
        width = weight.shape[1]
        blocks = np.pad(weight, ((0, spare), (0, 0))).reshape(-1, block, width)
        weights = Table([tuple(column) for column in blocks.transpose(0, 2, 1).reshape(-1, block).tolist()])
        biases = Table([tuple(each) for each in np.pad(bias, (0, spare)).reshape(-1, block).tolist()])
        outputs = Array.blank(zeros(rows), len(bias) + spare)
        for number, start in biases.numbered():
            sums = Variable(np.repeat(array(start)[:, None], rows, 1))
            for unit in repeat(width):
                sums.add(np.outer(array(weights.at(number * width + unit)), inputs.at(unit).get()))
            results = lower(self._activation(lift(sums.get())), "f") if is_hidden else sums.get()
            for place, result in enumerate(results):
                outputs.at(number * block + place).set(result)
        return outputs
