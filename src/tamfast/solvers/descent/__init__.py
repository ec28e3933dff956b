"""Stochastic and full-batch gradient descent."""
