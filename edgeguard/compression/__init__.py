"""Prune, distil, quantise. Nothing here knows one model from another."""
