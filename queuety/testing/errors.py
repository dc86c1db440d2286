"""Raises in the test the first error of the work that a sandbox runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Any

from ..engine.registry import Registry
from ..values.errors import Snooze
from ..worker.recorder import JobReport, Listener


@contextmanager
def raising_first(registry: Registry) -> Iterator[Listener]:
    """Gives the listener for the workers that run meanwhile."""
    errors: list[tuple[Exception, TracebackType | None]] = []

    def catch(current: object, proceed: Callable[[], Any]) -> Any:
        try:
            return proceed()
        except Snooze:
            raise
        except Exception as error:
            errors.append((error, error.__traceback__))  # The worker takes the traceback off.
            raise

    def listen(report: JobReport) -> None:
        """For what no handler raised, such as a timeout or an output that is refused."""
        if report.error is not None:
            errors.append((AssertionError(f"Job #{report.job_id} {report.handler} failed: {report.error}"), None))

    registry.middleware.insert(0, catch)
    try:
        yield listen
    finally:
        registry.middleware.remove(catch)
    if errors:
        raise errors[0][0].with_traceback(errors[0][1])
