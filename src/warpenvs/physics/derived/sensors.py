"""MuJoCo's sensors, from the values that follow from a state."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from warpenvs.compiler import Vector, array, narrow, zeros
from warpenvs.geometry.spatial import Pose, conjugate, cross, narrowed, quaternion_product, velocity_at
from warpenvs.physics.derived.contact_sensors import contact_readings
from warpenvs.physics.derived.data import Derived
from warpenvs.physics.derived.distance_sensors import DistanceReading, distance_readings
from warpenvs.physics.derived.limit_sensors import limit_sides, of_first_reached
from warpenvs.physics.derived.rays import distances
from warpenvs.physics.model import WORLD
from warpenvs.physics.model.drives import TransmissionType
from warpenvs.physics.model.sensors import DistanceQuery, Sensor
from warpenvs.physics.smooth.dynamics import spatial_inertia
from warpenvs.physics.smooth.kinematics import joint_quaternion


class SensorFrame:
    """A frame that is fixed to a body. All is in the world's axes."""

    def __init__(self, data: Derived, body: int, pose: Pose, turn: Any = (1.0, 0.0, 0.0, 0.0)) -> None:
        self._data = data
        self._body = body
        self._turn = turn
        self._local = data.frames.bodies[body] @ pose
        self._tree = data.frames.trees[data.model.bodies[body].tree]

    @property
    def position(self) -> Vector:
        return self._tree.point(self._local.position)

    @property
    def rotation(self) -> Vector:
        return self._tree.rotation @ self._local.rotation

    @property
    def quaternion(self) -> Vector:
        return quaternion_product(self._data.xquat[self._body], array(self._turn))

    @property
    def velocity(self) -> Vector:
        """(2, 3): angular, then linear. So are those below."""
        motion = self._data.velocities[self._body]
        return np.stack([motion[:3], velocity_at(motion, self._local.position)]) @ self._tree.rotation.T

    @property
    def jacobian(self) -> Vector:
        """(2, 3, nv): of the velocity, by `qvel`."""
        data = self._data
        columns = zeros(2, 3, data.model.nv)
        for dof in data.model.moving(self._body):
            motion = data.frames.axes[dof]
            columns[..., dof] = np.stack([motion[:3], velocity_at(motion, self._local.position)])
        return np.stack([data.on_mujoco_dofs(self._tree.rotation @ rows) for rows in columns])

    @property
    def acceleration(self) -> Vector:
        motion, change = self._data.velocities[self._body], self._data.accelerations[self._body]
        at = self._local.position
        linear = velocity_at(change, at) + cross(motion[:3], velocity_at(motion, at))
        return np.stack([change[:3], linear]) @ self._tree.rotation.T

    @property
    def joint_force(self) -> Vector:
        torque, force = self._data.joint_force(self._body).reshape(2, 3)
        return np.stack([torque - cross(self._local.position, force), force]) @ self._tree.rotation.T


class Sensors:
    def __init__(self, data: Derived) -> None:
        self.data = data
        self.model = data.model

    def read(self, index: int) -> Vector:
        sensor = self.model.sensors[index]
        values = array(READERS[sensor.type](self, sensor)).ravel()
        return np.clip(values, -sensor.cutoff, sensor.cutoff) if sensor.cutoff else values

    def own(self, sensor: Sensor, measure: Callable[[SensorFrame], Vector]) -> Vector:
        """In the sensor's own axes."""
        return measure(self.frame(sensor)) @ self.frame(sensor).rotation

    def frame(self, sensor: Sensor) -> SensorFrame:
        assert sensor.frame is not None
        return SensorFrame(self.data, *sensor.frame)

    def reference(self, sensor: Sensor) -> SensorFrame:
        return SensorFrame(self.data, *(sensor.reference or (WORLD, Pose.identity())))

    def offset(self, sensor: Sensor) -> Vector:
        return self.frame(sensor).position - self.reference(sensor).position

    def relative_velocity(self, sensor: Sensor) -> Vector:
        reference = self.reference(sensor)
        spin, drift = self.frame(sensor).velocity - reference.velocity
        return (
            np.stack([spin, drift - cross(reference.velocity[0], narrowed(self.offset(sensor)))]) @ reference.rotation
        )

    def axis(self, sensor: Sensor, index: int) -> Vector:
        return self.frame(sensor).rotation[:, index] @ self.reference(sensor).rotation

    def momentum(self, top: int) -> Vector:
        """(2, 3): a subtree's angular momentum about its centre of mass, and that centre's velocity."""
        bodies = self.model.bodies
        frames = self.data.frames
        members = self.model.subtree(top)
        tree = bodies[top].tree or frames.shared
        total = zeros(6)
        for index in members:
            own = spatial_inertia(bodies[index], frames.bodies[index]) @ self.data.velocities[index]
            total += frames.seen_from(tree, bodies[index].tree, Pose.identity()).force(own)
        mass = np.maximum(array([bodies[index].mass for index in members]).sum(), 1e-15)
        about_center = total[:3] - cross(self.data.center(top, tree), total[3:])
        return np.stack([about_center, total[3:] / mass]) @ frames.trees[tree].rotation.T

    @cached_property
    def ranges(self) -> dict[int, Any]:
        """By site. One loop serves them all."""
        sites = {
            x.target: self.model.sites[x.target]
            for x in self.model.sensors
            if x.type == "RANGEFINDER" and not x.refusal
        }
        poses = [
            (site.body, self.data.frames.shared_pose(self.model, site.body) @ site.pose) for site in sites.values()
        ]
        rays = [(body, array(pose.position), array(pose.rotation[:, 2])) for body, pose in poses]
        return dict(zip(sites, distances(self.model, self.data.frames, rays), strict=True))

    @cached_property
    def contacts(self) -> dict[int, Vector]:
        """By sensor, for those that need no forces, and so no solve."""
        queries = {x.id: x.contact for x in self.model.sensors if x.contact and not x.needs_forces and not x.refusal}
        values = contact_readings(self.model, self.data.frames, self.data.rates, list(queries.values()))
        return dict(zip(queries, values, strict=True))

    @cached_property
    def separations(self) -> dict[DistanceQuery | None, DistanceReading]:
        """Sensors that ask for the same share one search."""
        queries = list(dict.fromkeys(x.distance for x in self.model.sensors if x.distance and not x.refusal))
        return dict(zip(queries, distance_readings(self.model, self.data.frames, queries), strict=True))

    def at_limit(self, sensor: Sensor, derivative: int) -> Any:
        """The distance from the margin, or its rate."""
        sides = limit_sides(self.model, sensor, self.data.qpos, self.data.rates, self.data.tendons)
        return of_first_reached(sides, [side[derivative] for side in sides])

    def tendon_actuation(self, tendon: int) -> Any:
        forces = zip(self.model.actuators, self.data.actuation.forces, strict=True)
        return sum(
            (force for each, force in forces if (each.trntype, each.target) == (TransmissionType.TENDON, tendon)), 0.0
        )


