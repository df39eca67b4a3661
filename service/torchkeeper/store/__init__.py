"""What torchkeeper keeps between runs: history, the watch list and settings."""
