"""A durable function's wait for a signal or a person. Its run is parked as at any wait."""

from dataclasses import replace

from ..compat import events
from ..engine.changes import AddEntries, Context
from ..engine.journal import Entry, Signature
from ..engine.run import Run
from ..values import codec
from ..values.definitions import SignalWait
from ..workflows.facts import NO_READS, Facts, Reads
from ..workflows.steps.signal_wait import SignalWaitRules, ignore_late
from ..workflows.steps.wait import Satisfied
from ..workflows.used_signals import pass_over
from . import outcomes, turns
from .requests import AwaitSignal

_ANSWER = "answer"


class FunctionWait(SignalWaitRules, owner="durable"):
    def go_on(self, ctx: Context, run: Run, outcome: Satisfied) -> None:
        answer = {"answer": outcome.output[_ANSWER], "by": outcome.by}
        entry = outcomes.succeeded(*_place(run), answer)
        event = events.of_run("workflow_resumed", run.id, self.step, self.step.placeholder)
        ctx.changes.events.append(event._replace(output=entry.result))
        _journal(ctx, run, entry)

    def go_on_expired(self, ctx: Context, run: Run) -> None:
        event = events.of_run("step_completed", run.id, self.step, self.step.placeholder)
        ctx.changes.events.append(event._replace(output=codec.encode({"expired": True})))
        _journal(ctx, run, outcomes.expired(*_place(run), self._expiry_message))


def reads(run: Run, step: SignalWait) -> Reads:
    """What `park` needs."""
    return Reads(signals=step) if step.gate or FunctionWait(step).has_expired(run) else NO_READS


def park(ctx: Context, run: Run, facts: Facts, request: AwaitSignal, position: int, job_id: int) -> None:
    wait = FunctionWait(replace(request.step, index=run.current_step, result_key=_ANSWER))
    ignore_late(run, wait.late(run, facts))
    if wait.is_gate:  # A signal that was sent before the gate opened is no answer to it.
        pass_over(run, [signal.id for signal in facts.signals])
    turns.update(run, wait=[position, *request.signatures[0]])
    wait.park(ctx, run, job_id, show=request.show)


def _place(run: Run) -> tuple[int, Signature]:
    position, *signature = turns.get(run, "wait")
    return position, Signature(*signature)


def _journal(ctx: Context, run: Run, entry: Entry) -> None:
    ctx.changes.writes.append(AddEntries(run.id, [entry]))
    turns.begin(ctx, run)
