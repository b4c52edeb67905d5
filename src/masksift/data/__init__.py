"""Samples, classes and splits."""
