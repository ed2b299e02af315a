from warpenvs.render.view import Orbit
from warpenvs.tasks.gymnasium.locomotion import Locomotion


class HalfCheetah(Locomotion):
    """Make a planar, two-legged robot run.

    Action: 6 joint torques in [-1, 1].
    Observation: qpos without x (8), then qvel (9).
    Reward: the speed of qpos[0] over the step, less 0.1 |action|^2.
    Start: the model's pose with uniform noise of 0.1, and normal velocities of scale 0.1.
    End: never, but for the time limit.
    """

    floor_axes = "x"
    normal_velocities = True
    orbit = Orbit(distance=4.0)

    xml_file: str = "half_cheetah.xml"
    frame_skip: int = 5
