"""Where a ray meets a primitive shape, or a mesh's triangles."""
