"""OpenTelemetry spans: one for each dispatch, and under it one for each attempt, in whichever process."""

from collections.abc import Callable
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, StatusCode, TracerProvider
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ..runtime.current import Current
from ..values.errors import Snooze
from ..values.version import VERSION

# Not the global propagator, whose baggage would put a caller's data into the tables.
_W3C = TraceContextTextMapPropagator()


class OpenTelemetry:
    def __init__(self, provider: TracerProvider | None) -> None:
        self._tracer = trace.get_tracer("queuety", VERSION, provider)

    def dispatching(
        self, on_commit: list[Callable[[], object]], name: str, queue: str, parent: Any = None
    ) -> dict[str, str]:
        attributes = _messaging("dispatch", "send", queue)
        span = self._tracer.start_span(f"dispatch {name}", _context(parent), SpanKind.PRODUCER, attributes)
        # It ends after the commit, so no exporter runs inside the transaction, and a rollback leaves no span.
        on_commit.append(span.end)
        carrier: dict[str, str] = {}
        _W3C.inject(carrier, trace.set_span_in_context(span))
        return carrier

    def around(self, current: Current, parent: Any, proceed: Callable[[], Any]) -> Any:
        known: dict[str, str | int | None] = {
            "messaging.message.id": str(current.job_id),
            "queuety.attempt": current.attempt,
            "queuety.workflow.id": current.workflow_id,
            "queuety.workflow.step": current.step_index,
            "queuety.batch.id": current.batch_id,
        }
        with self._tracer.start_as_current_span(
            f"run {current.handler}",
            _context(parent),
            SpanKind.CONSUMER,
            _messaging("run", "process", current.queue)
            | {key: value for key, value in known.items() if value is not None},
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                return proceed()
            except Snooze:
                raise
            except BaseException as error:  # A timeout is no Exception.
                kind = type(error)
                span.record_exception(error)
                span.set_attribute("error.type", f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins."))
                span.set_status(StatusCode.ERROR, kind.__name__)
                raise


def _messaging(name: str, operation: str, queue: str) -> dict[str, str | int]:
    return {
        "messaging.system": "queuety",
        "messaging.operation.name": name,
        "messaging.operation.type": operation,
        "messaging.destination.name": queue,
    }


def _context(stored: Any) -> Context | None:
    """The context that `dispatching` stored. Anything else gives None, which selects the current context."""
    if not isinstance(stored, dict):
        return None
    return _W3C.extract({key: value for key, value in stored.items() if isinstance(value, str)})
