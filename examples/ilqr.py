"""Swing up a cart-pole with the iterative linear-quadratic regulator, and then run its feedback on C MuJoCo.

    python examples/ilqr.py

One launch linearises the whole trajectory, with an env for each step. Another batch tries several step lengths at once.
"""

import mujoco
import numpy as np

from warpenvs.physics import Simulation, rollout

CARTPOLE = """
<mujoco>
  <option timestep="0.01"><flag contact="disable"/></option>
  <worldbody>
    <body>
      <joint type="slide" axis="1 0 0" name="cart" damping="0.05"/>
      <geom type="box" size="0.2 0.1 0.05" mass="1"/>
      <body>
        <joint axis="0 1 0" damping="0.001"/>
        <geom type="capsule" fromto="0 0 0 0 0 1" size="0.03" mass="0.2"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="cart" gear="10"/></actuator>
</mujoco>
"""
STEPS = 100
SUBSTEPS = 3
HANGING = np.array([0.0, np.pi, 0.0, 0.0])  # a state is the cart's place, the pole's angle, and their velocities
STATE_COST = np.diag([0.1, 0.1, 0.01, 0.01])
FINAL_COST = np.diag([100.0, 1000.0, 100.0, 100.0])
CONTROL_COST = 0.3 * np.eye(1)
LENGTHS = 0.5 ** np.arange(8)  # of the step to the quadratic's minimum


def cost(states: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """Of trajectories of (..., STEPS + 1, 4) states and (..., STEPS, 1) controls."""
    running = np.sum(states[..., :-1, :] @ STATE_COST * states[..., :-1, :], (-2, -1))
    effort = np.sum(controls @ CONTROL_COST * controls, (-2, -1))
    return running + effort + np.sum(states[..., -1, :] @ FINAL_COST * states[..., -1, :], -1)


def feedback(along: Simulation, states: np.ndarray, controls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Riccati's recursion: for each step, the change of its control, and its gain on a change of the state."""
    along.set_state(states[:-1, :2], states[:-1, 2:])
    by_state, by_control = (each.numpy() for each in along.jacobians(controls, SUBSTEPS))
    slope, curvature = FINAL_COST @ states[-1], FINAL_COST
    changes, gains = np.zeros((STEPS, 1)), np.zeros((STEPS, 1, 4))
    for step in reversed(range(STEPS)):
        a, b = by_state[step], by_control[step]
        stiffness = CONTROL_COST + b.T @ curvature @ b
        coupling = b.T @ curvature @ a
        changes[step] = -np.linalg.solve(stiffness, CONTROL_COST @ controls[step] + b.T @ slope)
        gains[step] = -np.linalg.solve(stiffness, coupling)
        slope = STATE_COST @ states[step] + a.T @ slope + coupling.T @ changes[step]
        curvature = STATE_COST + a.T @ curvature @ a + coupling.T @ gains[step]
    return changes, gains


def tried(
    trials: Simulation, states: np.ndarray, controls: np.ndarray, changes: np.ndarray, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The trajectory for each of the `LENGTHS`."""
    new_states = np.tile(states, (len(LENGTHS), 1, 1))
    new_controls = controls + LENGTHS[:, None, None] * changes
    trials.set_state(new_states[:, 0, :2], new_states[:, 0, 2:])
    for step in range(STEPS):
        new_controls[:, step] += (new_states[:, step] - states[step]) @ gains[step].T
        trials.step(new_controls[:, step], SUBSTEPS)
        new_states[:, step + 1] = np.hstack([trials.qpos.numpy(), trials.qvel.numpy()])
    return new_states, new_controls


def main(iterations: int = 100) -> np.ndarray:
    """Returns the state that C MuJoCo ends in."""
    model = mujoco.MjModel.from_xml_string(CARTPOLE)
    along, trials = Simulation(model, STEPS), Simulation(model, len(LENGTHS))
    controls = 0.1 * np.sin(np.linspace(0, 4 * np.pi, STEPS))[:, None]
    qpos, qvel, _ = rollout(model, HANGING[:2], HANGING[2:], controls, substeps=SUBSTEPS)
    states = np.vstack([HANGING, np.hstack([qpos[0], qvel[0]])])
    for _ in range(iterations):
        changes, gains = feedback(along, states, controls)
        new_states, new_controls = tried(trials, states, controls, changes, gains)
        costs = np.nan_to_num(cost(new_states, new_controls), nan=np.inf)
        if costs.min() > (1 - 1e-5) * cost(states, controls):
            break
        states, controls = new_states[costs.argmin()], new_controls[costs.argmin()]

    data = mujoco.MjData(model)
    data.qpos = HANGING[:2]
    for step in range(STEPS):
        data.ctrl = controls[step] + gains[step] @ (np.r_[data.qpos, data.qvel] - states[step])
        mujoco.mj_step(model, data, SUBSTEPS)
    return np.r_[data.qpos, data.qvel]


if __name__ == "__main__":
    place, angle, speed, spin = main()
    print(
        f"MuJoCo ends at {place:.4f} m and {angle:.4f} rad from upright, moving at {speed:.4f} m/s and {spin:.4f} rad/s"
    )
