"""How good a detector is, and how good simpler ones are."""
