"""MuJoCo as the oracle: states that it visits, and what it makes of them."""

import copy

import mujoco
import numpy as np
from kernels import run

from warpenvs.compiler import FLOAT64, array, zeros
from warpenvs.physics.derived.sensors import Sensors
from warpenvs.physics.forward import State
from warpenvs.physics.importer import import_model
from warpenvs.physics.importer.reading import read_model_file
from warpenvs.physics.integrators import step
from warpenvs.tasks.gymnasium.base import model_path

DERIVED = ["xpos", "xmat", "xquat", "subtree_com", "site_xpos", "cinert", "cvel", "cfrc_ext", "qfrc_constraint"]
DERIVED += ["qfrc_actuator", "ten_length", "ten_velocity"]
FLOOR = '<geom name="floor" type="plane" size="0 0 1"/>'


def mjcf(bodies, rest="", floor=FLOOR):
    return f"<mujoco><worldbody>{floor}{bodies}</worldbody>{rest}</mujoco>"


def load(*parts, **options):
    return mujoco.MjModel.from_xml_string(mjcf(*parts, **options))


def gymnasium_model(name):
    return read_model_file(model_path(f"{name}.xml"))


def workshop():
    """A small model that takes most of the physics' kinds of loop and table."""
    return load(
        """<body name="hand" mocap="true" pos="0 0 .5"/>
        <body name="arm" pos="0 0 .3"><joint name="hip" type="ball" range="0 30" frictionloss=".1"/><site name="a"/>
          <geom type="capsule" size=".03 .1"/></body>
        <body pos=".2 0 .3"><joint name="lift" type="slide"/><geom type="mesh" mesh="m"/><site name="b"/></body>""",
        """<option cone="elliptic" integrator="implicitfast"/>
        <asset><mesh name="m" vertex="0 0 0 .1 0 0 0 .1 0 0 0 .1"/><hfield name="h" nrow="3" ncol="3" size="1 1 1 1"/>
        </asset><equality><weld body1="hand" body2="arm"/></equality>
        <tendon><spatial name="t" range="0 1"><site site="a"/><site site="b"/></spatial></tendon>
        <actuator><position tendon="t" kv="1" timeconst=".1" forcerange="-1 1"/></actuator>
        <sensor><rangefinder site="a"/><framequat objtype="site" objname="a"/></sensor>""",
        floor='<geom type="hfield" hfield="h"/>',
    )


def converged(model):
    model = copy.copy(model)
    model.opt.solver, model.opt.iterations, model.opt.tolerance = mujoco.mjtSolver.mjSOL_NEWTON, 200, 1e-15
    return model


def visited_states(model, count, episode=50, substeps=5, noise=0.1):
    """qpos, qvel and ctrl along rollouts from noisy starts, with random controls."""
    rng, data, rows = np.random.default_rng(0), mujoco.MjData(model), []
    for index in range(count):
        if index % episode == 0:
            mujoco.mj_resetData(model, data)
            data.qpos += rng.uniform(-noise, noise, model.nq)
            data.qvel = rng.normal(size=model.nv) * 10 * noise
        data.ctrl = rng.uniform(-1.2, 1.2, model.nu)
        rows.append((data.qpos.copy(), data.qvel.copy(), data.ctrl.copy()))
        mujoco.mj_step(model, data, substeps)
    return tuple(map(np.array, zip(*rows, strict=True)))


def mujoco_results(model, states, advance, fields):
    """The named fields of `MjData` after `advance(model, data)` from each state."""
    model, rows = converged(model), []
    data = mujoco.MjData(model)
    for qpos, qvel, ctrl in zip(*states, strict=True):
        mujoco.mj_resetData(model, data)
        data.qpos, data.qvel, data.ctrl = qpos, qvel, ctrl
        advance(model, data)
        rows.append({field: np.array(getattr(data, field)) for field in fields})
    return {field: np.array([row[field] for row in rows]) for field in fields}


def mujoco_step(model, states, substeps, fields=("qpos", "qvel")):
    def advance(model, data):
        mujoco.mj_step(model, data, substeps)
        mujoco.mj_rnePostConstraint(model, data)

    return mujoco_results(model, states, advance, fields)


def scaled_errors(got, want):
    """For each row: the largest error, over 1 + the largest reference value."""
    got, want = (np.reshape(x, (len(x), -1)) for x in (got, want))
    return abs(got - want).max(1) / (1 + abs(want).max(1))


def assert_steps_like_mujoco(source, count=200, substeps=2, median=1e-9, share=1.0, **visiting):
    """In float64, where a difference is one of logic and not of rounding. Returns the rows that MuJoCo had.

    `share` is that of the states in which the error must be small.
    """
    model, states = import_model(source), visited_states(source, count, **visiting)

    def program(qpos, qvel, ctrl):
        result = step(model, State(qpos, qvel, zeros(model.nv), zeros(model.na)), ctrl, substeps)
        found = {field: getattr(result.state, field) for field in ("qpos", "qvel", "act")}
        found |= {field: getattr(result.derived, field).ravel() for field in DERIVED}
        sensors = Sensors(result.derived)
        found["sensordata"] = array([x for index in range(source.nsensor) for x in sensors.read(index)])
        return {field: values + 0.0 for field, values in found.items() if values.size}

    got = run(program, *states, real=FLOAT64, tables=model.assets.tables)
    want = mujoco_step(source, states, substeps, [*got, "nefc"])
    for results in (got, want) if source.nsensor else ():
        results |= dict(enumerate(np.split(results.pop("sensordata"), source.sensor_adr[1:], axis=1)))
    for field in got:
        middle, high = np.quantile(scaled_errors(got[field], want[field]), [0.5, share])
        assert middle < median and high < 1e-4, (field, middle, high)
    return want["nefc"]
