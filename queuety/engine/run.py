"""A workflow's row as a value. Rules change it, and the writer stores what has changed."""

from collections.abc import Container
from typing import Any

from ..compat import items
from ..compat.items import Items
from ..compat.state import State
from ..values import limits
from ..values.definitions import WORKFLOW_DEFAULTS, Durable, Single, Step, Workflow
from ..values.errors import InvalidArgument, InvalidState
from ..values.options import JobOptions
from ..values.rows import ItemMarks, Log, WorkflowRow
from ..values.statuses import WorkflowStatus

_STATUSES = {status.value: status for status in WorkflowStatus}
_MOVING = WorkflowStatus.RUNNING, WorkflowStatus.PAUSED
_WAITING = WorkflowStatus.WAITING_FOR_SIGNAL, WorkflowStatus.WAITING_FOR_WORKFLOWS


class Run:
    def __init__(self, row: WorkflowRow, state: State | None = None) -> None:
        """`state` is the row's, if that has been decoded already."""
        self.id = row.id
        """0 until the row is inserted."""
        self.name = row.name
        self.status = _STATUSES[row.status]
        self.current_step = row.current_step
        self.total_steps = row.total_steps
        self.parent_id = row.parent_workflow_id
        self.parent_step = row.parent_step_index
        self.stored_text = row.state
        self.changed: dict[str, Any] = {}
        """The columns to write, apart from the state."""
        self.problem: str | None = None
        """Why the state cannot be read. Its bytes are then left as they are."""
        self.item_marks: ItemMarks | None = None
        """As they are stored, if the current step keeps its results in the table."""
        self.open_items: Items | None = None
        self.was_waiting = self.is_waiting
        """When it was read or last saved."""
        try:
            self.state = state or State.read(row.state)
        except InvalidArgument as error:
            self.state, self.problem = State({}), str(error)

    @property
    def workflow(self) -> Workflow:
        return self.state.workflow

    @property
    def is_moving(self) -> bool:
        """Whether a step's result is accepted."""
        return self.status in _MOVING

    @property
    def is_waiting(self) -> bool:
        return self.status in _WAITING

    @property
    def is_durable(self) -> bool:
        """Whether it is a durable function's, and so has a journal."""
        return isinstance(self.step_at(0), Durable)

    @property
    def step(self) -> Step:
        return self.step_at(self.current_step)

    def step_at(self, index: int) -> Step:
        """A step that the definition lacks has no handler."""
        steps = self.state.workflow.steps
        return steps[index] if index < len(steps) else Single(index=index)

    def steps(self) -> list[Step]:
        return [self.step_at(index) for index in range(self.total_steps)]

    @property
    def defaults(self) -> JobOptions:
        """The options for steps that set none."""
        own = self.state.workflow.options
        if own.queue and own.priority is not None and own.max_attempts and own.max_attempts <= limits.ATTEMPTS:
            return own
        attempts = own.max_attempts and min(own.max_attempts, limits.ATTEMPTS)
        return own._replace(max_attempts=attempts).over(WORKFLOW_DEFAULTS)

    @property
    def queue(self) -> str:
        return self.state.workflow.options.queue or "default"

    def is_ours(self, known: Container[str], *, on_php_queue: bool) -> bool:
        """False for PHP's own work, which Python must not change. With no names to go by, the queue decides."""
        if self.state.note("dispatched") or self.problem:
            return True
        names = [*self.workflow.handlers(), *(name for step in self.workflow.steps for name in step.hooks())]
        return any(name in known for name in names) if names else not on_php_queue

    def items(self, step_index: int) -> Items | None:
        """The items of a `for_each` step, if a pass of it has begun."""
        if self.open_items and self.open_items.step_index == step_index:
            return self.open_items
        found = Items.read(self.state, self.id, step_index, self.item_marks)
        if step_index == self.current_step:
            self.open_items = found
        return found

    def drop_items(self, step_index: int) -> None:
        if self.open_items and self.open_items.step_index == step_index:
            self.open_items = None
        items.drop(self.state, step_index)

    def set(self, **columns: Any) -> None:
        self.status = columns.get("status", self.status)
        self.current_step = columns.get("current_step", self.current_step)
        self.changed |= columns

    def log(self, event: str, **details: Any) -> Log:
        """A log row about the run as a whole, under its name."""
        return Log(event, self.name, details.pop("queue", None) or self.queue, workflow_id=self.id, **details)

    def refusal(self, reason: str) -> InvalidState:
        return InvalidState(f"Workflow #{self.id} is {self.status.replace('_', ' ')}. {reason}")
