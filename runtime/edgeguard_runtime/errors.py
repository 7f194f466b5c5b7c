"""Every error that EdgeGuard raises on purpose. Messages name the cause and the remedy."""


class EdgeGuardError(Exception):
    """Base of all EdgeGuard errors."""


class InputError(EdgeGuardError):
    """A file, a tick or an argument cannot be used as given."""


class ModelFileError(EdgeGuardError):
    """A model file is missing, damaged, or from a newer format."""


class StateError(EdgeGuardError):
    """Saved stream state is damaged, or belongs to another model."""


class BackendError(EdgeGuardError):
    """An engine is not installed, or disagrees with the model's self-test."""


class ExportError(EdgeGuardError):
    """A network cannot be exported, or its export disagrees with PyTorch."""
