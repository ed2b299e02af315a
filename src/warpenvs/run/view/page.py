"""The viewer's page, and the loop that keeps it up to date in real time."""

import queue
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import viser

from warpenvs.run.view.dials import dials
from warpenvs.run.view.mirror import Floats
from warpenvs.run.view.panel import RewardPanel
from warpenvs.run.view.pushes import Push, grip_at
from warpenvs.run.view.session import ViewSession
from warpenvs.run.view.stage import Drag, Stage

_FRAME = 1 / 60  # s
_READOUT = 0.2  # s between updates of the panel, which cost the browser more than frames do
_SPEEDS = {"1/16": 1 / 16, "1/8": 1 / 8, "1/4": 1 / 4, "1/2": 1 / 2, "1": 1.0, "2": 2.0, "4": 4.0}


class ViewerPage:
    """viser's threads only queue what the user asks for. The thread that calls `run` does it, between steps."""

    def __init__(self, server: viser.ViserServer, session: ViewSession, title: str, paused: bool = False) -> None:
        self._server = server
        self._session = session
        self._requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._pointers: dict[int, Floats] = {}  # in the picture's frame, which may move under a still mouse
        self._paused = paused
        self._stage = Stage(server, session.mirror, lambda drag: self._requests.put(partial(self._drag, drag)))
        scene = self._stage.scene
        scene.set_refresh_handler(self._redraw)

        gui = server.gui
        gui.set_panel_label(title)
        gui.main_panel.dock_right()
        tabs = gui.add_tab_group()
        with tabs.add_tab("Run"):
            self._add_controls(gui)
            self._add_tunables(gui)
            self._rewards = RewardPanel(gui, session)
        with tabs.add_tab("Scene"):
            self._add_layout(gui)
            scene.create_scene_gui(camera_distance=3 * self._stage.width, camera_azimuth=60, camera_elevation=25)
            scene.create_groups_gui()
        with tabs.add_tab("Overlays"):
            scene.create_overlay_gui()
        self._stage.draw()
        self._show_numbers()

    def _add_controls(self, gui: viser.GuiApi) -> None:
        self._pause = gui.add_button(self._pause_label)
        self._pause.on_click(self._queued(lambda _: self._set_paused(not self._paused)))
        gui.add_button("Step").on_click(self._queued(lambda _: self._single_step()))
        gui.add_button("Reset").on_click(self._queued(lambda _: self._session.reset()))
        self._speed = gui.add_dropdown("Speed", list(_SPEEDS), initial_value="1", hint="Of real time")
        self._envs = gui.add_slider("Env", 0, self._session.envs.num_envs - 1, 1, 0, hint="For contacts and rewards")
        self._envs.on_update(self._queued(self._select))
        gui.add_checkbox("Contacts", False).on_update(self._queued(self._show_contacts))
        self._status = gui.add_text("Episode", "", disabled=True)

    def _add_tunables(self, gui: viser.GuiApi) -> None:
        envs = self._session.envs
        if not envs.tunables:
            return
        with gui.add_folder("Tunables"):
            for dial in dials(envs):
                if isinstance(dial.value, bool):
                    control = gui.add_checkbox(dial.label, dial.value)
                else:
                    control = gui.add_slider(dial.label, dial.low, dial.high, dial.step, dial.value)
                control.on_update(self._queued(partial(dial.turn, envs)))

    def _add_layout(self, gui: viser.GuiApi) -> None:
        for label, name in (("Side by side", "side_by_side"), ("Hide others", "alone")):
            box = gui.add_checkbox(label, getattr(self._stage, name))
            box.on_update(self._queued(partial(setattr, self._stage, name)))

    def _queued(self, action: Callable[[Any], None]) -> Callable[[Any], Any]:
        """A callback that has the loop call `action` with the control's value."""

        async def callback(event: Any) -> None:
            self._requests.put(partial(action, event.target.value))

        return callback

    def _redraw(self) -> None:
        """Any request leads to a frame."""
        self._requests.put(lambda: None)

    @property
    def _pause_label(self) -> str:
        return "Play" if self._paused else "Pause"

    def _set_paused(self, paused: bool) -> None:
        self._paused = paused
        self._pause.label = self._pause_label

    def _single_step(self) -> None:
        self._set_paused(True)
        self._step()

    def _select(self, env: int) -> None:
        self._stage.selected = min(max(env, 0), self._session.envs.num_envs - 1)

    def _show_contacts(self, shown: bool) -> None:
        self._stage.scene.show_contact_points = shown
        self._stage.scene.show_contact_forces = shown

    def _drag(self, drag: Drag) -> None:
        session = self._session
        self._pointers[drag.client] = drag.pointer
        if drag.phase == "start":
            mirror = session.mirror
            mirror.forward(drag.env)
            held = self._stage.in_env(drag.env, drag.held)
            grip = grip_at(mirror.model, mirror.data, drag.geom, held)
            session.pushes[drag.client] = Push(drag.env, drag.geom, grip, target=held)
        elif drag.phase == "end":
            session.pushes.pop(drag.client, None)
            del self._pointers[drag.client]

    def _step(self) -> None:
        for client, push in self._session.pushes.items():
            push.target[:] = self._stage.in_env(push.env, self._pointers[client])
        self._session.step()

    def _show_numbers(self) -> None:
        env = self._stage.selected
        steps = self._session.steps[env]
        self._status.value = f"step {steps}, {steps * self._session.dt:.2f} s"
        self._rewards.show(env)

    def _obey(self, until: float) -> bool:
        """Do what is asked until a time. Returns whether anything was."""
        time.sleep(max(until - time.monotonic(), 0))
        count = self._requests.qsize()
        for _ in range(count):
            self._requests.get()()
        return count > 0

    def run(self) -> NoReturn:
        owed = 0.0  # seconds that the envs are behind
        stale = False  # the panel's numbers
        frame = shown = time.monotonic()
        while True:
            changed = self._obey(until=frame + _FRAME)
            previous, frame = frame, time.monotonic()
            if not self._paused and self._server.get_clients():
                owed += (frame - previous) * _SPEEDS.get(self._speed.value, 1.0)
            while owed >= self._session.dt:
                self._step()
                changed = True
                # A machine that cannot keep up shows slow motion, and still answers the mouse.
                owed = owed - self._session.dt if time.monotonic() < frame + _FRAME else 0.0
            if changed:
                self._stage.draw()
                stale = True
            if stale and frame > shown + _READOUT:
                self._show_numbers()
                stale = False
                shown = frame
