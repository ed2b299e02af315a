"""The task that follows a clip, on C MuJoCo. Clips are made by MuJoCo's integrator, so their truth is known."""

import gymnasium as gym
import mujoco
import numpy as np
import pytest

import warpenvs  # noqa: F401

NQ, NV = 19, 18


def make(**keywords):
    return gym.make("warpenvs/MotionTracking-v0", backend="mujoco", **keywords).unwrapped


@pytest.fixture(scope="module")
def model():
    return make().model


VELOCITY = np.hstack([[0.4, -0.2, 0.1, 0.5, -1.0, 2.0], np.linspace(-0.3, 0.3, 12)])


def drifting(model, times):
    """In the air, tilted, at a constant qvel."""
    start = np.hstack([[0, 0, 2, 0.8, 0.6, 0, 0], np.tile([0, 0.8, -1.6], 4)])
    poses = np.tile(start, (len(times), 1))
    for qpos, time in zip(poses, times, strict=True):
        mujoco.mj_integratePos(model, qpos, VELOCITY, time)
    return poses


def saved(folder, **arrays):
    np.savez(folder / "clip.npz", **{name: x for name, x in arrays.items() if x is not None})
    return str(folder / "clip.npz")


@pytest.mark.parametrize("fps", [30, 50, 120])
def test_a_clip_is_resampled_to_the_step_and_gets_its_velocities(model, tmp_path, fps):
    qpos = drifting(model, np.arange(fps + 1) / fps)
    qpos[1::2, 3:7] *= -1  # the same orientations
    env = make(clip_file=saved(tmp_path, qpos=qpos, fps=fps))
    clip = env.get_table("clip").copy()
    expected = drifting(model, np.arange(round(1 / env.dt) + 1) * env.dt)
    clip[:, 3:7] *= np.sign(np.sum(clip[:, 3:7] * expected[:, 3:7], axis=1, keepdims=True))
    np.testing.assert_allclose(clip[:, :NQ], expected, atol=1e-5)
    np.testing.assert_allclose(clip[:, NQ:], np.tile(VELOCITY, (len(clip), 1)), atol=1e-5)


def test_episodes_start_anywhere_on_the_clip_with_its_own_qvel_and_are_truncated_at_its_end(model, tmp_path):
    qpos, qvel = drifting(model, np.arange(5) / 50), np.tile(0.5 * VELOCITY, (5, 1))
    env = make(clip_file=saved(tmp_path, qpos=qpos, qvel=qvel, fps=50))
    starts = set()
    for seed in range(16):
        frame = int(env.reset(seed=seed)[1]["frame"])
        starts.add(frame)
        np.testing.assert_allclose(np.hstack([env.qpos, env.qvel]), np.hstack([qpos[frame], qvel[frame]]), atol=1e-6)
        ends = [env.step(np.zeros(12))[2:4] for _ in range(frame, 4)]
        assert ends == [(False, False)] * (3 - frame) + [(False, True)]
    assert starts == {0, 1, 2, 3}


def test_a_robot_on_the_clip_earns_one_and_one_that_strays_is_terminated(model, tmp_path):
    """The clip is a free fall, in which the servos have nothing to do."""
    data = mujoco.MjData(model)
    data.qpos = drifting(model, [0])[0]
    data.ctrl = data.qpos[7:]
    frames = []
    for _ in range(20):
        frames.append(np.hstack([data.qpos, data.qvel]))
        mujoco.mj_step(model, data, 4)
    qpos, qvel = np.split(np.array(frames), [NQ], axis=1)
    env = make(clip_file=saved(tmp_path, qpos=qpos, qvel=qvel, fps=50))
    env.reset(seed=0)
    assert env.step(np.zeros(12))[1:3] == (pytest.approx(1, abs=1e-5), False)

    for moved, turned, term, expected, is_lost in [
        (0.1, 0, "reward_place", 0.3 / np.e, False),
        (0.31, 0, "reward_place", 0, True),
        (0, 0.2, "reward_orientation", 0.2 / np.e, False),
        (0, 0.81, "reward_orientation", 0, True),
    ]:
        env.reset(seed=0)
        start = env.qpos
        mujoco.mj_integratePos(model, start, np.hstack([moved, 0, 0, 0, turned, np.zeros(13)]), 1)
        env.set_state(start, env.qvel)
        _, _, terminated, _, info = env.step(np.zeros(12))
        assert (info[term], terminated) == (pytest.approx(expected, abs=1e-4), is_lost)


