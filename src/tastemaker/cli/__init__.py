"""Thin commands. Each imports its job when it runs, so that --help stays quick."""
