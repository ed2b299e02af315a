"""Which scene and frames each index of a dataset stands for."""

import bisect
import itertools
import operator

import numpy as np

from warpenvs.data.load.options import Options
from warpenvs.data.load.scene import StoredScene


class Windows:
    """Indices run by scene, then by start. Memory grows with the scenes, and not with their windows."""

    def __init__(self, scenes: list[StoredScene], options: Options) -> None:
        self._scenes = scenes
        self._options = options
        length = options.sequence_length
        random = options.random_step_size
        counts = [len(self._starts(scene, options.skip_step_size)[:: self._stride]) for scene in scenes]
        self._firsts = [0, *itertools.accumulate(counts)]
        self._shares = list(itertools.accumulate(random.sampling_weights or [1.0] * len(random.step_sizes)))
        step = max(random.step_sizes)
        if random.enable and (short := [scene for scene in scenes if not self._starts(scene, step)]):
            raise ValueError(
                f"{short[0].folder} has {short[0].length} frames, too few for sequence_length={length} at step {step} "
                f"of random_step_size, after skip_first_frames={options.skip_first_frames}"
            )
        if scenes and not len(self):
            raise ValueError(
                f"no {options.split} scene of {options.split_file} is long enough for sequence_length={length}, "
                f"skip_step_size={options.skip_step_size} and skip_first_frames={options.skip_first_frames}; "
                f"the longest has {max(scene.length for scene in scenes)} frames"
            )

    def __len__(self) -> int:
        return self._firsts[-1]

    @property
    def _stride(self) -> int:
        """In stored frames."""
        return self._options.stride * self._options.skip_step_size

    def _starts(self, scene: StoredScene, step: int) -> range:
        return range(self._options.skip_first_frames, scene.length - (self._options.sequence_length - 1) * step)

    def position(self, index: int) -> int:
        """Counted from the start, if it was from the end."""
        index = operator.index(index)
        size = self._firsts[-1]
        if not -size <= index < size:
            raise IndexError(f"index {index} is out of range for {size} samples")
        return int(index % size)

    def find(self, position: int, rng: np.random.Generator) -> tuple[StoredScene, range]:
        options = self._options
        number = bisect.bisect_right(self._firsts, position) - 1
        scene = self._scenes[number]
        random = options.random_step_size
        if random.enable:
            step = random.step_sizes[bisect.bisect_right(self._shares, rng.random() * self._shares[-1])]
            starts = self._starts(scene, step)
            start = starts[int(rng.random() * len(starts)) if random.random_start_frame else position % len(starts)]
        else:
            step = options.skip_step_size
            start = options.skip_first_frames + (position - self._firsts[number]) * self._stride
        return scene, range(start, start + options.sequence_length * step, step)
