"""The options of the noslip pass."""

from collections.abc import Iterator

import mujoco

from warpenvs.physics.model.noslip import NoSlip


def unsupported(source: mujoco.MjModel) -> Iterator[str]:
    if source.opt.noslip_iterations:
        yield f"option noslip_iterations = {source.opt.noslip_iterations}"


def noslip_options(source: mujoco.MjModel) -> NoSlip | None:
    opt = source.opt
    if opt.noslip_iterations <= 0:
        return None
    return NoSlip(opt.noslip_iterations, opt.noslip_tolerance)
