"""The typed description of one step, from which every target is written."""
