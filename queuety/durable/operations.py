"""The methods of `Run`, each as a request and the way from its entries to a value."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, Generic, TypeVar

from ..engine import typed
from ..engine.journal import Entry, Signature
from ..jobs import arguments
from ..values import clock, codec, limits
from ..values.definitions import SignalWait
from ..values.errors import InvalidArgument
from ..values.fields import declared, loaded
from . import outcomes
from .requests import Arguments, AwaitSignal, Remember, Request, Sleep

T = TypeVar("T")


@dataclass(frozen=True)
class Decision:
    """A person's answer to `run.wait_for_decision`. It is true if they approved."""

    approved: bool
    data: Any
    by: str | None

    def __bool__(self) -> bool:
        return self.approved


@dataclass(frozen=True)
class Operation(Generic[T]):
    request: Request
    convert: Callable[[list[Any]], T]

    def finish(self, entries: Sequence[Entry]) -> T:
        return self.convert(outcomes.values(entries))


def call(target: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Operation[Any]:
    return Operation(_request(target, [(args, kwargs)], is_map=False), lambda values: _load(target, values)[0])


def call_each(target: Any, items: Iterable[Any], kwargs: Mapping[str, Any]) -> Operation[list[Any]]:
    if isinstance(items, (str, bytes, set, frozenset)):
        raise InvalidArgument(f"run.map takes items in a fixed order, such as a list, not a {type(items).__name__}.")
    request = _request(target, (((item,), kwargs) for item in items), is_map=True)
    return Operation(request, partial(_load, target))


def sleep(seconds: Any) -> Operation[None]:
    return Operation(Sleep([Signature.of("run.sleep")], limits.seconds(seconds, "The time to sleep")), lambda _: None)


def wait_for_signal(name: str, expires_in: Any) -> Operation[Any]:
    name = limits.text(name, "signal's name", limits.NAME)
    step = SignalWait(name=f"wait_for_{name}"[: limits.KEY], signals=(name,), expires_in=_expiry(expires_in))
    return Operation(AwaitSignal([Signature.of("run.wait_for_signal", {"name": name})], step, {}), _answer)


def wait_for_decision(title: str | None, show: Any, expires_in: Any) -> Operation[Decision]:
    def decision(values: list[Any]) -> Decision:
        return Decision(_answer(values)["outcome"] == "approved", _answer(values)["data"], values[0]["by"])

    signals = {"approved": "approved", "rejected": "rejected"}
    request = _gate("decision", title, show, expires_in, signals=tuple(signals), outcomes=signals, mode="any")
    return Operation(request, decision)


def wait_for_input(title: str | None, show: Any, fields: Any, expires_in: Any) -> Operation[Any]:
    request = _gate("input", title, show, expires_in, signals=("input",), fields=declared(fields))
    return Operation(request, lambda values: loaded(request.step.fields, _answer(values)))


def now() -> Operation[datetime]:
    return _remember("run.now", f"{clock.now().isoformat()}+00:00", datetime.fromisoformat)


def random_uuid() -> Operation[uuid.UUID]:
    return _remember("run.uuid", str(uuid.uuid4()), uuid.UUID)


def _request(target: Any, calls: Iterable[Arguments], *, is_map: bool) -> Request:
    if not hasattr(type(target), "_request"):
        name = getattr(target, "__name__", None) or f"{target!r:.40}"
        raise InvalidArgument(f"{name} cannot be journalled. Register it with @app.job or @app.durable, and pass that.")
    request: Request = target._request(calls, is_map=is_map)
    return request


def _load(target: Any, values: list[Any]) -> list[Any]:
    return [arguments.load_result(target._handler, value) for value in values]


def _remember(name: str, text: str, parse: Callable[[str], T]) -> Operation[T]:
    return Operation(Remember([Signature.of(name)], codec.encode(text)), lambda values: parse(values[0]))


def _gate(gate: str, title: str | None, show: Any, expires_in: Any, **keys: Any) -> AwaitSignal:
    """All that the person saw is part of the signature: an answer holds for nothing else."""
    title = None if title is None else limits.text(title, "title", limits.NAME)
    shown = codec.normalize(_shown(show), what="show")
    shown = shown if isinstance(shown, dict) else {} if shown is None else {"value": shown}
    step = SignalWait(name=f"wait_for_{gate}", gate=gate, title=title, expires_in=_expiry(expires_in), **keys)
    name, seen = f"run.wait_for_{gate}", {"show": shown} if shown else {}
    asked = {"title": title, "fields": {field.name: field.type for field in step.fields}}
    signature = Signature.of(name, seen | {key: value for key, value in asked.items() if value})
    return AwaitSignal([signature], step, shown, older_digest=Signature.of(name, seen).digest)


def _shown(value: Any) -> Any:
    """People only read it, so each value is its own annotation."""
    if isinstance(value, dict):
        return {key: _shown(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [*map(_shown, value)]
    return typed.Slot(type(value), "show").dump(value, lambda _: None)


def _expiry(expires_in: Any) -> int | None:
    return None if expires_in is None else limits.seconds(expires_in, "expires_in")


def _answer(values: list[Any]) -> Any:
    return values[0]["answer"]
