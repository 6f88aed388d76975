"""Robust errors and instruments, as another small regression for the same engines."""
