"""Finds the accounts that a run's calls are charged to."""

from collections.abc import Sequence

from ..engine import caps
from ..engine.caps import Level
from ..engine.run import Run
from ..jobs.attempt import Attempt
from .core import Unit

_MOST_CACHED = 10_000


def attach(unit: Unit, attempts: Sequence[Attempt], runs: dict[int, Run]) -> None:
    """Put the attempts of capped runs under their caps."""
    lines = {run.id: line for run in runs.values() if (line := levels(unit, run)) and any(each.caps for each in line)}
    # A step with a budget of its own counts towards its run's figures too.
    for run_id in {each.job.workflow_id or 0 for each in attempts if each.payers} & runs.keys() - lines.keys():
        lines[run_id] = lineage(unit, runs[run_id])
    for run_id, line in lines.items():
        payers, problem = caps.payers(line), next(filter(None, (each.caps.problem for each in line)), None)
        for attempt in (each for each in attempts if each.job.workflow_id == run_id):
            own = attempt.payers
            attempt.payers = (*payers, *(each for each in own if each not in payers)) if own else payers
            attempt.problem = attempt.problem or problem


def levels(unit: Unit, run: Run) -> list[Level]:
    """The run and those above it. Empty if none has a cap and that is known without a read."""
    if caps.is_recorded(run):
        return [Level.of(run), *caps.above(run)]
    if run.state.note("dispatched") or not caps.starter_id(run):
        return [Level.of(run)] if run.workflow.caps else []
    # PHP has started it, and knows nothing of caps.
    known = unit.caches.levels
    if (line := known.get(run.id)) is None:
        if len(known) > _MOST_CACHED:
            known.clear()
        line = known[run.id] = lineage(unit, run)
    return line


def lineage(unit: Unit, run: Run) -> list[Level]:
    """`levels`, also for runs without any cap."""
    line: list[Level] = []
    # A starter is older. Any other id is from another database.
    while not caps.is_recorded(run) and (starter := unit.runs.get(caps.starter_id(run))) and starter.id < run.id:
        line.append(Level.of(run, run.workflow.caps or caps.given_by(starter, run)))
        run = starter
    return [*line, Level.of(run), *caps.above(run)]
