"""Penalized least squares: the accuracy ladder, and its wide and sparse routes."""
