"""Other losses, by reweighted least squares."""
