"""A task as a user wrote it for the first release. The files beside it were made from it, so it must not be edited."""

import numpy as np

import warpenvs


class Juggler(warpenvs.Task):
    """Has every kind of state: mocap bodies, an activation, held controls, draws in steps, and typed variables."""

    xml_file = "juggler.xml"
    frame_skip = 3
    drift: float = 0.01

    def variables(self):
        return {"kicks": 0, "touched": False, "past": np.zeros((2, 2)), "bias": 0.5, "tally": np.zeros(2, int)}

    def reset(self, sim, rng):
        sim.joint("ball").qpos[:2] = rng.uniform(-0.05, 0.05, 2)
        sim.body("goal").mocap_pos[2] += rng.integers(3) * 0.1
        sim.body("post").mocap_quat = [0.6, 0.0, 0.8, 0.0]
        sim.vars.bias += rng.normal()

    def apply_action(self, sim, action, rng):
        sim.ctrl += 0.1 * action
        sim.joint("swing").qfrc_applied = 0.01 * rng.standard_normal()

    def reward(self, sim, action):
        return {"near": -np.linalg.norm(sim.body("goal").xpos - sim.body("ball").xpos), "effort": -action @ action}

    def terminated(self, sim):
        return sim.vars.kicks >= 5

    def update(self, sim, action, rng):
        kicked = rng.random() < 0.3
        sim.qvel[0] += np.where(kicked, 0.1, 0.0)
        sim.mocap_pos[0, 0] += self.drift
        sim.vars.kicks += kicked
        sim.vars.tally += np.hstack([kicked, ~kicked])
        sim.vars.touched |= kicked & (sim.sensor("touch")[0] > 1)
        sim.vars.past = np.stack([np.hstack([action, sim.time]), sim.vars.past[0]])

    def observe(self, sim):
        memory = np.hstack([sim.steps, sim.vars.kicks, sim.vars.touched, sim.vars.bias, sim.vars.tally])
        return {
            "state": np.hstack([sim.qpos, sim.qvel, sim.act, sim.ctrl]),
            "mocap": np.hstack([sim.mocap_pos.ravel(), sim.mocap_quat.ravel()]),
            "memory": np.hstack([memory, sim.vars.past.ravel()]),
        }


warpenvs.register("goldens/Juggler-v0", Juggler, 12)
