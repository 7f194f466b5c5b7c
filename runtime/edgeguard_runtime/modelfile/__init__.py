"""The model file, as Python reads and writes it. The C loader is what checks it."""
