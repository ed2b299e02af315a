"""A worked task that uses only the public API: a robot that follows a motion clip."""

from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs import Rng, Sim, Table, Task, Tunable, quat

Floats = NDArray[np.float64]


class MotionTracking(Task):
    """The model's first joint is its trunk's free joint, and each other has a position servo, in the same order.

    An episode starts on a random frame of the clip. It is truncated at the last one, and terminated if the trunk
    strays. An action is the servos' offsets from the next frame's angles. A step that lands on the clip earns 1.
    """

    xml_file = "models/quadruped.xml"
    frame_skip = 4
    clip_file: str | None = None  # an .npz with qpos (frames, nq), fps, and perhaps qvel (frames, nv); else a trot
    action_scale = Tunable(0.5, range=(0, 1))  # rad
    max_distance = Tunable(0.3, range=(0.05, 1))  # m between the trunk and the clip's
    max_angle = Tunable(0.8, range=(0.1, 3))  # rad, likewise

    def edit(self, spec: mujoco.MjSpec) -> None:
        if spec.camera("track") is None and spec.joints:
            view = {"pos": [0.5, -1.4, 0.5], "xyaxes": [1, 0.36, 0, -0.12, 0.33, 1]}
            spec.joints[0].parent.add_camera(name="track", mode=mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM, **view)

    def setup(self) -> None:
        model = self.model
        if not model.njnt or model.jnt_type[0] != int(mujoco.mjtJoint.mjJNT_FREE):
            raise ValueError("the model's first joint must be the trunk's free joint")
        if model.nq != 7 + model.nu or model.actuator_trnid[:, 0].tolist() != list(range(1, model.njnt)):
            raise ValueError("each joint but the trunk's must be a hinge or a slide with a servo, in the same order")
        if self.clip_file is None and model.nu != 12:
            raise ValueError("the default clip is a quadruped's; give this model one with clip_file=")
        clip = trot() if self.clip_file is None else read_clip(self.clip_file, model)
        frames = resampled(*clip, self.dt)
        if len(frames) < 2:
            raise ValueError(f"the clip {self.clip_file} is shorter than a step of {self.dt:g} s")
        self.clip = Table(frames.astype(np.float32))  # a row for each step: qpos, then qvel

    def variables(self) -> dict[str, Any]:
        return {"frame": 0}

    def action_space(self) -> spaces.Box:
        return spaces.Box(-1, 1, (self.model.nu,))

    def reference(self, frame: Any) -> list[Any]:
        """Its qpos and its qvel."""
        return np.split(self.clip[frame], [self.model.nq])

    def reset(self, sim: Sim, rng: Rng) -> None:
        sim.vars.frame = rng.integers(len(self.clip) - 1)
        sim.qpos, sim.qvel = self.reference(sim.vars.frame)

    def apply_action(self, sim: Sim, action: Any, rng: Rng) -> None:
        sim.vars.frame += 1
        qpos, _ = self.reference(sim.vars.frame)
        sim.ctrl = qpos[7:] + self.action_scale * action

    def straying(self, sim: Sim) -> tuple[Any, Any]:
        """The trunk's distance and angle from the clip's."""
        qpos, _ = self.reference(sim.vars.frame)
        return np.linalg.norm(sim.qpos[:3] - qpos[:3]), quat.angle(sim.qpos[3:7], qpos[3:7])

    def reward(self, sim: Sim, action: Any) -> dict[str, Any]:
        qpos, qvel = self.reference(sim.vars.frame)
        distance, angle = self.straying(sim)
        return {
            "reward_joints": 0.4 * np.exp(-np.mean((sim.qpos[7:] - qpos[7:]) ** 2) / 0.15**2),
            "reward_joint_speeds": 0.1 * np.exp(-np.mean((sim.qvel[6:] - qvel[6:]) ** 2) / 3.0**2),
            "reward_place": 0.3 * np.exp(-((distance / 0.1) ** 2)),
            "reward_orientation": 0.2 * np.exp(-((angle / 0.2) ** 2)),
        }

    def info(self, sim: Sim) -> dict[str, Any]:
        return {"frame": sim.vars.frame}

    def terminated(self, sim: Sim) -> Any:
        distance, angle = self.straying(sim)
        return (distance > self.max_distance) | (angle > self.max_angle)

    def truncated(self, sim: Sim) -> Any:
        return sim.vars.frame >= len(self.clip) - 1

    def observe(self, sim: Sim) -> Any:
        """The robot's state, then the way to the next frame. Vectors are in the trunk's axes."""
        qpos, qvel = self.reference(sim.vars.frame + 1)  # past its end, a Table gives its last row
        axes = quat.to_matrix(sim.qpos[3:7])
        state = [sim.qpos[2], axes[2], sim.qpos[7:], sim.qvel[:3] @ axes, sim.qvel[3:]]
        trunk = [(qpos[:3] - sim.qpos[:3]) @ axes, quat.difference(qpos[3:7], sim.qpos[3:7]), qvel[:3] @ axes]
        return np.hstack([*state, *trunk, qpos[7:] - sim.qpos[7:], qvel[3:]])


