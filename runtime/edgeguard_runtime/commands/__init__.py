"""The commands that also run on a device, and the one parser."""
