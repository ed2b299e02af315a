"""Frames and image observations, as users get them from an env."""

import os
import pickle

import gymnasium as gym
import numpy as np
import pygame
import pytest
import torch
import warp as wp
from batches import ALL_TASKS, MODES, MUJOCO_TASKS, TASK_SWEEP, actions_for, assert_same, make, python
from gymnasium.envs.mujoco import hopper_v5

from warpenvs.envs.outputs import numpy_output
from warpenvs.render.camera import Camera

SMALL = {"width": 40, "height": 30}


@pytest.mark.parametrize("task", TASK_SWEEP)
def test_frames_show_each_env_and_the_window_shows_the_first(task):
    size = SMALL if task in MUJOCO_TASKS else {}
    envs, shown = (make(task, 3, render_mode=mode, **size) for mode in ("rgb_array", "human"))
    single = gym.make(f"warpenvs/{task}", render_mode="rgb_array", **size)
    envs.reset(seed=0), shown.reset(seed=0), single.reset(seed=2)
    for actions in actions_for(envs, 2):
        envs.step(actions), shown.step(actions), single.step(actions[2])
    frames = envs.render()
    assert len(frames) == 3 and frames[0].dtype == np.uint8 and frames[0].std() > 1
    assert not size or frames[0].shape == (30, 40, 3)
    np.testing.assert_array_equal(frames[-1], single.render())
    np.testing.assert_array_equal(pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1), frames[0])
    shown.close()
    assert not pygame.display.get_init()


@pytest.mark.parametrize("task", [task for task in ALL_TASKS if task not in MUJOCO_TASKS])
def test_classic_frames_are_gymnasiums(task):
    env, reference = (gym.make(name, render_mode="rgb_array") for name in (f"warpenvs/{task}", task))
    env.reset(seed=0), reference.reset(seed=0), env.action_space.seed(0)
    for _ in range(3):
        np.testing.assert_array_equal(env.render(), reference.render())
        action = env.action_space.sample()
        env.step(action), reference.step(action)


def test_one_frame_of_many_costs_one_and_shows_the_moment_it_was_asked_for(monkeypatch):
    envs, drawn, draw = make("Ant-v5", 4096, render_mode="rgb_array", **SMALL), [], Camera.draw
    monkeypatch.setattr(Camera, "draw", lambda self, *a, **k: (drawn.append(self._shape), draw(self, *a, **k))[1])
    envs.reset(seed=0)
    frames = envs.render()
    first = frames[4000]
    assert drawn == [(1, 30, 40)] and len(frames) == 4096
    envs.step(actions_for(envs, 1)[0])
    np.testing.assert_array_equal(frames[4000], first)
    assert (envs.render()[4000] != first).any() and (frames[3999:4001][0] != first).any()


def test_frames_keep_the_floor_under_a_far_runner_and_can_be_pickled():
    envs = make("Hopper-v5", 1, render_mode="rgb_array", **SMALL)
    envs.reset(seed=0)
    envs.unwrapped.set_state(envs.unwrapped.qpos + 500 * np.eye(6)[0], envs.unwrapped.qvel)
    (frame,) = pickle.loads(pickle.dumps(envs.render()))
    assert np.ptp(frame[-1, :15, 1]) > 100


def test_gymnasiums_rendering_wrappers():
    env = gym.wrappers.AddRenderObservation(gym.make("warpenvs/Hopper-v5", render_mode="rgb_array", **SMALL))
    collecting = gym.make("warpenvs/Hopper-v5", render_mode="rgb_array_list", **SMALL)
    seen = [env.reset(seed=0)[0], env.step(np.ones(3))[0]]
    collecting.reset(seed=0), collecting.step(np.ones(3))
    assert_same(collecting.render(), seen)


def test_depth_frames_hold_opengls_values():
    env = gym.make("warpenvs/Ant-v5", render_mode="rgbd_tuple", observation="depth", **SMALL)
    metres, (rgb, buffer), model = env.reset(seed=0)[0], env.render(), env.unwrapped.model
    near, far = (plane * model.stat.extent for plane in (model.vis.map.znear, model.vis.map.zfar))
    assert rgb.shape == (30, 40, 3) and buffer.dtype == np.float32
    np.testing.assert_allclose(near / (1 - buffer * (1 - near / far)), metres, rtol=2e-3)


def test_camera_keywords():
    def frame(**keywords):
        env = gym.make("warpenvs/Hopper-v5", render_mode="rgb_array", **SMALL, **keywords)
        env.reset(seed=0)
        return env.render().tobytes()

    config = hopper_v5.DEFAULT_CAMERA_CONFIG
    assert frame() == frame(camera_name="track") == frame(camera_id=0, max_geom=10, visual_options={})
    assert frame() != frame(camera_id=-1) == frame(default_camera_config=config) != frame(default_camera_config={})


def test_several_cameras_each_give_what_they_do_alone():
    options = {"observation": "rgb", "render_mode": "rgb_array", **SMALL}
    both, *alone = (make("Hopper-v5", 2, camera_id=chosen, **options) for chosen in ([0, -1], 0, -1))
    seen, _ = both.reset(seed=0)
    assert seen in both.observation_space
    assert_same(seen, {"rgb_-1": alone[1].reset(seed=0)[0], "rgb_0": alone[0].reset(seed=0)[0]})
    assert_same(both.render()[1], np.hstack([envs.render()[1] for envs in alone]))
    named = make("Hopper-v5", 2, camera_name=["track"], observation=["state", "depth"])
    assert list(named.reset()[0]) == ["depth_track", "state"]


