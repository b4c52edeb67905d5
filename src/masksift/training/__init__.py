"""The training loop, its batches and its losses."""

REVISION = 4  # raise when the same data and settings train another model
