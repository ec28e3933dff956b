"""Compiled loops. Python validates and allocates; a kernel computes and reports."""
