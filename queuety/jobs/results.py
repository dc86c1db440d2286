"""What running an attempt gave, and what recording that came to."""

from enum import StrEnum
from typing import Any, NamedTuple

from ..values.failure import Failure


class Result(NamedTuple):
    output: Any = None
    failure: Failure | None = None
    seconds: float = 0

    @property
    def duration_ms(self) -> int:
        return min(round(self.seconds * 1000), 2**32 - 1)


class Outcome(StrEnum):
    COMPLETED = "completed"
    RETRIED = "retried"
    BURIED = "buried"
    SNOOZED = "snoozed"
    HANDED_BACK = "handed back"
    DISCARDED = "discarded"
    """The lease was lost, or the job's run has moved on."""
    UNFINISHED = "unfinished"
    """The attempt keeps its lease, and has an `encore` to run."""


class Verdict(NamedTuple):
    """What recording a result came to."""

    outcome: Outcome
    failure: Failure | None = None


COMPLETED = Verdict(Outcome.COMPLETED)
DISCARDED = Verdict(Outcome.DISCARDED)
