"""Resting, dropping and pushing each free body, which shows the faults of contacts that a few timesteps hide.

Whole motions are compared, by where the body ends. Many are chaotic, and then no two simulators agree. So one that
ends elsewhere is run again from nudged starts, and is a fault only if MuJoCo's ends stay together and ours stay away.
"""

import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import mujoco
import numpy as np

from warpenvs.physics import Simulation
from warpenvs.run.check.placing import LooseBody, free_bodies
from warpenvs.run.check.reference import Floats, Start, converged, load_starts, restart

_Change = Callable[[LooseBody, mujoco.MjData, np.random.Generator], None]

_BATCH = 16  # runs, which a CPU steps for the price of one
_MOST_PLACES = 32  # of a rigid body; they are fewer the more dofs a timestep has to pay for
_FEWEST_PLACES = 4
_PLACES_TIMES_DOFS = 1000
_MOST_TIMESTEPS = 5000  # of one run
_SETTLING_SECONDS = 0.5
_NUDGES = 8
_MOST_SUSPECTS = 3  # the runs of one trial that are repeated from nudged starts
_LEAST_MISS = 0.002  # m
_SPREADS = 3  # by which a fault misses, beyond its tolerance


@dataclass(frozen=True)
class Fault:
    """A run that ends elsewhere than MuJoCo's. Positions are of the body's centre of mass, in metres."""

    start: list[float]
    end: list[float] | None  # None if it diverged
    mujoco_end: list[float]
    seconds: float
    qpos: list[float]  # with `qvel`, the start of the run
    qvel: list[float]


@dataclass(frozen=True)
class Trial:
    body: str
    trial: str  # "rest", "drop" or "push"
    runs: int  # from as many places; 0 if MuJoCo found none where the body stays
    fault: Fault | None


def _rest(body: LooseBody, data: mujoco.MjData, rng: np.random.Generator) -> None:
    data.qvel[body.dofs] = 0


def _drop(body: LooseBody, data: mujoco.MjData, rng: np.random.Generator) -> None:
    data.qvel[body.dofs] = 0
    body.shift(data, rng.uniform(0.02, 0.1) * body.up)


def _push(body: LooseBody, data: mujoco.MjData, rng: np.random.Generator) -> None:
    rates = body.rates(data, body.level(rng.normal(size=3)))
    data.qvel[body.dofs] = rng.uniform(0.3, 1.2) * rates[body.dofs] / max(math.hypot(*rates), 1e-6)


def _nudge(body: LooseBody, data: mujoco.MjData, rng: np.random.Generator, tilt: float) -> None:
    body.turn(data, tilt * rng.normal(size=3))
    body.shift(data, body.radius * (0.01 * body.level(rng.uniform(-1, 1, 3)) + 2 * tilt * body.up))
    data.qvel *= rng.uniform(0.95, 1.05, len(data.qvel))


@dataclass(frozen=True)
class _Kind:
    begin: _Change  # from where the body has settled
    seconds: float
    tolerance: float  # of the body's radius, and of the way that it goes in MuJoCo
    tilt: float  # rad, of a nudge


_KINDS = {
    "rest": _Kind(_rest, seconds=10.0, tolerance=0.05, tilt=1e-5),  # enough to topple what is balanced on a tip
    "drop": _Kind(_drop, seconds=0.5, tolerance=0.3, tilt=0.005),  # about as another choice of contact points would
    "push": _Kind(_push, seconds=1.0, tolerance=0.3, tilt=0.005),
}


@dataclass(frozen=True)
class _Suspect:
    """A run that ends farther from MuJoCo's than its tolerance."""

    start: Start
    end: Floats
    wanted: Floats
    tolerance: float  # m


