"""Conditions, loops and memory, against the same logic in plain Python."""

import numpy as np
import pytest
from kernels import Compiled, run

from warpenvs.compiler import (
    FLOAT64,
    Array,
    List,
    Scope,
    Sums,
    Table,
    TraceError,
    Variable,
    any_lane,
    array,
    distinct,
    iterate,
    repeat,
    when,
)

pytestmark = pytest.mark.parametrize("lanes", [1, 8])


def ints(low, high, width=1, count=67):
    return np.random.default_rng(0).integers(low, high, size=(count, width), dtype=np.int32)


def test_lanes_leave_a_loop_one_by_one(lanes):
    def collatz(start):
        n, steps, odd = Variable(start[0]), Variable(0), Variable(0.0)
        for _, keep_going in iterate(100):
            keep_going(n.get() != 1)
            even = n.get() % 2 == 0
            with when(even):
                n.set(n.get() // 2)
            with when(~even):
                n.set(3 * n.get() + 1)
                odd.add(1.0)
            steps.add(1)
        return {"steps": steps.get(), "odd": odd.get()}

    def in_python(n):
        steps = odd = 0
        while n != 1 and steps < 100:
            n, steps, odd = (3 * n + 1 if n % 2 else n // 2), steps + 1, odd + n % 2
        return steps, odd

    start = ints(1, 60)
    got = run(collatz, start, lanes=lanes)
    np.testing.assert_array_equal(np.transpose([got["steps"], got["odd"]]), [in_python(n) for (n,) in start.tolist()])


def test_loop_bounds_may_differ_by_lane_and_nest(lanes):
    def program(n):
        total = Variable(0)
        for i in repeat(n[0]):
            for j in repeat(i + 1):
                total.add(i * j)
        return {"total": total.get()}

    n = ints(-2, 9)
    want = [sum(i * j for i in range(count) for j in range(i + 1)) for count in n[:, 0]]
    np.testing.assert_array_equal(run(program, n, lanes=lanes)["total"], want)


def test_a_value_keeps_what_a_variable_held_when_it_was_read(lanes):
    def program(x):
        a, b = Variable(x[0]), Variable(x[1])
        first = a.get()
        for _ in repeat(3):
            old = a.get()
            a.set(b.get())
            b.set(old + first)
        with when(False):
            a.set(0)
        return {"values": [first, a.get(), b.get()]}

    x = ints(0, 100, 2)
    a, b = x.T
    np.testing.assert_array_equal(run(program, x, lanes=lanes)["values"].T, [a, b + a, 3 * a])


def test_gather_and_scatter_are_range_checked(lanes):
    def program(indices):
        counts, squares = Array([0.0] * 4), Table([(k * k, k % 2 == 0, indices[k]) for k in range(4)])
        for index in indices:
            with when(index != 2):
                counts[index].add(1.0)
        square, even, own = squares[indices[0]]
        return {"counts": [counts[k].get() for k in range(4)], "square": square, "even": even, "own": own}

    indices = ints(-2, 7, 6)
    got, nearest = run(program, indices, lanes=lanes), indices[:, 0].clip(0, 3)
    np.testing.assert_array_equal(got["counts"].T, [(indices == k).sum(1) * (k != 2) for k in range(4)])
    np.testing.assert_array_equal(got["square"], nearest**2)
    np.testing.assert_array_equal(got["even"], nearest % 2 == 0)
    np.testing.assert_array_equal(got["own"], indices[np.arange(len(indices)), nearest])


@pytest.mark.parametrize("looped", [False, True])
def test_a_list_is_bounded_per_lane(lanes, looped):
    def program(x):
        kept, pairs = List(limit=3), [(k, x[k], x[k + 1]) for k in range(0, 40, 2)]
        for k, first, second in Table(pairs) if looped else pairs:
            with when(first > 90):
                kept.push((k, first, 0.5))
            with when(second > 90):
                kept.push((k + 1, second, 0.5))
        doubled, digest = kept.beside(0), Variable(0.0)
        for slot, (_, value, _) in kept.slots():
            doubled(slot).set(2 * value)
        for slot, (k, _, half) in kept.slots():
            digest.set(3 * digest.get() + half * doubled(slot).get() + k)
        return {"digest": digest.get(), "overflow": kept.overflow}

    def in_python(row):
        wanted, digest = np.flatnonzero(row > 90), 0
        for k in wanted[:3]:
            digest = 3 * digest + row[k] + k
        return digest, len(wanted) > 3

    x = ints(0, 100, 40, count=200)
    got, (digests, overflows) = run(program, x, lanes=lanes), zip(*map(in_python, x), strict=True)
    np.testing.assert_array_equal(got["digest"], digests)
    np.testing.assert_array_equal(got["overflow"], overflows)
    assert any(overflows) and not all(overflows)


def test_distinct_turns_a_varying_index_into_uniform_ones(lanes):
    def program(n):
        visits, seen = Variable(0), Variable(0)
        for value in distinct(n[0]):
            assert value.uniform
            visits.add(1)
            seen.set(value)
        return {"visits": visits.get(), "seen": seen.get()}

    n = ints(-5, 5)
    got = run(program, n, lanes=lanes)
    np.testing.assert_array_equal(got["seen"], n[:, 0])
    np.testing.assert_array_equal(got["visits"], 1)


@pytest.mark.slow
def test_dense_algebra_as_loops_over_memory(lanes):
    size = 30

    def solve(entries, target):
        matrix, x = Array(list(entries)), Array(list(target))
        for k in repeat(size):
            for i in repeat(size):
                with when(i != k):
                    ratio = matrix[i * size + k].get() / matrix[k * size + k].get()
                    for j in repeat(size - k):
                        matrix[i * size + k + j].add(-ratio * matrix[k * size + k + j].get())
                    x[i].add(-ratio * x[k].get())
        return {"x": array([x[k].get() / matrix[k * size + k].get() for k in range(size)])}

    rng = np.random.default_rng(0)
    roots, targets = rng.normal(size=(11, size, size)), rng.normal(size=(11, size))
    matrices = roots @ roots.mT + np.eye(size)
    got = run(solve, matrices.reshape(11, -1), targets, real=FLOAT64, lanes=lanes)["x"]
    np.testing.assert_allclose(got, np.linalg.solve(matrices, targets[..., None])[..., 0], atol=1e-10)


def test_nan_leaves_a_loop_and_spares_its_neighbours(lanes):
    def root(x):
        guess, steps = Variable(x[0]), Variable(0)
        for _, keep_going in iterate(1000):
            keep_going(abs(guess.get() ** 2 - x[0]) > 1e-9)
            guess.set((guess.get() + x[0] / guess.get()) / 2)
            steps.add(1)
        return {"root": guess.get(), "steps": steps.get()}

    x = np.arange(1.0, 20.0)[:, None]
    compiled = Compiled(root, x, lanes=lanes)
    clean, dirty = compiled(x), compiled(np.where(x == 4, np.nan, x))
    np.testing.assert_allclose(clean["root"], np.sqrt(x[:, 0]))
    np.testing.assert_array_equal(np.delete(dirty["root"], 3), np.delete(clean["root"], 3))
    assert dirty["steps"][3] == 0


def test_a_list_keeps_what_was_pushed_and_a_loop_keeps_to_its_bound(lanes):
    def program(x):
        items, counted, changing = List(), List(), x.copy()
        for _ in range(3):
            changing += 1
            items.push(changing)
        for count in distinct(x[0]):
            for index in repeat(count, most=4):
                counted.push(index + 1)
        total = Variable(0)
        for item in items:
            total.add(item[0])
        for item in counted:
            total.add(100 * item)
        return {"total": total.get()}

    x = ints(0, 9)
    bounded = x[:, 0].clip(0, 4)
    np.testing.assert_array_equal(run(program, x, lanes=lanes)["total"], 3 * x[:, 0] + 6 + 50 * bounded * (bounded + 1))


def test_memory_larger_than_a_threads_stack(lanes):
    rows = 5_000_000 // lanes

    def program(x):
        memory, total = Array.blank(0, rows), Variable(0)
        for index in repeat(rows):
            memory.at(index).set(x[0] + index)
        for index in repeat(3):
            total.add(memory[x[1] * (rows // 10) + index].get())
        return {"total": total.get()}

    x = ints(0, 10, 2, count=9)
    np.testing.assert_array_equal(run(program, x, lanes=lanes)["total"], 3 * (x[:, 0] + x[:, 1] * (rows // 10)) + 3)


def test_a_list_that_follows_another_holds_all_its_records(lanes):
    def program(x):
        kept, total = List(limit=2), Variable(0)
        for index in repeat(100):
            with when((index + x[0]) % 10 == 0):
                kept.push(index)
        doubled = List.following(kept)
        for index in kept:
            doubled.push(2 * index)
        for value in doubled:
            total.add(value)
        return {"total": total.get()}

    x = ints(0, 10)
    np.testing.assert_array_equal(run(program, x, lanes=lanes)["total"], 4 * (-x[:, 0] % 10) + 20)


def test_sums_start_at_zero_on_each_trip_and_memory_made_ahead_outlasts_the_trips(lanes):
    def program(x):
        outer, totals = Scope(), Variable(array([0.0] * 4))
        for trip in repeat(3):
            with outer.ahead():
                trips = Variable(0)
            trips.add(1)
            sums = Sums(0.0, 4, outer)
            for item in repeat(3):
                with when(Table(list(x))[item] > trip):
                    sums.add((item + trip) % 2, 10.0 * item + trips.get())
            totals.add(array([sums.plus(row, 0.5) for row in range(4)]))
        return {"totals": totals.get()}

    x, want = ints(0, 4, 3), np.full((67, 4), 1.5)
    for trip, item in np.ndindex(3, 3):
        want[:, (item + trip) % 2] += np.where(x[:, item] > trip, 10 * item + trip + 1, 0)
    np.testing.assert_array_equal(run(program, x, lanes=lanes)["totals"], want)


def test_what_is_traced_ahead_of_a_loop_cannot_use_its_values(lanes):
    def program(x):
        outer = Scope()
        for trip in repeat(3):
            with outer.ahead():
                Variable(x[0] + trip)
        return {}

    with pytest.raises(TraceError, match="outside the `when` block, loop or kernel"):
        run(program, ints(0, 4), lanes=lanes)


def test_any_lane_runs_a_block_for_all_running_lanes_or_none(lanes):
    def program(x):
        ran = Variable(False)
        with when(x[0] != 0):
            with when(any_lane(x[0] % 9 == 0)):
                ran.set(True)
        return {"ran": ran.get()}

    x = ints(0, 12, count=160)
    groups = x.reshape(-1, lanes)
    want = (groups == 9).any(1, keepdims=True) & (groups != 0)
    np.testing.assert_array_equal(run(program, x, lanes=lanes)["ran"], want.ravel())
