"""Sampling models with the coefficients integrated out."""
