"""A recording, and the tables that it describes. README.md in this folder gives the format."""

import json
import os
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

HERE = Path(__file__).parent
SCHEMA = json.loads((HERE / "schema.json").read_text(encoding="utf-8"))["tables"]
PRIMARY_KEY = {table: spec["indexes"]["PRIMARY"]["columns"][0] for table, spec in SCHEMA.items()}
COLUMNS = {table: [column["name"] for column in spec["columns"]] for table, spec in SCHEMA.items()}

# Nothing refers to these rows by id, and the plugin wastes ids on them, so they are matched by order.
BY_ORDER = ("logs", "signals", "artifacts", "chunks", "workflow_events", "state_machine_events")


@dataclass(frozen=True)
class Recording:
    name: str
    path: Path
    handlers: dict
    actions: list

    @classmethod
    def read(cls, path, folder):
        document = json.loads(path.read_text(encoding="utf-8"))
        name = path.relative_to(folder).with_suffix("").as_posix()
        if not isinstance(document, dict) or not document.get("actions"):
            raise ValueError(f"{path} is not a recording: it has no actions.")
        if not all("changes" in action for action in document["actions"]):
            raise ValueError(f"{path} has no observations yet. Run: php record.php record {path}")
        return cls(name, path, document.get("handlers") or {}, document["actions"])

    def handler(self, name):
        """The handler with that class name or alias, or None."""
        return next((spec for key, spec in self.handlers.items() if name in (key, spec.get("alias"))), None)

    def config_of(self, name):
        return (self.handler(name) or {}).get("config") or {}

    def tables_before(self, number):
        """The plugin's tables as the action of that number found them."""
        while len(self._history) <= number:
            self._history.append(self._history[-1].after(self.actions[len(self._history) - 1]))
        return self._history[number]

    @cached_property
    def _history(self):
        return [Tables()]


@cache
def recordings_in(folder):
    paths = sorted(Path(folder).rglob("*.json"))
    if not paths:
        raise ValueError(f"There is no *.json file under {folder}.")
    return [Recording.read(path, folder) for path in paths]


def own_recording(name):
    return Recording.read(HERE / "recordings" / f"{name}.json", HERE / "recordings")


def chosen_recordings():
    """Those under QUEUETY_RECORDINGS, else our own."""
    return recordings_in(os.environ.get("QUEUETY_RECORDINGS") or HERE / "recordings")


@dataclass(frozen=True)
class Tables:
    """Whole rows by table and primary key, in the notation of a recording."""

    rows: dict = field(default_factory=lambda: {table: {} for table in SCHEMA})
    next_ids: dict = field(default_factory=dict)
    cron_runs: dict = field(default_factory=dict)
    """For each schedule whose `next_run` is `<cron>`, the time that stands for it."""

    def __getitem__(self, table):
        return self.rows[table]

    def after(self, action):
        """These tables with an action's changes applied. The rows share their values with the action."""
        result = Tables(dict(self.rows), dict(self.next_ids), dict(self.cron_runs))
        for table, change in (action["changes"] or {}).items():
            key = PRIMARY_KEY[table]
            rows = result.rows[table] = dict(self.rows[table])
            for row in change.get("insert", ()):
                rows[row[key]] = dict.fromkeys(COLUMNS[table]) | row
                if key == "id":
                    result.next_ids[table] = row["id"] + 1
            for row in change.get("update", ()):
                rows[row[key]] = rows[row[key]] | row
            for row in change.get("delete", ()):
                del rows[row[key]]
            if "next_id" in change:
                result.next_ids[table] = change["next_id"]
            for row in (*change.get("insert", ()), *change.get("update", ())):
                if row.get("next_run") == "<cron>":
                    result.cron_runs[row["id"]] = f"@{action['at'] + 60}"
        return result
