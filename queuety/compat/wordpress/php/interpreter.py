"""The state of the program being followed, the paths it may take, and the limits on following it."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any, NoReturn

from tree_sitter import Node

from ....values.errors import ConfigurationError
from .values import MAX_STRING, Unknown, Unsupported, from_text, identical, may_be_unset, truth, unknown_in

MAX_STEPS = 100_000
"""A step is one statement or expression. A large value counts for several."""
MAX_NESTING = 120
MAX_CPU_SECONDS = 5
"""For code whose single steps are slow."""

SUPERGLOBALS = ("_ENV", "_SERVER", "_GET", "_POST", "_COOKIE", "_REQUEST", "_SESSION", "_FILES")
PROCESS_ENV = ("process", "environment")
UNREAD = ("process", "unread code")
ALIASED = ("process", "references")
_RESULT = ("process", "result")

Bindings = dict[Any, Any]
"""Everything that a path can change, by kind and name, such as ("constant", "DB_NAME")."""
NodeRule = Callable[["Interpreter", Node], Any]


class PathEnded(Exception):
    """Control does not get past this point: the path has jumped elsewhere, or exited."""


class LimitExceeded(ConfigurationError):
    """Following the program any further would take too much time or memory."""


@dataclass
class SourceFile:
    """A file, with the names that its `use` statements brought in."""

    path: Path
    code: str
    aliases: dict[str, str] = field(default_factory=dict)
    namespaced: bool = False


@dataclass(frozen=True)
class Frame:
    """The file or function being followed. Each list collects the paths that jump to its end."""

    source: SourceFile
    scope: int = 0
    returns: list[Bindings] = field(default_factory=list)
    loops: tuple[tuple[list[Bindings], list[Bindings]], ...] = ()
    """The `break` and the `continue` target of each enclosing loop or switch."""


class Interpreter:
    """Follows syntax nodes by the rule for each type of node."""

    def __init__(self, rules: Mapping[str, NodeRule], path: Path, environ: Mapping[str, str]) -> None:
        variables = {from_text(name): from_text(value) for name, value in environ.items()}
        self.bindings: Bindings = {PROCESS_ENV: variables, (0, "_ENV"): variables, (0, "_SERVER"): variables}
        self.frame = Frame(SourceFile(path, ""))
        self.started: list[Bindings] = []
        """The paths that got as far as starting WordPress."""
        self.unread: dict[str, None] = {}
        self.unset_variables: dict[str, None] = {}
        self.exited_at = ""
        self.possible_throws = 0
        """Counts the unknowns and exits met so far, any of which could be an exception."""
        self.line = 1
        self._rules = rules
        self._steps = 0.0
        self._deadline = time.thread_time() + MAX_CPU_SECONDS
        self._nesting = 0
        self._split_by = Unknown("a condition")

    def run(self, node: Node | None) -> Any:
        """Follow a statement or an expression, and give its value."""
        if node is None:
            return None
        self._steps += 1
        if time.thread_time() > self._deadline:
            self.refuse(f"takes more than {MAX_CPU_SECONDS} seconds to follow")
        if self._nesting >= MAX_NESTING:
            self.refuse(f"is nested more than {MAX_NESTING} levels deep")
        outer_line, self.line = self.line, node.start_point[0] + 1
        self._nesting += 1
        try:
            rule = self._rules.get(node.type)
            value = rule(self, node) if rule else self.skip(f"the {node.type.replace('_', ' ')}")
            self.count_size(value)
        except Unsupported:
            value = self.unknown("the expression")
        finally:
            self._nesting -= 1
            self.line = outer_line
        return value

    def count_size(self, value: Any, depth: int = 0) -> None:
        """Count a value by its size, which bounds memory as well as time."""
        self._steps += len(value) / 256 if isinstance(value, str) else 1 / 16
        if self._steps > MAX_STEPS:
            self.refuse(f"takes more than {MAX_STEPS:,} steps to follow")
        if depth > MAX_NESTING or (isinstance(value, str) and len(value) > MAX_STRING):
            self.refuse(f"makes a value of more than {MAX_STRING:,} bytes or {MAX_NESTING} levels")
        for member in value.values() if isinstance(value, dict) else ():
            self.count_size(member, depth + 1)

    def refuse(self, problem: str) -> NoReturn:
        raise LimitExceeded(f"the code {self.place} {problem}")

    @property
    def place(self) -> str:
        return f"at line {self.line} of {self.frame.source.path.name}"

    def unknown(self, what: str) -> Unknown:
        self.possible_throws += 1
        return Unknown(f"{what[:500]} {self.place}")

    def skip(self, what: str, *, variables: bool = True) -> Unknown:
        """Pass over code that cannot be read, and so may define any constant or set any variable."""
        unknown = self.unknown(what)
        self.unread[unknown.cause] = None
        self.bindings.setdefault(UNREAD, unknown)
        if variables:
            for key in self.bindings:
                if key[0] in (0, self.frame.scope) or key == PROCESS_ENV:
                    self.bindings[key] = replace(unknown, maybe_unset=True)
        return unknown

    def lookup(self, key: tuple[int | str, str], default: Any = None) -> Any:
        """What a binding holds. One that is empty may have been filled by code that was skipped."""
        if key not in self.bindings and UNREAD in self.bindings:
            return replace(self.bindings[UNREAD], maybe_unset=True)
        return self.bindings.get(key, default)

    def variable(self, name: str) -> tuple[int, str]:
        """The binding of a variable in the current scope."""
        is_global = name in SUPERGLOBALS or (f"global {self.frame.scope}", name) in self.bindings
        return (0 if is_global else self.frame.scope, name)

    def define(self, name: str, value: Any) -> Any:
        """Define a constant. As in PHP, the first definition wins."""
        key = ("constant", name)
        earlier = self.lookup(key)
        if may_be_unset(earlier):
            self.bindings[key] = Unknown(earlier.cause)
            return self.bindings[key]
        if key in self.bindings:
            return False
        self.bindings[key] = Unknown(value.cause) if isinstance(value, Unknown) else value
        return True

    @contextmanager
    def inside(self, frame: Frame) -> Iterator[None]:
        outer, self.frame = self.frame, frame
        try:
            yield
        finally:
            self.frame = outer

    def choose(self, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """Follow the branch that the condition picks, or both if it is unknown."""
        verdict = truth(condition)
        if not isinstance(verdict, Unknown):
            return then() if verdict else otherwise()
        ends: list[Bindings] = []
        for bindings, branch in ((self.snapshot(verdict), then), (self.bindings, otherwise)):
            self.bindings = bindings
            self.collect(ends, branch)
        # A path that jumped away is joined later, and this condition is then the cause of what differs.
        self._split_by = verdict
        return self.join(ends)

    def snapshot(self, split_by: Unknown | None = None) -> Bindings:
        """A copy of the current path, split off because of `split_by`."""
        self._split_by = split_by or self._split_by
        return dict(self.bindings)

    def jump(self, target: list[Bindings], value: Any = None) -> NoReturn:
        self.bindings[_RESULT] = value
        target.append(self.bindings)
        raise PathEnded

    def jump_if(self, condition: Any, target: list[Bindings], body: Callable[[], Any] = lambda: None) -> None:
        """Where the condition holds, follow `body` and jump. Go on where it does not."""
        self.choose(condition, lambda: self.jump(target, body()), lambda: None)

    def collect(self, target: list[Bindings], body: Callable[[], Any]) -> None:
        """Follow `body`, and add the path to `target` if it gets to the end."""
        with suppress(PathEnded):
            self.jump(target, body())

    def exit(self) -> NoReturn:
        """A path that exits never starts WordPress, so its values do not count."""
        self.exited_at = self.place
        self.possible_throws += 1
        raise PathEnded

    def follow_to(self, target: list[Bindings], body: Callable[[], Any]) -> Any:
        """Follow `body`, then go on from its end and from every jump to `target`."""
        self.collect(target, body)
        return self.join(target)

    def join(self, paths: list[Bindings]) -> Any:
        """Go on with what all the paths agree on, and give the value that they brought."""
        if not paths:
            raise PathEnded
        self.bindings = reduce(self._common, paths)
        return self.bindings.pop(_RESULT, None)

    def _common(self, left: Bindings, right: Bindings) -> Bindings:
        return {key: self._either(left, right, key) for key in left | right}

    def _either(self, left: Bindings, right: Bindings, key: Any) -> Any:
        one, other = left.get(key), right.get(key)
        in_both = key in left and key in right
        if in_both and identical(one, other):
            return one
        if isinstance(one, dict) and isinstance(other, dict):
            shared_order = [name for name in one if name in other] == [name for name in other if name in one]
            if shared_order:
                return self._common(one, other)
        cause = (unknown_in(one, other) or self._split_by).cause
        return Unknown(cause, not in_both or may_be_unset(one) or may_be_unset(other))
