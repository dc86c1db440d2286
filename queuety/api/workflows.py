"""`app.workflows`: starting, inspecting and controlling runs."""

import builtins
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import partial
from os import PathLike
from typing import Any

from .. import store
from ..compat import artifacts, definition_file, workflow_definition
from ..compat.artifacts import Artifact
from ..compat.events import WorkflowEvent, checked_state
from ..compat.export import with_steps
from ..engine import mistakes, typed
from ..runtime.core import Unit
from ..runtime.runs import Runs
from ..runtime.workflows import control, export, following, start
from ..runtime.workflows.status import WorkflowRun, describe
from ..store import retention
from ..values import clock, codec, limits, textfile
from ..values.definitions import LIMITS, FlowDriver
from ..values.errors import NotFound, WaitTimeout
from ..values.spending import Caps
from ..values.statuses import WorkflowStatus
from ..values.waits import WorkflowAction
from ..worker.purge import OnProgress, purge
from ..workflows.following import Cursor, RunEvent
from . import hints
from .builder import WorkflowBuilder
from .checks import member, optional_id, person, row_id, wait_seconds
from .hub import Hub
from .twins import iterating_twin, twin
from .workflow_signals import SignalSending

Definition = WorkflowBuilder | Mapping[str, Any] | PathLike[str]
"""A builder, a definition as data, or the path of a JSON or YAML file that holds one."""

MAX_EXPORT_BYTES = 2**30


