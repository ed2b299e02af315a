"""A batched ray-cast camera, on the same compiler as the physics. It needs no display and no GL. Internal."""
