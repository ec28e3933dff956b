"""From a formula and a frame to the rows of a design matrix."""
