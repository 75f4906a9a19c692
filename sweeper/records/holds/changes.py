"""Places and releases holds, and writes each change to the audit log."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from sweeper._text import is_url
from sweeper.config.model import Settings
from sweeper.core.holds import Hold, Target, Terms
from sweeper.errors import SweeperError, cause
from sweeper.linux.files import OUT_OF_SPACE
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import AT_FDCWD, birth_time
from sweeper.linux.users import acting_user
from sweeper.records import lines
from sweeper.records.audit import RecordError, logged
from sweeper.records.holds.store import (
    HoldsError,
    StoredHolds,
    holds_path,
    read_holds,
    read_spare,
    write_holds,
)
from sweeper.records.locks import Locks, has_earlier_claims, wait_for_earlier_claims
from sweeper.records.reserve import Reserve

LOG_NAME = "sweeper:holds"
"""Stands where a log line has its policy. No policy can have this name."""
RUN_PATIENCE = 60.0
_LOCK_PATIENCE = 60.0
_Key = tuple[str, int, float]


@dataclass
class Change:
    holds: list[Hold] = field(default_factory=list)
    """Those that were placed, or released."""
    longer: list[Hold] = field(default_factory=list)
    """Earlier holds that stay as they were, because they outlast the new ones."""
    renewed: set[str] = field(default_factory=set)
    """The paths whose new hold took the place of an earlier one."""
    lines: str = ""
    """What went to the audit log. With `audit_log = "-"`, the caller must print it."""
    errors: list[str] = field(default_factory=list)
    """The change was made, but it is not logged, or a run may still delete what it holds."""
    met_a_run: bool = False
    """Whether a run had deletions under way that did not know of the holds."""


def place_holds(
    settings: Settings,
    targets: Iterable[Target | str],
    *,
    until: float | None = None,
    reason: str = "",
    stop: Stop | None = None,
) -> Change:
    """Holds all the targets in one write, and waits for deletions that were already under way. Raises `SweeperError`.

    A target that is text must be a resolved path, as the audit log has it, unescaped. No hold is ever shortened.
    """
    stop, change = stop or Stop(), Change()
    with _Editor(settings, stop).locked() as editor:
        new = Terms(acting_user(), int(time.time()), until, reason)
        for target in dict.fromkeys(Target(each) if isinstance(each, str) else each for each in targets):
            target = _with_its_file(target)
            key = _key(target) if _key(target) in editor.holds else _key(Target(target.path))
            if old := editor.holds.get(key):
                target = target._replace(table_id=old.target.table_id)
            if old and old.terms.outlasts(new):
                change.longer.append(old)
                if key == _key(target):
                    continue
            elif editor.holds.pop(key, None):
                change.renewed.add(target.path)
            hold = Hold(target, new._replace(reason=old.terms.reason) if old and not reason else new)
            editor.holds[_key(target)] = hold
            change.holds.append(hold)
        change.lines = _lines("HELD", change.holds, str)
        if change.holds:
            editor.save()  # first: an audit log that fails must not cost the data
        change.met_a_run = bool(editor.serial) and has_earlier_claims(settings.state_dir, editor.serial)
        if change.holds:
            try:
                with editor.logging(change.lines):
                    pass
            except RecordError as error:
                change.errors.append(f"the hold is placed, but not logged: {error}")
    if change.met_a_run and not wait_for_earlier_claims(settings.state_dir, editor.serial, RUN_PATIENCE, stop):
        change.errors.append(
            "the hold is placed, but a run is still busy with deletions that it began before, and may take what is "
            "held; run this command again to wait for it, or stop that run"
        )
    return change


def release_holds(settings: Settings, choose: Callable[[Sequence[Hold]], Iterable[Hold]]) -> Change:
    """Releases the holds that `choose` picks from the present ones. If it raises `SweeperError`, all stay."""
    with _Editor(settings, Stop()).locked() as editor:
        chosen, user = list(dict.fromkeys(choose(list(editor.holds.values())))), acting_user()
        change = Change(chosen, lines=_lines("RELEASED", chosen, lambda terms: f"by {user}; it was held {terms}"))
        for hold in chosen:
            del editor.holds[_key(hold.target)]
        if chosen:
            with editor.logging(change.lines):
                editor.save()
    return change


def note_tables(settings: Settings, table_ids: Mapping[Target, str]) -> None:
    """Gives some holds their `table_id`. Raises `SweeperError`."""
    with _Editor(settings, Stop()).locked() as editor:
        for key, (target, terms) in editor.holds.items():
            editor.holds[key] = Hold(target._replace(table_id=table_ids.get(target, target.table_id)), terms)
        editor.save()


def restore_holds(settings: Settings) -> None:
    """Replaces a missing or damaged file of holds by its spare copy. Raises `SweeperError`."""
    with _Editor(settings, Stop()).locked(_read_or_spare) as editor:
        editor.save()


def _read_or_spare(state_dir: str) -> StoredHolds:
    try:
        return read_holds(state_dir)
    except HoldsError as error:
        if error.is_lost and (spare := read_spare(state_dir)):
            return spare
        raise


def _with_its_file(target: Target) -> Target:
    """Notes what has the name now, so that the hold can follow it."""
    if not is_url(file := target.file):
        with contextlib.suppress(OSError):
            return target._replace(inode=os.lstat(file).st_ino, born=max(birth_time(AT_FDCWD, file) or 0, 0))
    return target


def _key(target: Target) -> _Key:
    """A name can have several holds, each on a file that once had it."""
    return target.path, target.inode, target.born


def _lines(word: str, holds: Iterable[Hold], detail: Callable[[Terms], str]) -> str:
    return "".join(
        lines.block(LOG_NAME, lines.qualified(word, detail(terms)), "", [hold.target.path for hold in same])
        for terms, same in groupby(holds, lambda hold: hold.terms)
    )


class _Editor:
    def __init__(self, settings: Settings, stop: Stop) -> None:
        self._settings, self._stop, self._reserve = settings, stop, Reserve(settings)
        self.holds: dict[_Key, Hold] = {}
        """Those that have ended are left out, and so go with the next `save`."""
        self.serial = 0

    @contextlib.contextmanager
    def locked(self, read: Callable[[str], StoredHolds] = read_holds) -> Iterator["_Editor"]:
        state_dir = self._settings.state_dir
        with self._writing():
            self._locks = self._reserve.retry(lambda: Locks(state_dir, self._stop))
        with contextlib.closing(self._locks), self._locks.briefly("holds", _LOCK_PATIENCE, stoppable=True) as alone:
            if not alone:
                raise SweeperError("another command is stuck changing the holds; end it, then try again")
            stored, now = read(state_dir), time.time()
            self.holds = {_key(hold.target): hold for hold in stored.holds if hold.terms.is_active(now)}
            self.serial = stored.serial
            try:
                yield self
            finally:
                self._reserve.renew()

    def save(self) -> None:
        self.serial = max(self.serial + 1, time.time_ns() // 1000)  # still rises if the file was moved away
        with self._writing():
            self._reserve.retry(lambda: write_holds(self._settings.state_dir, self.holds.values(), self.serial))

    def logging(self, text: str) -> contextlib.AbstractContextManager[None]:
        return logged(self._settings.audit_log, text, self._locks, self._reserve)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            fix = "free a little space" if error.errno in OUT_OF_SPACE else "run as the user whose runs use state_dir"
            path = holds_path(self._settings.state_dir)
            raise SweeperError(f"cannot change the holds in {path} ({cause(error)}); {fix}") from None
