"""Suspect labels, the next masks to draw, and drafts for annotation tools."""
