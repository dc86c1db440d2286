"""Checks that the work in the tables will reach a process that can do it."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

from ... import store
from ...compat.bridge import UNROUTED
from ...engine.registry import RESERVED_PREFIX
from ...engine.run import Run
from ...runtime.core import Unit
from ...runtime.languages import WRITE_BRIDGE, Languages
from ...store import server
from ...values.clock import span
from ...values.definitions import ChildStep
from ..registration import describe
from .check import Check, some

_MOST_GROUPS = 1000
_MOST_RUNS = 200
_LONGEST_PHP_WAIT = timedelta(minutes=10)
"""PHP workers leave no trace while idle, so only a long wait shows that none is there."""


class WorkChecks:
    def __init__(self, unit: Unit, *, is_wordpress: bool) -> None:
        self._unit = unit
        self._own = describe(unit.registry, unit.settings)
        self.languages = Languages(unit, is_wordpress=is_wordpress)

    def _has_worker(self, queue: str, handler: str) -> bool:
        is_control = handler.startswith(RESERVED_PREFIX)
        return any(
            queue.lower() in queues and (is_control or handler in names) for queues, names in self.languages.workers
        )

    def unserved(self) -> Iterator[Check]:
        waiting = set()
        for group in self.languages.pending:
            queue, handler, waited = group["queue"], group["handler"], self._unit.now - group["available_at"]
            what = f"{group['jobs']} pending for {handler} on '{queue}'"
            if waited < timedelta(0):
                continue
            waiting.add(handler)
            if store.jobs.is_paused(self._unit.tx, queue):
                advice = f"Run `queuety resume {shlex.quote(queue)}`."
                yield Check("workers", "warning", f"{what}, which is paused.", advice)
            elif self._has_worker(queue, handler):
                continue
            elif not self.languages.is_for_php(queue, handler):
                advice = f"Start `queuety work --queue {shlex.quote(queue)}` with an --app that has the handler."
                yield Check("workers", "warning", f"{what}, and no worker serves that.", advice)
            elif waited > _LONGEST_PHP_WAIT or (queue != UNROUTED and self.languages.is_pythons_queue(queue)):
                problem = f"{what}. No Python worker has the handler, and PHP has left it for {span(waited)}."
                yield Check("workers", "warning", problem, self.languages.advice_for_php_job(queue, handler))
        if idle := {each.name for each in self._own} - self.languages.served - waiting:
            advice = "Start `queuety work` with this --app, or restart workers that run older code."
            yield Check("workers", "warning", f"No running worker has {some(idle)}.", advice)

    def declared_on_php_queues(self) -> Iterator[Check]:
        """A handler named like a PHP class is taken to exist in both languages."""
        exposed = defaultdict(list)
        for each in self._own:
            if each.queue and self._php_serves(each.queue) and "\\" not in each.name:
                exposed[each.queue].append(each.name)
        for queue, names in exposed.items():
            yield Check(
                "queues",
                "warning",
                f"PHP also serves the queue '{queue}' of this WordPress database, and fails the jobs of handlers "
                f"that only Python has: {some(names)}.",
                'Give them queue="python", or use --wp-config, which makes that the default.',
            )

    def pending_on_php_queues(self) -> Iterator[Check]:
        for group in self.languages.pending:
            queue, handler = group["queue"], group["handler"]
            if self._php_serves(queue) and self.languages.is_python_only(handler) and not self.languages.bridge.digest:
                problem = f"{group['jobs']} pending for {handler} on '{queue}', where PHP may claim and fail them."
                advice = f"Run {self.languages.move_to_python(queue, handler)}. To have PHP route it: {WRITE_BRIDGE}"
                yield Check("queues", "warning", problem, advice)

    def _php_serves(self, queue: str) -> bool:
        return self.languages.is_wordpress and self._unit.ctx.php_serves(queue)

    def php_steps_without_options(self) -> Iterator[Check]:
        if self.languages.bridge.digest:
            return
        bare: dict[str, set[str]] = defaultdict(set)
        for run in map(Run, server.newest_active_runs(self._unit.tx, _MOST_RUNS)):
            if run.state.note("dispatched") or any(map(self.languages.is_python, run.workflow.handlers())):
                for step in run.steps():
                    if not step.options.as_dict() and not isinstance(step, ChildStep):
                        bare[run.name].update(filter(self.languages.is_php, step.handlers()))
        for name, handlers in bare.items():
            if handlers:
                yield Check(
                    "php steps",
                    "warning",
                    f"The workflow {name} stores no options for {some(handlers)}. Python cannot see a PHP class's "
                    "config(), so a step that Python queues gets the run's queue and priority, and costs 1.",
                    f"{WRITE_BRIDGE} Or put the step's queue, and any cost_units or limits, in the definition.",
                )

    def owed_hooks(self) -> Iterator[Check]:
        for names, tasks, subject in server.owed_hooks(self._unit.tx, _MOST_GROUPS):
            is_relayed = self.languages.workers and any(map(self.languages.bridge.may_call, names))
            if self.languages.served.isdisjoint(names) and not is_relayed:
                yield Check(
                    "hooks",
                    "warning",
                    f"{tasks} waiting to call {some(names)} (first for #{subject}), which no running worker has.",
                    self.languages.advice_for_hook(names[0]),
                )
