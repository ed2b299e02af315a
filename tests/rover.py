"""A small task as a user would write it, with terrain, a mocap body, variables, draws in a step, and groups."""

import numpy as np

import warpenvs


class Rover(warpenvs.Task):
    xml_file = "rover.xml"
    frame_skip = 10

    def terrain(self, rng):
        return {"hills": rng.random((9, 9))}

    def variables(self):
        return {"steps": 0}

    def reset(self, sim, rng):
        sim.qpos[:] = rng.uniform([-0.5, -0.5, 0.3], [0.5, 0.5, 0.35])
        sim.body("goal").mocap_pos = rng.uniform(0.2, 0.5, 3)

    def apply_action(self, sim, action, rng):
        sim.ctrl = action + rng.uniform(-0.1, 0.1, 2)

    def reward(self, sim, action):
        return {"closeness": -np.linalg.norm(sim.body("goal").xpos - sim.body("ball").xpos)}

    def update(self, sim, action, rng):
        sim.vars.steps += 1

    def observe(self, sim):
        return {"ball": np.hstack([sim.qpos, sim.qvel]), "goal": np.hstack([sim.body("goal").xpos, sim.vars.steps])}
