"""The hot loops, in Numba: arrays in, arrays out. No ids, files or settings."""
