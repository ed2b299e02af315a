"""Finding a model's free bodies, and setting them down on what they may touch. MuJoCo does all of it."""

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.geometry.geoms import GeomType
from warpenvs.physics.importer.common import describe, disabled
from warpenvs.physics.importer.pairs import candidates
from warpenvs.physics.model.bodies import JointType
from warpenvs.run.check.reference import Floats

_MOST_STRIDES = 400  # up out of other geoms, and then down onto them
_HALVINGS = 10  # of the last stride


class LooseBody:
    """The top of a tree that can fall, with all below it. Its methods move it in `data`, as far as its joints allow."""

    def __init__(self, model: mujoco.MjModel, body: int, pairs: NDArray[np.int_]) -> None:
        self._model = model
        self._body = body
        self.name = describe(model, "body", body)
        self.up = -model.opt.gravity / np.linalg.norm(model.opt.gravity)
        self.dofs = np.flatnonzero(model.body_treeid[model.dof_bodyid] == model.body_treeid[body])
        self.is_rigid = len(self.dofs) == model.body_dofnum[body]
        trees = model.body_treeid[model.geom_bodyid]
        self._owns = trees == model.body_treeid[body]
        # Its pairs with the world and with other trees, each as its own geom and then the other.
        pairs = np.r_[pairs[:, :2], pairs[:, 1::-1]]
        pairs = pairs[self._owns[pairs[:, 0]] & ~self._owns[pairs[:, 1]]]
        self._geoms = np.unique(pairs[:, 0])
        self._supports = np.unique(pairs[trees[pairs[:, 1]] < 0, 1])
        self.radius = 0.0  # m, around its centre of mass as modelled
        if len(self._geoms):
            data = mujoco.MjData(model)
            offsets = self.center(data) - data.geom_xpos[self._geoms]
            self.radius = float((np.linalg.norm(offsets, axis=1) + model.geom_rbound[self._geoms]).max())

    def center(self, data: mujoco.MjData) -> Floats:
        """Of mass."""
        mujoco.mj_kinematics(self._model, data)
        mujoco.mj_comPos(self._model, data)
        return np.array(data.subtree_com[self._body])

    def rates(self, data: mujoco.MjData, linear: Floats, angular: Floats | None = None) -> Floats:
        """The `qvel` that comes nearest to this velocity of its centre and this spin, by its top body's joints."""
        model = self._model
        jacobian = np.zeros((6, model.nv))
        mujoco.mj_jac(model, data, jacobian[:3], jacobian[3:], self.center(data), self._body)
        return np.linalg.lstsq(jacobian, np.r_[linear, np.zeros(3) if angular is None else angular])[0]

    def shift(self, data: mujoco.MjData, offset: Floats) -> None:
        mujoco.mj_integratePos(self._model, data.qpos, self.rates(data, offset), 1.0)

    def turn(self, data: mujoco.MjData, rotation: Floats) -> None:
        """About its centre, by a rotation vector."""
        center = self.center(data)
        mujoco.mj_integratePos(self._model, data.qpos, self.rates(data, np.zeros(3), rotation), 1.0)
        self.shift(data, center - self.center(data))

    def turn_over(self, data: mujoco.MjData, rng: np.random.Generator) -> None:
        """Onto a random one of its six sides, and by any angle about the axis of a geom that could roll."""
        self.turn(data, np.pi / 2 * rng.integers(4) * np.eye(3)[rng.integers(2)])
        geom = rng.choice(self._geoms)
        if self._model.geom_type[geom] in (GeomType.CAPSULE, GeomType.CYLINDER):
            self.turn(data, rng.uniform(-np.pi, np.pi) * data.geom_xmat[geom].reshape(3, 3)[:, 2])

    def level(self, direction: Floats) -> Floats:
        """The part of a vector that is square to gravity."""
        return direction - (direction @ self.up) * self.up

    def hold_over_a_support(self, data: mujoco.MjData, rng: np.random.Generator) -> None:
        """Over a random point of a random geom that cannot move."""
        if not len(self._supports):
            return
        model = self._model
        geom = rng.choice(self._supports)
        center = self.center(data)
        axes = data.geom_xmat[geom].reshape(3, 3)
        if model.geom_type[geom] == GeomType.PLANE:
            below = (center - data.geom_xpos[geom]) @ axes * [1, 1, 0]
            middle, half_sizes = below, 4 * self.radius * np.array([1, 1, 0])
        else:
            middle, half_sizes = model.geom_aabb[geom].reshape(2, 3)
        top = self.up @ axes @ middle + abs(self.up @ axes) @ half_sizes
        spot = self.level(axes @ (middle + half_sizes * rng.uniform(-1, 1, 3)))
        self.shift(data, data.geom_xpos[geom] + spot + (top + self.radius) * self.up - center)

    def set_down(self, data: mujoco.MjData) -> bool:
        """Straight up until it is clear, and down until it all but touches. False if it finds nothing to lie on."""
        stride = self.rates(data, self.up * self.radius / 4)

        def touches_after(strides: float) -> bool:
            mujoco.mj_integratePos(self._model, data.qpos, stride, strides)
            return self.touches(data)

        if touches_after(0) and all(touches_after(1) for _ in range(_MOST_STRIDES)):
            return False
        if not any(touches_after(-1) for _ in range(_MOST_STRIDES)):
            return False
        touching = True
        for halving in range(1, _HALVINGS + 1):
            touching = touches_after((1 if touching else -1) / 2**halving)
        return True

    def touches(self, data: mujoco.MjData) -> bool:
        """Anything but itself."""
        mujoco.mj_kinematics(self._model, data)
        mujoco.mj_collision(self._model, data)
        return bool((self._owns[data.contact.geom].sum(1) == 1).any())


def free_bodies(model: mujoco.MjModel) -> list[LooseBody]:
    """Those that may touch something, and that have a free joint, or an unlimited slide along gravity."""
    if disabled(model, "GRAVITY") or not model.opt.gravity.any():
        return []
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    upright = abs(data.xaxis @ model.opt.gravity) > 0.99 * np.linalg.norm(model.opt.gravity)
    slides = (model.jnt_type == JointType.SLIDE) & upright & (model.jnt_limited == 0) & (model.jnt_stiffness == 0)
    tops = np.intersect1d(model.jnt_bodyid[slides | (model.jnt_type == JointType.FREE)], model.tree_bodyadr)
    pairs = candidates(model)
    return [body for top in tops.tolist() if (body := LooseBody(model, top, pairs)).radius]
