"""From simulated scenes to a dataset's files."""
