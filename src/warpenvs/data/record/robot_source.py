"""Scenes from a task on a model file: each moving body is an object, made of its geoms."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs.compiler.runtime.buffers import is_array, to_numpy
from warpenvs.data.poses import rotations
from warpenvs.data.record.recorded_scene import (
    Asset,
    Failures,
    RecordedScene,
    SceneObject,
    camera_stream,
    upper_direction,
)
from warpenvs.envs.inputs import restart_persistent
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.meshes import Mesh, hull, joined
from warpenvs.rng.seeds import POLICY
from warpenvs.scenes import builtin
from warpenvs.task.built import BuiltTask

Policy = Callable[[Any], Any]  # from a batch of flat observations to actions

_BY_STEP = ("actions.npy", "rewards.npy", "terminated.npy")
_QPOS = "qpos.npy"
_DESCRIBING = {"mass", "friction", "size", "com", "qpos0", "body_pos", "body_quat", "geom_pos", "geom_size"}


class RobotScenes:
    """An episode goes on past its termination, so that every scene has as many frames."""

    arrays: tuple[str, ...] = (*_BY_STEP, _QPOS)

    def __init__(self, task: BuiltTask, policy_name: str, policy: Policy | None) -> None:
        """Without a policy, each scene's actions are uniform draws under its own seed."""
        self._task = task
        self._policy_name = policy_name
        self._policy = policy
        self._model = model = task.rules.model
        moving = [body for body in range(model.nbody) if model.body_dofnum[model.body_weldid[body]]]
        objects = {body: each for body in moving if (each := _scene_object(model, body))}
        if not objects:
            raise ValueError(f"{task.name} has no moving body with a geom to record")
        self._bodies = list(objects)
        self._objects = list(objects.values())
        self.assets = [each.asset for each in self._objects]
        self.frame_rate = 1 / task.system.dt
        self.simulated_objects: int | None = len(moving)

    def require_nominal(self, set_by_reset: Mapping[str, Collection[int]]) -> None:
        """Raise if any of these entries of parameters bears on the objects, which are described from the model."""
        model = self._model
        carriers = set(self._bodies)
        for body in reversed(range(1, model.nbody)):
            if body in carriers:
                carriers.add(int(model.body_parentid[body]))
        matters = {
            "body": np.isin(np.arange(model.nbody), list(carriers)),
            "geom": np.isin(model.geom_bodyid, self._bodies),
            "joint": np.ones(model.nq, bool),
        }
        for name in sorted(set_by_reset.keys() & _DESCRIBING):
            parameter = self._task.system.parameters()[name]
            if np.isin(parameter.entries(None)[matters[parameter.part]], list(set_by_reset[name])).any():
                raise ValueError(
                    f"{self._task.name}.reset sets the {name} of what would be recorded, "
                    "and a recording's objects are the same in every scene"
                )

    def settings(self) -> dict[str, Any]:
        paths = ("xml_file", "package_dir")
        keywords = {name: value for name, value in self._task.keywords.items() if name not in paths}
        # Field by field, so that a refusal names what changed, and a later release may add fields.
        model = {name: _digest(values) for name, values in self._task.signature().items()}
        return keywords | {"policy": self._policy_name, "model": model}

    def simulate(self, envs: Any, seeds: list[int], frames: int) -> Iterator[RecordedScene]:
        space = envs.single_action_space
        count = len(seeds)
        policy = self._policy or _random_policy(space, seeds, frames - 1)
        failures = Failures(count)
        restart_persistent(envs)
        observations, _ = envs.reset(seed=seeds)
        qpos = np.empty((frames, *envs.qpos.shape))
        actions = np.empty((frames - 1, count, *space.shape), space.dtype)
        rewards = np.empty((frames - 1, count), np.float32)
        terminated = np.empty((frames - 1, count), bool)
        qpos[0] = envs.qpos
        for step in range(frames - 1):
            chosen = policy(observations)
            try:
                observations, rewards[step], terminated[step], _, info = envs.step(chosen)
            except (TypeError, ValueError) as error:
                raise ValueError(f"the policy {self._policy_name} gave wrong actions: {error}") from None
            actions[step] = to_numpy(chosen) if is_array(chosen) else chosen
            qpos[step + 1] = envs.qpos
            failures.note(info)
        by_step = dict(zip(_BY_STEP, (actions, rewards, terminated), strict=True))
        for env, (seed, length) in enumerate(zip(seeds, failures.lengths, strict=True)):
            poses = self._poses(qpos[:length, env])
            arrays = {name: values[: length - 1, env] for name, values in by_step.items()}
            target = poses[0, :, :3].mean(axis=0, dtype=float)
            eye = target + 2.5 * self._model.stat.extent * upper_direction(camera_stream(seed))
            flags = bool(failures.diverged[env]), bool(failures.overflowed[env])
            yield RecordedScene(seed, self._objects, poses, eye, target, *flags, arrays | {_QPOS: qpos[:length, env]})

    def _poses(self, qpos: NDArray[Any]) -> NDArray[np.float32]:
        data = mujoco.MjData(self._model)
        poses = np.empty((len(qpos), self._model.nbody, 7), np.float32)
        for frame, data.qpos[:] in enumerate(qpos):
            mujoco.mj_kinematics(self._model, data)
            poses[frame, :, :3] = data.xipos
            poses[frame, :, 3:] = data.xquat
        return poses[:, self._bodies]


