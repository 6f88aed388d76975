"""Formulas, frames and arrays in; `Variables` out."""
