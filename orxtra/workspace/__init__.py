"""The way out to the world: processes, user Python, files and git."""
