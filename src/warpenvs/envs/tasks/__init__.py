"""One file per task. A task's docstring is its specification."""
