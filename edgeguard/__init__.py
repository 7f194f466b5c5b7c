"""EdgeGuard."""
