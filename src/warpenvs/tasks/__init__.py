"""The tasks that come with the package. Nothing here is imported until an env is made."""
