"""Worked tasks for robots, with their models."""
