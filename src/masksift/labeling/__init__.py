"""From weak labels to pseudo-labels."""
