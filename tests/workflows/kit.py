"""Handlers made to order, and short ways to work and to look at rows."""

import json
from collections import Counter

import sqlalchemy

from queuety.values import clock
from tests.support import databases


class Kit:
    def __init__(self, app, url):
        self.app = app
        self.url = url
        self.calls = []
        """The name of each step and hook called, or `name:item` for an item."""
        self.broken = set()
        """Calls that raise for as long as they are in here."""
        self.seen = {}
        """The state that each step and hook last got."""

    def flow(self, name="test"):
        return self.app.workflow(name).max_attempts(1)

    def step(self, name, output=None, **options):
        """A step that returns `output`, or `output(state)`. By default it counts its own passes in the state."""

        def step(state):
            self._called(name, state)
            if output is None:
                return {name: state.get(name, 0) + 1}
            return output(state) if callable(output) else output

        return self.app.step(name=name, **options)(step)

    def item(self, name="item", output=lambda item: {"got": item}, **options):
        def handle(state, item=None):
            self._called(f"{name}:{item}", state)
            return output(item)

        return self.app.item(name=name, **options)(handle)

    def hook(self, name, output=None):
        def hook(state, *rest):
            self._called(name, state)
            return output(state, *rest) if output else None

        return self.app.hook(name=name)(hook)

    def _called(self, call, state):
        self.calls.append(call)
        self.seen[call] = state
        if call in self.broken:
            raise RuntimeError(f"{call} is broken")

    @property
    def counts(self):
        return Counter(self.calls)

    def status(self, run_id):
        return self.app.workflow_status(run_id)

    def run(self, builder, state=None):
        """Dispatch, work until nothing is due, and return the status."""
        return self.work(builder.dispatch(state))

    def work(self, run_id, *, after=0):
        clock.advance(after)
        self.app.flush()
        return self.status(run_id)

    def once(self, times=1):
        """Run exactly this many jobs, one to a commit."""
        for _ in range(times):
            assert self.app.worker().run_once() == 1

    def rows(self, table, where="1 = 1"):
        sql = f"SELECT * FROM {{{table}}} WHERE {where}"
        return self.app._hub.runtime.db.read(lambda tx: tx.rows(sql))  # A new connection for each look is slow.

    def open_jobs(self):
        return self.rows("jobs", "status IN ('pending', 'processing')")

    def stored(self, run_id):
        """A run's whole state, private keys included."""
        return json.loads(self.rows("workflows", f"id = {run_id}")[0]["state"])

    def store(self, run_id, text):
        self.sql("UPDATE wp_queuety_workflows SET state = :text WHERE id = :id", text=text, id=run_id)

    def sql(self, statement, **params):
        return databases.execute(self.url, statement, params)

    def connect(self):
        """A caller's own connection, not yet in a transaction."""
        return databases.engine(self.url).connect()

    def refuse_inserts(self, table, condition="1 = 1"):
        """Make the database refuse matching rows, as a stand-in for a crash at that statement."""
        head = f"CREATE TRIGGER refuse BEFORE INSERT ON wp_queuety_{table} FOR EACH ROW"
        if self.url.startswith("sqlite"):
            text = f"{head} WHEN {condition} BEGIN SELECT RAISE(ABORT, 'refused'); END"
        else:
            text = f"{head} IF {condition} THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'refused'; END IF"
        with databases.connect(self.url) as connection:
            connection.execute(sqlalchemy.text(text))

    def accept_inserts(self):
        self.sql("DROP TRIGGER IF EXISTS refuse")
