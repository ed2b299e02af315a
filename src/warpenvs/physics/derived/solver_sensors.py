"""The sensors that read the forces of single constraints, which only the solver has."""

from warpenvs.compiler import Vector, array, zeros
from warpenvs.physics.constraint.costs import LimitCost
from warpenvs.physics.derived.constraint_forces import solved_contacts
from warpenvs.physics.derived.contact_sensors import contact_readings
from warpenvs.physics.derived.limit_sensors import limit_force, limit_sides
from warpenvs.physics.forward import Dynamics
from warpenvs.physics.model import Model
from warpenvs.physics.model.sensors import Sensor

_TYPES = ("CONTACT", "JOINTLIMITFRC", "TENDONLIMITFRC")


def _sensors(model: Model) -> list[Sensor]:
    return [each for each in model.sensors if each.type in _TYPES and each.needs_forces and not each.refusal]


def no_solver_readings(model: Model) -> dict[int, Vector]:
    """Zeros in the shapes of `solver_readings`."""
    return {sensor.id: zeros(sensor.size) for sensor in _sensors(model)}


def solver_readings(model: Model, dynamics: Dynamics) -> dict[int, Vector]:
    """By sensor."""
    readings: dict[int, Vector] = {}
    if queries := {sensor.id: sensor.contact for sensor in _sensors(model) if sensor.contact}:
        solved = solved_contacts(model, dynamics)
        values = contact_readings(model, dynamics.frames, dynamics.qvel, list(queries.values()), solved)
        readings |= dict(zip(queries, values, strict=True))
    if of_limits := [sensor for sensor in _sensors(model) if not sensor.contact]:
        forces = [force for row, force in dynamics.solver.row_forces() if isinstance(row.cost, LimitCost)]
        for sensor in of_limits:
            sides = limit_sides(model, sensor, dynamics.qpos, dynamics.qvel, dynamics.tendons)
            readings[sensor.id] = array([limit_force(model, sensor, sides, forces)])
    return readings
