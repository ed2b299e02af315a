"""The contract of a task, what its rules see, and the systems that step it."""
