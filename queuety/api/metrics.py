"""What `app.jobs.metrics` returns."""

from dataclasses import dataclass

from ..store.metrics import Totals


@dataclass(frozen=True)
class HandlerMetrics:
    """One handler's attempts in a span of time."""

    handler: str
    completed: int
    failed: int
    """Attempts, not jobs."""
    avg_ms: float
    p95_ms: int
    error_rate: float
    """The fraction of attempts that failed."""
    throughput: float
    """Completions per minute."""

    @classmethod
    def of(cls, totals: Totals, minutes: int) -> "HandlerMetrics":
        return cls(
            totals.handler,
            totals.completed,
            totals.failed,
            round(totals.total_ms / (totals.timed or 1), 2),
            totals.p95_ms,
            round(totals.failed / (totals.completed + totals.failed), 4),
            totals.completed / minutes,
        )
