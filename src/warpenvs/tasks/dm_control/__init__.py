"""The DeepMind Control Suite, with the spaces, seeds and rewards of Shimmy's envs. The models are dm_control's."""
