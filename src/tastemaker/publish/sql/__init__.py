"""Lists to SQL tables, swapped in at once."""
