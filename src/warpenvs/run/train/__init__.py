"""Training with PPO, its checkpoints, and scoring the policies that it makes."""

CHECKPOINT = "checkpoint.npz"  # here, so that a run's folder can be known without loading torch
