"""Carries out a plan, a window of batches at a time: journal, remove, log, sync."""

import sys
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property

from sweeper._text import escape
from sweeper.core.batch import Batch, JournalData, Outcome
from sweeper.core.listing import BATCH_BYTES, ENTRY_BYTES
from sweeper.core.plan import Plan, Stage, Step
from sweeper.core.veto import Veto
from sweeper.errors import SweeperError, cause
from sweeper.host.context import RunContext
from sweeper.linux.files import OUT_OF_SPACE
from sweeper.linux.stopping import Throttle
from sweeper.pipeline.late_vetoes import HoldWatch, TieWatch
from sweeper.pipeline.run_records import RunRecords
from sweeper.pipeline.space import SpaceCheckpoints
from sweeper.planning.free_space import shortfall
from sweeper.records.approvals import spend_approval
from sweeper.records.audit import recording
from sweeper.records.run_log import RunLog
from sweeper.records.split_sets import watch_sets
from sweeper.stores.interface import Actor
from sweeper.stores.registry import kind_named

_MOST_BATCHES = 4096
_MOST_CRASHES = 50
_ENOUGH_SPACE = Veto("min_free", "there is enough space now")


class Executor:
    def __init__(self, plan: Plan, actor: Actor, context: RunContext, records: RunRecords, log: RunLog) -> None:
        self._plan, self._actor, self._records, self._log = plan, actor, records, log
        self._stop, self._progress, self._host = context.stop, context.progress, context.host
        self._checkpoints = SpaceCheckpoints(context, records.reserve, log)
        self._blocked: set[str] = set()
        self._deletions = plan.deletions
        self._seen = 0
        self._crashes = 0
        self._holds = HoldWatch(plan, context)
        rate, stop = plan.policy.max_rate, context.stop
        self._throttle = stop.throttle = Throttle(rate, lambda: stop.requested, lambda: stop.is_asked) if rate else None
        self._ties = TieWatch(plan, actor, self._holds)
        self._state_dir = context.config.settings.state_dir
        self._sets = watch_sets(context.config, plan)

    def run(self) -> None:
        self._save_sets()
        if any(root.approved for root in self._plan.roots):
            spend_approval(self._state_dir, self._plan.name)
        for stage in self._plan.stages:
            try:
                if stage.until_free:
                    self._free_space(stage)
                else:
                    self._perform(stage, stage.steps)
            finally:
                self._stop.resume()
                if any(step.batch.verb.makes_files for step in stage.steps):
                    self._host.forget_snapshot()
        self._stop.check()
        self._records.drop_follow_ups()

    def _free_space(self, stage: Stage) -> None:
        steps = [step for step in stage.steps if step.root.inventory.root not in self._blocked]
        for chosen, veto in self._checkpoints.rounds(steps):
            if veto:
                for step in chosen:
                    if self._ties.has_begun(step):
                        self._perform(stage, [step])
                    else:
                        self._skip(stage, step, veto, planned=False)
            else:
                self._perform(stage, chosen)

    def _perform(self, stage: Stage, steps: Sequence[Step]) -> None:
        waiting = deque(steps)
        while window := self._open_window(stage, waiting):
            with self._holds.claimed():
                self._work_through(stage, window, waiting)
            window.clear()  # or two windows are in memory at once

    def _open_window(self, stage: Stage, waiting: deque[Step]) -> list[tuple[Step, JournalData]]:
        if waiting:
            if self._throttle:  # between windows, where no guard's answer goes stale and no hold is kept waiting
                self._throttle.wait()
            self._holds.refresh()
        budget = self._records.window_bytes()
        while not self._stop.requested and (chosen := self._fill(stage, waiting, budget)):
            with recording("the journal and the audit log"):
                try:
                    self._records.begin([(note, size) for _, note, size in chosen])
                    return [(step, note) for step, note, _ in chosen]
                except OSError as error:
                    if error.errno not in OUT_OF_SPACE:
                        raise
                    if not (self._records.drop_follow_ups() or self._records.reserve.release() or budget > 1):
                        raise
            waiting.extendleft(step for step, _, _ in reversed(chosen))
            budget = max(min(budget, sum(size for *_, size in chosen)) // 2, 1)
        return []

    def _fill(self, stage: Stage, waiting: deque[Step], budget: int) -> list[tuple[Step, JournalData, int]]:
        chosen: list[tuple[Step, JournalData, int]] = []
        items_left = self._throttle.burst if self._throttle else sys.maxsize
        while waiting and budget > 0 and items_left > 0 and len(chosen) < _MOST_BATCHES:
            step = waiting.popleft()
            if step.root.inventory.root in self._blocked:
                continue
            if step.batch.veto:
                self._skip(stage, step, step.batch.veto, planned=True)
                continue
            newly_held, batch = self._holds.split(step.batch)
            if newly_held:
                self._tell(stage, step, Outcome(skipped=newly_held))
            if batch is None:
                continue
            batch, later = batch.split(items_left)
            if later:
                waiting.appendleft(Step(step.root, later))
            step = Step(step.root, batch)
            note, size = self._entry(step)
            if size > budget:
                first, rest = step.batch.split(max(len(step.batch.positions) * budget // size, 1), within_sets=True)
                if rest:
                    waiting.appendleft(Step(step.root, rest))
                    step, budget = Step(step.root, first), 0
                    note, size = self._entry(step)
            chosen.append((step, note, size))
            budget -= size
            items_left -= len(step.batch.positions)
        return chosen

    def _work_through(self, stage: Stage, window: list[tuple[Step, JournalData]], waiting: deque[Step]) -> None:
        running: dict[int, int] = {}
        again: list[Step] = []

        def feed() -> Iterator[Batch]:
            for number, (step, _) in enumerate(window):
                if not again and not self._ties.has_begun(step):
                    self._stop.resume()
                if self._stop.requested or self._crashes >= _MOST_CRASHES:
                    return
                # What was handed back comes first. New holds are applied when the next window is filled.
                if (again and stage.ordered) or self._holds.is_stale:
                    again.append(step)
                elif stage.until_free and not self._ties.has_begun(step) and self._has_enough_space(step):
                    self._skip(stage, step, _ENOUGH_SPACE, planned=False)
                elif not self._skips_for_ties(stage, step, again):
                    self._defer_stop_if_set_starts(step)
                    if self._stop.requested:  # asking the guards about a whole set can take long
                        return
                    self._records.started(number)
                    running[id(step.batch)] = number
                    yield step.batch

        complete = False
        try:
            for batch, outcome in self._actor.perform(feed(), stage.ordered or bool(self._throttle)):
                number = running[id(batch)]
                step, entry = window[number]
                if outcome.crash:
                    outcome = self._after_crash(batch, entry, outcome.crash)
                self._records.about_to_log(outcome.unfinished)
                self._tell(stage, step, outcome)
                if not outcome.crash:
                    self._records.logged(number)
                    del running[id(batch)]
                again += [Step(step.root, each) for each in outcome.again]
            complete = self._save_sets() and not running
        except BaseException:
            self._actor.close()  # no worker may still be removing when the window is left for recovery
            raise
        finally:
            self._records.end(complete)
        if self._crashes >= _MOST_CRASHES:
            raise SweeperError(f"gave up after workers had died in {_MOST_CRASHES} batches; see the lines above")
        waiting.extendleft(reversed(again))

    def _skips_for_ties(self, stage: Stage, step: Step, again: list[Step]) -> bool:
        """Skips what must stay with another entry. The rest of such a step is journalled anew."""
        skipped, rest = self._ties.split(step)
        if skipped:
            self._tell(stage, step, Outcome(skipped=skipped))
            again += [Step(step.root, rest)] if rest else []
        return bool(skipped)

    def _defer_stop_if_set_starts(self, step: Step) -> None:
        """Half a set would pass for a backup. Compressing and moving lose nothing and can be slow, so they do stop."""
        if self._ties.starts_set(step) and not step.batch.verb.keeps_data:
            self._stop.defer()

    def _entry(self, step: Step) -> tuple[JournalData, int]:
        entry, size = self._records.entry(step.batch, self._actor.journal_entry(step.batch))
        if (watch := self._sets.get(step.root.inventory.root)) and (sets := watch.begin(step.batch)):
            entry["sets"] = sets
        return entry, size

    def _save_sets(self) -> bool:
        """Returns False if a split set could not be put on record, so that the journal must stay."""
        try:
            for watch in self._sets.values():
                self._records.reserve.retry(watch.save)
        except OSError:
            return False
        return True

    def _has_enough_space(self, step: Step) -> bool:
        if step.batch.positions[0] in step.batch.listing.owners:
            return False  # companions whose item has gone must follow it
        target = self._plan.policy.min_free
        if target is None:
            return False
        missing = shortfall(step.root.inventory.root, target)
        return not missing._replace(bytes=missing.bytes + self._manifest_bytes)

    @cached_property
    def _manifest_bytes(self) -> int:
        """What moving to the trash will take, once space has been freed."""
        moves = (batch for _, batch in self._plan.steps() if batch.verb.is_undoable)
        return sum(BATCH_BYTES + ENTRY_BYTES * len(batch.positions) for batch in moves)

    def _after_crash(self, batch: Batch, entry: JournalData, reason: str) -> Outcome:
        """Still has `crash` set if the disk cannot tell what happened, which leaves it to a later run."""
        self._crashes += 1
        names = batch.names()
        try:
            outcome = kind_named(self._plan.policy.package).recover(batch.verb, names, entry["note"], self._plan.policy)
        except (OSError, SweeperError) as error:
            return Outcome(failed=[(name, f"{reason}; {cause(error)}") for name in names], crash=reason)
        if outcome.done:
            self._log.warning(f"{escape(reason)}; its lines are inferred from the journal")
        gone, left = set(outcome.done), dict(outcome.failed)
        outcome.failed = [
            (name, f"{reason}; {left[name]}" if name in left else reason) for name in names if name not in gone
        ]
        return outcome

    def _skip(self, stage: Stage, step: Step, veto: Veto, planned: bool) -> None:
        outcome = Outcome(skipped=[(name, veto) for name in step.batch.names()])
        self._tell(stage._replace(essential=stage.essential and not planned), step, outcome)

    def _tell(self, stage: Stage, step: Step, outcome: Outcome) -> None:
        batch, root = step.batch, step.root.inventory.root
        self._log.outcome(batch.verb, batch.listing.prefix, outcome)
        if self._throttle and batch.verb.word:
            self._throttle.count(len(outcome.done) + len(outcome.failed))
        self._ties.note(step, outcome)
        if root in self._sets:
            self._sets[root].note(batch, outcome)
        if stage.essential and (outcome.failed or outcome.skipped) and root not in self._blocked:
            self._blocked.add(root)
            self._log.warning(f"a step that must come first was not done, so nothing is deleted in {escape(root)}")
        if batch.verb.takes_items:
            self._seen += len(outcome.done) + len(outcome.skipped) + len(outcome.failed)
            self._progress("Deleting", self._seen, self._deletions)
