"""From a dataset's files to batches of samples."""
