"""The methods of `app.workflows` that send signals and answer gates."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from ..engine import typed
from ..runtime.workflows import signals
from ..values import codec, limits
from ..values.errors import InvalidArgument
from ..values.waits import Gate
from ..workflows.gates import Answer
from . import hints
from .checks import person, row_id
from .hub import Namespace
from .twins import twin


class SignalSending(Namespace):
    def signal(
        self,
        workflow_id: int,
        name: str,
        data: Any = None,
        *,
        by: str | None = None,
        connection: hints.Connection | None = None,
    ) -> None:
        self._send(workflow_id, None, data, limits.text(name, "signal's name", limits.NAME), sender_of(by), connection)

    signal_async = twin(signal)

    def approve(
        self,
        workflow_id: int,
        data: Any = None,
        *,
        signal_name: str | None = None,
        step: int | None = None,
        gate: Gate | str | None = None,
        by: str | None = None,
        connection: hints.Connection | None = None,
    ) -> str | None:
        """Send what the current or next gate listens for, and return that name.

        With the `gate` that the person saw, raises `StaleAnswer` unless the run is still there. `by` is who they are.
        """
        return self._send(workflow_id, "approve", data, signal_name, sender_of(by, gate, step), connection)

    approve_async = twin(approve)

    def reject(
        self,
        workflow_id: int,
        data: Any = None,
        *,
        signal_name: str | None = None,
        step: int | None = None,
        force: bool = False,
        gate: Gate | str | None = None,
        by: str | None = None,
        connection: hints.Connection | None = None,
    ) -> str | None:
        """Like `approve`. A plain approval has no way to say no, so its run is cancelled, and None is returned."""
        return self._send(workflow_id, "reject", data, signal_name, sender_of(by, gate, step), connection, force)

    reject_async = twin(reject)

    def submit_input(
        self,
        workflow_id: int,
        data: Any = None,
        *,
        signal_name: str | None = None,
        step: int | None = None,
        gate: Gate | str | None = None,
        by: str | None = None,
        connection: hints.Connection | None = None,
    ) -> str | None:
        """Like `approve`, for a gate that waits for input. Text is converted to the type of its field."""
        return self._send(workflow_id, "input", data, signal_name, sender_of(by, gate, step), connection)

    submit_input_async = twin(submit_input)

    def _send(
        self,
        workflow_id: int,
        what: Answer | None,
        data: Any,
        name: str | None,
        sender: signals.Sender,
        connection: hints.Connection | None,
        force: bool = False,
    ) -> str | None:
        run_id, transact = row_id(workflow_id), self._hub.runtime.transact
        with self._hub.watch():
            checked = (_input_data if what == "input" else _signal_data)(typed.plain(data, "data"))
        if name is None and what:
            return transact(lambda unit: signals.answer(unit, run_id, what, checked, sender, force=force), connection)
        sent = limits.text(name, "signal's name", limits.NAME)
        transact(lambda unit: signals.send(unit, run_id, sent, checked, sender, what), connection)
        return sent


def sender_of(by: str | None, gate: Gate | str | None = None, step: int | None = None) -> signals.Sender:
    named = gate.id if isinstance(gate, Gate) else gate
    return signals.Sender(person(by), None if named is None else limits.text(named, "gate's id", 64), step)


def _input_data(data: Any) -> Any:
    """A `Decimal` or a `date` is left to its field. Without one, it is refused when the signal is stored."""
    given = data if isinstance(data, Mapping) else {}
    kept = {key: value for key, value in given.items() if isinstance(value, (Decimal, date))}
    return _signal_data({**data, **dict.fromkeys(kept)}) | kept if kept else _signal_data(data)


def _signal_data(data: Any) -> Any:
    if data is not None and not isinstance(data, (Mapping, list)):
        raise InvalidArgument(f"A signal's data must be a dict or a list, not {type(data).__name__}.")
    return codec.normalize({} if data is None else data, what="data")
