"""Reading a document's fields while collecting every problem, each with its path."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ..values.errors import InvalidArgument
from ..values.limits import one_line
from . import expressions, limits, templates
from .expressions import Expression, ExpressionError, kind
from .limits import name_problem, shown

Path = tuple[str | int, ...]

# Each suggestion compares a word with every candidate, and a document may have thousands of both.
_MAX_COMPARISONS = 50_000
_LOOSE = 0.6


@dataclass(frozen=True, slots=True)
class FlowProblem:
    path: str
    """Such as `nodes[2].params.seconds`. Empty for the document as a whole."""
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message


class InvalidFlow(InvalidArgument):
    """A flow document has errors. `problems` lists them all."""

    def __init__(self, problems: tuple[FlowProblem, ...]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return f"The flow is not valid: {self.problems[0]}"
        lines = "".join(f"\n  {problem}" for problem in self.problems)
        return f"The flow has {len(self.problems)} errors:{lines}"


class Findings:
    """The errors and warnings of one document, with the flows inside it."""

    def __init__(self) -> None:
        self.errors: list[FlowProblem] = []
        self.warnings: list[FlowProblem] = []
        self.mistakes: list[FlowProblem] = []
        """Those of the warnings that each run is warned of."""
        self._parsed: dict[str, Expression] = {}
        self._expression_text = 0
        self._comparisons = 0

    def error(self, path: Path, message: str) -> None:
        _add(self.errors, path, message)

    def warn(self, path: Path, message: str) -> None:
        _add(self.warnings, path, message)

    def mistake(self, path: Path, message: str) -> None:
        self.warn(path, message)
        _add(self.mistakes, path, message)

    def suggest(self, word: str, candidates: Collection[str], otherwise: str = "", cutoff: float = _LOOSE) -> str:
        """A sentence that names the candidate nearest to a misspelt word."""
        self._comparisons += len(candidates)
        if self._comparisons > _MAX_COMPARISONS:
            return otherwise
        folded = {_fold(candidate): candidate for candidate in candidates}
        nearest = difflib.get_close_matches(_fold(word), folded, n=1, cutoff=cutoff)
        if not nearest and cutoff <= _LOOSE:
            nearest = [key for key in folded if len(word) > 1 and key.startswith(_fold(word))]
        return f" Did you mean {shown(folded[nearest[0]])}?" if nearest else otherwise

    def expression(self, source: str, path: Path) -> Expression | None:
        if source in self._parsed:
            return self._parsed[source]
        if self._expression_text > limits.MAX_EXPRESSION_TEXT:
            return None
        self._expression_text += min(len(source), limits.MAX_EXPRESSION_LENGTH) + 1
        if self._expression_text > limits.MAX_EXPRESSION_TEXT:
            self.error(path, f"A document may have {limits.MAX_EXPRESSION_TEXT:,} characters of expressions.")
            return None
        try:
            self._parsed[source] = expressions.parse(source)
        except ExpressionError as error:
            self.error(path, str(error))
        return self._parsed.get(source)

    def template(self, value: Any, path: Path) -> Any:
        if isinstance(value, dict):
            return {key: self.template(member, (*path, key)) for key, member in value.items()}
        if isinstance(value, list):
            return [self.template(member, (*path, index)) for index, member in enumerate(value)]
        if not isinstance(value, str) or "{{" not in value:
            return value
        try:
            parts = [
                (self.expression(piece, path) or "") if is_expression else piece
                for piece, is_expression in templates.split(value)
            ]
        except ExpressionError as error:
            self.error(path, str(error))
            parts = []
        whole = len(parts) == 1 and isinstance(parts[0], Expression)
        return parts[0] if whole else templates.Text(tuple(parts))


class Fields:
    """One object of the document. A field that is wrong is reported and reads as absent, as null does."""

    def __init__(self, findings: Findings, value: Any, path: Path, keys: Collection[str]) -> None:
        self.findings = findings
        self.path = path
        self.is_object = isinstance(value, dict)
        self.values: dict[str, Any] = value if self.is_object else {}
        if not self.is_object:
            findings.error(path, f"Must be an object, not {kind(value)}.")
        for key in self.values:
            if key not in keys:
                self.error(key, "Unknown key." + findings.suggest(key, keys, f" Use {', '.join(keys)}."))

    def error(self, key: str, message: str) -> None:
        self.findings.error((*self.path, key), message)

    def has(self, key: str) -> bool:
        return self.values.get(key) is not None

    def require(self, *keys: str) -> None:
        for key in keys:
            if self.is_object and not self.has(key):
                self.error(key, "Is required.")

    def name(self, key: str, longest: int = limits.MAX_ID_LENGTH) -> str | None:
        value = self.values.get(key)
        if value is not None and (problem := name_problem(value, longest)):
            self.error(key, f"Must be {problem}.")
            return None
        return value

    def number(self, key: str, low: float, high: float) -> float | None:
        value = self.values.get(key)
        if value is not None and not (type(value) in (int, float) and low <= value <= high):
            self.error(key, f"Must be a number from {low:,} to {high:,}, not {shown(value)}.")
            return None
        return value

    def integer(self, key: str, low: int, high: int) -> int | None:
        value = self.number(key, low, high)
        if value is not None and value != int(value):
            self.error(key, f"Must be a whole number, not {value}.")
            return None
        return None if value is None else int(value)

    def integer_or(self, default: int, key: str, low: int, high: int) -> int:
        value = self.integer(key, low, high)
        return default if value is None else value

    def object(self, key: str) -> dict[str, Any]:
        value = self.values.get(key)
        if isinstance(value, dict):
            return value
        if value is not None and value != []:  # PHP writes an empty object as [].
            self.error(key, f"Must be an object, not {kind(value)}.")
        return {}

    def section(self, key: str, keys: Collection[str]) -> "Fields":
        return Fields(self.findings, self.object(key), (*self.path, key), keys)

    def items(self, key: str, most: int) -> list[tuple[Path, Any]]:
        value = self.values.get(key)
        if isinstance(value, list) and len(value) <= most:
            return [((*self.path, key, index), item) for index, item in enumerate(value)]
        if isinstance(value, list):
            self.error(key, f"Has {len(value):,} entries, and the limit is {most:,}.")
        elif value is not None:
            self.error(key, f"Must be a list, not {kind(value)}.")
        return []


def _fold(word: str) -> str:
    return word[:30].lower().replace("_", "").replace("-", "")


def _add(problems: list[FlowProblem], path: Path, message: str) -> None:
    if len(problems) < limits.MAX_PROBLEMS:
        problems.append(FlowProblem("".join(map(_step, path)).removeprefix("."), one_line(message)))
    elif len(problems) == limits.MAX_PROBLEMS:
        problems.append(FlowProblem("", f"There are more, but only {limits.MAX_PROBLEMS:,} are listed."))


def _step(step: str | int) -> str:
    return f".{step}" if isinstance(step, str) and step.isidentifier() and len(step) < 60 else f"[{shown(step)}]"
