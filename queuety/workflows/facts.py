"""What a step's rules need read beside the run itself, and what was read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from ..compat.items import Entry
from ..compat.signals import Signal
from ..values.definitions import SignalWait
from ..values.rows import Job
from ..values.statuses import WorkflowStatus


class Reads(NamedTuple):
    """Each field asks for the `Facts` of the same name."""

    signals: SignalWait | None = None
    """Those that this wait may use, with the `settled_passes` of the steps that listen for them."""
    awaited: Sequence[int] = ()
    results_from: int = 0
    """Also the `results` of the awaited runs, if at least this many have completed."""
    child: bool = False
    completed_jobs: bool = False
    open_payloads: bool = False
    item_results: bool = False
    flow: bool = False


class Child(NamedTuple):
    """The newest run that the current step has started."""

    id: int
    status: WorkflowStatus
    error: str | None = None
    result: Mapping[str, Any] = {}
    """Its public state, once it has completed."""
    is_of_this_pass: bool = True


@dataclass(slots=True)
class Facts:
    signals: Sequence[Signal] = ()
    """The oldest first."""
    settled_passes: Mapping[int, Mapping[int, dict[str, Any]]] = field(default_factory=dict)
    """By the index of a wait, then by event: the state at each pass, as far as its correlation needs that."""
    parking: tuple[int, datetime] | None = None
    """For a run that the plugin parked: the id and the time of that event."""
    merged_keys: Collection[str] = ()
    """For a wait that expires: the keys which hold what its earlier passes merged into the state."""
    awaited: Mapping[int, WorkflowStatus] = field(default_factory=dict)
    first_error: str | None = None
    """That of the first awaited run that did not complete."""
    results: Mapping[int, dict[str, Any]] = field(default_factory=dict)
    child: Child | None = None
    completed_jobs: Sequence[Job] = ()
    last_job_before: int = 0
    """The id of the run's last job of another step. Only later jobs belong to this pass of the step."""
    open_payloads: Sequence[str] = ()
    item_results: Mapping[int, Entry] = field(default_factory=dict)
    """Those that are kept outside the state."""
    flow: bool = False
    """Whether the run has a flow's rows."""
    children: Sequence[int] = ()
    """Those that are active."""


NO_READS = Reads()
NO_FACTS = Facts()
