"""The runs that a transaction has read, locked or inserted."""

from collections.abc import Iterable
from contextlib import nullcontext

from .. import store
from ..compat import items
from ..compat.state import MAY_OUTGROW, Counters
from ..engine.changes import AddItemResults, ClearItemResults, Context, UnindexWait
from ..engine.run import Run
from ..store.tx import Tx
from ..values import codec
from ..values.lease import new_token
from ..values.rows import ItemMarks, Row, WorkflowRow
from ..values.statuses import WorkflowStatus
from ..workflows import partition
from .caches import LargeStep, RunCache
from .locked import LockedRows
from .run_texts import LONG, RunTexts


class Runs(LockedRows[Run]):
    noun, command = "workflow", "workflow list"

    def __init__(self, tx: Tx, ctx: Context, cache: RunCache) -> None:
        super().__init__(tx, ctx)
        self._cache = cache
        self._read: dict[int, Run] = {}
        self._kept: dict[int, Run] = {}
        self._texts: dict[int, RunTexts] = {}
        self._current: set[int] = set()
        """The runs that were read without a lock, and whose cached state has the same revision as their item marks."""

    def select_for_update(self, ids: set[int]) -> dict[int, Run]:
        return {row.id: self._decode(row) for row in store.workflows.lock(self.tx, ids)}

    def peek(self, ids: Iterable[int]) -> dict[int, Run]:
        """Runs to read but not to change. Takes no lock."""
        wanted = set(ids)
        found = {each: run for each in wanted if (run := self.locked.get(each))}
        if rest := wanted - found.keys():
            found |= {row.id: self._decode(row) for row in store.workflows.find(self.tx, rest)}
        return found

    def for_items(self, ids: set[int], *, lock: bool) -> dict[int, Run]:
        """`peek` or `lock_all` for the jobs of handlers. The state of a large step is read only if it has changed."""
        found = {} if lock else {each: self._read[each] for each in ids & self._current}
        new = ids - self.locked.keys() - found.keys()
        known = {each: step for each in new if (step := self._cache.take_large_step(each))}
        if known:
            heads = (store.workflows.lock_without_state if lock else store.workflows.find_without_state)(self.tx, new)
            marks = store.items.marks_of(self.tx, known)
            for row in (WorkflowRow._make((*head, "")) for head in heads.rows if head[0] in marks):
                if (step := known[row.id])[:2] == (row.current_step, marks[row.id].revision):
                    found[row.id] = self._with_marks(Run(row._replace(state=step.text), step.state), marks[row.id])
            self._current |= found.keys()
        if lock:
            self.locked |= found
            self.lock_all(ids)
        return found | self.peek(ids - found.keys())

    def get(self, run_id: int | None) -> Run | None:
        """`peek` for one run."""
        return self.peek([run_id]).get(run_id) if run_id else None

    def of_row(self, row: Row) -> Run:
        return self._decode(WorkflowRow(*(row[column] for column in WorkflowRow._fields)))

    def keep(self, runs: Iterable[Run]) -> None:
        """Spare the next transaction the decoding of these, if this one commits."""
        if not self._kept:
            self.ctx.on_commit.append(self._put_in_cache)
        self._kept |= {run.id: run for run in runs}

    def insert_new(self) -> None:
        """Insert the runs that rules have listed, and let those rules go on with the ids."""
        listed = self.ctx.changes.new_runs
        while listed:
            new = listed.pop(0)
            with self.tx.savepoint() if new.may_refuse else nullcontext():
                for run in new.runs:
                    self._insert(run)
                new.then()
            self.locked |= {run.id: run for run in new.runs}

    def save(self) -> None:
        self.shorten_events()
        super().save()

    def shorten_events(self) -> None:
        """Put references in place of the long texts in the listed events."""
        events = self.ctx.changes.events
        for place, event in enumerate(events):
            length = max(len(event.state_after or ""), len(event.state_before or ""))
            if length > LONG and (run := self._read.get(event.workflow_id)) and self._may_shorten(run, length):
                events[place] = self._texts_of(run).shorten(event)

    def list_changes(self, run: Run) -> None:
        partition.follow_status(self.ctx, run)
        if run.open_items:
            run.open_items.save(run.state)
        if run.item_marks or run.open_items:
            self._list_marks(run)
        if run.id in self._texts and run.state.is_changed:
            self._texts[run.id].note_in(run.state)
        if run.was_waiting and not run.is_waiting:
            self.ctx.changes.writes.append(UnindexWait(run.id))
        run.was_waiting = run.is_waiting
        if columns := self._take_changes(run):
            self.ctx.changes.run_updates[run.id] = columns

    def _list_marks(self, run: Run) -> None:
        writes, before = self.ctx.changes.writes, run.item_marks
        if (open_items := run.items(run.current_step)) is None or open_items.bits is None:
            if before and ClearItemResults(run.id) not in writes:
                writes.append(ClearItemResults(run.id))
            run.item_marks = None
            return
        run.state.is_changed |= "status" in run.changed  # So that a run which has stopped has its counters.
        if not open_items.unsaved and not run.state.is_changed:
            return
        entries = {index: codec.encode(entry) for index, entry in open_items.unsaved.items()}
        run.item_marks = ItemMarks(
            open_items.bits,
            open_items.failed_bits,
            (before.size if before else 0) + sum(map(len, entries.values())),
            codec.encode(run.state.counters) if run.workflow.limits else None,
            new_token() if run.state.is_changed or not (before and before.revision) else before.revision,
        )
        writes.append(AddItemResults(run.id, entries, run.item_marks))
        open_items.unsaved = {}

    def _may_shorten(self, run: Run, length: int) -> bool:
        """PHP cannot follow a reference. Where it may read the events, only what would not fit them becomes one."""
        if 2 * length > self.ctx.longest_state and run.state.note(MAY_OUTGROW):
            return True
        return not self.ctx.may_have_php or (bool(run.state.note("dispatched")) and not self.ctx.has_php())

    def _texts_of(self, run: Run) -> RunTexts:
        if run.id not in self._texts:
            self._texts[run.id] = RunTexts(self.tx, run.id, run.state)
        return self._texts[run.id]

    def _insert(self, run: Run) -> None:
        partition.before_insert(run)
        # A copy that may not fit its column gets its state once it has an id.
        run.state.is_changed = is_written_now = not run.state.note(MAY_OUTGROW)
        run.set(status=run.status, current_step=run.current_step)
        columns = {"name": run.name, "total_steps": run.total_steps, "started_at": self.ctx.now}
        parent = {"parent_workflow_id": run.parent_id, "parent_step_index": run.parent_step}
        run.id = store.workflows.insert(self.tx, {"state": "{}"} | columns | parent | self._take_changes(run))
        run.state.is_changed = not is_written_now
        self._read[run.id] = run
        partition.after_insert(self.ctx, run)

    def _take_changes(self, run: Run) -> Row:
        columns, run.changed = run.changed, {}
        if run.state.is_changed and not run.problem:
            text = run.state.encode()
            if len(text) > self.ctx.longest_state and run.state.note(MAY_OUTGROW):
                columns["state"] = self._texts_of(run).put_whole(run.state)
            else:
                columns["state"] = text
            run.stored_text = text
            run.state.is_changed = False
        if "status" in columns:
            columns["status"] = run.status.value
        return columns

    def _decode(self, row: WorkflowRow) -> Run:
        run = Run(row, self._cache.take(row.id, row.state))
        if reference := run.state.note(store.texts.WHOLE_STATE):
            (text,) = store.texts.resolve(self.tx, run.id, [str(reference)])
            if text:
                run = Run(row._replace(state=text))
            else:
                run.problem = f"The rows of {self.tx.names['py_texts']} that hold the workflow's state are gone."
        if not items.are_outside(run.state, run.id, run.current_step):
            return self._with_marks(run, None)
        return self._with_marks(run, store.items.marks_of(self.tx, [run.id]).get(run.id, ItemMarks()))

    def _with_marks(self, run: Run, marks: ItemMarks | None) -> Run:
        self._read[run.id], run.item_marks = run, marks
        if marks and marks.counters:
            run.state.set_counters(Counters(*codec.copy_of(marks.counters)), are_stored_elsewhere=True)
        return run

    def _put_in_cache(self) -> None:
        for run in self._kept.values():
            if run.status is not WorkflowStatus.RUNNING or run.problem or run.state.is_changed:
                continue
            # Without the lock, the state may have been written between its read and that of the marks.
            is_sure = self.locked.get(run.id) is run or run.id in self._current
            if is_sure and run.item_marks and (revision := run.item_marks.revision):
                self._cache.put_large_step(run.id, LargeStep(run.current_step, revision, run.stored_text, run.state))
            else:
                self._cache.put(run.id, run.stored_text, run.state)
