"""The colour along a ray from the camera, which is at the origin.

The shading is that of MuJoCo's OpenGL renderer: Blinn-Phong, times the texture, plus a plane's reflection.
"""

from dataclasses import dataclass, replace

import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    INT,
    Array,
    Bool,
    Int,
    Interface,
    Matrix,
    Real,
    Variable,
    Vector,
    array,
    cast,
    distinct,
    iterate,
    repeat,
    select,
    sqrt,
    when,
    zeros,
)
from warpenvs.render.casting import Hit, Ray, Things
from warpenvs.render.meshes import surface_sampler
from warpenvs.render.records import Lamp, Light, Look, Thing, reader
from warpenvs.render.textures import Sampler

_LIFT = 1e-4  # a ray that leaves a surface starts this share of its distance from the camera above it
_MOST_LAYERS = 6  # along a ray; the last is opaque
_FAINT = 1 / 512  # less than a pixel can show


@dataclass(frozen=True)
class _Finish:
    normal: Vector
    colour: Vector
    pattern: Vector
    opacity: Real
    emission: Real
    specular: Real
    shininess: Real


def _finish(look: Look, thing: Thing, normal: Vector, pattern: Vector) -> _Finish:
    return _Finish(normal, thing.colour, pattern, look.opacity, look.emission, look.specular, look.shininess)


@dataclass(frozen=True)
class _Sight:
    """A ray of length one that has met something."""

    origin: Vector
    direction: Vector
    hit: Hit
    share: Real  # of the pixel's colour
    is_direct: Bool  # not a reflection


def _steep_power(x: Real, exponent: Real) -> Real:
    """Close to `x ** exponent` for x in [0, 1], and many times cheaper."""
    root = np.maximum(1 + (exponent * (1 / 8)) * (x - 1), 0.0)
    return ((root**2) ** 2) ** 2


