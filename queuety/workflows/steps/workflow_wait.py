"""Waiting for other runs: all of them, any, or a quorum."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ...compat import started_runs
from ...engine import mistakes, outputs
from ...engine.changes import AwaitRuns, Context
from ...engine.invoke import Result
from ...engine.join import Join
from ...engine.run import Run
from ...jobs.attempt import Verdict
from ...values import limits
from ...values.definitions import WorkflowWait
from ...values.errors import InvalidArgument
from ...values.failure import Failure
from ...values.options import JobOptions
from ...values.statuses import WorkflowStatus
from ..facts import Facts, Reads
from ..step_job import StepJob
from .wait import Satisfied, WaitRules

_NAMED_IN_A_SENTENCE = 10


class _Awaited(NamedTuple):
    """The awaited runs by how they stand, each in the order listed."""

    ids: list[int]
    completed: list[int]
    active: list[int]
    failed: list[int]
    missing: list[int]


class WorkflowWaitRules(WaitRules[WorkflowWait], of=WorkflowWait):
    wait_type = "workflow"
    parked_status = WorkflowStatus.WAITING_FOR_WORKFLOWS

    def validate(self, ctx: Context, defaults: JobOptions) -> None:
        if self.step.as_list and not self.step.result_key:
            raise InvalidArgument("as_list needs a result_key to put the list under.")

    def perform(self, ctx: Context, run: Run, facts: Facts, job: StepJob, result: Result) -> Verdict:
        step, given = self.step, self._given(run)
        if step.group_key and given == [None]:
            fix = f"Give start_workflows or start_agents group_key={step.group_key!r}."
            mistakes.warn(ctx, run, f"Step {step.label} waits for a group that no step has started, so for none. {fix}")
        elif not step.ids_key or self.has_key(ctx, run, step.ids_key, "it waits for none"):
            problem = f"does not wait for what is not an id in state[{step.ids_key or step.group_key!r}]"
            fix = "Give the ids that dispatch returns, or [] for none."
            if not all(map(_as_id, given)):
                mistakes.warn(ctx, run, f"Step {step.label} {problem}. {fix}")
        return super().perform(ctx, run, facts, job, result)

    def try_to_end(self, ctx: Context, run: Run, facts: Facts) -> bool:
        if not self.step.result_key and self.step.mode != "any" and (keys := _overwritten(facts.results.values())):
            problem = f"The runs that step {self.step.label} waits for have different values for {outputs.named(keys)}"
            mistakes.warn(ctx, run, f"{problem}, and only the last is kept. Give the wait a result_key.")
        return super().try_to_end(ctx, run, facts)

    def ids(self, run: Run) -> list[int]:
        return list(dict.fromkeys(filter(None, map(_as_id, self._given(run)))))

    def _given(self, run: Run) -> list[Any]:
        step = self.step
        return started_runs.awaited(run.state, step.group_key, step.ids_key) if step.ids is None else list(step.ids)

    def reads(self, run: Run, job: StepJob | None) -> Reads:
        ids = self.ids(run)
        return Reads(awaited=ids, results_from=Join(len(ids), 0, 0, self.step.mode, self.step.quorum).needed)

    def subscribe(self, ctx: Context, run: Run) -> tuple[list[str], dict[str, Any]]:
        step, ids = self.step, self.ids(run)
        ctx.changes.writes.append(AwaitRuns(run.id, step.index, ids))
        ctx.changes.parked_runs.append(run.id)
        return list(map(str, ids)), {"group_key": step.group_key, "quorum": step.quorum, "result_key": step.result_key}

    def unsubscribe(self, ctx: Context, run: Run) -> None:
        ctx.changes.writes.append(AwaitRuns(run.id))

    def check(self, run: Run, facts: Facts) -> Satisfied | Failure | None:
        awaited, join = self._awaited(run, facts), self.join(run, facts)
        if awaited.missing:
            return Failure(f"It waited for workflow #{awaited.missing[0]}, which does not exist or is itself.")
        if join.is_met:
            return Satisfied(self._output(awaited, facts))
        if not join.is_impossible:
            return None
        if awaited.failed:
            cause = facts.first_error or "It was cancelled."
            return Failure(f"It waited for workflow #{awaited.failed[0]}, which did not complete: {cause}")
        return Failure(f"It needed {join.needed} workflows to complete, and waited for only {join.total}.")

    def join(self, run: Run, facts: Facts) -> Join:
        awaited = self._awaited(run, facts)
        return Join(len(awaited.ids), len(awaited.completed), len(awaited.failed), self.step.mode, self.step.quorum)

    def wait_details(self, run: Run, facts: Facts) -> dict[str, Any]:
        step, awaited = self.step, self._awaited(run, facts)
        ended = {*awaited.completed, *awaited.failed}
        return {
            "step_name": step.name,
            "group_key": step.group_key,
            "result_key": step.result_key,
            "quorum": step.quorum,
            "matched": list(map(str, awaited.completed)),
            "remaining": [str(each) for each in awaited.ids if each not in ended],
            "failed": list(map(str, awaited.failed)),
            "wait_mode": step.mode,
        }

    def explain(self, run: Run, facts: Facts) -> str | None:
        if run.status is not self.parked_status:
            return None
        active, join = self._awaited(run, facts).active, self.join(run, facts)
        named = ", ".join(f"#{each}" for each in active[:_NAMED_IN_A_SENTENCE]) or "none"
        more = " and others" * (len(active) > _NAMED_IN_A_SENTENCE)
        lacking = f"{max(join.needed - join.succeeded, 0)} more of {join.total}"
        return f"Waiting for {lacking} workflows to complete. Still active: {named}{more}."

    def _awaited(self, run: Run, facts: Facts) -> _Awaited:
        awaited = _Awaited(self.ids(run), [], [], [], [])
        for each in awaited.ids:
            status = None if each == run.id else facts.awaited.get(each)  # A run cannot wait for itself.
            if status is None:
                awaited.missing.append(each)
            elif status is WorkflowStatus.COMPLETED:
                awaited.completed.append(each)
            else:
                (awaited.failed if status.finished else awaited.active).append(each)
        return awaited

    def _output(self, awaited: _Awaited, facts: Facts) -> dict[str, Any]:
        counted = awaited.completed[:1] if self.step.mode == "any" else awaited.completed
        states = {str(each): facts.results[each] for each in counted if each in facts.results}
        if not self.step.result_key:
            return {key: value for state in states.values() for key, value in state.items()}
        if self.step.as_list:
            return {self.step.result_key: list(states.values())}
        return {self.step.result_key: next(iter(states.values()), {}) if len(awaited.ids) == 1 else states}


def _overwritten(states: Iterable[dict[str, Any]]) -> list[str]:
    first: dict[str, Any] = {}
    keys = {key for state in states for key, value in state.items() if first.setdefault(key, value) != value}
    return sorted(keys - {"start_item_index"})


def _as_id(value: Any) -> int | None:
    if isinstance(value, str) and value.strip().isdecimal() and len(value) < 20:
        value = int(value)
    return int(value) if isinstance(value, (int, float)) and 1 <= value <= limits.ID else None
