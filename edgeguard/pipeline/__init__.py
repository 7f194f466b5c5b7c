"""What `train` does, from a split to a run folder."""
