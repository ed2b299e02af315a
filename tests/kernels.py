"""Runs a traced function of arrays as a kernel, for tests."""

import numpy as np

from warpenvs.compiler import BOOL, FLOAT32, FLOAT64, INT, Batch, Call, Kernel
from warpenvs.compiler.runtime.buffers import HostBuffers
from warpenvs.compiler.runtime.device import resolve_device
from warpenvs.compiler.trace.scalar import common_dtype

DTYPES = {BOOL: np.bool_, INT: np.int32, FLOAT32: np.float32, FLOAT64: np.float64}
TRACED_DTYPES = {np.dtype(host): traced for traced, host in DTYPES.items()}


def cpu_batch(kernel, num_envs, threads=1):
    return Batch(kernel, num_envs, HostBuffers(resolve_device("cpu")), threads)


class Compiled:
    """`function` maps one env's row of each input to a dict of results. Call it with (envs, width) arrays."""

    def __init__(self, function, *examples, real=FLOAT32, lanes=None, tables=None):
        self.outputs = {}

        def program(interface):
            rows = [interface.read(f"in{k}", TRACED_DTYPES[x.dtype], x.shape[1]) for k, x in enumerate(examples)]
            for name, value in function(*rows).items():
                value = np.asarray(value, dtype=object)
                self.outputs[name] = (value.shape, DTYPES[common_dtype(value.flat)])
                interface.write(name, value)

        self.kernel = Kernel("test", program, real, lanes)
        self.tables = {name: x for name, x in (tables or {}).items() if name in self.kernel.arguments}

    def __call__(self, *inputs, threads=1):
        count = len(inputs[0])
        results = {name: np.zeros((count, *shape), dtype) for name, (shape, dtype) in self.outputs.items()}
        Call(cpu_batch(self.kernel, count, threads), **self.tables)(
            **{f"in{k}": x for k, x in enumerate(inputs)}, **{k: x.reshape(count, -1) for k, x in results.items()}
        )
        return results


def run(function, *inputs, **options):
    return Compiled(function, *inputs, **options)(*inputs)
