"""What every part shares: errors, tables, safe writes, Ray, Shapley values."""
