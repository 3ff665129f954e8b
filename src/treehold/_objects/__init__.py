"""Content-addressed blobs and trees, and the differences between trees."""
