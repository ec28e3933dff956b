"""Benchmark cases, and the asv suite built from them."""
