"""Model files. ``docs/model-files.md`` states the format."""
