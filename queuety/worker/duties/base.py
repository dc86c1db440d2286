"""What every duty has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from ...runtime.core import Runtime
from ..coordinator import Coordinator


@dataclass(eq=False)
class Duty(ABC):
    runtime: Runtime
    coordinator: Coordinator
    lasting: bool
    """True for `run`. False for `flush` and `run_once`, which cannot wait for a later pass."""

    on_flush: ClassVar[bool] = False
    """Whether a flush also does this duty, again and again until `run` returns 0."""
    on_exit: ClassVar[bool] = False
    """Whether a worker that does not last, as with `work --once`, makes one pass of it as it ends."""
    pause: ClassVar[float] = 1
    busy_pause: ClassVar[float] = 0.1
    """Replaces `pause` while `is_busy`."""
    is_busy = False
    """Set by a pass that may have left work for the next."""

    def __post_init__(self) -> None:  # noqa: B027
        """Set up what the duty keeps between passes."""

    def interval(self) -> float:
        """Seconds from the end of one pass to the next."""
        return self.busy_pause if self.is_busy else self.pause

    @abstractmethod
    def run(self) -> int:
        """Make one bounded pass, and return how many things it changed."""

    def stop(self) -> None:  # noqa: B027
        """Tidy up when a lasting worker ends."""
