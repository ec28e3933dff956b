"""`AdditiveModel`: formulas, frames, groups and model files."""
