"""What every part shares: errors, tables, safe writes, Ray, stacked networks, Shapley values."""
