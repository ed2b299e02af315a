"""A round body on four legs, which runs, climbs out of a bowl, or fetches a ball."""

from typing import Any

import mujoco
import numpy as np
from scipy import ndimage

from warpenvs import Rng, Sim
from warpenvs.tasks.dm_control.base import SuiteTask
from warpenvs.tasks.dm_control.parts import distance, heading, hinges, sensors, unit, until_clear
from warpenvs.tasks.dm_control.scores import beyond, ramp, short_of

_RANGEFINDER = mujoco.mjtSensor.mjSENS_RANGEFINDER
_RISE = 0.01  # m, between the heights that a start tries
_CLEARANCE = 3e-7  # m. Upright, the toes just graze the floor at one of those, which float32 would take for a contact.

# A bowl's half width in m, its vertices along a side, and its random bumps along a side.
_RADIUS, _VERTICES, _BUMPS = 30.0, 201, 30
_BORDER = 34  # cells of flat ground around each bowl of a pool
_HEADROOM = 1.5  # the spline through the bumps overshoots them, and a height field ends at 1


def _remove_arena(spec: mujoco.MjSpec) -> None:
    for element in (*(spec.geom(f"wall_{side}") for side in ("px", "py", "nx", "ny")), spec.site("target")):
        spec.delete(element)
    spec.delete(spec.body("ball"))


def _remove_terrain(spec: mujoco.MjSpec) -> None:
    for element in (spec.geom("terrain"), *(sensor for sensor in spec.sensors if sensor.type == _RANGEFINDER)):
        spec.delete(element)


class _Quadruped(SuiteTask):
    xml_file = "quadruped.xml"
    frame_skip = 4

    def put_down(self, sim: Sim, place: Any, turn: Any) -> None:
        """Raise it from that place until it touches nothing."""

        def rise() -> None:
            sim.qpos[2] += _RISE

        sim.joint("root").qpos = np.hstack([place - [0, 0, _RISE], turn])
        until_clear(sim, rise, undo=False)

    def readings(self, sim: Sim, *kinds: str) -> Any:
        types = [int(getattr(mujoco.mjtSensor, f"mjSENS_{kind}")) for kind in kinds]
        return sensors(sim, np.flatnonzero(np.isin(self.model.sensor_type, types)).tolist())

    def sense(self, sim: Sim) -> dict[str, Any]:
        return {
            "egocentric_state": np.hstack([*hinges(sim), sim.act]),
            "torso_velocity": sim.sensor("velocimeter"),
            "torso_upright": sim.body("torso").xmat[2, 2],
            "imu": self.readings(sim, "ACCELEROMETER", "GYRO"),
            "force_torque": np.arcsinh(self.readings(sim, "FORCE", "TORQUE")),
        }

    def upright(self, sim: Sim, free_degrees: float = 0.0) -> Any:
        least = np.cos(np.deg2rad(free_degrees))
        return ramp(short_of(sim.body("torso").xmat[2, 2], least), 1 + least)


class QuadrupedWalk(_Quadruped):
    speed: float = 0.5  # m/s

    def edit(self, spec: mujoco.MjSpec) -> None:
        _remove_arena(spec)
        _remove_terrain(spec)
        spec.geom("floor").size[:2] = 20 * self.speed

    def reset(self, sim: Sim, rng: Rng) -> None:
        self.put_down(sim, np.zeros(3), unit(rng.standard_normal(4)))

    def score(self, sim: Sim, action: Any) -> Any:
        return self.upright(sim) * ramp(short_of(sim.sensor("velocimeter")[0], self.speed), 2 * self.speed)


class QuadrupedRun(QuadrupedWalk):
    speed = 5.0


