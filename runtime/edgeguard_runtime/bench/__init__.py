"""Measures a detector on the machine at hand."""
