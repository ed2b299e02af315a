from warpenvs.tasks.gymnasium.locomotion import Locomotion


class Swimmer(Locomotion):
    """Make a three-link snake swim along x through a viscous fluid.

    Action: 2 joint torques in [-1, 1].
    Observation: qpos without x and y (3), then qvel (5).
    Reward: the speed of qpos[0] over the step, less 1e-4 |action|^2.
    Start: the model's pose at rest, with uniform noise of 0.1 on both.
    End: never, but for the time limit.
    """

    floor_axes = "xy"

    xml_file: str = "swimmer.xml"
    frame_skip: int = 4
    ctrl_cost_weight: float = 1e-4
