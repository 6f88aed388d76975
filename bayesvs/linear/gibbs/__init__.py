"""Gibbs samplers for the priors with a continuous spike."""
