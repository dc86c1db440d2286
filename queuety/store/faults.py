"""What a failed statement means for its transaction. Each dialect maps its driver's errors to these."""

from ..values.errors import DatabaseError, DatabaseUnavailable


class Conflict(DatabaseUnavailable):
    """A deadlock, a lock that took too long or a lost certification: roll back and try again."""


class Disconnected(DatabaseUnavailable):
    """The connection is gone, or could not be made."""


class Duplicate(DatabaseError):
    """Another transaction has just taken the same unique key. Reading again will find its row."""


class AlreadyDone(DatabaseError):
    """The table, column or index that a statement would add is there."""
