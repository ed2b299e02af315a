"""The ray caster's kernel. Its batch is of pixels, where the physics' is of envs; the camera is at the origin.

The shading is that of MuJoCo's OpenGL renderer: Blinn-Phong, times the texture, plus a plane's reflection.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    INT,
    Bool,
    Int,
    Interface,
    Real,
    Variable,
    Vector,
    array,
    cast,
    distinct,
    iterate,
    repeat,
    select,
    when,
    zeros,
)
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.rays.shapes import SHAPES
from warpenvs.geometry.rays.triangles import Triangles
from warpenvs.geometry.spatial import Pose, normalized
from warpenvs.render.lens import Lens
from warpenvs.render.meshes import surface_sampler
from warpenvs.render.scene import BOUND_ROW, CAMERA_ROW, FIRST_GEOM_ROW, POSE_WIDTH, Light, Look, widths
from warpenvs.render.textures import sampler

T = TypeVar("T")

_LIFT = 1e-4  # a ray that leaves a surface starts this share of its distance from the camera above it


@dataclass(frozen=True)
class Hit:
    distance: Real  # in multiples of the ray's direction
    geom: Int  # its row of the looks; -1 for none
    normal: Vector  # of any length
    local_point: Vector


def _records(interface: Interface, name: str, kind: Callable[..., T]) -> Callable[[Int], T]:
    sizes: Any = widths(kind)  # type: ignore[arg-type]
    rows = interface.lookup(name, FLOAT32, sum(sizes))

    def record(index: Int) -> T:
        parts = np.split(rows(index), list(itertools.accumulate(sizes))[:-1])
        return kind(*[part if len(part) > 1 else part[0] for part in parts])

    return record


def _unit(v: Vector) -> Vector:
    return normalized(v, (0.0, 0.0, 1.0))


def _steep_power(x: Real, exponent: Real) -> Real:
    """Close to `x ** exponent` for x in [0, 1], and many times cheaper."""
    return np.maximum(1 + exponent * (x - 1) * (1 / 8), 0.0) ** 8


class _Image:
    """The scene of one image, which is the same for all running lanes."""

    def __init__(self, interface: Interface, image: Int) -> None:
        self._integer = lambda name: interface.parameter(name, INT)
        self._near = interface.parameter("near", FLOAT32)
        self._far = interface.parameter("far", FLOAT32)
        self._rows, self._first = interface.lookup("poses", FLOAT32, POSE_WIDTH), image * self._integer("rows")
        self.looks = _records(interface, "looks", Look)
        self._lights = _records(interface, "lights", Light)
        self._texture = sampler(interface)
        self._triangles = Triangles(interface)
        self._surface = surface_sampler(interface)

    def pose(self, row: Int) -> Pose:
        values = self._rows(self._first + row)
        return Pose(values[:3], values[3:12].reshape(3, 3))

    def _scale(self, geom: Int) -> Real:
        return self._rows(self._first + FIRST_GEOM_ROW + geom)[12]

    def cast(
        self, origin: Vector, direction: Vector, near: Real, far: Real, planes: Bool = True, nearest: bool = True
    ) -> Hit:
        """The nearest surface that faces the ray; a triangle faces both ways. A shadow needs any, not the nearest."""
        hit = Variable(Hit(far, -1, zeros(3), zeros(3)))
        length = direction @ direction

        def passes(center: Vector, radius: Real) -> Bool:
            offset = center - origin
            offset = offset - (offset @ direction / length) * direction
            return offset @ offset <= 1.01 * radius * radius

        def test(geom: Int, kinds: list[GeomType]) -> None:
            look = self.looks(geom)
            pose = self.pose(FIRST_GEOM_ROW + geom)
            start = (origin - pose.position) @ pose.rotation
            way = direction @ pose.rotation
            for kind in kinds:
                with when(look.type == int(kind)):
                    distance, normal = SHAPES[kind](start, way, self._scale(geom) * look.size)
                    with when((near < distance) & (distance < hit.get().distance)):
                        hit.set(Hit(distance, geom, pose.rotation @ normal, start + distance * way))

        def test_triangles(geom: Int) -> None:
            look = self.looks(geom)
            pose = self.pose(FIRST_GEOM_ROW + geom)
            shrink = 1 / self._scale(geom)
            start = (origin - pose.position) @ pose.rotation
            way = direction @ pose.rotation
            mesh = cast(look.mesh, INT)
            limit = hit.get().distance
            crossing = self._triangles.cast(mesh, shrink * start, shrink * way, near, limit, nearest)
            with when(crossing.triangle >= 0):
                normal, mapped_point = self._surface(crossing)
                normal = pose.rotation @ np.where(normal @ way > 0, -normal, normal)
                point = np.where(look.mapped != 0, mapped_point, start + crossing.distance * way)
                hit.set(Hit(crossing.distance, geom, normal, point))

        def nears(geom: Int) -> Bool:
            radius = self._scale(geom) * self.looks(geom).bounding_radius
            return passes(self.pose(FIRST_GEOM_ROW + geom).position, radius)

        count = self._integer("planes")
        bound = self._rows(self._first + BOUND_ROW)
        for geom in repeat(select(planes, count, 0)):
            test(geom, [GeomType.PLANE])
        inside = passes(bound[:3], bound[3])
        triangulated = self._integer("triangulated")
        shapes = self._integer("geoms") - triangulated
        with when(inside):
            for index in repeat(shapes - count):
                with when(nears(count + index)):
                    test(count + index, [kind for kind in SHAPES if kind != GeomType.PLANE])
        with when(triangulated > 0):
            for index in repeat(select(inside, triangulated, self._integer("height_fields"))):
                with when(nears(shapes + index) & (nearest or hit.get().geom < 0)):
                    test_triangles(shapes + index)
        return hit.get()

    def see(self, direction: Vector) -> Hit:
        """From the camera. Depth is the distance, if the direction has length one along the camera's axis."""
        return self.cast(zeros(3), direction, self._near, self._far)

    def colour(self, direction: Vector, spread: Real) -> Vector:
        """Along a ray from the camera that widens by `spread` per unit of depth."""
        total = Variable(zeros(3))
        share = Variable(1.0)
        ray = Variable((zeros(3), direction))
        for bounce, keep_going in iterate(2):
            origin, direction = ray.get()
            hit = self.cast(origin, direction, select(bounce == 0, self._near, 0.0), self._far, planes=bounce == 0)
            with when((hit.geom < 0) & (bounce == 0) & (self._integer("sky") >= 0)):
                total.set(self._texture(self._integer("sky"), direction[[0, 2, 1]] * (1, 1, -1), 0.0))
            keep_going(hit.geom >= 0)
            normal = _unit(hit.normal)
            toward = -_unit(direction)
            point = origin + hit.distance * direction
            point = point + _LIFT * np.linalg.norm(point) * normal
            # A slanted surface is stretched one way only, so blurring by all of that stretch would be too much.
            slant = np.maximum(normal @ toward, 1e-3)
            blur = spread * hit.distance * np.sqrt(np.sqrt(np.sqrt(slant))) / slant
            for geom in distinct(hit.geom):
                look = self.looks(geom)
                total.add(share.get() * self._shade(look, point, normal, toward) * self._pattern(look, hit, blur))
                share.set(look.reflectance)
            keep_going(share.get() > 0)
            ray.set((point, direction - 2 * (direction @ normal) * normal))
        return np.minimum(total.get(), 1.0)

    def _pattern(self, look: Look, hit: Hit, blur: Real) -> Vector:
        pattern = Variable(zeros(3) + 1.0)
        with when(look.texture >= 0):
            scale = look.texture_scale
            pattern.set(self._texture(cast(look.texture, INT), scale * hit.local_point, scale[0] * blur))
        return pattern.get()

    def _shade(self, look: Look, point: Vector, normal: Vector, toward: Vector) -> Vector:
        total = Variable(look.emission * look.colour)
        for index in repeat(self._integer("light_count")):
            light = self._lights(index)
            pose = self.pose(FIRST_GEOM_ROW + self._integer("geoms") + index)
            way = Variable[tuple[Vector, Real, Real]]((pose.rotation[:, 2], self._far, 1.0))
            with when(light.directional == 0):
                distance: Real = np.linalg.norm(pose.position - point)
                source = _unit(pose.position - point)
                cosine = source @ pose.rotation[:, 2]
                cone = select(cosine >= light.cutoff_cosine, _steep_power(cosine, light.exponent), 0.0)
                way.set((source, distance, cone / (light.attenuation @ array([1.0, distance, distance**2]))))
            source, distance, strength = way.get()
            lit = Variable(normal @ source > 0)
            with when(lit.get() & (light.casts_shadows != 0)):
                lit.set(self.cast(point, source, 0.0, distance, planes=False, nearest=False).geom < 0)
            gloss = look.specular * _steep_power(normal @ _unit(source + toward), 128 * look.shininess)
            direct = (normal @ source) * light.diffuse * look.colour + gloss * light.specular
            total.add(strength * (light.ambient * look.colour + np.where(lit.get(), direct, 0.0)))
        return total.get()


