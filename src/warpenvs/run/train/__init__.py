"""Training with PPO, its checkpoints, and scoring the policies that it makes."""
