"""From each kind of input, through a detector, to events."""
