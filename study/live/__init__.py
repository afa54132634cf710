"""Looking at a study from another process, while it runs or afterwards. Nothing here writes to it."""
