"""Choosing a model and its settings on a validation cut of the training events."""
