"""Finding contacts.

contact: what is found.      search: each pair to its collider.      clusters, broad, bounds: which are near.
planes, rounded, terrain: the colliders, beside `geometry.convex`.      near: the broad phase, for gradients.
"""

from warpenvs.physics.collision.contact import (
    MAX_CONTACTS,
    MOST_NUMBERS,
    Contact,
    ContactKind,
    capacity,
    contact_axes,
    pairs_of,
    total_capacity,
)
from warpenvs.physics.collision.search import collide

__all__ = [
    "MAX_CONTACTS",
    "MOST_NUMBERS",
    "Contact",
    "ContactKind",
    "capacity",
    "collide",
    "contact_axes",
    "pairs_of",
    "total_capacity",
]
