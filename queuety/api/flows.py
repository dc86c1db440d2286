"""`app.flows`: registering, checking, starting and inspecting graph flows."""

import builtins
import os
import time
from collections.abc import Mapping
from decimal import Decimal
from os import PathLike
from typing import Any

from .. import store
from ..engine import mistakes, typed
from ..engine.run import Run
from ..flows import catalog, document, mermaid, review, start
from ..flows.document import FlowValidation
from ..flows.limits import MAX_DOCUMENT_BYTES
from ..flows.model import Flow
from ..flows.runs import FlowAttempt
from ..jobs.attempt import Attempt
from ..runtime import budgets
from ..runtime.core import Unit
from ..runtime.flows import detail, raising
from ..runtime.flows.detail import FlowRun, FlowSummary
from ..runtime.workflows import control
from ..runtime.workflows.start import keyed
from ..values import limits, textfile
from ..values.definitions import FLOW_HANDLER, FLOW_PREFIX
from ..values.errors import InvalidArgument, InvalidState, NotFound
from ..values.options import JobOptions, PriorityName
from ..values.spending import Caps, OnExhausted
from ..values.statuses import WorkflowStatus
from ..worker.claimer import Focus
from ..worker.worker import Worker
from . import hints
from .checks import member, optional_id, person, row_id, without_none
from .hub import Namespace
from .twins import twin

Source = Mapping[str, Any] | PathLike[str] | str
"""A document, the path of a JSON or YAML file that holds one, or the name of a registered flow."""


