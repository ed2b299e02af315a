"""Batches of any size, arrays of any layout, and the thread pool."""

import functools
import multiprocessing
import threading
import time

import numpy as np
import pytest
import torch
import warp as wp
from kernels import cpu_batch

from warpenvs.compiler import FLOAT64, INT, Call, Kernel, Variable, repeat, when
from warpenvs.compiler.runtime.pool import run_together


@functools.cache
def accumulator():
    """Adds each env's input to its state, the long way round, so that threads are worth waking."""

    def program(interface):
        total = interface.state("total", FLOAT64, 2)
        with when(interface.selected("mask")):
            added, running = interface.read("added", FLOAT64, 2), Variable(total.get())
            for _ in repeat(64):
                for _ in repeat(64):
                    running.add(added * (interface.parameter("scale", FLOAT64) / 4096))
            total.set(running.get())
            interface.write("env", interface.env + interface.parameter("offset", INT))
        interface.write("total_out", total.get())

    return Kernel("accumulator", program)


def accumulate(num_envs, threads):
    added, total = np.arange(2.0 * num_envs).reshape(-1, 2), np.empty((num_envs, 2))
    call = Call(cpu_batch(accumulator(), num_envs, threads), scale=2.0)
    for _ in range(3):
        call(added=added, total_out=total)
    np.testing.assert_array_equal(total, 6 * added)


@pytest.mark.parametrize("num_envs", [1, 7, 16, 17, 1000])
@pytest.mark.parametrize("threads", [1, 5])
def test_every_env_runs_exactly_once(num_envs, threads):
    accumulate(num_envs, threads)


def test_small_batches_skip_the_pool():
    assert [cpu_batch(accumulator(), count, threads=4).threads for count in (1, 16, 1000)] == [1, 1, 4]


def test_a_launch_writes_only_its_own_envs_and_forgets_the_last_arguments():
    call, env, total = Call(cpu_batch(accumulator(), 11), offset=100), np.full(16, -1, np.int32), np.empty((11, 2))
    mask = np.arange(11) % 3 == 0
    call(added=np.ones((11, 2)), scale=1.0, mask=mask, env=env[:11])
    np.testing.assert_array_equal(env, [*np.where(mask, 100 + np.arange(11), -1), *[-1] * 5])
    call(total_out=total)
    np.testing.assert_array_equal(total[:, 0], mask)


def test_arrays_may_have_any_library_type_and_strides():
    values = np.arange(40.0).reshape(20, 2)
    forms = [
        values.astype(np.int32),
        values.astype(np.int64),
        np.asfortranarray(values, dtype=np.float32),
        values[::-1].copy()[::-1],
        torch.tensor(values.T.copy()).T,
        wp.array(values, dtype=wp.float32, device="cpu"),
    ]
    for form in forms:
        total = np.empty((2, 20), dtype=np.float32).T
        Call(cpu_batch(accumulator(), 20))(added=form, scale=1.0, total_out=total)
        np.testing.assert_array_equal(total, values)


def test_helpers_really_run_and_are_waited_for():
    everyone, finished = threading.Barrier(3, timeout=60), []

    def work():
        everyone.wait()
        if threading.current_thread().name.startswith("warpenvs"):
            time.sleep(0.05)
        finished.append(threading.get_ident())

    run_together(work, 3)
    assert len(set(finished)) == 3


def test_a_helpers_error_reaches_the_caller():
    both, caller = threading.Barrier(2, timeout=60), threading.get_ident()

    def work():
        both.wait()
        if threading.get_ident() != caller:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        run_together(work, 2)


def in_forked_child():
    run_together(threading.Barrier(2, timeout=60).wait, 2)
    accumulate(1000, 3)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_pool_works_again_after_fork():
    accumulate(1000, 3)
    child = multiprocessing.get_context("fork").Process(target=in_forked_child)
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def test_a_shared_table_is_range_checked_and_ints_can_leave_as_bytes():
    def program(interface):
        rows, (index,) = interface.lookup("table", INT, 2), interface.read("index", INT, 1)
        interface.write("found", rows(index) + rows(interface.parameter("shift", INT)))

    table, index, found = np.arange(10, dtype=np.int32).reshape(5, 2), np.arange(-2, 9), np.empty((11, 2), np.uint8)
    Call(cpu_batch(Kernel("lookup", program), 11))(table=table, index=index, shift=99, found=found)
    np.testing.assert_array_equal(found, table[index.clip(0, 4)] + table[-1])
