"""Why an attempt failed, in a form that always fits the tables."""

import traceback
from dataclasses import dataclass, field

from . import limits
from .errors import BudgetExceeded, DoNotRetry


@dataclass(frozen=True, slots=True)
class Failure:
    message: str
    error_class: str | None = None
    trace: str | None = None
    final: bool = False
    """Another attempt would fail in the same way."""
    error: BaseException | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, error: BaseException, *, final: bool = False) -> "Failure":
        kind = type(error)
        name = kind.__qualname__
        if kind.__module__ != "builtins":
            name = f"{kind.__module__}.{name}"
        try:
            # The text of these two is a bare key or number.
            message = f"{name}: {error}" if kind in (KeyError, SystemExit) else str(error) or kind.__name__
        except Exception:
            message = kind.__name__
        return cls(
            limits.error_text(message),
            limits.printable(name)[: limits.NAME],
            limits.error_text("".join(traceback.format_exception(error))),
            final or isinstance(error, (DoNotRetry, BudgetExceeded)),
            error,
        )

    def as_json(self) -> dict[str, str | None]:
        """The `error` column of an event row."""
        return {"message": self.message, "class": self.error_class, "trace": self.trace}
