"""What the command line runs. Internal."""
