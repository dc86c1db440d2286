"""Waiting on a condition, in real time even while the clock is frozen."""

import time
from functools import partial

# The partial hides the function from freezegun, which would stop it.
_monotonic = partial(time.monotonic)


def wait_until(condition, *, timeout=30.0, what=None):
    """Call `condition` until its result is true, and return that result."""
    deadline = _monotonic() + timeout
    pause = 0.002
    while not (result := condition()):
        if _monotonic() > deadline:
            raise AssertionError(f"Waited {timeout:g} s for {what or condition}; last saw {result!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return result
