"""The job that a schedule queues, and how its options are stored."""

from dataclasses import replace

from ..compat import payloads
from ..engine.changes import Context
from ..jobs.dispatch import JobCall
from ..values import codec
from ..values.options import JobOptions
from ..values.rows import Timetable


def options_text(options: JobOptions) -> str | None:
    """What a process that lacks the handler must know to queue its job. A worker finds the attempts for itself."""
    extra = {name: value for name, value in options.columns().items() if name not in ("queue", "max_attempts")}
    return codec.encode(extra) if extra else None


def call_of(timetable: Timetable) -> JobCall:
    payload = payloads.of_schedule(timetable)
    return JobCall(timetable.handler, payload.values, JobOptions(queue=timetable.queue).over(payload.options))


def off_php_queues(ctx: Context, call: JobCall) -> JobCall:
    """PHP stores `default` for a schedule that names no queue. With the bridge, a Python handler gets its own."""
    if ctx.php_serves(call.options.queue or "default") and ctx.bridge().get(call.handler).language == "python":
        return replace(call, options=call.options._replace(queue=None))
    return call
