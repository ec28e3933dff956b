"""Least squares on moving windows."""
