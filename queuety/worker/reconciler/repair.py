"""What every kind of repair has in common: how it finds, examines and locks a subject, and whose work that is."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any, ClassVar, NamedTuple

from ... import store
from ...compat import started_runs
from ...engine.run import Run
from ...runtime.core import Runtime, Unit
from ...runtime.languages import WRITE_BRIDGE
from ...store.stranded import Scan
from ...values.rows import Log
from ...workflows import hooks
from .. import kinds


class Ownership:
    """Whether Python has a part in a piece of work. Any other is PHP's own, and is mended only on request.

    Goes by the handlers and hooks of this process and of the live workers, since `doctor` may have no app.
    """

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._known = {handler.name for handler in unit.registry}
        self._known.update(name for row in store.workers.alive(unit.tx) for name in json.loads(row["handlers"]))

    def has_any(self, names: Iterable[str | None]) -> bool:
        return not self._known.isdisjoint(names)

    def has_job(self, job_id: int) -> bool:
        jobs = store.jobs.find(self._unit.tx, [job_id])
        return any(job.handler in self._known or self.has_run(job.workflow_id) for job in jobs)

    def has_run(self, workflow_id: int | None) -> bool:
        """A run that one of ours has started is ours, also if PHP ran the step that started it."""
        unit, seen = self._unit, set()
        while workflow_id and workflow_id not in seen:
            seen.add(workflow_id)
            run = unit.runs.get(workflow_id)
            if run is None:
                break
            if run.is_ours(self._known, on_php_queue=unit.ctx.php_serves(run.queue)):
                return True
            workflow_id = run.parent_id or started_runs.starter_id(run.state)
        return False


class Problem(NamedTuple):
    """What is wrong with a subject. If it is the same at two readings, the subject has not moved in between."""

    description: str
    since: datetime
    """When the subject last changed."""
    version: object = None
    """Whatever else would differ if it had moved."""
    obstacle: str | None = None
    """Why this process cannot mend it."""
    doubt: str | None = None
    """Why it is mended only when an operator asks."""


class Repair(ABC):
    kind: ClassVar[str]
    noun: ClassVar[str]
    """What a subject is."""
    revives_work: ClassVar[bool] = True
    """Mending may start work again, so a worker leaves alone a subject that has been stranded for long."""
    why_left_to_php: ClassVar[str] = "No running Python worker has a part in it."
    scans: ClassVar[Sequence[Scan]] = ()
    """The queries that find its candidates, unless it overrides `candidates`."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    def candidates(self, since: datetime) -> Iterator[list[Any]]:
        """Pages of subjects that may have the problem. Those stranded before `since` may be left out."""
        return self.pages(*self.scans)

    @abstractmethod
    def examine(self, unit: Unit, subject: Any) -> Problem | None:
        """Only reads."""

    @abstractmethod
    def is_ours(self, unit: Unit, subject: Any) -> bool:
        """Whether Python has a part in a subject that has the problem."""

    @abstractmethod
    def lock(self, unit: Unit, subject: Any) -> None: ...

    @abstractmethod
    def mend(self, unit: Unit, subject: Any) -> None:
        """List the repair of a subject that is locked and has the problem."""

    def with_subject(self, unit: Unit, subject: Any, entry: Log) -> Log:
        """The repair's log row, with the columns that say what it is about."""
        return entry

    def pages(self, *scans: Scan) -> Iterator[list[Any]]:
        for scan in scans:
            after: Any = 0
            while after is not None:
                candidates, after = self.runtime.db.read(partial(scan, after=after))
                yield candidates


class JobRepair(Repair):
    noun = "job"

    def is_ours(self, unit: Unit, subject: int) -> bool:
        return Ownership(unit).has_job(subject)

    def lock(self, unit: Unit, subject: int) -> None:
        kinds.lock_owners(unit, store.jobs.find(unit.tx, [subject]))
        store.jobs.lock(unit.tx, subject)

    def with_subject(self, unit: Unit, subject: int, entry: Log) -> Log:
        return entry._replace(job_id=subject)


class RunRepair(Repair):
    noun = "workflow"

    @abstractmethod
    def examine_run(self, unit: Unit, run: Run) -> Problem | None: ...

    @abstractmethod
    def mend_run(self, unit: Unit, run: Run) -> None: ...

    def examine(self, unit: Unit, subject: int) -> Problem | None:
        run = unit.runs.get(subject)
        return self.examine_run(unit, run) if run else None

    def is_ours(self, unit: Unit, subject: int) -> bool:
        return Ownership(unit).has_run(subject)

    def lock(self, unit: Unit, subject: int) -> None:
        unit.runs.lock(subject)

    def mend(self, unit: Unit, subject: int) -> None:
        self.mend_run(unit, unit.runs.require(subject))

    def with_subject(self, unit: Unit, subject: int, entry: Log) -> Log:
        run = unit.runs.require(subject)
        return entry._replace(workflow_id=run.id, step_index=run.current_step, queue=run.queue)


def lacking_for_failure(unit: Unit, run: Run) -> str | None:
    """Moving a run may fail it, and with it the runs above that wait for it."""
    names: list[str] = []
    seen: set[int] = set()
    above: Run | None = run
    while above and not above.status.finished and above.id not in seen:
        seen.add(above.id)
        names += hooks.lacking(unit.ctx, above, "failure")
        above = unit.runs.get(above.parent_id)
    return lacking(names)


def lacking(hook_names: list[str]) -> str | None:
    names = ", ".join(dict.fromkeys(hook_names))
    advice = f"For a PHP class: {WRITE_BRIDGE}" if "\\" in names else "Give --app, or end it from PHP."
    return f"Mending it may call {names}, which this process lacks. {advice}" if names else None
