"""Summary tables and plots, made from plain labelled tables."""
