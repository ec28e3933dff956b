"""Only `cimport`ed."""

LEAST_PENALTY: float
