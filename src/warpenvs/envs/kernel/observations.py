"""Keeping an env's latest observation in a kernel, and writing it out.

A stretch that is a ring's frames unchanged is not kept twice. A loop copies it, so a long history costs no code.
"""

from dataclasses import dataclass
from typing import Any

from warpenvs.compiler import FLOAT32, Interface, Vector, array, repeat
from warpenvs.compiler.trace.scalar import Value
from warpenvs.envs.kernel.rings import Rings
from warpenvs.task.arithmetic import Arithmetic
from warpenvs.task.calls import Observation
from warpenvs.task.meters import MeasuredTerm, Meter, Reading

_SHORTEST_LOOP = 8  # entries


def flattened(named: dict[str, Any]) -> Vector:
    return array([x for value in named.values() for x in array(value).flat])


def joined(observation: Observation) -> Vector:
    return flattened(observation) if isinstance(observation, dict) else observation


@dataclass
class RingStretch:
    entry: int  # its first, in the observation
    term: int
    item: int  # its first, in the term's frames
    length: int = 1


class TrialMeter(Meter):
    """Gives stand-ins, by which it finds its frames in the observation."""

    def __init__(self, arithmetic: Arithmetic) -> None:
        super().__init__(arithmetic)
        self._origins: dict[int, tuple[int, int]] = {}  # by a stand-in's id, its term and item

    def _frames(self, number: int, term: MeasuredTerm, values: Vector, reading: Reading) -> Vector:
        frames = [Value("parameter", (), FLOAT32) for _ in range(term.history * term.size)]
        self._origins |= {x.id: (number, item) for item, x in enumerate(frames)}
        return array(frames)

    def stretches(self, observation: Vector) -> list[RingStretch]:
        found: list[RingStretch] = []
        for entry, x in enumerate(observation):
            if not isinstance(x, Value) or x.id not in self._origins:
                continue
            term, item = self._origins[x.id]
            last = found[-1] if found else None
            if last and (last.entry + last.length, last.term, last.item + last.length) == (entry, term, item):
                last.length += 1
            else:
                found.append(RingStretch(entry, term, item))
        return [stretch for stretch in found if stretch.length >= _SHORTEST_LOOP]


class ObservationStore:
    def __init__(self, interface: Interface, size: int, rings: Rings, stretches: list[RingStretch]) -> None:
        self._io = interface
        self._size = size
        self._rings = rings
        self.stretches = stretches
        in_rings = {each.entry + step for each in stretches for step in range(each.length)}
        self._kept = [entry for entry in range(size) if entry not in in_rings]
        self._place = interface.state("observation", FLOAT32, len(self._kept))

    def without_stretches(self, observation: Vector) -> Vector:
        """With zeros in their place."""
        observation = observation.copy()
        for each in self.stretches:
            observation[each.entry : each.entry + each.length] = 0.0
        return observation

    def set(self, observation: Vector) -> None:
        self._place.set(observation[self._kept])

    def write(self, name: str) -> None:
        if not self.stretches:
            self._io.write(name, self._place.get())
            return
        with self._io.writing(name, FLOAT32, self._size) as row:
            for entry, value in zip(self._kept, self._place.get(), strict=True):
                row.at(entry).set(value)
            for each in self.stretches:
                start = self._rings.start(each.term, *self._rings.cursor(each.term))
                for step in repeat(each.length):
                    row.at(each.entry + step).set(self._rings.entry(start + step, each.item))
