"""Sums or rows in, arrays out."""
