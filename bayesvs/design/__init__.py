"""From `Variables` to the small, standardised regression that the engines take."""
