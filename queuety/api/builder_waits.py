"""The workflow builder's steps that wait: for signals, for people and for other runs."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Self, Unpack

from ..values import codec, limits
from ..values.definitions import SignalWait, WorkflowWait
from ..values.errors import InvalidArgument
from ..values.fields import Field, declared
from ..values.options import Options
from . import hints
from .builder_base import BuilderBase, choice, optional_key


class WaitOptions(Options, total=False):
    expires_in: float | timedelta | None
    """The longest that a run waits here, each time that it comes."""
    on_expiry: str | None
    """The name of the step to go to then. Without one, the run fails."""


class SignalOptions(WaitOptions, total=False):
    match_payload: Mapping[str, Any] | None
    """Only a signal whose data has these values counts."""
    correlation_key: str | None
    """Only a signal whose data has the same value as the state under this key counts."""


class GateOptions(SignalOptions, total=False):
    title: str | None
    """What the person is asked."""
    show: Sequence[str] | None
    """The keys of the state that the person should see."""


class RunsOptions(WaitOptions, total=False):
    as_list: bool
    """The result is a list of the completed runs' states, in the order given, for none, one or many."""


class WaitSteps(BuilderBase):
    def wait_for_signal(
        self,
        name: str,
        result_key: str | None = None,
        *,
        step_name: str | None = None,
        **options: Unpack[SignalOptions],
    ) -> Self:
        """Wait for one signal. Its data goes under `result_key`, or else into the state."""
        return self.wait_for_signals([name], "all", result_key, name=step_name, **options)

    def wait_for_signals(
        self,
        signal_names: Sequence[str],
        mode: hints.SignalMode = "all",
        result_key: str | None = None,
        *,
        name: str | None = None,
        **options: Unpack[SignalOptions],
    ) -> Self:
        """Wait for `all` of several signals, or for `any`."""
        return self._signals(signal_names, mode, result_key, name, None, options)

    def wait_for_approval(
        self,
        *,
        signal_name: str = "approval",
        result_key: str | None = "approval",
        name: str | None = None,
        **options: Unpack[GateOptions],
    ) -> Self:
        """Wait for a person to approve. Rejecting cancels the run."""
        return self._signals([signal_name], "all", result_key, name, "approval", options)

    def wait_for_input(
        self,
        *,
        signal_name: str = "input",
        result_key: str | None = "input",
        name: str | None = None,
        fields: Mapping[str, Any] | Sequence[str] | None = None,
        **options: Unpack[GateOptions],
    ) -> Self:
        """Wait for a person to send data. `fields` are the names of its text values, or its names and types."""
        return self._signals([signal_name], "all", result_key, name, "input", options, declared(fields))

    def wait_for_decision(
        self,
        *,
        approve_signal: str = "approved",
        reject_signal: str = "rejected",
        result_key: str | None = "decision",
        name: str | None = None,
        **options: Unpack[GateOptions],
    ) -> Self:
        """Wait for a yes or a no, and go on with `{outcome, signal, data}` either way."""
        return self._signals([approve_signal, reject_signal], "any", result_key, name, "decision", options)

    def wait_for_workflow(
        self,
        workflow: int | str,
        result_key: str | None = None,
        *,
        name: str | None = None,
        **options: Unpack[RunsOptions],
    ) -> Self:
        """Wait for one run, given by its id or by the state key that holds its id."""
        source = workflow if isinstance(workflow, str) else [workflow]
        return self._workflows(source, None, "all", None, result_key, name, "wait_for_workflow", options)

    def wait_for_workflows(
        self,
        workflows: Sequence[int] | str,
        mode: hints.RunsMode = "all",
        result_key: str | None = None,
        *,
        name: str | None = None,
        quorum: int | None = None,
        **options: Unpack[RunsOptions],
    ) -> Self:
        """Wait for `all`, `any` or a `quorum` of runs, given by their ids or by the state key that holds them."""
        return self._workflows(
            workflows, None, mode, quorum, result_key, name, f"wait_for_workflows_{self._index}", options
        )

    def wait_for_workflow_group(
        self,
        group_key: str,
        *,
        mode: hints.RunsMode = "all",
        quorum: int | None = None,
        result_key: str | None = None,
        name: str | None = None,
        **options: Unpack[RunsOptions],
    ) -> Self:
        """Wait for the runs that `start_workflows` started with this `group_key`."""
        default = f"wait_for_workflow_group_{self._index}"
        return self._workflows(None, group_key, mode, quorum, result_key, name, default, options)

    def wait_for_agents(
        self,
        workflows: Sequence[int] | str = "agent_workflow_ids",
        *,
        mode: hints.RunsMode = "all",
        result_key: str | None = "agent_results",
        name: str | None = None,
        quorum: int | None = None,
        **options: Unpack[RunsOptions],
    ) -> Self:
        """`wait_for_workflows` with the defaults that match `start_agents`."""
        return self._workflows(workflows, None, mode, quorum, result_key, name, "wait_for_agents", options)

    def wait_for_agent_group(
        self,
        group_key: str = "agents",
        *,
        mode: hints.RunsMode = "all",
        quorum: int | None = None,
        result_key: str | None = "agent_results",
        name: str | None = None,
        **options: Unpack[RunsOptions],
    ) -> Self:
        """`wait_for_workflow_group` with the defaults for agents."""
        return self._workflows(None, group_key, mode, quorum, result_key, name, "wait_for_agent_group", options)

    def _signals(
        self,
        given: Sequence[str],
        mode: str,
        result_key: str | None,
        name: str | None,
        gate: str | None,
        options: Mapping[str, Any],
        fields: tuple[Field, ...] = (),
    ) -> Self:
        if isinstance(given, str) or not given:
            raise InvalidArgument("A wait for signals needs a list with at least one name.")
        names = tuple(dict.fromkeys(limits.text(each, "signal's name", limits.NAME) for each in given))
        if gate == "decision" and len(names) < 2:
            raise InvalidArgument("A decision needs two different signals, one to approve and one to reject.")
        default = f"wait_for_{gate or names[0]}" if gate or len(names) == 1 else f"wait_for_signals_{self._index}"
        rest = dict(options)
        step = SignalWait(
            signals=names,
            mode=choice(mode, ("all", "any"), "mode of a wait for signals"),
            result_key=optional_key(result_key, "result_key"),
            match_payload=codec.normalize_map(rest.pop("match_payload", None), what="match_payload"),
            correlation_key=optional_key(rest.pop("correlation_key", None), "correlation_key"),
            gate=gate,
            outcomes=dict(zip(names, ("approved", "rejected"), strict=True)) if gate == "decision" else {},
            fields=fields,
            **_pop_expiry(rest),
            **(_pop_title_and_show(rest) if gate else {}),
        )
        return self._add(step, name, default[: limits.KEY], rest)

    def _workflows(
        self,
        source: Sequence[int] | str | None,
        group: str | None,
        mode: str,
        quorum: int | None,
        result_key: str | None,
        name: str | None,
        default: str,
        options: Mapping[str, Any],
    ) -> Self:
        ids = None
        if isinstance(source, (list, tuple)):
            # As in the plugin's builder, 0 stands for no run and is left out of the definition and its hash.
            ids = tuple(dict.fromkeys(each for each in source if limits.whole(each, "A workflow's id", 0)))
            if not ids:
                raise InvalidArgument("A wait for workflows needs at least one id, or the state key that holds them.")
        is_key = ids is None and group is None
        options = dict(options)
        step = WorkflowWait(
            as_list=bool(options.pop("as_list", False)),
            ids=ids,
            ids_key=limits.text(source, "state key that holds the ids", limits.NAME) if is_key else None,
            group_key=None if group is None else limits.text(group, "group_key", limits.NAME),
            mode=choice(mode, ("all", "any", "quorum"), "mode"),
            quorum=limits.whole(quorum, "quorum", 1) if mode == "quorum" else None,
            result_key=optional_key(result_key, "result_key"),
            **_pop_expiry(options),
        )
        return self._unused_quorum(mode, quorum)._add(step, name, default, options)


def _pop_expiry(options: dict[str, Any]) -> dict[str, Any]:
    length, target = options.pop("expires_in", None), options.pop("on_expiry", None)
    seconds = None if length is None else limits.seconds(length, "expires_in")
    if seconds == 0:
        raise InvalidArgument("expires_in must be more than 0 seconds. Leave it out to wait without a limit.")
    if target is not None and seconds is None:
        raise InvalidArgument("on_expiry needs expires_in.")
    return {
        "expires_in": seconds,
        "on_expiry": None if target is None else limits.text(target, "name of the step in on_expiry", limits.KEY),
    }


def _pop_title_and_show(options: dict[str, Any]) -> dict[str, Any]:
    title, show = options.pop("title", None), options.pop("show", None) or ()
    if not isinstance(show, (list, tuple)):
        raise InvalidArgument(f"show must be a list of keys of the state, not {show!r:.40}.")
    return {
        "title": None if title is None else limits.text(title, "title", limits.NAME),
        "show": tuple(limits.text(key, "key in show", limits.NAME) for key in show),
    }
