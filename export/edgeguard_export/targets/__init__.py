"""The formats that a plan is written to."""
