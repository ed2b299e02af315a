"""A dog with 73 joints and 38 motors, which stands, runs, or fetches a ball."""

from typing import Any

import mujoco
import numpy as np

from warpenvs import Rng, Sim
from warpenvs.tasks.dm_control.base import SuiteTask
from warpenvs.tasks.dm_control.parts import distance, heading, hinges, sensors
from warpenvs.tasks.dm_control.scores import bell, beyond, hyperbola, ramp, short_of

_UPRIGHT = np.cos(np.deg2rad(30))


class _Dog(SuiteTask):
    """dm_control takes an episode's first observation with the motors off. So the activations that a reset draws wait
    in `sim.vars` until the first step.
    """

    xml_file = "dog.xml"
    frame_skip = 3

    def setup(self) -> None:
        data = mujoco.MjData(self.model)
        mujoco.mj_kinematics(self.model, data)
        self._heights = [0.9 * data.body(name).xpos[2] for name in ("torso", "pelvis")]
        self._gravity = -self.model.opt.gravity[2]
        self._weight = self._gravity * self.model.body("torso").subtreemass[0]

    def variables(self) -> dict[str, Any]:
        return super().variables() | {"waiting_act": np.zeros(self.model.na)}

    def reset(self, sim: Sim, rng: Rng) -> None:
        sim.qpos[3:7] = heading(rng.uniform(0, 2 * np.pi))
        sim.qvel[[0, 1, 5]] = rng.normal(0.0, 2.0, 3)
        sim.vars.waiting_act = rng.uniform(*self.model.actuator_ctrlrange.T)

    def drive(self, sim: Sim, action: Any) -> None:
        sim.act += sim.vars.waiting_act
        sim.vars.waiting_act = 0.0
        sim.ctrl = action

    def heights(self, sim: Sim) -> Any:
        return np.hstack([sim.body(name).xpos[2] for name in ("torso", "pelvis")])

    def ups(self, sim: Sim) -> Any:
        """The world's z, in the axes of three bodies."""
        return np.stack([sim.body(name).xmat[2] for name in ("skull", "torso", "pelvis")])

    def touch(self, sim: Sim) -> Any:
        return sensors(sim, ["palm_L", "palm_R", "sole_L", "sole_R"])

    def com_velocity(self, sim: Sim) -> Any:
        return sim.sensor("torso_linvel") @ sim.body("torso").xmat

    def sense(self, sim: Sim) -> dict[str, Any]:
        angles, speeds = hinges(sim)
        return {
            "joint_angles": angles,
            "joint_velocites": speeds,  # as dm_control spells it
            "torso_pelvis_height": self.heights(sim),
            "z_projection": self.ups(sim).ravel(),
            "torso_com_velocity": self.com_velocity(sim),
            "inertial_sensors": sensors(sim, ["accelerometer", "velocimeter", "gyro"]),
            "foot_forces": sensors(sim, ["foot_L", "foot_R", "hand_L", "hand_R"]),
            "touch_sensors": self.touch(sim),
            "actuator_state": sim.act + sim.vars.waiting_act,
        }

    def posture(self, sim: Sim) -> Any:
        tall = bell(short_of(self.heights(sim) / self._heights, 1.0), 1.0).prod()
        upright = ramp(short_of(self.ups(sim)[:, 2], _UPRIGHT), 1 + _UPRIGHT).prod()
        return tall * upright * ramp(short_of(self.touch(sim).sum(), self._weight), 10 * self._weight)


class DogStand(_Dog):
    speed: float = 0.0  # m/s; at 0, any speed will do

    def edit(self, spec: mujoco.MjSpec) -> None:
        walls = [spec.geom(f"wall_{side}") for side in ("px", "nx", "py", "ny")]
        for element in (*walls, spec.geom("target"), spec.camera("ball"), spec.camera("head")):
            spec.delete(element)
        spec.delete(spec.body("ball"))
        spec.geom("floor").size[:2] = 15 * max(self.speed, 1.0)

    def score(self, sim: Sim, action: Any) -> Any:
        if not self.speed:
            return self.posture(sim)
        ahead = self.com_velocity(sim)[0]
        pace = ramp(short_of(ahead, self.speed) + beyond(ahead, 2 * self.speed), max(self.speed, 1.0))
        return self.posture(sim) * (1 + 4 * pace) / 5


class DogWalk(DogStand):
    speed = 1.0


class DogTrot(DogStand):
    speed = 3.0


class DogRun(DogStand):
    speed = 9.0


class DogFetch(_Dog):
    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.geom("floor").size[:2] = 10

    def reset(self, sim: Sim, rng: Rng) -> None:
        """The ball is thrown from near the rim, roughly towards the middle."""
        super().reset(sim, rng)
        angle, peak, speed = rng.uniform(0, [2 * np.pi, 3, 5])
        outwards = np.hstack([np.sin(angle), np.cos(angle)])
        ball = sim.joint("ball_root")
        ball.qpos[:3] = np.hstack([0.75 * self.model.geom("floor").size[0] * outwards, 0.05])
        ball.qvel[:3] = np.hstack([speed * rng.normal(-outwards, 0.05), np.sqrt(2 * self._gravity * peak)])

    def sense(self, sim: Sim) -> dict[str, Any]:
        head, ball = sim.site("head"), sim.geom("ball")
        state = np.stack([ball.xpos - head.xpos, ball.linvel - head.linvel]) @ head.xmat
        target = (sim.geom("target").xpos - head.xpos) @ head.xmat
        return super().sense(sim) | {"ball_state": state.ravel(), "target_position": target}

    def score(self, sim: Sim, action: Any) -> Any:
        model, ball = self.model, sim.geom("ball")
        size = model.geom("target").size[0]
        to_jaws = (distance(ball, sim.site("upper_bite")) + distance(ball, sim.site("lower_bite"))) / 2
        to_target = distance(ball, sim.geom("target"))
        reached = (1 + 6 * hyperbola(beyond(to_jaws, model.site("upper_bite").size[0]), 2.0)) / 7
        brought = (1 + hyperbola(beyond(to_target, size), model.geom("floor").size[0])) / 2
        return self.posture(sim) * np.where(to_target < 2 * size, 1.0, reached) * brought
