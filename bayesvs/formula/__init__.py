"""From a formula's text to terms and expressions. Nothing here sees a row of data."""
