"""Whole jobs, each made of the packages below."""
