"""The seven stage functions."""
