"""One file for each annotation format, and what they share."""