def _digest(values: list[float]) -> str:
    """To six digits, and without the near-zeros that rounding leaves, which differ by machine."""
    text = " ".join(f"{x:.6g}" if abs(x) > 1e-12 else "0" for x in values)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _random_policy(space: Any, seeds: list[int], steps: int) -> Policy:
    streams = (np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0, POLICY))) for seed in seeds)
    if isinstance(space, spaces.Discrete):
        drawn = [rng.integers(space.n, size=steps) for rng in streams]
    elif not space.is_bounded():
        raise ValueError("the random policy needs an action space with bounds")
    else:
        drawn = [rng.uniform(space.low, space.high, (steps, *space.shape)).astype(space.dtype) for rng in streams]
    batches = iter(np.stack(drawn, axis=1))
    return lambda _: next(batches)


def _stretched(mesh: Mesh, sides: Any) -> Mesh:
    return Mesh(mesh.vertices * sides, mesh.faces)


def _capsule(size: NDArray[Any]) -> Mesh:
    rings = [(1.0, 0.0), (0.5**0.5, 0.5**0.5)]
    cap = np.vstack([*(builtin.lifted(radius * builtin.circle(12), height) for radius, height in rings), [0, 0, 1]])
    top = size[0] * cap + [0, 0, size[1]]
    return hull(np.concatenate([top, top * [1, 1, -1]]))


_PRIMITIVES: dict[int, Callable[[NDArray[Any]], Mesh]] = {
    GeomType.SPHERE: lambda size: _stretched(builtin.sphere(), 2 * size[0]),
    GeomType.CAPSULE: _capsule,
    GeomType.ELLIPSOID: lambda size: _stretched(builtin.sphere(), 2 * size),
    GeomType.CYLINDER: lambda size: _stretched(builtin.cylinder(), 2 * size[[0, 0, 1]]),
    GeomType.BOX: lambda size: _stretched(builtin.cube(), 2 * size),
}


def _geom_mesh(model: mujoco.MjModel, geom: Any) -> Mesh:
    """In its body's axes, about the body's centre of mass."""
    if (kind := model.geom_type[geom]) == GeomType.MESH:
        index = model.geom_dataid[geom]
        vertices = model.mesh_vert[model.mesh_vertadr[index] :][: model.mesh_vertnum[index]]
        faces = model.mesh_face[model.mesh_faceadr[index] :][: model.mesh_facenum[index]]
        mesh = Mesh(vertices.astype(float), faces.astype(np.int64))
    else:
        mesh = _PRIMITIVES[kind](model.geom_size[geom])
    pose = np.concatenate([model.geom_pos[geom] - model.body_ipos[model.geom_bodyid[geom]], model.geom_quat[geom]])
    return Mesh(pose[:3] + mesh.vertices @ rotations(pose).T, mesh.faces)


def _scene_object(model: mujoco.MjModel, body: int) -> SceneObject | None:
    """Of its visible geoms, or of all if none is. Its contacts are soft, and count as having no restitution."""
    geoms = np.flatnonzero((model.geom_bodyid == body) & np.isin(model.geom_type, [*_PRIMITIVES, GeomType.MESH]))
    if not len(geoms):
        return None
    visible = [geom for geom in geoms if model.geom_group[geom] <= 2 and model.geom_rgba[geom, 3] > 0]
    solid = [geom for geom in geoms if model.geom_contype[geom] or model.geom_conaffinity[geom]]
    surface, parts = ([_geom_mesh(model, geom) for geom in chosen or geoms] for chosen in (visible, solid))
    asset = Asset(f"body_{body}", joined(surface).refined(), parts)
    friction = float(model.geom_friction[solid or geoms, 0].max())
    return SceneObject(
        asset, model.body(body).name or asset.name, "none", 1.0, float(model.body_mass[body]), friction, 0.0
    )
