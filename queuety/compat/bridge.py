"""What a site's bridge has told Python about PHP's classes, and the jobs by which Python asks it for more."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..values.definitions import STEP_TYPES, Step
from ..values.options import NO_OPTIONS, JobOptions
from . import options
from .arrays import as_list, as_map, read_map

RELAY = "QueuetyBridge\\Relay"
"""The PHP handler that describes a class, and calls it as a hook."""
HOOK_FAILED = "The hook failed: "
NOT_CALLED = "Not called: "
NO_RELAY = "Handler not found: "
"""How the error of a buried relay job begins."""

UNROUTED = "queuety-unrouted"
"""The queue, served by nobody, on which a job waits until PHP has described its class."""

COLUMNS = ("queue", "priority", "max_attempts", "cost_units", "concurrency_group", "concurrency_limit")
"""The options that whoever queues a job must know, beside its delay. The worker that has the handler adds the rest."""

TYPE_ADVICE = (
    f"The types are {', '.join(step.type for step in STEP_TYPES)}. "
    "An approval has the type wait_for_signal, the signal_name approval and the human_wait approval."
)

_CLASS_NAME = re.compile(r"[\w\\]+")


class Description(NamedTuple):
    language: str | None = None
    """`php`, `python`, or None if the site has no class of that name."""
    options: JobOptions = NO_OPTIONS
    is_hook: bool = False
    """Whether the bridge will call it as one."""


class Bridge(NamedTuple):
    digest: str | None = None
    """None if PHP has not reported a bridge."""
    classes: Mapping[str, Description] = {}

    @classmethod
    def read(cls, rows: Iterable[tuple[Any, ...]]) -> "Bridge":
        """From names and descriptions. The bridge's own row has no name."""
        stored = {name: read_map(text) for name, text in rows}
        digest = options.name(stored.pop("", {}).get("digest"))
        return cls(digest, {name: _description(each) for name, each in stored.items()}) if digest else NO_BRIDGE

    def get(self, name: str) -> Description:
        return self.classes.get(name, _UNKNOWN)

    def must_ask(self, name: str) -> bool:
        """Whether the site may have such a class, and has not said."""
        return bool(self.digest) and name not in self.classes and bool(_CLASS_NAME.fullmatch(name))

    def may_have(self, name: str) -> bool:
        return self.get(name).language == "php" or self.must_ask(name)

    def may_call(self, name: str) -> bool:
        return self.get(name).is_hook or self.must_ask(name)


NO_BRIDGE = Bridge()
_UNKNOWN = Description()


class HookTask(NamedTuple):
    """The payload of the task by which PHP calls one of Python's hooks. Python's answer later replaces it."""

    arguments: list[Any]
    wants: str | None
    """`truth` or `output`, if PHP needs the hook's result."""
    callback: str | None
    """For a batch's hook, which of its callbacks that is."""
    cause: str
    mark: str | None
    """For a run's hook: why the run has ended, and which of the hooks that it owes PHP has come to."""
    marks: list[str]
    """In an answer, the run's hooks that Python has called."""

    @classmethod
    def read(cls, text: str) -> "HookTask":
        stored = read_map(text)
        arguments = [as_map(each) if isinstance(each, list) else each for each in as_list(stored.get("arguments"))]
        run_hook = stored.get("cause", ""), stored.get("mark"), as_list(stored.get("marks"))
        return cls(arguments, stored.get("wants"), stored.get("callback"), *run_hook)


def why_no_handler(step: Step) -> str:
    """The plugin takes a step of an unknown type for a single one."""
    kind = as_map(step.stored).get("type", step.type)
    if kind == step.type:
        return f"Step {step.label} names no handler."
    return f"Step {step.label} has the unknown type {kind!r}. {TYPE_ADVICE}"


def _description(stored: Mapping[str, Any]) -> Description:
    given = as_map(stored.get("options"))
    declared = options.of_step({"max_attempts": given.get("tries"), **given, "partition": None})
    if not (declared.concurrency_group and declared.concurrency_limit):
        declared = declared._replace(concurrency_group=None, concurrency_limit=None)
    return Description(options.name(stored.get("language")), declared, stored.get("is_hook") is True)
