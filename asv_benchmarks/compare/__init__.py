"""Time tamfast beside its peers: `python -m compare --help`."""
