"""A model whose parts are in other places, or have other shapes. The values may be traced."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from warpenvs.compiler import INT, Real, Table, Vector, array, cast, sqrt, traced, zeros
from warpenvs.compiler.trace.scalar import same
from warpenvs.geometry.geoms import Geom, GeomType, box_half_sizes
from warpenvs.geometry.spatial import Pose, matrix_quaternion, quaternion_matrix, unit_quaternion
from warpenvs.physics.model import Model
from warpenvs.physics.model.bodies import Body, Site
from warpenvs.physics.model.constraints import ConnectOrWeld, JointEquality
from warpenvs.physics.model.meshes import MeshChoice
from warpenvs.physics.model.sensors import Sensor
from warpenvs.physics.smooth.kinematics import kinematics
from warpenvs.physics.smooth.tendons import tendon_coordinates

# How many entries of its size each primitive has.
SIZE_COUNTS = {GeomType.SPHERE: 1, GeomType.CAPSULE: 2, GeomType.CYLINDER: 2, GeomType.ELLIPSOID: 3, GeomType.BOX: 3}


def nominal_places(model: Model) -> dict[str, Any]:
    def rows(vectors: list[Vector], width: int = 3) -> Any:
        return np.array(vectors, dtype=float).reshape(-1, width)

    return {
        "com": rows([body.center for body in model.bodies]),
        "qpos0": model.qpos0,
        "body_pos": rows([body.pose.position for body in model.bodies]),
        "body_quat": rows([body.orientation for body in model.bodies], 4),
        "geom_pos": rows([geom.pose.position for geom in model.geoms]),
        "geom_size": rows([geom.size for geom in model.geoms]),
        "site_pos": rows([site.pose.position for site in model.sites]),
        "site_size": rows([site.size for site in model.sites]),
        "mesh": np.full(len(model.bodies), -1.0),
    }


def with_places(model: Model, given: Mapping[str, Vector]) -> tuple[Model, list[Real]]:
    """Also returns each body's volume, over the one that it had."""
    nominal = nominal_places(model)
    volumes: list[Real] = [1.0] * len(model.bodies)
    if not given.keys() & nominal.keys():
        return model, volumes
    values = {name: array(given[name]).reshape(x.shape) if name in given else x for name, x in nominal.items()}
    changed = replace(
        model,
        qpos0=values["qpos0"],
        bodies=tuple(_body(body, index, values) for index, body in enumerate(model.bodies)),
        geoms=tuple(map(_geom, model.geoms, values["geom_pos"], values["geom_size"])),
        sites=tuple(map(_site, model.sites, values["site_pos"], values["site_size"])),
    )
    if "mesh" in given:
        for body in model.mesh_choices:
            changed, volumes[body] = _with_mesh(changed, body, values["mesh"][body])
    equalities = tuple(_equality(changed, each) for each in model.equalities)
    sensors = tuple(_sensor(changed, each) for each in model.sensors)
    return _with_rest_lengths(replace(changed, equalities=equalities, sensors=sensors)), volumes


def alike(first: Any, second: Any) -> bool:
    """Whether two arrays are known to be equal while tracing."""
    return all(map(same, array(first).flat, array(second).flat))


def _body(old: Body, index: int, values: Mapping[str, Vector]) -> Body:
    joints = tuple(replace(joint, reference=values["qpos0"][joint.qposadr]) for joint in old.joints)
    body = replace(old, pose=Pose(values["body_pos"][index], old.pose.rotation), center=values["com"][index])
    if not alike(values["body_quat"][index], old.orientation):
        turn = unit_quaternion(array(values["body_quat"][index]))
        body = replace(body, pose=Pose(body.pose.position, quaternion_matrix(turn)), orientation=turn)
    return replace(body, joints=joints)


def primitive_bounds(kind: GeomType, size: Vector) -> tuple[Vector, Real]:
    """The half sizes of the box around a primitive, and the radius of the sphere."""
    size = array(size)
    half_sizes = box_half_sizes(kind, size)
    if kind in (GeomType.SPHERE, GeomType.CAPSULE):
        return half_sizes, half_sizes[2]
    if kind == GeomType.CYLINDER:
        return half_sizes, sqrt(size[:2] @ size[:2])
    return half_sizes, size.max() if kind == GeomType.ELLIPSOID else sqrt(size @ size)


