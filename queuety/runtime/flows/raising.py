"""Retries a flow's run with its limits raised."""

from collections.abc import Mapping

from ... import store
from ...flows import raised_limits, rows, runs
from ...values import clock
from ...values.amounts import Amounts
from ...values.errors import InvalidState
from ..core import Unit
from ..workflows import control
from .stored import flow_of


def retry(unit: Unit, run_id: int, given: Mapping[str, int], by: str | None, max_spend: Amounts) -> None:
    is_revived = control.retry(unit, run_id, {}, by, max_spend)
    if not (is_revived or given):
        return
    run = unit.runs.require(run_id)
    flow, row = flow_of(unit.tx, run.id), store.flows.position(unit.tx, run.id)
    if flow is None or row is None:
        raise InvalidState(runs.IS_A_COPY)
    position = rows.position_from(row)
    last = next(map(rows.visit_from, store.flows.visits(unit.tx, run.id, position.visits, position.visits)), None)
    raised_limits.keep(run, flow, position, last, clock.unix(clock.precise()), given)
