"""Where shapes meet a height field, in that field's frame. It is a solid: a top of triangles, four walls and a base.

field: its heights, and rays.      balls, capsules, solids: the colliders.
fans: the faces, edges and peaks near a shape.      exits: the way out of a solid for an edge or a peak.
ground: which touches are real.      kept: which of those become contacts.
"""

from warpenvs.physics.collision.terrain.capsules import capsule_contacts
from warpenvs.physics.collision.terrain.field import Terrain, field_pose
from warpenvs.physics.collision.terrain.solids import solid_contacts

__all__ = ["Terrain", "capsule_contacts", "field_pose", "solid_contacts"]
