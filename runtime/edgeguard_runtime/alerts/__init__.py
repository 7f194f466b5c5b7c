"""What `detect` says, and where."""