def pixel_program(interface: Interface) -> None:
    """Writes `rgb`, `depth` and `segmentation`. `samples` is per side of a pixel; at 0 there is no colour."""
    width, height, samples = (interface.parameter(name, INT) for name in ("width", "height", "samples"))
    lens = {field.name: interface.parameter(field.name, FLOAT32) for field in fields(Lens)}
    pitch = 2 * lens["half_height"] / height
    column_pitch = select(lens["half_width"] > 0, 2 * lens["half_width"] / width, pitch)
    line = interface.env // width
    images = line // height
    wanted = interface.lookup("wanted", INT, 1)
    column = interface.env - line * width
    row = line - images * height
    rgb = Variable(zeros(3))
    depth = Variable(0.0)
    segment = Variable(0)
    for index in distinct(images):
        with when(wanted(index)[0] != 0):
            image = _Image(interface, index)
            rotation = image.pose(CAMERA_ROW).rotation

            def ray(right: Real, down: Real, rotation: Any = rotation) -> Vector:
                x = lens["middle_right"] + (column + right - 0.5 * width) * column_pitch
                y = lens["middle_up"] + (0.5 * height - row - down) * pitch
                return rotation @ array([x, y, -1.0])

            with when(interface.parameter("geometry", INT) != 0):
                hit = image.see(ray(0.5, 0.5))
                depth.set(hit.distance)
                segment.set(select(hit.geom < 0, -1, cast(image.looks(hit.geom).id, INT)))
            for i in repeat(samples):
                for j in repeat(samples):
                    # A tilted grid, which smooths level and upright edges better than a square one.
                    right = (i + (j + 0.5) / samples) / samples
                    down = (j + 1 - (i + 0.5) / samples) / samples
                    rgb.add(image.colour(ray(right, down), pitch / samples) * (255 / (samples * samples)))
    interface.write("rgb", [cast(channel + 0.5, INT) for channel in np.clip(rgb.get(), 0, 255)])
    interface.write("depth", depth.get())
    interface.write("segmentation", segment.get())
