"""The array API and its results."""
