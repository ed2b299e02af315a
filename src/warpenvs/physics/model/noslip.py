"""The settings of the pass that takes the slip out of friction."""

from dataclasses import dataclass

from warpenvs.physics.model.pairs import Pair


@dataclass(frozen=True)
class NoSlip:
    primal: bool  # a loop around the solver, and not sweeps after it
    iterations: int
    tolerance: float  # (m/s^2)^2: on what an iteration gains, over the trace of the mass matrix
    islands: bool  # whether trees that no constraint joins stop each by itself
    ranks: dict[tuple[int, int], int]  # by its geoms, lower first: where MuJoCo lists a pair's contacts

    def rank(self, pair: Pair) -> int:
        return self.ranks[min(pair.first, pair.second), max(pair.first, pair.second)]
