"""The closed sets of values that the tables store."""

from enum import IntEnum, StrEnum


class JobStatus(StrEnum):
    PENDING = "pending"
    PROCESSING = "processing"
    COMPLETED = "completed"
    FAILED = "failed"
    """In the plugin's column, but never written: a job that fails for good is buried."""
    BURIED = "buried"


OPEN_JOB_STATUSES = (JobStatus.PENDING, JobStatus.PROCESSING)


class WorkflowStatus(StrEnum):
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    PAUSED = "paused"
    WAITING_FOR_SIGNAL = "waiting_for_signal"
    WAITING_FOR_WORKFLOWS = "waiting_for_workflows"
    CANCELLED = "cancelled"

    @property
    def finished(self) -> bool:
        return self in ("completed", "failed", "cancelled")


class Priority(IntEnum):
    LOW = 0
    NORMAL = 1
    HIGH = 2
    URGENT = 3


class MachineStatus(StrEnum):
    RUNNING = "running"
    """Its state's action is queued or being run."""
    WAITING_EVENT = "waiting_event"
    COMPLETED = "completed"
    FAILED = "failed"
    PAUSED = "paused"
    CANCELLED = "cancelled"

    @property
    def finished(self) -> bool:
        return self in ("completed", "failed", "cancelled")


WORKFLOW_EVENTS = """
    step_started step_completed step_failed step_branch_completed step_item_completed step_item_failed
    workflow_rewound workflow_forked workflow_deadline_exceeded workflow_waiting workflow_resumed
    workflow_replayed
"""
LOG_EVENTS = """
    started completed failed buried retried workflow_started workflow_completed workflow_failed
    workflow_paused workflow_resumed workflow_cancelled workflow_rewound workflow_forked
    workflow_deadline_exceeded debug
"""
