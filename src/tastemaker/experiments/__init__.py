"""A/B tests: assignment, online metrics and inference."""
