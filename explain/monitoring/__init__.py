"""A model in daily use: whether it is still right, and what it says of the slices now."""