def try_free_bodies(model: mujoco.MjModel) -> list[Trial]:
    if not (bodies := free_bodies(model)):
        return []
    runner = _Runner(model)
    share = min(max(_PLACES_TIMES_DOFS // (model.nv * len(bodies)), _FEWEST_PLACES), _MOST_PLACES)
    places = {body: runner.places(body, share if body.is_rigid else _FEWEST_PLACES) for body in bodies}
    faults = {name: runner.faults(kind, places) for name, kind in _KINDS.items()}
    return [Trial(body.name, name, len(places[body]), faults[name][body]) for body in bodies for name in _KINDS]


class _Runner:
    def __init__(self, model: mujoco.MjModel) -> None:
        self._sim = Simulation(model, _BATCH, "cpu", threads=1)
        self._model = converged(model, tolerance=1e-10)
        self._model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
        self._data = mujoco.MjData(self._model)
        self._rng = np.random.default_rng(0)

    def places(self, body: LooseBody, count: int) -> list[Start]:
        """Where it has settled in MuJoCo, at its modelled place and at others, on various sides."""
        model = self._model
        data = self._data
        rng = self._rng
        places = []
        for index in range(count):
            restart(model, data)
            data.qvel = 0
            if body.is_rigid and index:
                body.turn_over(data, rng)
            if index:
                body.turn(data, rng.uniform(-np.pi, np.pi) * body.up)
            if index % 2:
                body.hold_over_a_support(data, rng)
            if body.set_down(data) and self._advance(_SETTLING_SECONDS) and body.touches(data):
                places.append(Start.of(data))
        return places

    def faults(self, kind: _Kind, places: dict[LooseBody, list[Start]]) -> dict[LooseBody, Fault | None]:
        """The clearest one of each body."""
        starts = {body: [self._changed(body, place, kind.begin) for place in own] for body, own in places.items()}
        results = self._run([start for own in starts.values() for start in own], kind)
        faults = {}
        for body, own in starts.items():
            judged = [self._judge(body, kind, start, self._center(body, next(results))) for start in own]
            suspects = sorted(filter(None, judged), key=lambda x: -_distance(x.end, x.wanted) / x.tolerance)
            confirmed = (x for x in suspects[:_MOST_SUSPECTS] if self._survives_nudges(body, kind, x))
            faults[body] = next((self._fault(body, kind, x) for x in confirmed), None)
        return faults

    def _judge(self, body: LooseBody, kind: _Kind, start: Start, end: Floats) -> _Suspect | None:
        origin = self._center(body, start.qpos)
        tolerance = _LEAST_MISS + kind.tolerance * body.radius
        rests = kind.begin is _rest
        if rests and _distance(end, origin) < tolerance:  # which is right, even where MuJoCo's creeps
            return None
        wanted = self._mujoco_end(body, kind, start)
        if wanted is None or (rests and _distance(wanted, origin) > tolerance):
            return None
        tolerance += kind.tolerance * _distance(wanted, origin)
        return _Suspect(start, end, wanted, tolerance) if _distance(end, wanted) > tolerance else None

    def _survives_nudges(self, body: LooseBody, kind: _Kind, suspect: _Suspect) -> bool:
        """Whether most of our ends are much farther from MuJoCo's than those are from each other."""
        starts = [self._changed(body, suspect.start, partial(_nudge, tilt=kind.tilt)) for _ in range(_NUDGES)]
        misses = [_distance(self._center(body, qpos), suspect.wanted) for qpos in self._run(starts, kind)]
        spread = (statistics.median_low(misses) - suspect.tolerance) / _SPREADS  # the most that MuJoCo's may have
        ends = (self._mujoco_end(body, kind, start) for start in starts)
        return spread > 0 and all(end is not None and _distance(end, suspect.wanted) < spread for end in ends)

    def _fault(self, body: LooseBody, kind: _Kind, suspect: _Suspect) -> Fault:
        return Fault(
            start=self._center(body, suspect.start.qpos).tolist(),
            end=suspect.end.tolist() if np.isfinite(suspect.end).all() else None,
            mujoco_end=suspect.wanted.tolist(),
            seconds=self._timesteps(kind.seconds) * self._model.opt.timestep,
            qpos=suspect.start.qpos.tolist(),
            qvel=suspect.start.qvel.tolist(),
        )

    def _timesteps(self, seconds: float) -> int:
        return min(math.ceil(seconds / self._model.opt.timestep), _MOST_TIMESTEPS)

    def _changed(self, body: LooseBody, start: Start, change: _Change) -> Start:
        start.put(self._model, self._data)
        change(body, self._data, self._rng)
        return Start.of(self._data)

    def _center(self, body: LooseBody, qpos: Floats) -> Floats:
        self._data.qpos = qpos
        return body.center(self._data)

    def _run(self, starts: list[Start], kind: _Kind) -> Iterator[Floats]:
        """The `qpos` at which each ends in `Simulation`."""
        for first in range(0, len(starts), _BATCH):
            batch = starts[first : first + _BATCH]
            ctrl = load_starts(self._sim, self._model, batch + batch[-1:] * (_BATCH - len(batch)))
            self._sim.step(ctrl, self._timesteps(kind.seconds))
            yield from self._sim.qpos.numpy()[: len(batch)].astype(float)

    def _mujoco_end(self, body: LooseBody, kind: _Kind, start: Start) -> Floats | None:
        start.put(self._model, self._data)
        return body.center(self._data) if self._advance(kind.seconds) else None

    def _advance(self, seconds: float) -> bool:
        """False if MuJoCo diverged, or ran out of memory for contacts."""
        mujoco.mj_step(self._model, self._data, self._timesteps(seconds))
        return not self._data.warning.number.any()


def _distance(a: Floats, b: Floats) -> float:
    distance = float(np.linalg.norm(a - b))
    return distance if math.isfinite(distance) else math.inf
