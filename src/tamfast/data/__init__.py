"""Input checks, row sources, the blockwise pass and the thread pool."""