READERS: dict[str, Callable[[Sensors, Sensor], Any]] = {
    "JOINTPOS": lambda at, x: narrow(at.data.qpos[at.model.joints[x.target].qposadr]),
    "JOINTVEL": lambda at, x: at.data.qvel[at.model.joints[x.target].dof],
    "JOINTACTFRC": lambda at, x: at.data.qfrc_actuator[at.model.joints[x.target].dof],
    "BALLQUAT": lambda at, x: joint_quaternion(at.model.joints[x.target], at.data.qpos),
    "BALLANGVEL": lambda at, x: at.data.qvel[at.model.joints[x.target].spin],
    "TENDONPOS": lambda at, x: at.data.ten_length[x.target],
    "TENDONVEL": lambda at, x: at.data.ten_velocity[x.target],
    "TENDONACTFRC": lambda at, x: at.tendon_actuation(x.target),
    "JOINTLIMITPOS": lambda at, x: at.at_limit(x, 0),
    "JOINTLIMITVEL": lambda at, x: at.at_limit(x, 1),
    "JOINTLIMITFRC": lambda at, x: at.data.solver_readings[x.id],
    "TENDONLIMITPOS": lambda at, x: at.at_limit(x, 0),
    "TENDONLIMITVEL": lambda at, x: at.at_limit(x, 1),
    "TENDONLIMITFRC": lambda at, x: at.data.solver_readings[x.id],
    "ACTUATORPOS": lambda at, x: at.data.actuation.coordinates[x.target].value,
    "ACTUATORVEL": lambda at, x: at.data.actuation.coordinates[x.target].jacobian @ at.data.rates,
    "ACTUATORFRC": lambda at, x: at.data.actuation.forces[x.target],
    "GYRO": lambda at, x: at.own(x, lambda frame: frame.velocity[0]),
    "VELOCIMETER": lambda at, x: at.own(x, lambda frame: frame.velocity[1]),
    "ACCELEROMETER": lambda at, x: at.own(x, lambda frame: frame.acceleration[1]),
    "MAGNETOMETER": lambda at, x: at.own(x, lambda _: at.model.magnetic),
    "TORQUE": lambda at, x: at.own(x, lambda frame: frame.joint_force[0]),
    "FORCE": lambda at, x: at.own(x, lambda frame: frame.joint_force[1]),
    "TOUCH": lambda at, x: at.data.constraint_forces.touch[x.target],
    "CONTACT": lambda at, x: (at.data.solver_readings if x.needs_forces else at.contacts)[x.id],
    "GEOMDIST": lambda at, x: at.separations[x.distance].distance,
    "GEOMNORMAL": lambda at, x: at.separations[x.distance].normal,
    "GEOMFROMTO": lambda at, x: at.separations[x.distance].fromto,
    "RANGEFINDER": lambda at, x: at.ranges[x.target],
    "FRAMEPOS": lambda at, x: at.offset(x) @ at.reference(x).rotation,
    "FRAMEQUAT": lambda at, x: quaternion_product(conjugate(at.reference(x).quaternion), at.frame(x).quaternion),
    "FRAMEXAXIS": lambda at, x: at.axis(x, 0),
    "FRAMEYAXIS": lambda at, x: at.axis(x, 1),
    "FRAMEZAXIS": lambda at, x: at.axis(x, 2),
    "FRAMEANGVEL": lambda at, x: at.relative_velocity(x)[0],
    "FRAMELINVEL": lambda at, x: at.relative_velocity(x)[1],
    "FRAMEANGACC": lambda at, x: at.frame(x).acceleration[0],
    "FRAMELINACC": lambda at, x: at.frame(x).acceleration[1],
    "SUBTREECOM": lambda at, x: at.data.subtree_com[x.target],
    "SUBTREEANGMOM": lambda at, x: at.momentum(x.target)[0],
    "SUBTREELINVEL": lambda at, x: at.momentum(x.target)[1],
}
