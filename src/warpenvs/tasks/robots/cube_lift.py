"""A worked task that uses only the public API: an arm that picks up a cube and holds it at a goal."""

from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces

from warpenvs import Rng, Sim, Task


class CubeLift(Task):
    """The model is an arm on a floor at z = 0, with a servo for each joint in turn, and then the gripper's."""

    xml_file = "models/arm.xml"
    frame_skip = 10
    keyframe = "home"
    hand: str = "hand"  # a body
    grip: tuple[float, ...] = (0.0, 0.0, 0.1)  # m: the point between the fingers, in the hand's frame
    cube_size: float = 0.04  # m, along a side
    cube_place: tuple[float, ...] = (0.5, 0.0)  # m: the middle of the square in which it starts
    spread: float = 0.08  # m: half that square's side
    goal_height: float = 0.2  # m, above the middle
    speed: float = 1.0  # rad/s: how fast a full action moves a servo's target

    def edit(self, spec: mujoco.MjSpec) -> None:
        half = self.cube_size / 2
        cube = spec.worldbody.add_body(name="cube", pos=[*self.cube_place, half])
        cube.add_freejoint(name="cube")
        cube.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[half] * 3, rgba=[0.85, 0.2, 0.15, 1])
        if spec.camera("track") is None:
            spec.worldbody.add_camera(name="track", pos=[1.1, -0.75, 0.6], xyaxes=[1, 1, 0, -0.25, 0.25, 1])

    def setup(self) -> None:
        self.goal = np.array([*self.cube_place, self.goal_height])

    def action_space(self) -> spaces.Box:
        return spaces.Box(-1, 1, (self.model.nu,))

    def reset(self, sim: Sim, rng: Rng) -> None:
        place = self.cube_place + rng.uniform(-self.spread, self.spread, 2)
        turn = rng.uniform(-0.4, 0.4)
        height = self.cube_size / 2 - 1e-4  # a soft contact carries it from just inside the floor
        sim.joint("cube").qpos = np.hstack([place, height, np.cos(turn / 2), 0, 0, np.sin(turn / 2)])

    def apply_action(self, sim: Sim, action: Any, rng: Rng) -> None:
        low, high = self.model.actuator_ctrlrange.T
        stride = self.speed * self.dt
        angles = sim.qpos[: self.model.nu - 1]
        # A target stays near its joint, or it would wind up while the hand presses on the floor.
        targets = np.clip(sim.ctrl[:-1] + stride * action[:-1], angles - 2 * stride, angles + 2 * stride)
        sim.ctrl[:-1] = np.clip(targets, low[:-1], high[:-1])
        sim.ctrl[-1] = low[-1] + (high[-1] - low[-1]) * (action[-1] + 1) / 2

    def to_cube(self, sim: Sim) -> Any:
        hand = sim.body(self.hand)
        return sim.body("cube").xpos - hand.xpos - hand.xmat @ np.array(self.grip)

    def reward(self, sim: Sim, action: Any) -> dict[str, Any]:
        cube = sim.body("cube").xpos
        reach = np.linalg.norm(self.to_cube(sim))
        held = np.where(reach < self.cube_size / 2, 1.0, 0.0)
        return {
            "reward_reach": 1 - np.tanh(10 * reach),
            "reward_upright": -0.5 * (1 + sim.body(self.hand).xmat[2, 2]),
            "reward_close": -0.25 * held * action[-1],
            "reward_lift": 4 * held * np.tanh(25 * (cube[2] - self.cube_size / 2)),
            "reward_goal": 4 * held * (1 - np.tanh(8 * np.linalg.norm(cube - self.goal))),
        }

    def info(self, sim: Sim) -> dict[str, Any]:
        return {"success": np.linalg.norm(sim.body("cube").xpos - self.goal) < 0.05}

    def observe(self, sim: Sim) -> Any:
        cube = sim.body("cube")
        aims = [self.to_cube(sim), self.goal - cube.xpos, cube.xmat[:, 0], sim.body(self.hand).xmat[:, 2]]
        return np.hstack([sim.qpos[:-7], sim.qvel[:-6], sim.ctrl, cube.linvel, *aims])
