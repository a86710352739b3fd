"""Lists to Redis, a key for each."""
