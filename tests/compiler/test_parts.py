"""A kernel that is compiled in parts is the same program, and a part's text depends on nothing around it."""

import numpy as np
import pytest
from kernels import Compiled

from warpenvs.compiler import FLOAT64, INT, Array, List, Table, Variable, cast, part, repeat, when
from warpenvs.compiler.passes import emit, parts
from warpenvs.envs.kernel.program import Program
from warpenvs.tasks.robots.quadruped import Quadruped

INPUT = np.random.default_rng(0).normal(size=(37, 4)).astype(np.float32)


@pytest.fixture
def always_in_parts(monkeypatch):
    monkeypatch.setattr(parts, "_LEAST_KERNEL_LINES", 0)
    monkeypatch.setattr(parts, "_LEAST_LINES", 0)


def tangle(x, ahead=False):
    """Its parts use values, variables, arrays, tables, a list and a loop's index from outside them."""
    extra = {"extra": Array([*np.sin(x)])[cast(x[0], INT)].get()} if ahead else {}
    total, count = Variable(cast(x[0], FLOAT64)), Variable(0)
    rows, weights, kept = Array([*x]), Table([1.0, 2.0, 4.0]), List(8)
    for index in repeat(3):
        with when(x[1] > -0.5), part():
            own = Array.blank(0.0, 600)
            own.at(cast(x[2] > 0, INT)).set(weights.at(index) * x[3])
            rows.at(index).add(own.at(cast(x[2] > 0, INT)).get())
            with when(x[2] > 0), part():
                total.add(rows.at(index).get())
                count.add(index)
                kept.push(total.get())
    listed = Variable(0.0)
    for each in kept:
        listed.add(each)
    results = {"total": total.get(), "count": count.get(), "rows": [rows.at(k).get() for k in range(4)]}
    return extra | results | {"listed": listed.get()}


@pytest.mark.parametrize("stack", [2 << 20, 0], ids=["stack", "heap"])
def test_parts_compute_what_numpy_does(always_in_parts, monkeypatch, stack):
    monkeypatch.setattr(emit, "_MOST_STACK_BYTES", stack)
    compiled = Compiled(tangle, INPUT)
    found = compiled(INPUT)
    assert len(compiled.kernel.part_addresses) == 2

    outer = INPUT[:, 1:2] > -0.5
    inner = outer & (INPUT[:, 2:3] > 0)
    rows = INPUT + outer * INPUT[:, 3:] * np.float32([1, 2, 4, 0])
    totals = INPUT[:, :1] + inner * rows[:, :3].astype(float).cumsum(axis=1)
    assert np.array_equal(found["rows"], rows) and np.array_equal(found["count"], 3 * inner[:, 0])
    assert np.allclose(found["total"], totals[:, -1], atol=1e-12)
    assert np.allclose(found["listed"], (inner * totals).sum(axis=1), atol=1e-5)


def test_a_parts_text_does_not_depend_on_what_came_before(always_in_parts):
    plain, longer = (Compiled(lambda x, ahead=ahead: tangle(x, ahead), INPUT).kernel._emitted for ahead in (0, 1))
    assert plain.parts == longer.parts and plain.caller != longer.caller


def test_a_new_reward_term_leaves_most_of_a_robots_kernel_cached():
    class Edited(Quadruped):
        def reward(self, sim, action):
            return super().reward(sim, action) | {"calm": -np.sum(sim.qvel[6:] ** 2)}

    before, after = (Program(task.__build__("", {}, ()), ()).kernel._emitted for task in (Quadruped, Edited))
    assert before.parts == after.parts and before.caller != after.caller
    assert after.caller.count("\n") < 0.3 * after.source.count("\n")
