"""The exceptions whose messages are shown to users without a traceback."""


class InputError(ValueError):
    """Invalid input. The message names the file, the key or line, and the remedy."""


class PolicyError(RuntimeError):
    """A policy violated its interface during a run. The message names the policy."""
