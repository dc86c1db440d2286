"""A run's partition, and its slot among the `max_active_runs` of that.

The runs of one workflow and partition are a line. A run that waits in it is `running`, but gets no job, and one that
it has from a retry is not started.
"""

from enum import StrEnum

from ..engine.changes import Context, EnterLine, LeaveLine
from ..engine.run import Run
from ..jobs.partition import defaults_of
from ..values import codec, partitions
from ..values.definitions import Durable
from ..values.errors import DoNotRetry, InvalidArgument
from ..values.rows import Task

ADMIT_RUNS = "admit_runs"
"""A kind of task."""


class SlotStatus(StrEnum):
    WANTED = "wanted"
    TAKEN = "taken"
    GIVEN_UP = "given up"
    """The run has ended. If it is revived, it must wait for another."""


def name_of(run: Run) -> str | None:
    name = run.state.note("partition")
    return name if isinstance(name, str) else None


def line_of(run: Run) -> str:
    return str(run.state.note("line"))


def is_held_back(run: Run) -> bool:
    slot = run.state.note("slot")
    return slot is not None and slot in (SlotStatus.WANTED, SlotStatus.GIVEN_UP) and not run.status.finished


def assign(ctx: Context, run: Run, starter: Run | None) -> None:
    """Put a new run in the partition that its definition names, or else in its starter's."""
    state, (template, most) = run.state, run.workflow.partitioning
    name = starter and name_of(starter)
    if template:
        handler = ctx.registry.get(run.step.handler) if isinstance(run.step, Durable) else None
        try:
            name = partitions.fill(template, defaults_of(handler) | state.public)
        except InvalidArgument as error:
            raise (DoNotRetry(f"{run.name} cannot start. {error}") if starter else error) from None
    if not name:
        return
    state.set_note("partition", name)
    # A child does not join its ancestor's line: each would wait for the other.
    above = starter.state.list_note("lines") if starter and run.parent_id else []
    if template and most and (line := partitions.digest(run.name, name)) not in above:
        state.set_note("line", line)
        state.set_note("slot", SlotStatus.WANTED.value)
        above = [*above, line]
    state.set_note("lines", above or None)


def before_insert(run: Run) -> None:
    """A copy of a run does not have that run's slot."""
    if run.state.note("slot"):
        run.state.set_note("slot", (SlotStatus.GIVEN_UP if run.status.finished else SlotStatus.WANTED).value)


def after_insert(ctx: Context, run: Run) -> None:
    if is_held_back(run):
        _enter(ctx, run)


def follow_status(ctx: Context, run: Run) -> None:
    """Give up the slot of a run that has ended, or ask for one for a run that has been revived."""
    slot = run.state.note("slot")
    if slot is None or run.status.finished == (slot == SlotStatus.GIVEN_UP):
        return
    if run.status.finished:
        run.state.set_note("slot", SlotStatus.GIVEN_UP.value)
        ctx.changes.writes.append(LeaveLine(run.id))
        request_admission(ctx, line_of(run))
    else:
        run.state.set_note("slot", SlotStatus.WANTED.value)
        _enter(ctx, run)


def notice_revival(ctx: Context, run: Run) -> None:
    """For a run that is not locked. PHP revives one without asking for a slot."""
    if run.state.note("slot") == SlotStatus.GIVEN_UP and not run.status.finished:
        request_admission(ctx, line_of(run), run.id)


def take_slot(run: Run) -> None:
    run.state.set_note("slot", SlotStatus.TAKEN.value)


def request_admission(ctx: Context, line: str, revived_id: int | None = None) -> None:
    """Have free slots given out after the commit, when no run is locked any more."""
    if (task := Task(ADMIT_RUNS, payload=codec.encode([line, revived_id]))) not in ctx.changes.tasks:
        ctx.changes.tasks.append(task)


def _enter(ctx: Context, run: Run) -> None:
    ctx.changes.writes.append(EnterLine(run.id, line_of(run), run.workflow.partitioning.max_active_runs or 1))
    request_admission(ctx, line_of(run))
