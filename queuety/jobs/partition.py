"""Puts a job in its partition."""

from collections import ChainMap
from functools import lru_cache
from typing import Any

from ..engine.registry import Handler
from ..values import partitions
from ..values.errors import InvalidArgument
from ..values.options import JobOptions


def group_of(name: str, handler: Handler | None, options: JobOptions, *sources: Any) -> str:
    """The concurrency group for a job whose `options` have a partition. The first source that has a name fills it."""
    assert options.partition is not None
    values = ChainMap(sources[0], defaults_of(handler), *sources[1:])
    return partitions.group(options.concurrency_group or name, partitions.fill(options.partition, values))


def check_declared(handler: Handler) -> None:
    """Refuse a partition that no call of the handler could be put in."""
    if (template := handler.options.partition) is None:
        return
    if handler.kind not in ("job", "step", "item"):
        raise InvalidArgument(f"Only jobs, steps and items have partitions, and {handler.name} is a {handler.kind}.")
    if handler.kind == "job":
        check_arguments(handler, template)


def check_arguments(handler: Handler, template: str) -> None:
    for name in partitions.names_in(template):
        if not handler.takes(name):
            raise InvalidArgument(f"The partition {template!r} names {name}, which {handler.name} does not take.")


def php_cannot_partition(handler: str) -> InvalidArgument:
    return InvalidArgument(
        f"{handler} is not one of this app's handlers, and the plugin does not know partitions. If it is Python's, "
        "give it a queue that PHP does not serve. For a PHP class, use a concurrency_group for each tenant."
    )


@lru_cache(maxsize=1024)
def defaults_of(handler: Handler | None) -> dict[str, Any]:
    """For the arguments that a call may leave out."""
    if handler is None or handler.kind not in ("job", "durable"):
        return {}
    return {name: each.default for name, each in handler.signature.parameters.items() if each.default is not each.empty}
