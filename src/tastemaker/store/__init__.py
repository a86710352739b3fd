"""The versioned model folder: arrays and a manifest."""
