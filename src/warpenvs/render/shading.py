"""The colour along a ray from the camera, which is at the origin.

The shading is that of MuJoCo's OpenGL renderer: Blinn-Phong, times the texture, plus a plane's reflection.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    INT,
    Array,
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
    sqrt,
    when,
    zeros,
)
from warpenvs.geometry.geoms import GeomType
from warpenvs.render.casting import Hit, Ray, Things
from warpenvs.render.meshes import surface_sampler
from warpenvs.render.records import Lamp, Light, reader
from warpenvs.render.textures import Sampler

_LIFT = 1e-4  # a ray that leaves a surface starts this share of its distance from the camera above it
_MOST_SURFACES = 6  # that a ray passes through or is reflected by; the last is opaque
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
    reflectance: Real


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
        self._light_count = interface.parameter("light_count", INT)
        self._light = reader(interface, "lights", Light)
        self._lamp = reader(interface, "lamps", Lamp, image * self._light_count)
        self._textures = Sampler(interface)
        self._sky_level = self._textures.level(np.maximum(self._sky, 0), spread)
        self._on_mesh = surface_sampler(interface)

    def colour(self, first: Ray, first_hit: Hit) -> Vector:
        total = Variable(zeros(3))
        sky_share = Variable(select(first_hit.thing < 0, 1.0, 0.0))
        with when(first_hit.thing >= 0):
            length = sqrt(first.direction @ first.direction)
            start = (
                first.origin,
                first.direction * (1 / length),
                replace(first_hit, distance=first_hit.distance * length),
            )
            latest = Variable[tuple[Vector, Vector, Hit, Real, Bool]]((*start, 1.0, np.True_))
            for count, keep_going in iterate(_MOST_SURFACES):
                origin, direction, hit, share, is_direct = latest.get()
                point = origin + hit.distance * direction
                surface = self._surface(hit, point, direction)
                point = point + (_LIFT * abs(point).sum()) * surface.normal
                opacity = select(count == _MOST_SURFACES - 1, 1.0, surface.opacity)
                lit = self._lit(surface, point, -direction, shadowed=is_direct & (opacity == 1))
                total.add((share * opacity) * lit * surface.pattern)
                reflects = is_direct & (surface.reflectance > 0)
                share = share * select(reflects, surface.reflectance, 1 - opacity)
                keep_going(share > _FAINT)
                turn = select(reflects, 2 * (direction @ surface.normal), 0.0)
                origin, near = np.where(reflects, point, origin), select(reflects, 0.0, (1 + _LIFT) * hit.distance)
                direction = direction - turn * surface.normal
                hit = self._things.nearest(Ray(origin, direction, near, self._far * length, hit.thing))
                is_direct = is_direct & ~reflects
                sky_share.set(select(is_direct & (hit.thing < 0), share, 0.0))
                keep_going(hit.thing >= 0)
                latest.set((origin, direction, hit, share, is_direct))
        with when(self._sky >= 0), when(sky_share.get() > 0):
            sky = self._textures.on_cube(self._sky_level, first.direction[[0, 2, 1]] * (1, 1, -1))
            total.add(sky_share.get() * sky)
        return np.minimum(total.get(), 1.0)

    def _surface(self, hit: Hit, point: Vector, direction: Vector) -> _Finish:
        surface = Array.blank(_Finish(zeros(3), zeros(3), zeros(3), 0.0, 0.0, 0.0, 0.0, 0.0), 1).at(0)
        detail = Variable((hit.detail, zeros(3)))
        with when(hit.triangle >= 0):
            detail.set(self._on_mesh(hit.triangle, hit.detail))
        for row in distinct(hit.thing):
            look, thing = self._things.look(row), self._things.thing(row)
            facing = Variable(thing.rotation[:, 2])
            with when(look.type != int(GeomType.PLANE)):
                normal = thing.rotation @ detail.get()[0]
                facing.set(normal * (select(normal @ direction > 0, -1.0, 1.0) / sqrt(normal @ normal + 1e-30)))
            normal = facing.get()
            pattern = Variable(zeros(3) + 1.0)
            with when(look.texture >= 0):
                # A slanted surface is stretched one way only, so blurring by all of that stretch would be too much.
                blur = self._spread * hit.distance / sqrt(np.maximum(-(normal @ direction), 1e-3))
                scale = look.texture_scale
                place = np.where(look.mapped != 0, detail.get()[1], (point - thing.position) @ thing.rotation)
                place = scale * place + look.texture_shift
                pattern.set(self._textures.colour(cast(look.texture, INT), place, scale[0] * blur))
            finish = look.opacity, look.emission, look.specular, look.shininess, look.reflectance
            surface.set(_Finish(normal, thing.colour, pattern.get(), *finish))
        return surface.get()

    def _lit(self, surface: _Finish, point: Vector, toward: Vector, shadowed: Bool) -> Vector:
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
                way.set((source, distance, cone / (light.attenuation @ array([1.0, distance, distance**2]))))
            source, distance, strength = way.get()
            with when(strength > _FAINT):
                slant = surface.normal @ source
                direct = Variable(select(slant > 0, strength, 0.0))
                with when(light.casts_shadows != 0), when((slant > 0) & shadowed):
                    direct.set(select(self._things.is_clear(Ray(point, source, 0.0, distance)), strength, 0.0))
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
        return np.minimum(np.minimum(plain.get(), 1.0) + added.get(), select(shadowed, math.inf, 1.0))
