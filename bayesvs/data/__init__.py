"""From frames and arrays to `Variables`, and from new data to the fitted columns."""
