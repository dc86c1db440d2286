"""Runs the rules with no database: one run, its open jobs, and the changes that the last rule listed."""

import itertools
import math
from dataclasses import replace
from datetime import datetime

from queuety.compat import workflow_definition
from queuety.compat.new_state import new_state
from queuety.engine import mistakes
from queuety.engine.changes import Changes, Context
from queuety.engine.invoke import NO_CALL, Result, invoke
from queuety.engine.registry import Handler, Registry
from queuety.engine.run import Run
from queuety.values.definitions import Single, Workflow
from queuety.values.errors import DoNotRetry
from queuety.values.failure import Failure
from queuety.values.options import JobOptions
from queuety.values.rows import ItemMarks, WorkflowRow
from queuety.values.settings import Settings
from queuety.workflows import control, start
from queuety.workflows.attempt import StepAttempt
from queuety.workflows.facts import NO_FACTS, Facts
from queuety.workflows.rules import rules_for

NOW = datetime(2030, 1, 31, 12)
BIG = {"text": "x" * 200}


def step(name, **options):
    return Single(handler=name, name=name, options=JobOptions(**options))


def workflow(*steps, attempts=1, **settings):
    """A definition as it is read from its stored form. A string stands for the single step of that name."""
    steps = tuple(step(each) if isinstance(each, str) else each for each in steps)
    defined = Workflow(steps=steps, **{"options": JobOptions(max_attempts=attempts)} | settings)
    return workflow_definition.read(workflow_definition.write(defined))


class Harness:
    """The steps `a`, `b` and `c` count their own passes in the state, and `item` returns `{"got": item}`."""

    def __init__(self):
        self.ctx = Context(NOW, Registry(), Settings())
        self.run = None
        self.jobs = []
        """The run's open jobs, the oldest first."""
        self.started = []
        """The other runs that rules have started."""
        self.calls = []
        """The handler of each job that was worked, apart from placeholders."""
        self._job_ids, self._run_ids = itertools.count(1), itertools.count(1)
        for name in "abc":
            self.register(name, lambda state, *, name=name: {name: state.get(name, 0) + 1})
        self.register("item", lambda state, item: {"got": item}, "item")

    def register(self, name, function=lambda: None, kind="step", **options):
        return self.ctx.registry.add(Handler(name, kind, function, JobOptions(**options)))

    def hooks(self, *names):
        for name in names:
            self.register(name, kind="hook")

    def beside_php(self):
        """PHP workers may serve the queue `default`."""
        self.ctx.may_have_php = True

    def be_strict(self):
        self.ctx.settings = replace(self.ctx.settings, strict=True)

    def start(self, *steps, state=None, **settings):
        definition = workflow(*steps, **settings)
        start.validate(self.ctx, definition)
        self.run, self.jobs = start.new_run(self.ctx, "test", new_state(definition, state or {}, built=True)), []
        self.apply(start.start, self.run)

    def apply(self, rule, *arguments, **keywords):
        """Call a rule as one transaction would, and return what it returns."""
        self.ctx.changes = Changes()
        result = rule(self.ctx, *arguments, **keywords)
        self._commit()
        return result

    def claim(self, position=0):
        job = self.jobs.pop(position)
        return StepAttempt(self.ctx, replace(job, attempts=job.attempts + 1), self.run)

    def work(self, outcome=None, *, job=0, **facts):
        """Claim an open job, and record an output, an error, or by default what its handler returns."""
        return self.record(self.claim(job), outcome, **facts)

    def record(self, attempt, outcome=None, **facts):
        if attempt.handler:
            self.calls.append(attempt.handler.name)
        if attempt.problem:
            outcome = DoNotRetry(attempt.problem)
        if isinstance(outcome, Exception):
            result = Result(None, Failure.of(outcome))
        else:
            result = self._invoke(attempt.call()) if outcome is None else Result(outcome)
        while (verdict := self.apply(attempt.record, (self.run, Facts(**facts)), result)).continuation:
            attempt.continuation = verdict.continuation
            result = self._invoke(verdict.continuation.call)
        if (update := self.changes.job_updates[attempt.job.id])["status"] == "pending":
            self.jobs.append(replace(attempt.job, attempts=update.get("attempts", attempt.job.attempts)))
        return verdict

    def work_all(self):
        while self.jobs:
            self.work()

    def retry(self, facts=NO_FACTS, **raised):
        def rule(ctx):
            if run := control.retry(ctx, self.run, facts, [], [], raised):
                self.rules.retry(ctx, run, facts)

        self.apply(rule)

    @property
    def rules(self):
        return rules_for(self.run.step)

    @property
    def changes(self):
        return self.ctx.changes

    @property
    def state(self):
        return self.run.state.public

    @property
    def warnings(self):
        return mistakes.of(self.run)

    @property
    def error(self):
        assert self.run.status == "failed"
        return self.columns["error_message"]

    @property
    def events(self):
        return [event.event for event in self.changes.events]

    @property
    def logs(self):
        return [log.event for log in self.changes.logs]

    def writes(self, kind):
        return [write for write in self.changes.writes if isinstance(write, kind)]

    def _invoke(self, call):
        with mistakes.Watch(self.ctx.registry, self.ctx.settings.strict) as watch:
            result = invoke(call or NO_CALL, self.ctx.registry, None, math.inf)
        mistakes.keep(self.run, watch.found)
        return result

    def _commit(self):
        """Give new rows their ids, and read the run again from what would be stored."""
        changes = self.changes
        while changes.new_runs:
            new = changes.new_runs.pop(0)
            for run in new.runs:
                run.id = next(self._run_ids)
            new.then()
            self.started += [run for run in new.runs if run is not self.run]
        if (run := self.run) is None:
            return
        if run.id in changes.burials:
            self.jobs = []
        self.jobs += [job.as_stored(next(self._job_ids)) for job in changes.new_jobs if job.workflow_id == run.id]
        if run.open_items:
            run.open_items.save(run.state)
        self.columns = run.changed
        self.unsaved_results = run.open_items.unsaved if run.open_items else {}
        position = run.current_step, run.total_steps, run.parent_id, run.parent_step
        text = run.stored_text if run.problem else run.state.encode()
        self.run = Run(WorkflowRow(run.id, run.name, run.status, *position, text))
        items = run.open_items
        self.run.item_marks = ItemMarks(items.bits or 0, items.failed_bits) if items else run.item_marks
