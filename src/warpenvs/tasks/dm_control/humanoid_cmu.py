"""The humanoid of CMU's motion captures, with 56 joints, under the rules of the smaller one."""

from warpenvs.tasks.dm_control.humanoid import HumanoidStand


class HumanoidCmuStand(HumanoidStand):
    xml_file = "humanoid_CMU.xml"
    frame_skip = 10

    _trunk = "thorax"
    _spine = 1
    _limbs = ("lhand", "lfoot", "rhand", "rfoot")


class HumanoidCmuWalk(HumanoidCmuStand):
    speed = 1.0


class HumanoidCmuRun(HumanoidCmuStand):
    speed = 10.0
