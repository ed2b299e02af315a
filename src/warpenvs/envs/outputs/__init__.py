"""The forms in which an env returns what its kernel wrote."""