def test_the_observation_is_the_same_wherever_the_clip_is_and_however_it_faces(model, tmp_path):
    qpos = drifting(model, np.arange(20) / 50)
    turned = qpos.copy()
    turned[:, :2] = qpos[:, [1, 0]] * [-1, 1] + [3, -2]
    for row, old in zip(turned, qpos, strict=True):
        mujoco.mju_mulQuat(row[3:7], np.sqrt([0.5, 0, 0, 0.5]), old[3:7])
    seen = [make(clip_file=saved(tmp_path, qpos=each, fps=50)).reset(seed=0)[0] for each in (qpos, turned)]
    np.testing.assert_allclose(*seen, atol=1e-5)
    np.testing.assert_allclose(seen[0][-27:-15], VELOCITY[6:] / 50, atol=1e-5)  # the joints' way to the next frame


def test_the_default_trot_keeps_its_planted_feet_still_on_the_ground(model):
    data = mujoco.MjData(model)
    feet = [k for k in range(model.ngeom) if model.geom(k).name.endswith("_foot")]
    places = []
    for row in make().get_table("clip")[:50]:
        data.qpos = row[:NQ]
        mujoco.mj_kinematics(model, data)
        places.append(data.geom_xpos[feet].copy())
    clearance = np.array(places)[..., 2] - model.geom_size[feet, 0]
    planted = (clearance[1:] < 1e-5) & (clearance[:-1] < 1e-5)
    assert len(feet) == 4 and (planted.sum(axis=1) >= 2).all()
    assert (clearance.min(), clearance.max()) == pytest.approx((0, 0.06), abs=1e-4)
    assert abs(np.diff(places, axis=0)[planted]).max() < 1e-5


STILL = np.tile(np.eye(NQ)[3], (3, 1))


@pytest.mark.parametrize(
    "arrays, words",
    [
        ({"qpos": None}, "has no array 'qpos'"),
        ({"fps": None}, "has no array 'fps'"),
        ({"qpos": STILL[:, :18]}, r"qpos .* must have the shape \(2 or more, 19\), got \(3, 18\)"),
        ({"qpos": STILL[:1]}, r"got \(1, 19\)"),
        ({"qpos": 1.0}, r"got \(\)"),
        ({"qpos": np.full((3, NQ), np.nan)}, "qpos .* must hold finite numbers"),
        ({"qpos": 2 * STILL}, "must be unit quaternions"),
        ({"qpos": STILL.astype(object)}, "is not an .npz file of numbers"),
        ({"qvel": np.zeros((2, NV))}, r"qvel .* must have the shape \(3, 18\)"),
        ({"fps": "fast"}, "fps .* must hold finite numbers"),
        ({"fps": [30, 60]}, "must be one number"),
        ({"fps": 0.02}, "frames per second, 1 or more"),
        ({"fps": 1000}, "is shorter than a step of 0.02 s"),
    ],
)
def test_a_bad_clip_is_named_with_its_fault(tmp_path, arrays, words):
    path = saved(tmp_path, **{"qpos": STILL, "fps": 50} | arrays)
    with pytest.raises(ValueError, match=words) as error:
        make(clip_file=path)
    assert path in str(error.value)


def test_a_file_that_is_no_clip_is_named(tmp_path):
    saved(tmp_path, qpos=STILL, fps=50)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "clip.npz").read_bytes()[:200])
    (tmp_path / "empty.npz").touch()
    np.save(tmp_path / "one.npy", STILL)
    for name in ("cut.npz", "empty.npz", "one.npy"):
        with pytest.raises(ValueError, match=f"{name} is not an .npz file"):
            make(clip_file=str(tmp_path / name))
    with pytest.raises(FileNotFoundError, match=r"missing\.npz"):
        make(clip_file=str(tmp_path / "missing.npz"))


@pytest.mark.parametrize(
    "trunk, servo, words",
    [
        ("<joint/>", '<position joint="leg"/>', "must be the trunk's free joint"),
        ("<freejoint/>", "", "with a servo"),
        ("<freejoint/>", '<position joint="leg"/>', "give this model one with clip_file="),
    ],
)
def test_a_model_that_does_not_fit_is_refused(tmp_path, trunk, servo, words):
    body = f'<body>{trunk}<geom size="0.1"/><body><joint name="leg"/><geom size="0.1"/></body></body>'
    (tmp_path / "robot.xml").write_text(f"<mujoco><worldbody>{body}</worldbody><actuator>{servo}</actuator></mujoco>")
    with pytest.raises(ValueError, match=words):
        make(xml_file=str(tmp_path / "robot.xml"))
