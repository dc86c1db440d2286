"""What a durable function asks of the engine, and how it ends."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from ..engine.journal import MAX_ENTRIES, Entry, Signature
from ..engine.registry import Handler
from ..jobs import arguments
from ..values import codec
from ..values.definitions import SignalWait, Workflow
from ..values.errors import DoNotRetry
from ..values.failure import Failure
from ..values.options import JobOptions

Arguments = tuple[Sequence[Any], Mapping[str, Any]]
"""Those of one call, by position and by name."""


def signed(handler: Handler, calls: Iterable[Arguments]) -> tuple[list[Signature], list[dict[str, Any]]]:
    """The signature and the payload of each call."""
    given = (arguments.to_payload(handler, *each) for each in islice(calls, MAX_ENTRIES + 1))
    payloads = [codec.normalize_map(payload, what="payload") for payload in given]
    return [Signature.of(handler.name, payload) for payload in payloads], payloads


@dataclass(frozen=True)
class Request:
    """Takes one position in the journal for each of its signatures."""

    signatures: Sequence[Signature]
    older_digest: str | None = field(default=None, kw_only=True)
    """It also matches this one. Stored journals may have a gate signed without its title and fields."""


@dataclass(frozen=True)
class Calls(Request):
    """Call a job once for each payload."""

    handler: str
    options: JobOptions
    payloads: Sequence[dict[str, Any]]
    is_map: bool


@dataclass(frozen=True)
class Children(Request):
    """Run a durable function once for each payload."""

    workflow: Workflow
    payloads: Sequence[dict[str, Any]]
    is_map: bool


@dataclass(frozen=True)
class Remember(Request):
    """Keep a value that differs each time it is made."""

    value: str


@dataclass(frozen=True)
class Sleep(Request):
    seconds: int


@dataclass(frozen=True)
class AwaitSignal(Request):
    step: SignalWait
    show: Mapping[str, Any]


class JournalMismatch(DoNotRetry):
    """The function does not do what its journal says."""


@dataclass(frozen=True)
class Returned:
    value: Any


@dataclass(frozen=True)
class Raised:
    failure: Failure
    cause: Sequence[Entry] = ()
    """The entries of the request whose failure the function let out."""
    last: Entry | None = None
    """The last entry that the function has had."""


@dataclass(frozen=True)
class Blocked:
    """The function cannot go on in this job."""

    request: Request
    first: int
    """The position of the request's first signature."""
    missing: Sequence[int]
    """The indexes of the signatures that the journal lacks."""


@dataclass(frozen=True)
class Yielded:
    """The function goes on in a new job."""

    until: int = 0
    """In Unix time."""


Stop = Returned | Raised | Blocked | Yielded
"""What the function's job comes to."""
