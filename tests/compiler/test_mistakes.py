"""Each mistake in traced code gets an error that says what to write instead."""

import math

import numpy as np
import pytest
from kernels import Compiled

from warpenvs.compiler import INT, Array, List, TraceError, Variable, cast, iterate, repeat, when, zeros


def fill_float_array(x):
    np.zeros(3)[0] = x[0]


def add_to_float_array(x):
    total = np.zeros(3)
    total += x


def assign_by_mask(x):
    x[x > 0] = 0


def leak_value(x):
    with when(x[0] > 0):
        y = x[1] * x[2]
    return y + 1


def leak_variable(x):
    with when(x[0] > 0):
        y = Variable(x[1])
    return y.get()


def break_loop(x):
    for _ in repeat(3):
        break


def leave_from_condition(x):
    for _, keep_going in iterate(3):
        with when(x[0] > 0):
            keep_going(x[1] > 0)


def push_without_bound(x):
    items = List()
    for _ in repeat(cast(x[0], INT)):
        items.push(x[1])


def push_after_read(x):
    items = List()
    for _ in repeat(3):
        list(items)
        items.push(x[1])


MISTAKES = {
    "if": (lambda x: 1 if x[0] > 0 else 2, r"np\.where\(test, a, b\)"),
    "and": (lambda x: x[0] > 0 and x[1] > 0, "`&`"),
    "chained": (lambda x: 0 < x[0] < 1, r"\(low < x\) & \(x < high\)"),
    "max": (lambda x: max(x[0], 0), r"np\.maximum"),
    "plain array": (lambda x: np.clip(np.array([x[0], x[1]]), 0, 1), r"np\.hstack"),
    "math": (lambda x: math.sin(x[0]), r"np\.sin\(x\)"),
    "int": (lambda x: int(x[0]), r"np\.floor"),
    "range": (lambda x: range(cast(x[0], INT)), r"repeat\(n\)"),
    "list index": (lambda x: [1, 2][cast(x[0], INT)], "Table"),
    "array index": (lambda x: x[cast(x[0], INT)], "Table"),
    "function": (lambda x: np.sort(x), r"np\.sort is not supported.*instead.*concatenate"),
    "submodule": (lambda x: np.linalg.inv(np.outer(x, x)), r"np\.linalg\.inv is not supported"),
    "ufunc": (lambda x: np.cbrt(x[0]), r"np\.cbrt is not supported.*instead.*sqrt"),
    "method": (lambda x: x.astype(np.uint8), r"np\.astype\(uint8\) is not supported"),
    "argument": (lambda x: np.linalg.norm(x, keepdims=True), "keepdims.*without that argument"),
    "large int": (lambda x: cast(x[0], INT) < 2**32, "as a float"),
    "boolean index": (lambda x: x[x > 0], r"np\.where"),
    "boolean assignment": (assign_by_mask, r"np\.where"),
    "float array": (fill_float_array, r"np\.zeros_like"),
    "in place": (add_to_float_array, r"a = a \+ b"),
    "python not": (lambda x: (x[0] > 0) & -2, "logical_not"),
    "leaked value": (leak_value, "Variable"),
    "leaked variable": (leak_variable, "Declare it before"),
    "break": (break_loop, "keep_going"),
    "nested exit": (leave_from_condition, "directly in its loop"),
    "float count": (lambda x: list(repeat(x[0])), r"cast\(count, INT\)"),
    "float index": (lambda x: Array([1.0, 2.0])[x[0]], r"cast\(index, INT\)"),
    "narrow variable": (lambda x: Variable(0).set(x[0]), r"such as 0\.0"),
    "wrong shape": (lambda x: Variable(zeros(2)).set(x), r"shape \(2,\)"),
    "unbounded list": (push_without_bound, "limit"),
    "late push": (push_after_read, "second list"),
}


@pytest.mark.parametrize("mistake, advice", MISTAKES.values(), ids=MISTAKES)
def test_mistake_gets_advice(mistake, advice):
    def program(x):
        mistake(x)
        return {}

    with pytest.raises(TraceError, match=advice):
        Compiled(program, np.zeros((1, 3)))


def test_a_value_cannot_outlive_its_kernel():
    kept = []
    Compiled(lambda x: kept.append(x[0]) or {"y": x}, np.zeros((1, 1)))
    with pytest.raises(TraceError, match="after its kernel was built"):
        kept[0] + 1
    with pytest.raises(TraceError, match=r"outside the .* kernel that made it"):
        Compiled(lambda x: {"y": x + kept[0]}, np.zeros((1, 1)))
