"""The callback through which a study reports its progress."""

import warnings


class ProgressCallback:
    """Issues warnings and ignores all else. The command line subclasses it for a progress bar."""

    def on_start(self, slot_count: int) -> None:
        """Receive the study's total `slot_count`, summed over runs and configurations."""

    def on_progress(self, slot_count: int) -> None:
        """Receive the number of slots completed since the last call. Any thread may call it."""

    def on_info(self, message: str) -> None:
        """Receive an informational message, such as which stored runs were reused."""

    def on_warning(self, message: str) -> None:
        """Receive a warning, such as the reason that a policy runs interpreted."""
        warnings.warn(message, stacklevel=2)
