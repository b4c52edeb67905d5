"""The training loop, its batches and its losses."""

REVISION = 2  # raise when the same data and settings train another model
