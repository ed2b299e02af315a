"""The panel's rows for a task's rewards and info.

A task's names appear only as labels and values, which the browser shows as text. Markdown and HTML would obey them.
"""

import numpy as np
import viser
from matplotlib.colors import TABLEAU_COLORS

from warpenvs.run.view.session import HISTORY, ViewSession

_COLORS = list(TABLEAU_COLORS.values())


class RewardPanel:
    """Of the env that is selected."""

    def __init__(self, gui: viser.GuiApi, session: ViewSession) -> None:
        self._session = session
        names = ["reward", *session.term_names]
        with gui.add_folder("Rewards: step | episode"):
            self._rewards = [gui.add_text(name, "", disabled=True) for name in names]
        with gui.add_folder("Plot"):
            colors = ["black", *(_COLORS[index % len(_COLORS)] for index in range(len(names) - 1))]
            lines = [{"label": name, "stroke": color} for name, color in zip(names, colors, strict=True)]
            self._plot = gui.add_uplot(
                self._curves(0),
                ({"label": "s"}, *lines),
                scales={"x": {"time": False}},
                legend={"live": False},
                aspect=1.6,
            )
        self._info = {}
        if session.info_names:
            with gui.add_folder("Info", expand_by_default=False):
                self._info = {name: gui.add_text(name, "", disabled=True) for name in session.info_names}

    def show(self, env: int) -> None:
        session = self._session
        for row, latest, total in zip(self._rewards, session.history[-1][env], session.sums[env], strict=True):
            row.value = f"{latest:.4g} | {total:.5g}"
        for name, row in self._info.items():
            row.value = " ".join(f"{x:.4g}" for x in np.ravel(session.reported(name)[env]))
        self._plot.data = self._curves(env)

    def _curves(self, env: int) -> tuple[np.ndarray, ...]:
        """Seconds before now, then the reward and each term."""
        history = np.nan_to_num([step[env] for step in self._session.history], posinf=0, neginf=0)
        padded = np.pad(history, [(HISTORY - len(history), 0), (0, 0)])
        return (np.arange(1 - HISTORY, 1) * self._session.dt, *padded.T)
