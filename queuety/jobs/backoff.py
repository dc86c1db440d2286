"""How long a job waits before its next attempt."""

from ..values.options import Backoff

_LONGEST = 3600


def seconds(backoff: Backoff, attempt: int) -> int:
    """The wait after attempt number `attempt`, counted from 1, has failed."""
    if isinstance(backoff, tuple):
        return backoff[min(max(attempt, 1), len(backoff)) - 1]
    if backoff == "fixed":
        return 60
    if backoff == "linear":
        return 60 * attempt
    return min(30 << attempt, _LONGEST)
