"""A task for the viewer's tests: a red ball on terrain, with a blue arm and a green mocap goal."""

import numpy as np

import warpenvs

MARKUP = "<img src=x id=injected> **bold** [link](x) {1 + 1}"
GEOMS = ("goal", "ball", "arm")
RANDOMIZE = {name: [0.7, 1.3] for name in ("mass", "inertia", "size", "friction", "damping", "gain", "gravity")}


class Viewed(warpenvs.Task):
    xml_file = "viewed.xml"
    frame_skip = 10
    wage = warpenvs.Tunable(1.0, range=(0, 10))
    counts = warpenvs.Tunable([2, 0])
    paid = warpenvs.Tunable(True)

    def terrain(self, rng):
        return {"hills": rng.random((5, 5))}

    def reset(self, sim, rng):
        sim.qpos[:2] = rng.uniform(-0.1, 0.1, 2)
        sim.body("goal").mocap_pos = rng.uniform([-0.5, 0.3, 0.3], [0.5, 0.5, 0.5])

    def reward(self, sim, action):
        return {"bonus": self.wage * self.paid + self.counts[1], MARKUP: -(action @ action)}

    def info(self, sim):
        return {"x": sim.qpos[0], "places": np.hstack([sim.geom(name).xpos for name in GEOMS])}

    def observe(self, sim):
        return {"joints": np.hstack([sim.qpos, sim.qvel]), "support": sim.body(2).contact_force}


warpenvs.register("Viewed-v0", Viewed, max_episode_steps=1000)
