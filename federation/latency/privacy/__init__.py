"""Training with differential privacy for each row, over everything that is released."""
