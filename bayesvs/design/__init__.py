"""From the data as users hold them to the standardised `Design` that the engines take."""
