"""Simulated logs of a shop and of a live-streaming app, for demos, tests and benchmarks."""
