"""The best-fitting model of each size."""
