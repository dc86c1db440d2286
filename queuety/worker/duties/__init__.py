"""A worker's background duties, one to a module."""

from .base import Duty, Post
from .deadlines import Deadlines
from .presence import Presence
from .reconciler import Reconciler
from .rescuer import Rescuer
from .skipped_callbacks import SkippedCallbacks
from .scheduler import Scheduler
from .task_taker import TaskTaker

DUTIES: tuple[type[Duty], ...] = (
    Presence,
    Rescuer,
    Deadlines,
    SkippedCallbacks,
    TaskTaker,
    Scheduler,
    Reconciler,
)

__all__ = ["DUTIES", "Duty", "Post"]
