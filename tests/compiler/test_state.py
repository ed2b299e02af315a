"""State that lasts between launches."""

import numpy as np
import pytest
from kernels import cpu_batch

from warpenvs.compiler import FLOAT32, INT, Call, Kernel, TraceError, when
from warpenvs.compiler.trace.state_rows import StateRows

DECLARATIONS = [
    lambda interface: interface.state("x", FLOAT32, 2),
    lambda interface: interface.opaque_state("x", 2),
    lambda interface: StateRows(interface, "x", 2, 2),
]


@pytest.mark.parametrize("first", DECLARATIONS)
@pytest.mark.parametrize("second", DECLARATIONS)
def test_a_state_is_declared_once(first, second):
    with pytest.raises(TraceError, match="'x' is declared twice"):
        Kernel("twice", lambda interface: (first(interface), second(interface)))


def test_rows_last_and_each_env_picks_its_own():
    def program(interface):
        rows = StateRows(interface, "rows", 5, 3)
        written, read = interface.read("indices", INT, 2)
        values = interface.read("values", FLOAT32, 3)
        with when(values[0] > 0):
            rows.set(written, values)
        interface.write("row", rows.get(read))

    count, rng = 37, np.random.default_rng(0)
    call, want, envs = Call(cpu_batch(Kernel("rows", program), count, 1)), np.zeros((count, 5, 3)), np.arange(count)
    for _ in range(20):
        indices, values = rng.integers(-1, 7, (count, 2), np.int32), rng.normal(size=(count, 3)).astype(np.float32)
        call(indices=indices, values=values, row=(got := np.zeros((count, 3), np.float32)))
        (written, read), chosen = indices.clip(0, 4).T, values[:, 0] > 0
        want[envs[chosen], written[chosen]] = values[chosen]
        np.testing.assert_array_equal(got, want[envs, read])