def read_clip(path: str, model: mujoco.MjModel) -> tuple[Floats, Floats | None, float]:
    """Its qpos, its qvel if it has one, and its frames per second."""
    with Path(path).expanduser().open("rb") as file:
        try:
            with np.load(file, allow_pickle=False) as saved:
                arrays = {name: saved[name] for name in ("qpos", "qvel", "fps") if name in saved}
        except Exception as error:  # a wrong byte comes out of NumPy's readers as any of a dozen types
            raise ValueError(f"the clip {path} is not an .npz file of numbers, as np.savez writes") from error
    for name in ("qpos", "fps"):
        if name not in arrays:
            raise ValueError(f"the clip {path} has no array {name!r}; it needs qpos (frames, {model.nq}) and fps")
    for name, values in arrays.items():
        if np.asarray(values).dtype.kind not in "fiu" or not np.isfinite(values).all():
            raise ValueError(f"{name} of the clip {path} must hold finite numbers")

    qpos, qvel, fps = arrays["qpos"].astype(float), arrays.get("qvel"), arrays["fps"]
    if qpos.shape[1:] != (model.nq,) or len(qpos) < 2:
        raise ValueError(f"qpos of the clip {path} must have the shape (2 or more, {model.nq}), got {qpos.shape}")
    if qvel is not None and qvel.shape != (len(qpos), model.nv):
        raise ValueError(f"qvel of the clip {path} must have the shape {len(qpos), model.nv}, got {qvel.shape}")
    if fps.size != 1 or fps.item() < 1:
        raise ValueError(f"fps of the clip {path} must be one number of frames per second, 1 or more, got {fps}")
    if not np.allclose(np.linalg.norm(qpos[:, 3:7], axis=1), 1, atol=0.01):
        raise ValueError(f"qpos[:, 3:7] of the clip {path} must be unit quaternions, as (w, x, y, z)")
    qpos[:, 3:7] = quat.normalize(qpos[:, 3:7])
    return qpos, qvel, float(fps.item())


def resampled(qpos: Floats, qvel: Floats | None, fps: float, dt: float) -> Floats:
    """Rows of qpos and qvel, `dt` apart. Without a qvel, a frame has the mean of the velocities to and from it."""
    if qvel is None:
        moves = np.diff(qpos, axis=0)
        between = fps * np.hstack([moves[:, :3], quat.difference(qpos[1:, 3:7], qpos[:-1, 3:7]), moves[:, 7:]])
        qvel = (np.vstack([between[:1], between]) + np.vstack([between, between[-1:]])) / 2
    frames = np.hstack([qpos, qvel])
    places = np.arange(0, len(frames) - 1 + 1e-6, fps * dt)
    before = np.minimum(places.astype(int), len(frames) - 2)
    share = places - before
    rows: Floats = frames[before] + share[:, None] * (frames[before + 1] - frames[before])
    rows[:, 3:7] = quat.slerp(qpos[before, 3:7], qpos[before + 1, 3:7], share)
    return rows


def trot() -> tuple[Floats, None, float]:
    """For the default model, along x. It is drawn, not simulated, so a policy must find the forces."""
    seconds = 8.0
    fps = 50.0
    speed = 0.5  # m/s
    period = 0.48  # s
    link = 0.2  # m: a thigh, or a shin
    stance = 0.28  # m from a hip down to the middle of a planted foot
    foot_radius = 0.024  # m
    times = np.arange(round(seconds * fps) + 1)[:, None] / fps
    phases = (times / period + [0, 0.5, 0.5, 0]) % 1  # a foot swings in the first half
    ahead = speed * period * (0.25 - np.abs(phases - 0.5))
    below = stance - 0.06 * np.maximum(np.sin(2 * np.pi * phases), 0) ** 2
    bend = np.arccos(np.hypot(ahead, below) / (2 * link))
    legs = np.stack([np.zeros_like(bend), bend - np.arctan2(ahead, below), -2 * bend], axis=-1)
    trunk = [0, 0, stance + foot_radius, 1, 0, 0, 0] + times * [speed, 0, 0, 0, 0, 0, 0]
    return np.hstack([trunk, legs.reshape(len(times), -1)]), None, fps
