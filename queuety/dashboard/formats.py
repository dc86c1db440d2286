"""Values as people read them. Each gives plain text, which the templates then escape, and each is bounded."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta
from typing import Any

from ..api.overview.load import Count
from ..runtime.jobs.explain import allowed_attempts
from ..values import amounts, clock
from ..values.spending import Spend

_OWN_HANDLER = re.compile(r"\b__queuety_(\w+)")
_OWN_NAMES = {"flow": "Flow step", "state_machine_action": "Machine action"}
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z`])")


def number(value: int | Count) -> str:
    return f"{value.value:,}{'+' * value.is_capped}" if isinstance(value, Count) else f"{value:,}"


def plural(value: int | Count, noun: str) -> str:
    return f"{number(value)} {noun}{'' if value in (1, Count(1)) else 's'}"


def span(seconds: float) -> str:
    return clock.span(timedelta(seconds=seconds))


def milliseconds(value: int) -> str:
    return f"{value} ms" if value < 1000 else f"{value / 1000:.1f} s" if value < 10_000 else span(value / 1000)


def relative(moment: datetime) -> str:
    seconds = (clock.now() - moment.replace(tzinfo=None)).total_seconds()
    return "just now" if abs(seconds) < 2 else f"{span(seconds)} ago" if seconds > 0 else f"in {span(-seconds)}"


def stamp(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}" if moment else ""


def size(value: int) -> str:
    for unit, name in ((2**20, "MiB"), (2**10, "KiB")):
        if value >= unit:
            return f"{value / unit:.1f}".removesuffix(".0") + f" {name}"
    return f"{value} B"


def caps(spend: Mapping[str, Spend]) -> str:
    return ", ".join(
        f"{amounts.text(each.limit)} {unit}" for unit, each in sorted(spend.items()) if each.limit is not None
    )


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def clip(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def as_json(value: Any, longest: int, indent: int | None = None) -> str:
    """Stops writing at the limit, so a huge value costs no more than a small one."""
    pieces, length = [], 0
    for piece in json.JSONEncoder(ensure_ascii=False, indent=indent, default=str).iterencode(value):
        pieces.append(piece[: longest + 1])
        length += len(piece)
        if length > longest:
            break
    return clip("".join(pieces), longest)


def brief(value: Any, longest: int) -> str:
    return clip(value, longest) if isinstance(value, str) and value else as_json(value, longest)


def in_full(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2, default=str)


def handler(text: str) -> str:
    """Words in place of the names of the engine's own handlers."""
    return _OWN_HANDLER.sub(lambda found: _OWN_NAMES.get(found[1]) or words(found[1]), text)


def attempts(job: Any) -> str:
    return f"{job['attempts']} of {allowed_attempts(job)}"


def without_commands(text: str, commands: Collection[str]) -> str:
    """Drops each sentence that advises one of these `queuety` commands."""
    hints = [f"`queuety {command}" for command in commands]
    return " ".join(each for each in _SENTENCE_END.split(text) if not any(hint in each for hint in hints))


def ceiling(value: int) -> int:
    """The top of a chart's axis: a round number that has a whole half."""
    unit = 10 ** (len(str(value)) - 1)
    return next(int(step * unit) for step in (1, 2, 4, 6, 8, 10) if step * unit >= max(value, 2))


def code_spans(text: str) -> list[tuple[str, bool]]:
    """The pieces of a sentence, each with whether it stood in backticks."""
    pieces = text.split("`")
    return [(piece, place % 2 == 1) for place, piece in enumerate(pieces)] if len(pieces) % 2 else [(text, False)]


FILTERS: dict[str, Callable[..., Any]] = {
    each.__name__: each
    for each in (
        *(number, plural, span, milliseconds, relative, stamp, size, caps, ceiling, attempts),
        *(words, clip, as_json, brief, in_full, handler, code_spans),
    )
}
