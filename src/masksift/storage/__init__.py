"""Artifacts, the cache, the run folder, and migrations of stored files."""
