"""Operators: their mathematics, their error bounds and the passes that compute them. No GL calls."""
