"""A progress bar, for when a person is watching."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(label: str, total: Callable[[], int] | None = None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the number done so far. `total` is an estimate, asked for only at a terminal."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    expected = total() if total else None
    columns = (label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(label, total=expected)
        yield lambda done: bar.update(task, completed=done, total=None if expected is None else max(done, expected))
