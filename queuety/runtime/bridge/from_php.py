"""The task that PHP leaves when it comes to one of Python's hooks. PHP waits, so hooks keep their order.

The answer goes into the task's own payload, and the task stays for a moment so that PHP can read it. It also keeps the
marks of a run's hooks that it has called, since PHP is about to overwrite the run's state with an older copy.
"""

import time
from functools import partial
from typing import Any

from ... import store
from ...compat import compensations
from ...compat.batches import Batch
from ...compat.bridge import HookTask
from ...engine.changes import SetCallback
from ...engine.registry import Handler
from ...values import codec
from ...values.errors import Snooze
from ...values.failure import Failure
from ...values.rows import Task
from ...workflows import hooks
from ..core import Runtime, Unit
from ..hooks import Subject, call, call_once
from ..jobs.kind import call_callback
from ..tasks import Later
from ..workflows.tasks import subject_of

CALL_FROM_PHP = "call_from_php"
"""A kind of task."""

_LINGER_SECONDS = 2
_ENCODERS: dict[str, Any] = {"truth": bool, "output": lambda value: codec.normalize_map(value or {}, what="output")}


def run(runtime: Runtime, task: Task) -> Later | None:
    asked = HookTask.read(task.payload)
    if not task.needs:
        is_kept = runtime.transact(partial(_keep_marks, run_id=task.subject, marks=asked.marks))
        is_overdue = task.attempts * _LINGER_SECONDS > runtime.settings.stale_timeout
        return None if is_kept or is_overdue else Later(task._replace(attempts=task.attempts + 1), _LINGER_SECONDS)
    hook = runtime.registry.get(task.needs[0])
    if hook is None or hook.kind != "hook":
        answer: dict[str, Any] = {"error": f"{task.needs[0]} is not registered with @app.hook."}
    elif asked.mark is not None:
        answer = {"marks": _call_for_run(runtime, task, asked.cause, asked.mark)}
    elif asked.callback is not None:
        answer = _call_for_batch(runtime, task, hook, asked.callback)
    else:
        answer = _call(runtime, task, hook, asked)
    return Later(task._replace(payload=codec.encode(answer), needs=(), attempts=0), _LINGER_SECONDS)


def _call(runtime: Runtime, task: Task, hook: Handler, asked: HookTask) -> dict[str, Any]:
    subject = Subject("a call from PHP", task.id)
    if asked.wants is None:
        call_once(runtime, task, hook, subject, *asked.arguments)
        return {}
    result = call(runtime, hook, subject, *asked.arguments, encode=_ENCODERS[asked.wants])
    return {"error": result.failure.message} if result.failure else {"result": result.output}


def _call_for_batch(runtime: Runtime, task: Task, hook: Handler, callback: str) -> dict[str, Any]:
    def take_over(unit: Unit) -> None:
        if (batch := unit.batches.lock(task.subject)) and unit.batches.callbacks(batch.id).get(callback) is False:
            unit.changes.writes.append(SetCallback(batch.id, callback, None))

    _await_turn(runtime, task)
    runtime.transact(take_over)
    if row := runtime.db.read(lambda tx: store.batches.get(tx, task.subject or 0)):
        call_callback(runtime, hook, task, callback, Batch.from_row(row))
    return {}


def _call_for_run(runtime: Runtime, task: Task, cause: str, last: str) -> list[str]:
    """Calls those of our hooks that the run owes, as far as the one that PHP has come to."""
    called_before = {mark for answer in _await_turn(runtime, task) for mark in answer.marks}

    def look(unit: Unit) -> list[tuple[hooks.Owed, Subject]]:
        run = unit.runs.get(task.subject)
        owed = hooks.owed(unit.ctx, run, cause) if run else []
        marks = [each.mark for each in owed]
        return [(each, subject_of(run)) for each in owed[: marks.index(last) + 1]] if run and last in marks else []

    marks = []
    for owed, subject in runtime.read(look):
        if (hook := runtime.registry.get(owed.hook.name)) and owed.mark not in called_before:
            subject = subject._replace(occasion=(task.id, owed.mark))
            failure = call_once(runtime, task, hook, subject, owed.state, owed.hook.arguments())
            runtime.transact(partial(_mark_done, run_id=task.subject, owed=owed, failure=failure))
            marks.append(owed.mark)
    return marks


def _await_turn(runtime: Runtime, task: Task) -> list[HookTask]:
    """Wait until the subject's earlier tasks are answered, and return their answers. PHP may have gone on without."""
    while True:
        earlier = runtime.db.read(lambda tx: store.bridge.tasks_before(tx, task.kind, task.subject or 0, task.id))
        ahead = [is_held for _, needs, is_held in earlier if any(n in runtime.registry for n in codec.copy_of(needs))]
        if not ahead:
            return [HookTask.read(payload) for payload, *_ in earlier]
        if not all(ahead):
            raise Snooze(0.5)
        time.sleep(runtime.settings.poll_interval)


def _mark_done(unit: Unit, run_id: int | None, owed: hooks.Owed, failure: Failure | None) -> None:
    if run := unit.runs.lock(run_id):
        hooks.mark_done(unit.ctx, run, owed, failure)


def _keep_marks(unit: Unit, run_id: int | None, marks: list[str]) -> bool:
    """Tells whether PHP has written the run for the last time."""
    run = unit.runs.lock(run_id) if marks else None
    if run is None:
        return True
    run.state.set_note("hooks_done", list(dict.fromkeys([*run.state.list_note("hooks_done"), *marks])))
    return compensations.are_done(run.state)