def _geom(old: Geom, position: Vector, size: Vector) -> Geom:
    geom = replace(old, pose=Pose(position, old.pose.rotation))
    if alike(size, old.size):
        return geom
    half_sizes, radius = primitive_bounds(old.type, size)
    return replace(geom, size=size, box=np.stack([zeros(3), half_sizes]), bounding_radius=radius)


def _site(old: Site, position: Vector, size: Vector) -> Site:
    return replace(old, pose=Pose(position, old.pose.rotation), size=size)


def mesh_choice(model: Model, body: int, number: Real) -> MeshChoice:
    """By the body's value of `mesh`."""
    choices = model.mesh_choices[body]
    return Table(choices)[cast(number + 1.5, INT)] if traced(number) else choices[round(number) + 1]


def _with_mesh(model: Model, index: int, number: Real) -> tuple[Model, Real]:
    """What has moved the body's centre or its geoms from those of its own mesh moves them from those of this one."""
    own = model.mesh_choices[index][0]
    chosen = mesh_choice(model, index, number)
    old = model.bodies[index]
    center = chosen.inertial.position + (old.center - own.inertial.position)
    body = replace(old, center=center, principal_axes=chosen.inertial.rotation, spread=chosen.gyration / old.gyration)
    asset = -2 - index  # no mesh has this id
    geoms = list(model.geoms)
    members = [place for place, geom in enumerate(geoms) if geom.body == index]
    for place in members:
        pose = Pose(chosen.pose.position + (geoms[place].pose.position - own.pose.position), chosen.pose.rotation)
        shape = {"size": chosen.size, "bounding_radius": chosen.bounding_radius, "box": chosen.box}
        geoms[place] = replace(geoms[place], pose=pose, asset=asset, **shape)
    trees = model.mesh_trees | dict.fromkeys(members, chosen.triangles)
    visible = model.assets.visible | {geom: trees[geom] for geom in members if geom in model.assets.visible}
    assets = replace(model.assets, hulls=model.assets.hulls | {asset: chosen.hull}, visible=visible)
    bodies = (*model.bodies[:index], body, *model.bodies[index + 1 :])
    return replace(model, bodies=bodies, geoms=tuple(geoms), assets=assets, mesh_trees=trees), chosen.volume


def _equality(model: Model, old: JointEquality | ConnectOrWeld) -> JointEquality | ConnectOrWeld:
    if isinstance(old, JointEquality) or old.sites is None:
        return old
    return replace(old, anchors=(model.sites[old.sites[0]].pose, model.sites[old.sites[1]].pose))


def _sensor(model: Model, old: Sensor) -> Sensor:
    def followed(frame: tuple[int, Pose, Vector] | None, kind: str, index: int) -> tuple[int, Pose, Vector] | None:
        if frame is None or kind not in ("body", "geom", "site"):
            return frame
        body, before, turn = frame
        if kind == "body":
            pose = Pose(model.bodies[index].center, model.bodies[index].principal_axes)
        else:
            pose = (model.geoms if kind == "geom" else model.sites)[index].pose
        return body, pose, turn if alike(pose.rotation, before.rotation) else matrix_quaternion(pose.rotation)

    own, other = old.objects
    return replace(old, frame=followed(old.frame, *own), reference=followed(old.reference, *other))


def _with_rest_lengths(model: Model) -> Model:
    """Only equalities use the tendons' lengths at qpos0."""
    if not any(isinstance(each, JointEquality) and each.of_tendons for each in model.equalities):
        return model
    qpos = array(model.qpos0)
    coordinates = tendon_coordinates(model, kinematics(model, qpos), qpos)
    tendons = [replace(tendon, length0=at.value) for tendon, at in zip(model.tendons, coordinates, strict=True)]
    return replace(model, tendons=tuple(tendons))