class Workflows(SignalSending):
    def __init__(self, hub: Hub) -> None:
        super().__init__(hub)
        self._templates: dict[str, WorkflowBuilder | dict[str, Any]] = {}

    # Starting.

    def register(self, definition: Definition | str, *, name: str | None = None) -> str:
        """Keep a definition in this process, for `start` to find by its name, and return that name."""
        template = definition if isinstance(definition, WorkflowBuilder) else self._as_data(definition)
        own = template.name if isinstance(template, WorkflowBuilder) else template.get("name")
        name = limits.text(own if name is None else name, "template's name", limits.NAME)
        self._templates[name] = template
        return name

    def start(
        self,
        definition: Definition | str,
        state: typed.Fields | None = None,
        *,
        idempotency_key: str | None = None,
        connection: hints.Connection | None = None,
    ) -> int:
        """Start a run of a registered template, given by name, or of a definition. Returns its id."""
        if isinstance(definition, WorkflowBuilder) and idempotency_key is None:
            idempotency_key = definition._key
        if isinstance(definition, str) and definition in self._templates:
            definition = self._templates[definition]
        elif isinstance(definition, str) and not definition.lower().endswith(textfile.SUFFIXES):
            known = ", ".join(self._templates) or "none (is the app given, with --app?)"
            raise NotFound(f"There is no workflow template {definition!r}. Registered: {known}.")
        with self._hub.watch() as watch:
            data = self._as_data(definition)
            if isinstance(definition, Mapping) and (problem := definition_file.problem(data)):
                mistakes.report(f"Part of the definition is ignored. {problem}")
            workflow = workflow_definition.read(data)
            initial = typed.plain_map(state, what="state")
        key = None if idempotency_key is None else limits.text(idempotency_key, "idempotency key", limits.KEY)
        return self._runtime.transact(
            lambda unit: start.dispatch(unit, workflow, initial, key, built=False, warnings=watch.found), connection
        )

    start_async = twin(start)

    def _as_data(self, definition: Definition | str) -> dict[str, Any]:
        if isinstance(definition, WorkflowBuilder):
            return definition.definition()
        if isinstance(definition, (str, PathLike)):
            return definition_file.read(definition)
        return codec.normalize_map(definition, what="definition")

    # Inspecting.

    def status(self, workflow_id: int) -> WorkflowRun | None:
        def read(unit: Unit) -> WorkflowRun | None:
            row = store.workflows.get(unit.tx, row_id(workflow_id))
            return None if row is None else describe(unit, [row], detailed=True)[0]

        return self._runtime.read(read)

    status_async = twin(status)

    def wait(self, workflow_id: int, timeout: float | None = None) -> WorkflowRun:
        """Block until a run has completed, failed or been cancelled. A worker must be running elsewhere."""
        limit, poller = wait_seconds(timeout), self._runtime.poller
        deadline = clock.monotonic() + limit
        while True:
            in_time = poller.wait(store.workflows.statuses, row_id(workflow_id), _is_over, deadline - clock.monotonic())
            run = self.status(workflow_id)
            if run is None:
                raise Runs.not_found(workflow_id)
            if run.status.finished:
                return run
            if not in_time:
                raise WaitTimeout(f"Workflow #{workflow_id} has not ended after {limit:g} s. {run.explanation}")

    wait_async = twin(wait)

    def follow(self, workflow_id: int, after: str | None = None, *, timeout: float | None = None) -> Iterator[RunEvent]:
        """A run's steps and chunks as they come, and last its end. Begins at the start, or after an event's cursor."""
        return following.follow(self._runtime, Cursor.read(row_id(workflow_id), after), wait_seconds(timeout))

    follow_async = iterating_twin(follow)

    def timeline(self, workflow_id: int, *, limit: int = 100, offset: int = 0) -> builtins.list[WorkflowEvent]:
        """A run's events, oldest first."""
        page = limits.whole(limit, "limit", 1), limits.whole(offset, "offset", 0)
        rows = self._runtime.db.read(lambda tx: store.history.events_of(tx, row_id(workflow_id), *page))
        return [WorkflowEvent.from_row(row) for row in rows]

    timeline_async = twin(timeline)

    def actions(self, workflow_id: int) -> builtins.list[WorkflowAction]:
        """Who answered, retried, paused, resumed, cancelled or rewound a run, and which waits expired. Oldest first."""
        return self._runtime.db.read(lambda tx: store.actions.of_run(tx, row_id(workflow_id)))

    actions_async = twin(actions)

    def trace(self, workflow_id: int) -> dict[str, Any]:
        """The export, with `steps` added: each step that has events, with those events."""
        return with_steps(self.export(workflow_id))

    def state_at(self, workflow_id: int, step_index: int) -> dict[str, Any] | None:
        """The public state as a step last left it, or None if that is not on record."""
        step = limits.whole(step_index, "step_index", 0)
        text = self._runtime.db.read(lambda tx: store.history.state_after(tx, row_id(workflow_id), step))
        return checked_state(text)

    # Controlling.

    def cancel(
        self, workflow_id: int, *, reason: str | None = None, force: bool = False, by: str | None = None
    ) -> None:
        """End a run, compensate its steps and call its hook. `force` goes ahead although this process lacks a hook."""
        self._runtime.transact(
            partial(control.cancel, workflow_id=row_id(workflow_id), reason=reason, force=force, by=person(by))
        )

    cancel_async = twin(cancel)

    def pause(self, workflow_id: int, *, by: str | None = None) -> bool:
        """Start no new step of a running run. Tells whether it was running; if not, nothing changes."""
        return self._runtime.transact(partial(control.pause, workflow_id=row_id(workflow_id), by=person(by)))

    pause_async = twin(pause)

    def resume(self, workflow_id: int, *, by: str | None = None) -> None:
        self._runtime.transact(partial(control.resume, workflow_id=row_id(workflow_id), by=person(by)))

    resume_async = twin(resume)

    def retry(
        self,
        workflow_id: int,
        *,
        max_transitions: int | None = None,
        max_for_each_items: int | None = None,
        max_state_bytes: int | None = None,
        max_cost_units: int | None = None,
        max_started_workflows: int | None = None,
        max_spend: Mapping[str, Decimal | float | str] | None = None,
        by: str | None = None,
    ) -> None:
        """Run a failed run's step again, with any of its limits raised. One that is waiting only gets those."""
        cap = Caps.checked(max_spend).max_spend
        given = (max_transitions, max_for_each_items, max_state_bytes, max_cost_units, max_started_workflows)
        raised = {
            name: limits.whole(limit, name, 1) for name, limit in zip(LIMITS, given, strict=True) if limit is not None
        }

        def retry(unit: Unit) -> None:
            run = unit.runs.get(row_id(workflow_id))
            if run and isinstance(run.step, FlowDriver):
                from ..runtime.flows import raising  # Only a program with flows loads their engine.

                raising.retry(unit, run.id, raised, person(by), cap)
            else:
                control.retry(unit, row_id(workflow_id), raised, person(by), cap)

        self._runtime.transact(retry)

    retry_async = twin(retry)

    def rewind(self, workflow_id: int, to_step: int, *, by: str | None = None) -> None:
        """Restore the state that a step left, and go on from the step after it."""
        step = limits.whole(to_step, "The step", 0, limits.STEPS - 1)
        self._runtime.transact(partial(control.rewind, workflow_id=row_id(workflow_id), to_step=step, by=person(by)))

    def fork(self, workflow_id: int) -> int:
        """Start a copy of a run from where it stands, and return the copy's id."""
        return self._runtime.transact(partial(control.fork, workflow_id=row_id(workflow_id)))

    def export(self, workflow_id: int) -> dict[str, Any]:
        """A run with its whole history, as JSON values that either language can replay."""
        return self._runtime.read(partial(export.export, workflow_id=row_id(workflow_id)))

    def replay(self, exported: Mapping[str, Any] | str | PathLike[str]) -> int:
        """Import an export, or the file that holds one, as a new run. Returns its id."""
        if isinstance(exported, (str, PathLike)):
            exported = textfile.read_document(exported, what="export", max_bytes=MAX_EXPORT_BYTES)
        return self._runtime.transact(partial(export.replay, document=exported))

    # Purging.

    def purge(self, older_than_days: int | None = None, *, on_progress: OnProgress | None = None) -> int:
        """Delete old completed runs with all their rows, and return how many. Keyed and awaited runs stay."""
        return purge(self._runtime, retention.WORKFLOWS, older_than_days, on_progress)

    def purge_events(self, older_than_days: int | None = None, *, on_progress: OnProgress | None = None) -> int:
        """Delete the old event rows of completed and cancelled runs, and return how many."""
        return purge(self._runtime, retention.EVENTS, older_than_days, on_progress)

    # Artifacts.

    def put_artifact(
        self,
        workflow_id: int,
        key: str,
        content: Any,
        *,
        kind: str = "json",
        step_index: int | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """Store an artifact, replacing any with the same key."""
        with self._hub.watch():
            row = artifacts.to_row(row_id(workflow_id), key, content, kind, step_index, metadata)

        def put(unit: Unit) -> None:
            if not store.workflows.statuses(unit.tx, [workflow_id]):
                raise Runs.not_found(workflow_id)
            store.artifacts.put(unit.tx, row, unit.now)

        self._runtime.transact(put)

    put_artifact_async = twin(put_artifact)

    def artifact(self, workflow_id: int, key: str) -> Artifact | None:
        name = limits.text(key, "artifact's key", limits.KEY)
        row = self._runtime.db.read(lambda tx: store.artifacts.get(tx, row_id(workflow_id), name))
        return None if row is None else Artifact.from_row(row)

    artifact_async = twin(artifact)

    def artifacts(self, workflow_id: int, *, include_content: bool = False) -> builtins.list[Artifact]:
        """A run's artifacts, by key."""
        rows = self._runtime.db.read(
            lambda tx: store.artifacts.of_run(tx, row_id(workflow_id), content=include_content)
        )
        return [Artifact.from_row(row) for row in rows]

    artifacts_async = twin(artifacts)

    def delete_artifact(self, workflow_id: int, key: str) -> bool:
        name = limits.text(key, "artifact's key", limits.KEY)
        return self._runtime.db.write(lambda tx: store.artifacts.delete(tx, row_id(workflow_id), name))

    def list(
        self, *, status: hints.RunStatusName | None = None, before: int | None = None, limit: int = 50
    ) -> builtins.list[WorkflowRun]:
        """The newest runs, or those older than the id `before`."""
        filters = {"status": member(WorkflowStatus, status)} if status else {}
        below, most = optional_id(before), limits.whole(limit, "limit", 1)
        return self._runtime.read(
            lambda unit: describe(
                unit, store.matching.newest(unit.tx, "workflows", filters, below, most), detailed=False
            )
        )

    list_async = twin(list)


def _is_over(status: str | None) -> bool:
    return status is None or WorkflowStatus(status).finished
