"""What physics, scenes and rendering share.

spatial: rotations and spatial vectors.      geoms, meshes, wavefront, hulls, assets: shapes as data.
shapes, facets, hull_lookups: what collision asks of a convex shape.      convex: where two of them touch.
separation, polytope, boxes: how deeply.      patches: at which points.      touching: the derivative of that.
rays: where a ray meets a shape.
"""
