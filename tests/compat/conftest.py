import contextlib
from datetime import UTC, datetime

import pytest
from freezegun import freeze_time

from tests.compat.database import Database
from tests.compat.player import PythonPlayer
from tests.compat.recording import COLUMNS
from tests.compat.replay import Replay

# Far from today, so that a time taken from the database server's clock cannot pass for ours.
ORIGIN = int(datetime(2040, 3, 1, 12, tzinfo=UTC).timestamp())


@pytest.fixture(scope="module")
def _frozen_clock():
    """One for a whole file, since freezing searches every imported module."""
    with freeze_time(datetime.fromtimestamp(ORIGIN, UTC), ignore=["_pytest"]) as clock:
        yield clock


@pytest.fixture
def stage(database_url, _frozen_clock):
    """`stage(recording)` gives a replay of it on the test's database, and Python to play it."""
    with contextlib.ExitStack() as stack:
        database = stack.enter_context(contextlib.closing(Database(database_url)))
        _frozen_clock.move_to(datetime.fromtimestamp(ORIGIN, UTC))

        def set_up(recording):
            player = stack.enter_context(contextlib.closing(PythonPlayer(recording, database_url, _frozen_clock)))
            return Replay(recording, database, ORIGIN), player

        yield set_up
        assert database.columns() == COLUMNS
