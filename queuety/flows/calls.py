"""The call of a node's handler, and what its result means for the visit."""

from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

from ..engine import typed
from ..engine.invoke import Call, Result
from ..engine.registry import Handler
from ..values.errors import InvalidArgument, LikelyMistake, Snooze
from ..values.settings import Settings
from . import limits
from .model import NodeType
from .position import NodeWork, WorkResult
from .results import NodeResult, VisitStatus


def call_of(handler: Handler, work: NodeWork) -> Call:
    # A notification keeps its params, whatever the handler does to them.
    params = limits.checked(work.params, what="params") if work.node.type is NodeType.NOTIFY else work.params
    return Call(handler, partial(_call, handler, params))


def _call(handler: Handler, params: dict[str, Any]) -> Any:
    returned = handler.run(**handler.types.load_named(params))
    if isinstance(returned, NodeResult):
        return replace(returned, output=typed.plain(returned.output, "output"))
    return handler.types.dump_result(returned)


def timeout_of(handler: Handler, work: NodeWork, settings: Settings) -> float:
    usual = handler.options.timeout or settings.max_execution_time or inf
    if work.timeout is None:
        return usual
    return min(work.timeout, usual) if work.node.type is NodeType.POLL else work.timeout


def interpret(work: NodeWork, result: Result) -> WorkResult | Snooze | None:
    """None is a poll that found nothing."""
    if failure := result.failure:
        if isinstance(failure.error, Snooze):
            return failure.error
        kind = type(failure.error).__name__
        text = failure.message if failure.message.partition(":")[0] == kind else f"{kind}: {failure.message}"
        status = VisitStatus.FATAL if isinstance(failure.error, LikelyMistake) else VisitStatus.FAILURE
        return WorkResult(status, error=text, final=failure.final)
    if result.output is None and work.node.type is NodeType.POLL:
        return None
    given = result.output if isinstance(result.output, NodeResult) else NodeResult(output=result.output)
    if work.node.type is NodeType.NOTIFY:
        return WorkResult(VisitStatus(given.status))
    try:
        return WorkResult(VisitStatus(given.status), given.route, limits.checked(given.output, what="output"))
    except InvalidArgument as error:
        return WorkResult(VisitStatus.FAILURE, error=str(error), final=True)
