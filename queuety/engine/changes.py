"""What rules decide. They list their changes here, and `runtime.writer` stores them.

So a rule that gives up has nothing to undo, and the changes of many transitions go out in the same few statements.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from ..compat.bridge import NO_BRIDGE, Bridge
from ..values.rows import Event, ItemMarks, Job, JobResult, Log, MachineEvent, NewJob, Row, Task
from ..values.settings import Settings
from .journal import Entry
from .registry import Registry
from .run import Run


class AddAction(NamedTuple):
    """The fields are those of `WorkflowAction`."""

    run_id: int
    action: str
    step_index: int
    by: str | None = None
    subject: str | None = None
    gate: str | None = None


class AddSignal(NamedTuple):
    run_id: int
    name: str
    payload: str
    action: AddAction | None = None


class IndexWait(NamedTuple):
    run_id: int
    step_index: int
    job_id: int
    is_gate: bool
    expires_at: datetime | None


class UnindexWait(NamedTuple):
    run_id: int


class AwaitRuns(NamedTuple):
    """Index a run under those that it waits for. With no `ids`, it waits for none."""

    run_id: int
    step_index: int = 0
    ids: Sequence[int] = ()


class AddItemResults(NamedTuple):
    run_id: int
    entries: Mapping[int, str]
    marks: ItemMarks


class ClearItemResults(NamedTuple):
    run_id: int


class ClearChunks(NamedTuple):
    job: Job


class CancelChildren(NamedTuple):
    """A child is locked before its parent, never after. So each is left to a task of its own."""

    run_id: int


class DropPendingJobs(NamedTuple):
    run_id: int


class AddFlow(NamedTuple):
    run_id: int
    digest: str
    document: str
    place: str
    variables: str


class AddVisit(NamedTuple):
    run_id: int
    visit: Row | None
    notices: Sequence[tuple[str, str, str]]


class AddEntries(NamedTuple):
    run_id: int
    entries: Sequence[Entry]


class ForgetEntries(NamedTuple):
    """Take these positions out of a run's journal, and all that come `after` one."""

    run_id: int
    positions: Sequence[int]
    after: int


class CountCall(NamedTuple):
    """Towards the rate limit of a partition."""

    line: str
    window: int


class EnterLine(NamedTuple):
    """Have a run wait for one of `most` slots."""

    run_id: int
    line: str
    most: int


class LeaveLine(NamedTuple):
    run_id: int


class UpdateRow(NamedTuple):
    table: str
    id: int
    columns: Row


class SetCallback(NamedTuple):
    """Record a batch's callback as due or as expected. With None, remove it."""

    batch_id: int
    callback: str
    is_due: bool | None


class EnsureTask(NamedTuple):
    """Leave one task of this kind for the subject: the one that a process is working on, or else this one."""

    task: Task


class DeleteTask(NamedTuple):
    task_id: int


class HastenTasks(NamedTuple):
    kind: str
    subject: int


Write = (
    AddSignal
    | AddAction
    | IndexWait
    | UnindexWait
    | AwaitRuns
    | AddItemResults
    | ClearItemResults
    | ClearChunks
    | CancelChildren
    | DropPendingJobs
    | AddFlow
    | AddVisit
    | AddEntries
    | ForgetEntries
    | CountCall
    | EnterLine
    | LeaveLine
    | UpdateRow
    | SetCallback
    | EnsureTask
    | DeleteTask
    | HastenTasks
)


class NewRuns(NamedTuple):
    """The writer inserts them, fills in their ids and calls `then`."""

    runs: Sequence[Run]
    then: Callable[[], object]
    may_refuse: bool = False
    """`then` may raise, and the rows must then be gone again."""


class Changes:
    def __init__(self) -> None:
        self.new_jobs: list[NewJob] = []
        self.linked_jobs: list[tuple[NewJob, Callable[[int], MachineEvent]]] = []
        """New jobs, each with the event that names it by its id."""
        self.job_updates: dict[int, Row] = {}
        """Job id to columns. The transaction must have locked those rows, unless they are in `lease_tokens`."""
        self.lease_tokens: dict[int, str] = {}
        """Job id to the token that its update must find."""
        self.burials: dict[int, tuple[str, datetime | None]] = {}
        """Run id to the `error_message` and `failed_at` for all its jobs that are still open."""
        self.new_runs: list[NewRuns] = []
        self.run_updates: dict[int, Row] = {}
        self.ended_runs: list[Run] = []
        """Their parents and waiters have yet to be told."""
        self.parked_runs: list[int] = []
        """These must look again after the commit, in case what they wait for ended meanwhile."""
        self.writes: list[Write] = []
        """All other writes, in their order."""
        self.tasks: list[Task] = []
        """Stored with the commit. This process runs them next if it can, and otherwise a worker does."""
        self.worker_tasks: list[Task] = []
        """Stored with the commit, and left to a worker."""
        self.webhooks: list[tuple[str, dict[str, Any]]] = []
        self.results: list[JobResult] = []
        self.logs: list[Log] = []
        self.events: list[Event] = []
        self.machine_events: list[MachineEvent] = []

    @property
    def is_empty(self) -> bool:
        return not any(vars(self).values())

    def bury(self, job_id: int, message: str, now: datetime, **columns: Any) -> None:
        self.job_updates[job_id] = {"status": "buried", "failed_at": now, "error_message": message, **columns}

    def bury_open_jobs(self, run_id: int, message: str, failed_at: datetime | None) -> None:
        self.burials.setdefault(run_id, (message, failed_at))
        self.new_jobs = [job for job in self.new_jobs if job.workflow_id != run_id]


@dataclass(slots=True)
class Context:
    """All that a rule knows besides its arguments, and where it lists its changes."""

    now: datetime
    registry: Registry
    settings: Settings
    may_have_php: bool = False
    """False on SQLite."""
    changes: Changes = field(default_factory=Changes)
    on_commit: list[Callable[[], object]] = field(default_factory=list)
    """A transaction may be tried again, so whatever outlives it is changed only from here."""
    has_signs_of_php: Callable[[], bool] = field(default=lambda: True)
    """Calling it may cost a query."""
    longest_state: int = 2**62
    """How long a state that is stored in its column can be."""
    bridge: Callable[[], Bridge] = field(default=lambda: NO_BRIDGE)
    """What PHP has said about its classes. It may have to be read, so ask only about names that we lack."""

    def has_php(self) -> bool:
        """Whether PHP may read what is stored. `php_serves` is more cautious, since it guards PHP's own work."""
        return self.may_have_php and self.has_signs_of_php()

    def php_serves(self, queue: str) -> bool:
        """Whether a PHP worker might claim a job from this queue."""
        return self.may_have_php and queue.lower() in map(str.lower, self.settings.php_queues)

    def lacks(self, *names: str) -> list[str]:
        """Those of these handlers that this process does not have."""
        return [name for name in dict.fromkeys(names) if name not in self.registry]

    def can_call(self, hook: str) -> bool:
        """Whether this process has a compensation or callback, or can have PHP call it."""
        return hook in self.registry or self.bridge().may_call(hook)

    def cannot_call(self, *hooks: str) -> list[str]:
        return [hook for hook in dict.fromkeys(hooks) if not self.can_call(hook)]
