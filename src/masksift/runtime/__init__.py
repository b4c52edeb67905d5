"""Errors, progress and threads."""
