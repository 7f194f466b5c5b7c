"""The device side of EdgeGuard: Python 3.6 and numpy 1.13, nothing else."""
