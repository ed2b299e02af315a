"""`warpenvs view` as a user runs it, in a headless Chromium. It needs the `viewer` extra and Playwright."""

import errno
import importlib.util
import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image
from viewed import MARKUP, RANDOMIZE

from warpenvs.cli import main

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not importlib.util.find_spec("mjviser"), reason="needs the viewer extra"),
]

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
PATIENCE = 120  # s; only a failure waits this long
PICTURE = {"x": 0, "y": 0, "width": 440, "height": 400}  # beside the panel
# As in the quick tier, so that its kernel serves.
SETTINGS = [f"--set=randomize.{name}={ends}" for name, ends in RANDOMIZE.items()]


@contextmanager
def viewer(*arguments):
    """Yields the address. The command must then end at Ctrl-C, with nothing more to say."""
    command = [sys.executable, "-m", "warpenvs", "view", *arguments, "--json", "--port=0", "--threads=1"]
    with subprocess.Popen(
        command,
        cwd=Path(__file__).parents[1],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background jobs ignore it
    ) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            yield json.loads(line)["url"]
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=PATIENCE) == ("", "")
            assert process.returncode == 0
        finally:
            process.kill()


@contextmanager
def browsing(url):
    """Yields the page, which must raise no error and ask nothing of any other server."""
    from playwright.sync_api import sync_playwright

    flags = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-quic"]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    problems = []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=flags) as browser:
        page = browser.new_page(viewport={"width": 780, "height": 400}, reduced_motion="reduce")
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url.startswith((url, "blob:", "data:")) or problems.append(request))
        page.goto(f"{url}/?fixedDpr=0.4")  # few pixels, since the CPU draws them
        page.locator(".mantine-Notification-closeButton").dispatch_event("click")  # it warns of just that
        yield page
    assert not problems


def until(read, holds=bool):
    deadline = time.monotonic() + PATIENCE
    while not holds(value := read()):
        assert time.monotonic() < deadline, value
        time.sleep(0.1)
    return value


def pixels(page, channel, margin=80):
    """The x and y of those in which this channel dominates."""
    image = np.asarray(Image.open(io.BytesIO(page.screenshot(clip=PICTURE))).convert("RGB"), dtype=int)
    return np.argwhere(image[..., channel] > np.delete(image, channel, 2).max(2) + margin)[:, ::-1]


def unpushed_x(steps, env=0):
    """How many steps the page has taken depends on the clock, but where they lead does not."""
    envs = gym.make_vec("Viewed-v0", 2, device="cpu", seed=0, max_episode_steps=-1, randomize=RANDOMIZE)
    _, info = envs.reset()
    for _ in range(steps):
        info = envs.step(np.zeros(envs.action_space.shape))[4]
    return info["x"][env]


@pytest.mark.skipif(not (CHROMIUM and importlib.util.find_spec("playwright")), reason="needs Chromium and Playwright")
def test_a_user_steps_pushes_and_tunes():
    arguments = ["viewed:Viewed-v0", "--num-envs=2", "--policy=zero", "--paused", "--set=max_episode_steps=-1"]
    with viewer(*arguments, *SETTINGS) as url, browsing(url) as page:
        assert url.startswith("http://127.0.0.1:")

        def row(label):
            return page.locator("label").filter(has_text=re.compile(f"^{re.escape(label)}$")).locator("xpath=../../..")

        def control(label):
            return row(label).locator("input:not([type=hidden])")

        def press(name):
            page.get_by_role("button", name=name, exact=True).click()

        def in_scene_tab(label):
            page.get_by_role("tab", name="Scene").click()
            control(label).click()
            page.get_by_role("tab", name="Run").click()

        def steps():
            return int(re.match(r"step (\d+)", control("Episode").input_value())[1])

        def x():
            return float(control("x").input_value())

        # Names are text, and what moves is drawn.
        assert control(MARKUP).input_value() == "0 | 0"
        assert page.locator("#injected").count() == 0 and page.get_by_role("link", name="link").count() == 0
        until(lambda: [len(pixels(page, channel)) for channel in range(3)], all)

        press("Step")
        press("Step")
        until(steps, lambda now: now == 2)
        assert control("bonus").input_value() == "1 | 2"

        slider = row("wage").get_by_role("slider")
        slider.hover()
        thumb = slider.bounding_box()
        page.mouse.down()
        page.mouse.move(thumb["x"] + 60, thumb["y"])
        page.mouse.up()
        wage = until(lambda: float(slider.get_attribute("aria-valuenow")), lambda now: now > 2)
        until(lambda: press("Step") or control("bonus").input_value(), lambda now: now.startswith(f"{wage:g} |"))

        # With the first env hidden, the red ball is the second's.
        in_scene_tab("Hide others")
        control("Env").fill("1")
        until(x, lambda now: now == pytest.approx(unpushed_x(steps(), env=1), rel=1e-3))
        press("Play")
        until(steps, lambda now: now > 40)
        start = x()
        ball = np.median(pixels(page, 0), axis=0)
        page.mouse.move(*ball)
        page.mouse.down()
        page.mouse.move(ball[0] + 170, ball[1], steps=3)
        until(x, lambda now: now > start + 0.4)
        until(lambda: np.median(pixels(page, 0)[:, 0]), lambda now: now > ball[0] + 100)
        page.mouse.up()
        press("Pause")
        page.get_by_role("button", name="Play").wait_for()
        control("Env").fill("0")
        until(x, lambda now: now == pytest.approx(unpushed_x(steps()), rel=1e-3))

        # With the geoms hidden, only a contact's marks are red.
        in_scene_tab("G0")
        until(lambda: len(pixels(page, 0, margin=20)), lambda count: count == 0)
        control("Contacts").click()
        until(lambda: len(pixels(page, 0, margin=20)))

        press("Reset")
        until(steps, lambda now: now == 0)


def test_a_run_is_shown_under_its_policy(tmp_path):
    from warpenvs.run import load_policy
    from warpenvs.run.view.session import ViewSession
    from warpenvs.run.view.source import view_source

    run = str(tmp_path / "run")
    sizes = ["--num-envs=8", "--total-steps=256", "--threads=1", "--device=cpu"]
    assert main(["train", "HalfCheetah-v5", "--out", run, "--set=keywords.ctrl_cost_weight=3", *sizes]) == 0
    source = view_source(run, {"keywords": {"forward_reward_weight": 0.0}, "device": "cpu"})
    envs = source.envs()
    actions = load_policy(run)(source.envs().reset()[0])
    session = ViewSession(envs, source.policy(envs))
    session.step()
    np.testing.assert_allclose(session.sums[:, 0], -3 * (actions**2).sum(1), rtol=1e-5)
    with viewer(run) as url, urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        assert b"<html" in answer.read()


def test_a_busy_port_is_refused_unless_it_is_the_default(monkeypatch, capsys):
    from warpenvs.run.view import server

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["view", "Ant-v5", "--port", str(port)]) == 2
        assert f"cannot listen on 127.0.0.1, port {port}: {os.strerror(errno.EADDRINUSE)}" in capsys.readouterr().err
        monkeypatch.setattr(server, "DEFAULT_PORT", port)
        with server.serving("127.0.0.1", None) as started:
            assert started.get_port() != port
            socket.create_connection(("127.0.0.1", started.get_port())).close()
    for flag, message in (("--port=65536", "--port must be from 0"), ("--host=", "--host must not be empty")):
        assert main(["view", "Ant-v5", flag]) == 2
        assert message in capsys.readouterr().err
