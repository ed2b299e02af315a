"""A worked task that uses only the public API: a legged robot that follows velocity commands."""

from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces

from warpenvs import Rng, Sim, Task

CELLS = 201  # along each side of the terrain
REACH = 25.0  # m from its middle to its edge: more than an episode's walk


class Quadruped(Task):
    """The model's first joint is its trunk's free joint, its actuators are position servos, and it has a floor."""

    xml_file = "models/quadruped.xml"
    frame_skip = 4
    keyframe = "home"  # its controls are those of a zero action
    floor: str = "floor"  # the geom that becomes rough
    roughness: float = 0.06  # m between the lowest and the highest ground; at 0, the floor stays as it is
    max_command: tuple[float, ...] = (1.0, 0.5, 1.0)  # forwards and sideways in m/s, and turning in rad/s
    command_seconds: float = 5.0  # the mean time between commands
    push_speed: float = 0.5  # m/s, the most that a push adds along x and along y
    push_seconds: float = 4.0  # the mean time between pushes
    action_scale: float = 0.5  # rad

    def edit(self, spec: mujoco.MjSpec) -> None:
        if self.roughness:
            if (floor := spec.geom(self.floor)) is None:
                raise ValueError(f"the model has no geom {self.floor!r}; name its floor with floor=")
            size = [REACH, REACH, self.roughness, 0.1]
            level = np.zeros(CELLS**2)
            spec.add_hfield(name="terrain", nrow=CELLS, ncol=CELLS, size=size, userdata=level)
            floor.type = mujoco.mjtGeom.mjGEOM_HFIELD
            floor.hfieldname = "terrain"
        if spec.camera("track") is None and spec.joints:
            view = {"pos": [0.5, -1.4, 0.5], "xyaxes": [1, 0.36, 0, -0.12, 0.33, 1]}
            spec.joints[0].parent.add_camera(name="track", mode=mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM, **view)

    def setup(self) -> None:
        if not self.model.njnt or self.model.jnt_type[0] != int(mujoco.mjtJoint.mjJNT_FREE):
            raise ValueError("the model's first joint must be the trunk's free joint")
        if min(self.command_seconds, self.push_seconds) <= 0:
            raise ValueError("command_seconds and push_seconds must be positive")
        self.trunk, self.limits = int(self.model.jnt_bodyid[0]), np.array(self.max_command)

    def terrain(self, rng: np.random.Generator) -> dict[str, Any]:
        return {"terrain": rng.uniform(size=(CELLS, CELLS))} if self.roughness else {}

    def variables(self) -> dict[str, Any]:
        return {"command": np.zeros(3), "last_action": np.zeros(self.model.nu)}

    def action_space(self) -> spaces.Box:
        return spaces.Box(-1, 1, (self.model.nu,))

    def reset(self, sim: Sim, rng: Rng) -> None:
        heading = rng.uniform(-np.pi, np.pi)
        sim.qpos[:2] += rng.uniform(-3, 3, 2)
        sim.qpos[2] += self.roughness
        sim.qpos[3:7] = np.cos(heading / 2), 0, 0, np.sin(heading / 2)
        sim.qpos[7:] += rng.uniform(-0.1, 0.1, self.model.nq - 7)
        sim.vars.command = rng.uniform(-self.limits, self.limits)

    def apply_action(self, sim: Sim, action: Any, rng: Rng) -> None:
        sim.ctrl = self.model.key(self.keyframe).ctrl + self.action_scale * action
        pushed = rng.random() < self.dt / self.push_seconds
        sim.qvel[:2] += np.where(pushed, rng.uniform(-self.push_speed, self.push_speed, 2), 0)

    def velocity(self, sim: Sim) -> Any:
        """The trunk's, in the terms of a command."""
        trunk = sim.body(self.trunk)
        return np.hstack([(trunk.linvel @ trunk.xmat)[:2], (trunk.angvel @ trunk.xmat)[2]])

    def posture(self, sim: Sim) -> Any:
        return sim.qpos[7:] - self.model.key(self.keyframe).qpos[7:]

    def reward(self, sim: Sim, action: Any) -> dict[str, Any]:
        trunk = sim.body(self.trunk)
        error = self.velocity(sim) - sim.vars.command
        return {
            "reward_speed": np.exp(-4 * np.sum(error[:2] ** 2)),
            "reward_turning": 0.5 * np.exp(-4 * error[2] ** 2),
            "reward_level": -2 * np.sum(trunk.xmat[2, :2] ** 2),
            "reward_steady": -0.5 * trunk.linvel[2] ** 2 - 0.02 * np.sum(trunk.angvel[:2] ** 2),
            "reward_posture": -0.1 * np.sum(self.posture(sim) ** 2),
            "reward_smooth": -0.02 * np.sum((action - sim.vars.last_action) ** 2),
        }

    def info(self, sim: Sim) -> dict[str, Any]:
        return {"command": sim.vars.command, "velocity": self.velocity(sim)}

    def terminated(self, sim: Sim) -> Any:
        trunk = sim.body(self.trunk)
        clearance = trunk.xpos[2] - sim.ground_height(self.floor, trunk.xpos)
        return (trunk.xmat[2, 2] < 0.5) | (clearance < 0.4 * self.model.key(self.keyframe).qpos[2])

    def update(self, sim: Sim, action: Any, rng: Rng) -> None:
        due = rng.random() < self.dt / self.command_seconds
        sim.vars.command = np.where(due, rng.uniform(-self.limits, self.limits), sim.vars.command)
        sim.vars.last_action = action

    def observe(self, sim: Sim) -> Any:
        trunk = sim.body(self.trunk)
        motion = [trunk.linvel @ trunk.xmat, trunk.angvel @ trunk.xmat, trunk.xmat[2]]
        return np.hstack([sim.vars.command, *motion, self.posture(sim), sim.qvel[6:], sim.vars.last_action])
