"""Only `cimport`ed."""