class QuadrupedEscape(_Quadruped):
    """dm_control makes a bowl for each episode. Here a build makes a square pool of them, as one height field, and an
    episode moves the field so that its own bowl is at the origin.
    """

    pool_side: int = 4  # bowls

    def edit(self, spec: mujoco.MjSpec) -> None:
        if not 1 <= self.pool_side <= 16:
            raise ValueError(f"pool_side must be from 1 to 16, got {self.pool_side}")
        _remove_arena(spec)
        spec.geom("floor").size[:2] = 40
        field = spec.hfield("terrain")
        cells = self.pool_side * (_VERTICES - 1 + 2 * _BORDER)
        field.nrow = field.ncol = cells + 1
        field.userdata = np.zeros((cells + 1) ** 2)
        field.size[:2] = _RADIUS * cells / (_VERTICES - 1)
        field.size[2] *= _HEADROOM

    def terrain(self, rng: np.random.Generator) -> dict[str, Any]:
        across = np.linspace(-1, 1, _VERTICES)
        ring = np.sin(np.pi * np.hypot(across, across[:, None]).clip(0.04, 1)) ** 2

        def tile() -> Any:
            bumps = ndimage.zoom(rng.uniform(0.15, 1, (_BUMPS, _BUMPS)), _VERTICES / _BUMPS)
            return np.pad(np.clip(ring * bumps / _HEADROOM, 0, 1), (_BORDER, _BORDER - 1))

        side = range(self.pool_side)
        return {"terrain": np.pad(np.block([[tile() for _ in side] for _ in side]), (0, 1))}

    def reset(self, sim: Sim, rng: Rng) -> None:
        # As many draws as dm_control's bumps take, so that the stream stays in step with its own.
        tile = np.floor(self.pool_side * rng.random(_BUMPS * _BUMPS)[:2])
        half = self.model.hfield("terrain").size[0]
        middle = (2 * tile + 1) * half / self.pool_side - half
        sim.set_parameter("geom_pos", np.hstack([-middle, self.model.geom("terrain").pos[2]]), of="terrain")
        self.put_down(sim, np.zeros(3), unit(rng.standard_normal(4)))

    def sense(self, sim: Sim) -> dict[str, Any]:
        torso = sim.body("torso")
        ranges = self.readings(sim, "RANGEFINDER")
        seen = {"origin": -torso.xpos @ torso.xmat, "rangefinder": np.where(ranges < 0, 1.0, np.tanh(ranges))}
        return super().sense(sim) | seen

    def score(self, sim: Sim, action: Any) -> Any:
        return self.upright(sim, 20) * np.minimum(np.linalg.norm(sim.site("workspace").xpos) / _RADIUS, 1.0)


class QuadrupedFetch(_Quadruped):
    def edit(self, spec: mujoco.MjSpec) -> None:
        _remove_terrain(spec)

    def reset(self, sim: Sim, rng: Rng) -> None:
        reach = 0.9 * self.model.geom("floor").size[0]
        angle, *place = rng.uniform([0, -reach, -reach], [2 * np.pi, reach, reach])
        self.put_down(sim, np.hstack([*place, _CLEARANCE]), heading(angle))
        ball = sim.joint("ball_root")
        ball.qpos[:3] = np.hstack([rng.uniform(-reach, reach, 2), 2.0])
        ball.qvel[:2] = rng.normal(0.0, 5.0, 2)

    def sense(self, sim: Sim) -> dict[str, Any]:
        torso, spin = sim.body("torso"), sim.joint("ball_root").qvel
        ball = np.stack([sim.body("ball").xpos - torso.xpos, spin[:3] - sim.qvel[:3], spin[3:]])
        target = sim.site("target").xpos - torso.xpos
        return super().sense(sim) | {"ball_state": (ball @ torso.xmat).ravel(), "target_position": target @ torso.xmat}

    def score(self, sim: Sim, action: Any) -> Any:
        model = self.model

        def near(site: str, slack: float) -> Any:
            miss = beyond(distance(sim.body("ball"), sim.site(site), axes=2), model.site(site).size[0] + slack)
            return ramp(miss, np.sqrt(2) * model.geom("floor").size[0])

        return self.upright(sim) * near("workspace", model.geom("ball").size[0]) * (1 + near("target", 0.0)) / 2
