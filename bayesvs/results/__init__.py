"""Labels and units for what the engines find."""
