"""Splits, batches and the loop. Nothing here knows one model from another."""
