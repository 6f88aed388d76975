"""The values of a formula's expressions, and what they learn from the fitted rows."""
