"""Learning curves: from a run's history to points, and from those to a picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.files import replacing
from warpenvs.run.train.checkpoint import COLUMNS


@dataclass(frozen=True)
class Curve:
    """The mean return of the episodes that ended in each stretch of training. A stretch where none did is left out."""

    steps: NDArray[Any]
    seconds: NDArray[Any]
    returns: NDArray[Any]


def curve(history: Sequence[Sequence[float]], points: int = 50) -> Curve:
    columns = dict(zip(COLUMNS, np.reshape(history, (-1, len(COLUMNS))).T, strict=True))
    stretches = [rows for rows in np.array_split(np.arange(len(history)), points) if columns["episodes"][rows].any()]
    last = np.array([rows[-1] for rows in stretches], dtype=int)
    returns = [columns["return_sum"][rows].sum() / columns["episodes"][rows].sum() for rows in stretches]
    return Curve(columns["steps"][last], columns["seconds"][last], np.array(returns))


def draw_curves(path: Path, curves: Mapping[str, Sequence[Curve]]) -> None:
    """One panel for each title."""
    from matplotlib.figure import Figure  # without pyplot, which would look for a display
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(1.6 + 2.6 * len(curves), 3), dpi=120, layout="constrained")
    for axes, (title, runs) in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True):
        for run in runs:
            axes.plot(run.steps, run.returns, marker=".", markersize=3)
        axes.set_title(title, parse_math=False)
        axes.set_xlabel("env steps")
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("episode return in training")
    with replacing(path) as draft:
        figure.savefig(draft, format="png")
