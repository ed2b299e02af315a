"""Tasks, and the Gymnasium envs that run them. Internal: build envs with `gymnasium.make_vec` and `gymnasium.make`."""
