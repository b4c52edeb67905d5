"""IoU, scoring, and the rule of the gate."""
