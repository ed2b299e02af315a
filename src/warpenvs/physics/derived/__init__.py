"""What follows from a state: `MjData`'s fields, constraint forces, sensors, and `Simulation`'s readouts."""
