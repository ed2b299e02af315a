"""With no GPU: every kernel compiles for CUDA, and CUDA's form of it runs on a CPU."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
import warp as wp
from batches import ALL_TASKS, actions_for, assert_same, make
from kernels import Compiled, cpu_batch
from mujoco_oracle import gymnasium_model, workshop

from warpenvs.cache import Cache
from warpenvs.compiler import FLOAT32, FLOAT64, INT, Array, Call, List, Table, Variable, cast, distinct, when
from warpenvs.compiler.passes import emit
from warpenvs.compiler.runtime import kernel, launch
from warpenvs.compiler.runtime.device import quiet
from warpenvs.compiler.runtime.occupancy import occupancy
from warpenvs.envs.copying import copy_kernel
from warpenvs.physics import Simulation
from warpenvs.physics.derived.queries import _sensors, reading_kernel
from warpenvs.physics.importer import import_model
from warpenvs.physics.jacobians import jacobian_kernel
from warpenvs.physics.rollouts.kernels import RolloutKernels
from warpenvs.physics.simulation import build_kernel
from warpenvs.render.bounds import bounds_kernel
from warpenvs.render.pixels import pixel_kernel
from warpenvs.rng import kernels as rng_kernels


def rarer_constructs(x):
    index, counts, kept = cast(x[0], INT), Array([0.0, 0.0]), List(limit=1)
    for value in distinct(index // 3):
        counts[value].add(Table([1.0, np.inf, np.nan])[index])
    for item in Table(list(x)):
        with when(item > 0):
            kept.push(np.arctan2(np.exp(item), np.floor(x[1])))
    for item in kept:
        counts[index].add(item**1.5)
    return {"count": counts[0].get(), "index": index, "overflow": kept.overflow}


def backward(task, **options):
    return make(task, 1, output="torch", differentiable=True, **options).unwrapped._engine.program.backward


def rollouts():
    return RolloutKernels(import_model(gymnasium_model("inverted_pendulum")), FLOAT32, ["mass"], False, 2)


RANDOMIZE = {"mass": (0.8, 1.2), "action_noise": (0.1, 0.2), "observation_noise": 0.01}
KERNELS = {task: lambda task=task: make(task, 1).unwrapped._engine.program.kernel for task in ALL_TASKS}
KERNELS["a custom task"] = lambda: make("Quadruped-v0", 1).unwrapped._engine.program.kernel
KERNELS["a user's task"] = lambda: make("Rover-v0", 1).unwrapped._engine.program.kernel
KERNELS["Simulation"] = lambda: Simulation(gymnasium_model("ant"), 1, "cpu")._batch.kernel
KERNELS["robot features"] = lambda: build_kernel(import_model(workshop()))
KERNELS["sensors"] = lambda: reading_kernel(import_model(workshop()), _sensors)[0]
KERNELS["ray caster"] = pixel_kernel
KERNELS["ray caster's bounds"] = bounds_kernel
KERNELS["camera"] = lambda: (
    make("Ant-v5", 1, observation="rgb").unwrapped._pictures._observation_cameras[""].pose_kernel
)
KERNELS["randomised"] = lambda: make("HalfCheetah-v5", 1, randomize=RANDOMIZE).unwrapped._engine.program.kernel
KERNELS["the suite"] = lambda: make("point_mass-hard-v0", 1, action_repeat=3).unwrapped._engine.program.kernel
KERNELS["scenes"] = lambda: make("MoviB-v0", 1).unwrapped._engine.program.kernel
KERNELS["a gradient"] = lambda: backward("Pendulum-v1").step
KERNELS["Ant's gradient"] = lambda: backward("Ant-v5").step
KERNELS["the gradient of a user's task"] = lambda: backward("Rover-v0", randomize={"mass": None}).step
KERNELS["the gradient of a reset"] = lambda: backward("HalfCheetah-v5", randomize={"mass": None}).refresh
KERNELS["Jacobians"] = lambda: jacobian_kernel(import_model(gymnasium_model("half_cheetah")), 1)[0]
KERNELS["rollouts"] = lambda: rollouts().forward
KERNELS["the gradient of rollouts"] = lambda: rollouts().backward
KERNELS["snapshots"] = copy_kernel
KERNELS["PerEnvSeededRNG"] = lambda: SimpleNamespace(warp_kernel=rng_kernels.sample)
KERNELS["constructs"] = lambda: Compiled(rarer_constructs, np.zeros((1, 2), np.float32)).kernel
# Between them: float64, contacts, the workspace, tables, draws, native calls, and Warp's own language.
CHEAP = ["CartPole-v1", "a user's task", "snapshots", "PerEnvSeededRNG", "constructs", "a gradient"]


@pytest.mark.parametrize("name", [x if x in CHEAP else pytest.param(x, marks=pytest.mark.slow) for x in KERNELS])
def test_kernel_compiles_for_sm_90(name, tmp_path):
    with quiet():
        wp.compile_aot_module(KERNELS[name]().warp_kernel.module, arch=90, module_dir=tmp_path, use_ptx=False)
    (cubin,) = tmp_path.glob("*.cubin")
    assert cubin.read_bytes().startswith(b"\x7fELF")


@pytest.fixture(autouse=True)
def workspace_for_small_kernels(request, monkeypatch):
    """The user's task is too small to need one."""
    if {"a user's task", "Rover-v0"} & {*request.node.callspec.params.values()}:
        monkeypatch.setattr(emit, "_MOST_CUDA_STACK_BYTES", 0)


