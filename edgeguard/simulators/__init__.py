"""Labelled data from physical models. They need only numpy."""
