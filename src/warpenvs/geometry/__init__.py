"""What physics, scenes and rendering share.

spatial: rotations and spatial vectors.      geoms, meshes, wavefront, hulls, assets: shapes as data.
shapes, convex, patches: where convex shapes touch.      rays: where a ray meets them.
"""