class Flows(Namespace):
    def register(self, flow: Source, *, queue: str | None = None) -> str:
        """Make a flow known to this process by its `name`, and return that.

        It can then be started by name, be a `subflow`, and be a workflow's step as `flow:<name>`.
        """
        source = _read(flow) if isinstance(flow, (str, PathLike)) else flow
        compiled = document.compile_flow(source)
        if not source.get("name"):
            raise InvalidArgument('A flow needs a "name" to be registered.')
        catalog.add(self._hub.registry, compiled, JobOptions.checked({"queue": queue}))
        return compiled.name

    def names(self) -> builtins.list[str]:
        """The names of the registered flows."""
        return catalog.names(self._hub.registry)

    def validate(self, flow: Source) -> FlowValidation:
        """Every error and warning in a document. It does not touch the database."""
        registry = self._hub.registry
        return document.validate(self._document(flow), registry if registry.names("node") or self.names() else None)

    def graph(self, flow: Source) -> str:
        """The flow as a Mermaid flowchart."""
        return mermaid.render(self._compiled(flow))

    def start(
        self,
        flow: Source,
        input: typed.Fields | None = None,
        *,
        version: str | None = None,
        idempotency_key: str | None = None,
        queue: str | None = None,
        priority: PriorityName | None = None,
        max_spend: Mapping[str, Decimal | float | str] | None = None,
        on_exhausted: OnExhausted | None = None,
        charge_to: str | None = None,
        connection: hints.Connection | None = None,
    ) -> int:
        """Start a run for a worker to pick up, and return its id. `input` is laid over the flow's variables."""
        compiled, runtime = self._compiled(flow), self._runtime
        with self._hub.watch() as watch:
            values = {} if input is None else typed.plain(input, "input")
            variables = start.variables(compiled, values)
            for message in review.at_start(runtime.registry, compiled, values):
                mistakes.report(message)
        given = JobOptions.checked({"queue": queue, "priority": priority})
        usual = catalog.queue_of(runtime.registry, compiled.name) or runtime.settings.default_queue
        options = given.over(JobOptions(queue=usual))
        version = None if version is None else limits.text(version, "version", limits.KEY)
        key = None if idempotency_key is None else limits.text(idempotency_key, "idempotency key", limits.KEY)
        caps = Caps.checked(max_spend, on_exhausted, charge_to)

        def list_run(unit: Unit) -> Run:
            budgets.require(unit, caps.charge_to)
            run = start.run(unit.ctx, compiled, variables, options, version, key, caps=caps)
            mistakes.keep(run, watch.found)
            return run

        def start_once(unit: Unit) -> int:
            run_id, is_new = keyed(unit, key, lambda: list_run(unit))
            if not is_new and store.flows.digest(unit.tx, run_id) is None and not unit.tx.borrowed:
                raise InvalidState(
                    f"The idempotency key belongs to workflow #{run_id}, not to a flow's run. Use another."
                )
            return run_id

        return runtime.transact(start_once, connection)

    start_async = twin(start)

    def run(self, flow: Source, input: Mapping[str, Any] | None = None, **options: Any) -> FlowRun:
        """Start a run, with the options of `start`, and work on it here until it ends. No other job is run."""
        source = flow if self._registered(flow) else self._document(flow)  # A pipe can be read only once.
        self._require_handlers(self._registered(flow) or document.compile_flow(source), set())
        runtime = self._hub.worker_runtime
        runtime.db.refuse_in_transaction("Running a flow")
        run_id = self.start(source, input, **options)

        def current() -> Run:
            return runtime.read(lambda unit: unit.runs.of_row(detail.row_of(unit, run_id)))

        def is_its_own(attempt: Attempt[Any]) -> bool:
            return isinstance(attempt, FlowAttempt) and attempt.root_id == run_id

        queues = [current().queue, *filter(None, (catalog.queue_of(runtime.registry, name) for name in self.names()))]
        worker = Worker(runtime, queues, handle_signals=False, focus=Focus((FLOW_HANDLER,), is_its_own))
        while not current().status.finished:
            if not worker.flush():
                time.sleep(0.1)
        return self.inspect(run_id)

    def inspect(self, run_id: int) -> FlowRun:
        """A run with its visits and notices."""
        return self._runtime.read(lambda unit: detail.describe(unit, row_id(run_id)))

    inspect_async = twin(inspect)

    def document(self, run_id: int) -> dict[str, Any]:
        """The document that a run started with, its layout included."""
        return self._runtime.read(lambda unit: detail.document(unit, row_id(run_id)))

    def list(
        self,
        *,
        status: hints.RunStatusName | None = None,
        name: str | None = None,
        before: int | None = None,
        limit: int = 50,
    ) -> builtins.list[FlowSummary]:
        """Runs, newest first. `before` is the id to go on from."""
        filters = without_none(status=status and member(WorkflowStatus, status), name=name)
        page = optional_id(before), limits.whole(limit, "limit", 1)
        return self._runtime.read(
            lambda unit: [detail.summary(unit, row) for row in store.flows.runs(unit.tx, filters, *page)]
        )

    def retry(
        self,
        run_id: int,
        *,
        max_node_executions: int | None = None,
        max_runtime_duration_ms: int | None = None,
        max_cost_units: int | None = None,
        max_spend: Mapping[str, Decimal | float | str] | None = None,
        by: str | None = None,
    ) -> None:
        """Visit the node at which a run has failed again, with any of its limits raised."""
        given = {
            "max_node_executions": max_node_executions,
            "max_runtime_duration_ms": max_runtime_duration_ms,
            "max_cost_units": max_cost_units,
        }
        raised = {name: limits.whole(limit, name, 1) for name, limit in given.items() if limit is not None}

        def retry(unit: Unit) -> None:
            detail.row_of(unit, row_id(run_id))
            raising.retry(unit, run_id, raised, person(by), Caps.checked(max_spend).max_spend)

        self._runtime.transact(retry)

    retry_async = twin(retry)

    def cancel(self, run_id: int, reason: str | None = None, *, by: str | None = None) -> None:
        """End a run and its subflows. What its nodes have done stays done."""

        def cancel(unit: Unit) -> None:
            detail.row_of(unit, row_id(run_id))
            control.cancel(unit, run_id, reason, force=False, by=person(by))

        self._runtime.transact(cancel)

    cancel_async = twin(cancel)

    def _registered(self, source: Source) -> Flow | None:
        return catalog.find(self._hub.registry, source) if isinstance(source, str) else None

    def _compiled(self, source: Source) -> Flow:
        return self._registered(source) or document.compile_flow(self._document(source))

    def _document(self, source: Source) -> Any:
        if flow := self._registered(source):
            return textfile.parse_json(flow.text, "flow")
        if isinstance(source, str) and not (source.lower().endswith(textfile.SUFFIXES) or os.access(source, os.F_OK)):
            known = ", ".join(self.names()) or "none (is the app given, with --app?)"
            raise NotFound(f"There is no file and no registered flow named {source!r:.200}. Registered: {known}.")
        return _read(source) if isinstance(source, (str, PathLike)) else source

    def _require_handlers(self, flow: Flow, seen: set[str]) -> None:
        """A worker leaves alone a run whose handlers it lacks, so waiting for one here would never end."""
        names = [name for name in start.needs(flow) if name not in seen]
        seen.update(names)
        if missing := [name for name in names if name not in self._hub.registry]:
            raise NotFound(
                f"The flow {flow.name!r} needs {', '.join(missing[:10])}, which this process does not have. "
                "Give it the app (--app), and register handlers with @app.node and flows with app.flows.register."
            )
        for name in names:
            if subflow := self._registered(name.removeprefix(FLOW_PREFIX)):
                self._require_handlers(subflow, seen)


def _read(path: str | PathLike[str]) -> Any:
    # Room for a document at the limit that is indented and saved as UTF-16.
    return textfile.read_document(path, what="flow file", max_bytes=8 * MAX_DOCUMENT_BYTES)
