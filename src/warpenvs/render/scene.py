"""What is drawn of a model, as tables. They are run-time inputs, so one compilation of the ray caster serves all."""

import itertools
import math
import warnings
from dataclasses import dataclass, field
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.rays.shapes import SHAPES
from warpenvs.physics.importer.common import describe
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.places import primitive_bounds
from warpenvs.render.appearance import rgba
from warpenvs.render.meshes import TRIANGULATED, MeshEntry, Meshes
from warpenvs.render.records import Light, Look, table
from warpenvs.render.skins import patches
from warpenvs.render.tendons import piece_count
from warpenvs.render.textures import Textures

_GROUP_SIZE = 8  # the most things that share a box
_LAST_SHOWN_GROUP = 2
_OPAQUE = 0.995


@dataclass(frozen=True)
class Changes:
    """To a model's looks. Each has a row for every light or geom, or one for all."""

    light_turns: NDArray[np.float64] = field(default_factory=lambda: np.zeros((1, 3)))  # rotation vectors
    color_shifts: NDArray[np.float64] = field(default_factory=lambda: np.zeros((1, 3)))
    endless_floor: bool = False  # draw patterned planes without edges, as they collide, so that runners stay on them
    hfield_data: NDArray[np.floating] | None = None  # in place of the model's, and laid out as that is


@dataclass(frozen=True)
class Item:
    """What a row of the looks stands for."""

    part: str  # "geom", "site", "skin" or "tendon"; the last two have several in a row
    index: int
    type: GeomType
    body: int  # the world, for a tendon
    mesh: MeshEntry | None = None
    choice: int = -1  # a geom has a look for each mesh that it may have. This is its place in the body's list.


class Scene:
    """The first plane is the floor, and alone reflects. Other planes follow, then geoms, sites, skins, tendons."""

    def __init__(self, source: mujoco.MjModel, model: Model, changes: Changes) -> None:
        textures = Textures(source)
        meshes = Meshes(source, changes.hfield_data)
        self.items = items = _items(source, model, meshes)
        headlight = Light(1.0, 0.0, np.eye(3)[0], -1.0, 0.0)
        self.lights = [headlight, *(_light(source, int(light)) for light in np.flatnonzero(source.light_active))]
        planes = sum(item.type == GeomType.PLANE for item in items)
        self.groups = _groups(model, items, planes)
        self.near = source.vis.map.znear * source.stat.extent
        self.far = source.vis.map.zfar * source.stat.extent
        skies = np.flatnonzero(source.tex_type == int(mujoco.mjtTexture.mjTEXTURE_SKYBOX))
        self.parameters = {
            "thing_count": len(items),
            "plane_count": planes,
            "group_count": len(self.groups),
            "geom_group_count": sum(items[first].part == "geom" for first, _ in self.groups),
            "light_count": len(self.lights),
            "sky": textures.add(skies[0]) if len(skies) else -1,
            "near": self.near,
            "far": self.far,
        }
        alphas = {part: rgba(source, part)[:, 3] for part in ("geom", "site", "skin", "tendon")}
        self.looks = [_look(source, x, alphas[x.part][x.index], textures, changes.endless_floor) for x in items]
        self.tables: dict[str, NDArray[Any]] = {
            "looks": table(self.looks, Look),
            "groups": np.array(self.groups or [(0, 0)], np.int32),
            "lights": table(self.lights, Light),
            **textures.tables(),
            **meshes.tables(),
        }
        self.posing_tables = {
            name: np.array(rows if len(rows := getattr(changes, name)) else np.zeros((1, 3)), np.float32)
            for name in ("light_turns", "color_shifts")
        }


def _shown(source: mujoco.MjModel, part: str) -> list[int]:
    is_shown = (getattr(source, f"{part}_group") <= _LAST_SHOWN_GROUP) & (rgba(source, part)[:, 3] > 0)
    return np.flatnonzero(is_shown).tolist()


