class InputError(ValueError):
    """A trace, log or manifest cannot be used. The message says where, and what to change."""
