"""One file a model. Models see row and column numbers, never ids."""
