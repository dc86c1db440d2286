"""A step that is a generator. Each piece of text is stored as it comes, so a retry goes on from there."""

from typing import Any

from .. import store
from ..runtime.calling import iterate
from ..runtime.registry import Handler
from ..runtime.unit import Unit
from ..values import limits
from ..values.errors import DoNotRetry
from .attempt import StepAttempt


def run(attempt: StepAttempt, handler: Handler) -> Any:
    """The step's output: what `on_complete` returns, else what the generator returns or yields as a dict."""
    attempt.streamed = True
    chunks = attempt.runtime.db.read(lambda tx: store.chunks.of_job(tx, attempt.job))
    pieces = iterate(handler.call(attempt.state(), list(chunks)))
    output = None
    while True:
        try:
            piece = next(pieces)
        except StopIteration as end:
            output = output if end.value is None else end.value
            break
        if isinstance(piece, dict):
            output = piece
        elif isinstance(piece, str):
            _store(attempt, len(chunks), limits.printable(piece))
            chunks.append(piece)
        else:
            raise DoNotRetry(f"A streaming step yields text, or a dict as its output, not {type(piece).__name__}.")
    job = attempt.job
    owner = {"job_id": job.id, "workflow_id": job.workflow_id, "step_index": job.step_index}
    traced = [owner | {"chunk_index": index, "content": limits.printable(text)} for index, text in enumerate(chunks)]
    attempt.add_trace({"chunks": traced})
    on_complete = handler.companions.get("on_complete")
    return on_complete.call(attempt.state(), chunks) if on_complete else output


def _store(attempt: StepAttempt, index: int, text: str) -> None:
    def add(unit: Unit) -> None:
        store.chunks.add(unit.tx, attempt.job, index, text, unit.now)
        attempt.renew(unit)

    attempt.heartbeat = attempt.heartbeat._replace(progress={"streaming_chunks": index + 1})
    attempt.checkpoint(add)