def test_rendering_needs_no_display_and_no_gl():
    environment = {key: value for key, value in os.environ.items() if key != "DISPLAY"} | {"MUJOCO_GL": "disable"}
    code = (
        "import sys, gymnasium\n"
        "env = gymnasium.make('warpenvs:warpenvs/Ant-v5', render_mode='rgb_array')\n"
        "env.reset()\n"
        "assert env.render().shape == (480, 480, 3) and not {'OpenGL', 'glfw', 'pygame'} & set(sys.modules)"
    )
    assert python(code, env=environment).stderr == ""


EVERYTHING = ["state", "rgb", "depth", "segmentation"]


@pytest.mark.parametrize("output", ["numpy", "torch"])
def test_image_observations_through_same_step_autoreset(output):
    options = {"observation": EVERYTHING, "max_episode_steps": 3, **SMALL}
    automatic, manual = (
        make("Ant-v5", 5, "SameStep", output=output, **options),
        make("Ant-v5", 5, "Disabled", **options),
    )
    plain = make("Ant-v5", 5, "SameStep", output=output, max_episode_steps=3)
    for envs in (automatic, manual, plain):
        envs.reset(seed=0)
        envs.step(np.zeros((5, 8)))
        envs.reset(options={"reset_mask": np.arange(5) < 2})
    for actions in actions_for(plain, 6):
        (got, *_, info), (last, _, _, ended, _) = automatic.step(actions), manual.step(actions)
        want = manual.reset(options={"reset_mask": ended})[0] if ended.any() else last
        assert {name: np.asarray(part) for name, part in got.items()} in automatic.observation_space
        assert_same(got["state"], plain.step(actions)[0])
        for name in EVERYTHING[1:]:
            assert_same(got[name], want[name])
            for env in np.flatnonzero(ended):
                final = info["final_obs"]
                assert_same(final[name][env] if output == "torch" else final[env][name], last[name][env])


def test_one_channel_is_a_box_also_through_device_buffers(monkeypatch):
    envs = make("Reacher-v5", 3, observation="rgb")
    assert envs.single_observation_space == gym.spaces.Box(0, 255, (84, 84, 3), np.uint8)
    monkeypatch.setattr(numpy_output, "HostBuffers", numpy_output.CopyingBuffers)
    copied = make("Reacher-v5", 3, "SameStep", observation="rgb", max_episode_steps=1, render_mode="rgb_array", **SMALL)
    monkeypatch.undo()
    envs = make("Reacher-v5", 3, "SameStep", observation="rgb", max_episode_steps=1, render_mode="rgb_array", **SMALL)
    assert_same(copied.reset(seed=0), envs.reset(seed=0))
    assert_same(copied.step(np.ones((3, 2))), envs.step(np.ones((3, 2))))
    assert_same(copied.render()[1], envs.render()[1])


@pytest.mark.parametrize("mode", MODES)
def test_image_observations_replay_in_a_graph(mode):
    options = {"observation": EVERYTHING, "output": "torch", "max_episode_steps": 3, **SMALL}
    captured, eager = (make("Hopper-v5", 4, mode, **options) for _ in range(2))
    captured.reset(seed=0), eager.reset(seed=0)
    actions = torch.ones(4, 3)
    with wp.ScopedCapture(device="cpu") as capture:
        replayed = captured.step(actions)
    for _ in range(9):
        wp.capture_launch(capture.graph)
        assert_same(replayed, eager.step(actions))


@pytest.mark.parametrize(
    "task, keywords, error, words",
    [
        ("Ant-v5", {"render_mode": "ansi"}, ValueError, "render_mode must be None or one of"),
        ("Ant-v5", {"observation": "pixels"}, ValueError, "observation must be one or a list of"),
        ("Ant-v5", {"camera_name": "top"}, ValueError, "no camera 'top'.*track"),
        ("Ant-v5", {"camera_id": 4}, ValueError, "camera_id must be from -1 to 0"),
        ("Ant-v5", {"camera_id": 0, "camera_name": "track"}, ValueError, "not both"),
        ("Ant-v5", {"camera_name": []}, ValueError, "at least one camera"),
        ("Ant-v5", {"camera_id": [0, 0]}, ValueError, "none twice"),
        ("Ant-v5", {"camera_name": ["track", "top"]}, ValueError, "no camera 'top'"),
        ("Ant-v5", {"width": 0}, ValueError, "width"),
        ("Ant-v5", {"default_camera_config": {"distanse": 1}}, ValueError, "Did you mean 'distance'"),
        ("Ant-v5", {"observation": "rgb", "width": 2**14, "height": 2**14}, ValueError, "pixels"),
        ("CartPole-v1", {"observation": "rgb"}, ValueError, r"\['state', 'flat'\]"),
        ("CartPole-v1", {"width": 100}, TypeError, "no camera"),
    ],
)
def test_mistakes(task, keywords, error, words):
    with pytest.raises(error, match=words):
        make(task, 5, **keywords)
