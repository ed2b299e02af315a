"""MuJoCo Playground's tasks, with the observations, actions and rewards of EnvPool's port."""
