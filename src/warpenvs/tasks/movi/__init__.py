"""Scenes of bodies thrown on a floor, after Kubric's MOVi."""
