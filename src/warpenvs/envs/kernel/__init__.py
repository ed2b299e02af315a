"""The one kernel of an env, and the engine that launches it."""