LARGE = ["Ant-v5", "Quadruped-v0", "MoviA-v0", "MoviB-v0"]


@pytest.mark.parametrize("task", ["Rover-v0", *(pytest.param(x, marks=pytest.mark.slow) for x in LARGE)])
def test_the_cuda_form_of_a_kernel_gives_the_same_bits_on_a_cpu(task, monkeypatch):
    """With a workspace, and with fewer threads than envs."""
    usual = make(task, 100, max_episode_steps=20)
    monkeypatch.setattr(kernel, "_recent", Cache(64, lambda _: 1))
    monkeypatch.setattr(type(usual._engine.task), "lanes", emit.AS_THREADS)
    monkeypatch.setattr(launch, "occupancy", lambda *given: dataclasses.replace(occupancy(*given), resident=64))
    threaded = make(task, 100, max_episode_steps=20)
    workspace = threaded.unwrapped._engine.batch.workspace.view(np.int32).reshape(2, -1, 32)
    workspace[:] = 12345
    assert_same(threaded.reset(seed=0), usual.reset(seed=0))
    for actions in actions_for(usual, 30):
        assert_same(threaded.step(actions), usual.step(actions))
    assert (workspace != 12345).any(axis=1).all()  # every thread has used memory of its own


@pytest.mark.parametrize("chosen", [0, 5, 31, 40])
def test_a_thread_touches_only_its_own_words_where_arrays_of_all_types_share_the_workspace(chosen, monkeypatch):
    def program(x):
        total, row = Variable(cast(x[0], FLOAT64)), cast(x[0], INT)
        for value in (x[0] > 1, row, x[0], cast(x[0], FLOAT64) + 1e-9):
            with when(x[0] > 0):
                total.add(Array([value] * 4)[row].get())
        return {"total": total.get()}

    monkeypatch.setattr(emit, "_MOST_CUDA_STACK_BYTES", 0)
    x, total = np.zeros((64, 1), np.float32), np.zeros((64, 1))
    x[chosen] = 2
    batch = cpu_batch(Compiled(program, x, lanes=emit.AS_THREADS).kernel, 64)
    assert batch.kernel.workspace == 4 * 8  # the largest of the four arrays
    words = batch.workspace.view(np.int32).reshape(2, -1, 32)
    words[:] = 12345
    Call(batch)(in0=x, total=total)
    assert np.flatnonzero((words != 12345).any(axis=1)).tolist() == [chosen]
    assert total[chosen, 0] == pytest.approx(9 + 1e-9, abs=1e-12)
