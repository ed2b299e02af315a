"""Scripted rollouts, and the trajectories that they save."""
