"""Lists to files, Redis and SQL."""
