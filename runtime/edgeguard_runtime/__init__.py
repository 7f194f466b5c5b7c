"""The device side of EdgeGuard: Python 3.6 and numpy 1.13, nothing else."""

__version__ = "0.1.0"