def _items(source: mujoco.MjModel, model: Model, meshes: Meshes) -> list[Item]:
    geoms = _shown(source, "geom")
    if skipped := [geom for geom in geoms if source.geom_type[geom] not in (*SHAPES, *TRIANGULATED)]:
        first = f"{describe(source, 'geom', skipped[0])}, a {GeomType(source.geom_type[skipped[0]]).name.lower()}"
        warnings.warn(f"{len(skipped)} geoms are of a type that is not drawn, such as {first}", stacklevel=2)
    items = []
    reflects = np.r_[source.mat_reflectance, 0][source.geom_matid] > 0
    ranks = np.where(source.geom_type == GeomType.PLANE, ~reflects, 2)
    for index in sorted({*geoms} - {*skipped}, key=lambda geom: (ranks[geom], geom)):
        geom = model.geoms[index]
        for choice, asset in enumerate((geom.asset, *model.mesh_lists.get(geom.body, ())), -1):
            mesh = meshes.add(geom.type, asset) if geom.type in TRIANGULATED else None
            items.append(Item("geom", index, geom.type, geom.body, mesh, choice))
    for index in _shown(source, "site"):
        if (site := model.sites[index]).type in SHAPES:
            items.append(Item("site", index, site.type, site.body))
    for index in _shown(source, "skin"):
        items += [Item("skin", index, GeomType.MESH, body, meshes.add_surface(x)) for body, x in patches(source, index)]
    for index in _shown(source, "tendon"):
        items += [Item("tendon", index, GeomType.CAPSULE, WORLD)] * piece_count(source, model, index)
    return items


def _groups(model: Model, items: list[Item], first: int) -> list[tuple[int, int]]:
    """The first row and the count of each. Neighbours in a model's order are mostly neighbours in space."""
    groups = []
    kinds = [(item.part, model.bodies[item.body].weld == WORLD) for item in items]
    for _, run in itertools.groupby(range(first, len(items)), kinds.__getitem__):
        rows = list(run)
        groups += [(int(part[0]), len(part)) for part in np.array_split(rows, math.ceil(len(rows) / _GROUP_SIZE))]
    return groups


def _look(source: mujoco.MjModel, item: Item, alpha: float, textures: Textures, endless_floor: bool) -> Look:
    material = getattr(source, f"{item.part}_matid")[item.index]
    mesh = item.mesh
    # MuJoCo draws what is translucent twice.
    opacity = 1.0 if alpha >= _OPAQUE else 1 - (1 - alpha) ** 2
    finish = (0.0, 0.5, 0.5, 0.0)
    texture = -1
    scale, shift = np.ones(3), np.zeros(3)
    mapped = False
    if material >= 0:
        finish = (
            source.mat_emission[material],
            source.mat_specular[material],
            source.mat_shininess[material],
            source.mat_reflectance[material],
        )
        if (index := source.mat_texid[material, int(mujoco.mjtTextureRole.mjTEXROLE_RGB)]) >= 0:
            texture = textures.add(index)
            extent = _extent(source, item)
            scale = 1 / np.where((extent > 0) & ~source.mat_texuniform[material], extent, 1)
            if source.tex_type[index] == int(mujoco.mjtTexture.mjTEXTURE_2D):
                scale[:2] *= source.mat_texrepeat[material]
                if item.type == GeomType.PLANE:  # a pattern starts at the edge, if there is one
                    shift[:2] = (scale * extent + (extent > 0))[:2] * (1, -1) % 2
                if mesh and mesh.texture_scale:
                    scale = np.full(3, mesh.texture_scale)
                    mapped = True
    edged = not (endless_floor and texture >= 0)
    shape = (mesh.index, mapped, *mesh.box) if mesh else (-1, False, np.zeros(3), np.zeros(3))
    geom = item.index if item.part == "geom" else -1
    return Look(geom, item.type, opacity, *finish, edged, texture, scale, shift, *shape)


def _extent(source: mujoco.MjModel, item: Item) -> NDArray[Any]:
    """The half sizes over which a texture that is not uniform stretches."""
    if item.part == "skin":
        return np.ones(3)
    if item.part == "tendon":
        return np.full(3, source.tendon_width[item.index])
    if item.part == "site":
        return primitive_bounds(item.type, source.site_size[item.index])[0].astype(float)
    return source.geom_size[item.index] if item.type == GeomType.PLANE else source.geom_aabb[item.index, 3:]


def _light(source: mujoco.MjModel, light: int) -> Light:
    spot = source.light_type[light] == int(mujoco.mjtLightType.mjLIGHT_SPOT)
    return Light(
        directional=source.light_type[light] == int(mujoco.mjtLightType.mjLIGHT_DIRECTIONAL),
        casts_shadows=source.light_castshadow[light],
        attenuation=source.light_attenuation[light],
        cutoff_cosine=math.cos(math.radians(source.light_cutoff[light])) if spot else -1.0,
        exponent=source.light_exponent[light] * spot,
    )