class Shader:
    """Of one image, which is the same for all running lanes."""

    def __init__(self, interface: Interface, image: Int, things: Things, spread: Real) -> None:
        """Its rays widen by `spread` per metre."""
        self._spread = spread
        self._things = things
        self._far = interface.parameter("far", FLOAT32)
        self._sky = interface.parameter("sky", INT)
        self._plane_count = interface.parameter("plane_count", INT)
        self._light_count = interface.parameter("light_count", INT)
        self._light = reader(interface, "lights", Light)
        self._lamp = reader(interface, "lamps", Lamp, image * self._light_count)
        self._textures = Sampler(interface)
        self._sky_level = self._textures.level(np.maximum(self._sky, 0), spread**2)
        self._on_mesh = surface_sampler(interface)

    def colour(self, ray: Ray, hit: Hit) -> Vector:
        total = Variable(zeros(3))
        sky_share = Variable(select(hit.thing < 0, 1.0, 0.0))
        with when(hit.thing >= 0):
            length = sqrt(ray.direction @ ray.direction)
            hit = replace(hit, distance=hit.distance * length)
            sight = _Sight(ray.origin, ray.direction * (1 / length), hit, 1.0, np.True_)
            rest = Variable(sight)
            with when((self._plane_count > 0) & (self._things.look(0).opacity == 1)), when(hit.thing == 0):
                total.set(self._floor(sight, ray.tile, rest))
            with when(rest.get().hit.thing >= 0):
                colour, left = self._layers(rest.get(), self._far * length)
                total.add(colour)
                sky_share.set(left)
        with when(self._sky >= 0), when(sky_share.get() > 0):
            total.add(sky_share.get() * self._textures.sky(self._sky_level, ray.direction))
        return np.minimum(total.get(), 1.0)

    def _floor(self, sight: _Sight, tile: Matrix | None, rest: Variable[_Sight]) -> Vector:
        """It fills most of an image, and is quicker on its own. What it reflects becomes the rest."""
        look, thing = self._things.look(0), self._things.thing(0)
        normal, direction = thing.rotation[:, 2], sight.direction
        distance, height = sight.hit.distance, -(thing.position @ normal)
        point = distance * direction
        pattern = self._pattern(look, (point - thing.position) @ thing.rotation, distance**3 * (1 / height))
        point = point + (_LIFT * distance) * normal
        colour = self._lit(_finish(look, thing, normal, pattern), point, -direction, np.True_, tile)
        rest.set(replace(rest.get(), hit=replace(rest.get().hit, thing=-1)))
        with when(look.reflectance > 0):
            origin, mirrored = -2 * height * normal, direction - 2 * (direction @ normal) * normal
            hit = self._things.nearest(Ray(origin, mirrored, distance, self._far, tile=tile, outline="mirrored"))
            with when(hit.thing >= 0):
                rest.set(_Sight(origin, mirrored, hit, look.reflectance, np.False_))
        return colour

    def _layers(self, first: _Sight, far: Real) -> tuple[Vector, Real]:
        """The colour of a surface and of those that show through it, and the share that is left for the sky."""
        total, left = Variable(zeros(3)), Variable(0.0)
        # With the direction in it, or all that further layers need of that would be worked out ahead of the loop.
        latest = Variable((first.hit, first.share, first.direction))
        for count, keep_going in iterate(_MOST_LAYERS):
            hit, share, direction = latest.get()
            point = first.origin + hit.distance * direction
            surface = self._surface(replace(first, direction=direction, hit=hit), point)
            point = point + (_LIFT * abs(point).sum()) * surface.normal
            opacity = select(count == _MOST_LAYERS - 1, 1.0, surface.opacity)
            total.add((share * opacity) * self._lit(surface, point, -direction, first.is_direct & (opacity == 1)))
            share = share * (1 - opacity)
            keep_going(share > _FAINT)
            hit = self._things.nearest(Ray(first.origin, direction, (1 + _LIFT) * hit.distance, far, hit.thing))
            left.set(select(first.is_direct & (hit.thing < 0), share, 0.0))
            keep_going(hit.thing >= 0)
            latest.set((hit, share, direction))
        return total.get(), left.get()

    def _surface(self, sight: _Sight, point: Vector) -> _Finish:
        hit = sight.hit
        surface = Array.blank(_Finish(zeros(3), zeros(3), zeros(3), 0.0, 0.0, 0.0, 0.0), 1).at(0)
        detail = Variable((hit.detail, zeros(3)))
        with when(hit.triangle >= 0):
            detail.set(self._on_mesh(hit.triangle, hit.detail))
        for row in distinct(hit.thing):
            look, thing = self._things.look(row), self._things.thing(row)
            normal, mapped = detail.get()
            normal = thing.rotation @ np.where(row < self._plane_count, np.eye(3)[2], normal)
            normal = normal * (select(normal @ sight.direction > 0, -1.0, 1.0) / sqrt(normal @ normal + 1e-30))
            place = np.where(look.mapped != 0, mapped, (point - thing.position) @ thing.rotation)
            stretch = hit.distance**2 / np.maximum(-(normal @ sight.direction), 1e-3)
            surface.set(_finish(look, thing, normal, self._pattern(look, place, stretch)))
        return surface.get()

    def _pattern(self, look: Look, place: Vector, stretch: Real) -> Vector:
        """`stretch` is the squared distance, over the cosine of the angle at which the ray meets the surface."""
        pattern = Variable(zeros(3) + 1.0)
        with when(look.texture >= 0):
            blur = (self._spread * look.texture_scale[0]) ** 2 * stretch
            place = look.texture_scale * place + look.texture_shift
            pattern.set(self._textures.colour(cast(look.texture, INT), place, blur))
        return pattern.get()

    def _lit(
        self, surface: _Finish, point: Vector, toward: Vector, shadowed: Bool, tile: Matrix | None = None
    ) -> Vector:
        """OpenGL clamps the sum of the lights that cast no shadows, and where there are shadows adds the others."""
        plain, added = Variable(surface.emission * surface.colour), Variable(zeros(3))
        facing = surface.normal @ toward
        exponent = 128 * surface.shininess
        dullest = np.maximum(1 - 4.4 / exponent, 0.0) ** 2  # the squared cosine under which a highlight is too faint
        for index in repeat(self._light_count):
            light, lamp = self._light(index), self._lamp(index)
            way = Variable[tuple[Vector, Real, Real]]((lamp.back, self._far, 1.0))
            with when(light.directional == 0):
                offset = lamp.position - point
                distance = sqrt(offset @ offset + 1e-30)
                source = offset * (1 / distance)
                cosine = source @ lamp.back
                cone = select(cosine >= light.cutoff_cosine, _steep_power(cosine, light.exponent), 0.0)
                faded = Variable(cone)
                with when((light.attenuation != [1.0, 0.0, 0.0]).any()):
                    faded.set(cone / (light.attenuation @ array([1.0, distance, distance**2])))
                way.set((source, distance, faded.get()))
            source, distance, strength = way.get()
            with when(strength > _FAINT):
                slant = surface.normal @ source
                direct = Variable(select(slant > 0, strength, 0.0))
                with when(light.casts_shadows != 0), when((slant > 0) & shadowed):
                    ray = Ray(point, source, 0.0, distance, tile=tile, outline="shadow")
                    direct.set(select(self._things.is_clear(ray), strength, 0.0))
                lit = Variable((strength * lamp.ambient + (direct.get() * slant) * lamp.diffuse) * surface.colour)
                # The cosine between the normal and the halfway vector is the first of these over the second's root.
                rise, square = slant + facing, 2.000001 + 2 * (source @ toward)
                with when(rise * rise > dullest * square):
                    gloss = surface.specular * _steep_power(rise / sqrt(square), exponent)
                    lit.add((direct.get() * gloss) * lamp.specular)
                shine = lit.get()
                with when(light.casts_shadows == 0):
                    plain.add(shine)
                with when(light.casts_shadows != 0):
                    added.add(np.minimum(shine, 1.0))
        light_sum = np.minimum(plain.get(), 1.0) + added.get()
        return np.where(shadowed, light_sum, np.minimum(light_sum, 1.0)) * surface.pattern
