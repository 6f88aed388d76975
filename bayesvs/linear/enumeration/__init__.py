"""The exact posterior, by visiting every allowed model."""
