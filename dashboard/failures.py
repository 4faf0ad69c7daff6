"""What the server's log is told about an unexpected error."""

import logging
import traceback


def log_failure(error: Exception, where: str) -> None:
    """An exception's message can hold a patient's values, so only its type and its lines of code are logged."""
    lines = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("heartgraph").error("%s %s:\n%s", type(error).__name__, where, lines)
