"""Runs a `warpenvs.Task` as the plain NumPy that it is, on MuJoCo and NumPy's generators: the oracle for the kernel."""

import copy
from types import SimpleNamespace

import mujoco
import numpy as np

_ARRAYS = ("qpos", "qvel", "act", "ctrl", "mocap_pos", "mocap_quat", "qfrc_applied", "xfrc_applied")
_FORCE_SENSORS = ("TOUCH", "ACCELEROMETER", "FORCE", "TORQUE")


class Sim:
    def __init__(self, rules, model):
        vars(self).update(rules=rules, model=model, data=mujoco.MjData(model), steps=0, stepped=False)
        vars(self)["vars"] = SimpleNamespace(**{name: np.array(x)[()] for name, x in rules.variables().items()})

    def __getattr__(self, name):
        if name in ("cfrc_ext", "qfrc_constraint"):
            return getattr(self.forces(), name)
        return getattr(self.data if name in _ARRAYS else self.fresh(), name)

    def __setattr__(self, name, value):
        getattr(self.data, name)[...] = value

    @property
    def time(self):
        return self.steps * self.rules.dt

    def fresh(self):
        data = copy.copy(self.data)
        mujoco.mj_forward(self.model, data)
        mujoco.mj_rnePostConstraint(self.model, data)
        return data

    def forces(self):
        return self.data if self.stepped else self.fresh()

    def joint(self, name):
        return self.data.joint(name)

    def sensor(self, name):
        kind = mujoco.mjtSensor(int(self.model.sensor(name).type[0])).name.removeprefix("mjSENS_")
        return (self.forces() if kind in _FORCE_SENSORS else self.fresh()).sensor(name).data.copy()

    def _part(self, kind, name, code):
        data, velocity, turn = self.fresh(), np.zeros(6), np.zeros(4)
        part = getattr(data, kind)(name)
        mujoco.mj_objectVelocity(self.model, data, code, part.id, velocity, 0)
        mujoco.mju_mat2Quat(turn, part.xmat)
        pose = {"xpos": part.xpos.copy(), "xmat": part.xmat.reshape(3, 3).copy(), "xquat": turn}
        return SimpleNamespace(**pose, angvel=velocity[:3], linvel=velocity[3:])

    def site(self, name):
        return self._part("site", name, mujoco.mjtObj.mjOBJ_SITE)

    def geom(self, name):
        return self._part("geom", name, mujoco.mjtObj.mjOBJ_GEOM)

    def body(self, name):
        part, body, data = self._part("body", name, mujoco.mjtObj.mjOBJ_XBODY), self.model.body(name), self.forces()
        part.subtree_com, part.contact_force = self.fresh().subtree_com[body.id].copy(), np.zeros(3)
        for index, contact in enumerate(data.contact):
            mujoco.mj_contactForce(self.model, data, index, force := np.zeros(6))
            sign = np.diff((self.model.geom_bodyid[contact.geom] == body.id).astype(float))
            part.contact_force += sign * force[:3] @ contact.frame.reshape(3, 3)
        part.xfrc_applied = self.data.xfrc_applied[body.id]
        if body.mocapid[0] >= 0:
            part.mocap_pos = self.data.mocap_pos[body.mocapid[0]]
        return part

    def ground_height(self, geom, point):
        start = np.array([point[0], point[1], 10.0])
        return 10 - mujoco.mj_rayHfield(self.model, self.fresh(), self.model.geom(geom).id, start, np.r_[0, 0, -1.0])


class Rng(np.random.Generator):
    def redraw_until(self, draw, accepts):
        return next(drawn for drawn in iter(lambda: [draw()], None) if accepts(*drawn))[0]


class Reference:
    """One env with this seed, in the build with that one."""

    def __init__(self, envs, seed, build_seed=0):
        self.rules = envs.unwrapped._engine.task.rules
        self.model = copy.copy(self.rules.model)
        self.model.opt.iterations, self.model.opt.tolerance = 100, 1e-12
        terrain = self.rules.terrain(np.random.default_rng(np.random.SeedSequence(build_seed, spawn_key=(0, 7))))
        for name, heights in terrain.items():
            self.model.hfield(name).data[:] = heights
        self.episodes = Rng(np.random.PCG64(seed))
        self.steps = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0, 6)))

    def reset(self):
        self.sim = sim = Sim(self.rules, self.model)
        if self.rules.keyframe is not None:
            mujoco.mj_resetDataKeyframe(self.model, sim.data, self.model.key(self.rules.keyframe).id)
        self.rules.reset(sim, self.episodes)
        return copy.deepcopy((self.rules.observe(sim), self.rules.info(sim)))

    def step(self, action):
        rules, sim, space = self.rules, self.sim, self.rules.action_space()
        action = np.clip(action, space.low, space.high).astype(float) if space.shape else action
        rules.apply_action(sim, action, self.steps)
        mujoco.mj_step(self.model, sim.data, rules.frame_skip)
        mujoco.mj_rnePostConstraint(self.model, sim.data)
        sim.qfrc_applied = sim.xfrc_applied = 0
        vars(sim).update(steps=sim.steps + 1, stepped=True)
        terms, info, ended = rules.reward(sim, action), copy.deepcopy(rules.info(sim)), rules.terminated(sim)
        reward, terms = (sum(terms.values()), terms) if isinstance(terms, dict) else (terms, {})
        rules.update(sim, action, self.steps)
        return copy.deepcopy(rules.observe(sim)), reward, ended, {**info, **terms}
