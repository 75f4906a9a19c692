"""Puts a case on disk, and has sweeper plan or execute it in this process."""

import contextlib
import os
import shutil
import sqlite3
import stat
import tempfile
from datetime import UTC, datetime
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

from sweeper.config.load import load_config
from sweeper.core.holds import Hold, Target, Terms
from sweeper.core.verbs import Verb
from sweeper.host import snapshot
from sweeper.linux.mounts import Space
from sweeper.linux.processes import Holder, Holdings
from sweeper.linux.syscalls import birth_time, identity
from sweeper.pipeline import hold_watch, runner
from sweeper.planning import free_space
from sweeper.records.holds import store
from sweeper.records.rule_record import RuleRecord, write_record
from sweeper.stores.files import evidence, walk
from tests.reference.case import DISK_SIZE, ME, parent
from tests.support.world import beneath

_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
_PREFIX = "sweeper-case-"
_AT_FDCWD = -100


class Status(NamedTuple):
    type: str
    size: int
    allocated: int
    mtime: float
    atime: float
    ctime: float
    btime: float | None
    uid: int


class Outcome(NamedTuple):
    """What one policy does."""

    deleted: set[str]
    pruned: set[str]
    rotated: set[str]
    trashed: set[str]
    """The part of `deleted` that only moves to the trash."""
    kept_elsewhere: set[str]
    """The part of `deleted` that is compressed or moved."""


class Site:
    """A case on disk. Every path that it takes or returns starts with `@`."""

    def __init__(self, case, top):
        self.case, self.top = case, top
        self._written, self._toml = set(), None
        self.update()

    def update(self):
        """Writes what the case has gained. As on a real host, a new entry renews the directory that was there."""
        case, toml = self.case, self.case.toml()
        new = [path for path in case.nodes if path not in self._written]
        renewed = {parent(path) for path in new} & self._written
        for path in new:
            self._create(path)
        if toml != self._toml or case.config_file in new:
            self.write_config()
        for path in new:
            self._set_times(path)
        for path in renewed:
            os.utime(self.real(path), (case.now, case.now))
        self._written.update(new)

    def write_config(self):
        case, toml = self.case, self.case.toml()
        self._write_file(case.config_file, toml.encode())
        self._set_times(case.config_file)
        self.config, self._toml = load_config(self.real(case.config_file), drop_ins=False), toml
        for name in filter(case.is_braked, case.policies):
            os.makedirs(state_dir := self.config.settings.state_dir, exist_ok=True)
            write_record(state_dir, name, RuleRecord(self.config.rules[name] | case.last_run, False, 0.0))

    def real(self, path):
        return path.replace("@", self.top)

    def short(self, path):
        return path.replace(self.top, "@")

    def disk(self):
        """Returns the status of every path."""
        return {path: self.status(path) for path in map(self.short, beneath(self.top))}

    def status(self, path):
        s = os.lstat(self.real(path))
        kind = {stat.S_IFDIR: "dir", stat.S_IFLNK: "link"}.get(stat.S_IFMT(s.st_mode), "file")
        born = birth_time(_AT_FDCWD, self.real(path))
        return Status(kind, s.st_size, s.st_blocks * 512, s.st_mtime, s.st_atime, s.st_ctime, born, s.st_uid)

    def plan(self, name, measure=False):
        plan = runner.plan_policy(self.config, name, runner.Options(now=self.case.now, measure=measure))
        self._require_verified(plan.aborts)
        return plan

    def verdicts(self, plan):
        return {self.short(verdict.target): verdict for root in plan.roots for verdict in root.verdicts()}

    def outcome(self, plan):
        """Returns what the plan's steps would do, which for a `review` policy is what a person is asked."""
        done = {action: set() for action in Verb}
        for _, batch in (step for stage in plan.stages for step in stage.steps if not step.batch.veto):
            for action in {Verb.DELETE if batch.verb.takes_items else batch.verb, batch.verb}:
                done[action].update(self.short(batch.listing.prefix + name) for name in batch.names())
        elsewhere = done[Verb.COMPRESS] | done[Verb.MOVE]
        return Outcome(done[Verb.DELETE], done[Verb.PRUNE], done[Verb.ROTATE], done[Verb.TRASH], elsewhere)

    def outcomes(self):
        return {name: self.outcome(self.plan(name)) for name in self.case.policies}

    def execute(self, name):
        """Really runs one policy, sharing nothing with earlier runs. Returns what it logged as done."""
        clock = SimpleNamespace(time=lambda: self.case.now)
        with mock.patch.object(runner, "time", clock):
            result = runner.sweep(self.config, [name], runner.Options(execute=True, keep_events=True)).policies[name]
        self._require_verified(result.aborts)
        assert not result.errors and not result.failed, f"{result}\n{self.case}"
        elsewhere = ("compressed", "moved")
        actions = (("deleted", "trashed", *elsewhere), ("pruned",), ("rotated",), ("trashed",), elsewhere)
        return Outcome(*({self.short(e.target) for e in result.events if e.action in each} for each in actions))

    def holdings(self, workers=()):
        """Stands in for the reading of /proc, which would take longer than all the rest."""
        paths = filter(os.path.exists, map(self.real, self.case.open_files))
        holders = {identity(os.stat(path)): [Holder(1, "writer")] for path in paths}
        return Holdings(holders, ("pid 2 (hidden)",) if self.case.has_hidden_processes else ())

    def disk_of(self, path):
        """Puts sweeper's log and state on a disk of their own, so that `min_free` need not make up for them."""
        return int(path in (self.config.settings.audit_log, self.config.settings.state_dir))

    def stored_holds(self, state_dir):
        """Stands in for the file of holds, which would renew a state_dir that lies among the items."""
        holds = []
        for path, seconds in self.case.holds.items():
            target = Target(self.real(path), self.real(path.partition("#")[0]) if "#" in path else "")
            holds.append(Hold(target, Terms("someone", 0, None if seconds is None else self.case.now + seconds)))
        return store.Stored(holds)

    def _require_verified(self, aborts):
        assert not [each for each in aborts if each.guard == "verify"], f"{[a.message for a in aborts]}\n{self.case}"

    def _create(self, path):
        case, node = self.case, self.case.nodes[path]
        if node.type == "dir":
            os.mkdir(self.real(path), 0o755)
        elif node.type == "link":
            os.symlink(self.real(node.target), self.real(path))
        elif path in case.active:
            self._fill(path, "live(name TEXT)", [(self.real(name),) for name in case.active[path]])
        elif path in case.rows:
            columns = "id INTEGER PRIMARY KEY, app TEXT, status TEXT, iso TEXT, unix INTEGER, unix_ms INTEGER"
            self._fill(path, f"others({columns})", [])
            self._fill(
                path, f"events({columns})", [(r.id, r.app, r.status, *self._times(r.age)) for r in case.rows[path]]
            )
        else:
            self._write_file(path, node.content)

    def _write_file(self, path, content):
        descriptor = os.open(self.real(path), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
        os.write(descriptor, content.replace(b"@/", f"{self.top}/".encode()))
        os.close(descriptor)

    def _set_times(self, path):
        node, now = self.case.nodes[path], self.case.now
        if node.uid != ME:
            os.lchown(self.real(path), node.uid, -1)
        read_age = node.age if node.read_age is None else node.read_age
        os.utime(self.real(path), (now - read_age, now - node.age), follow_symlinks=False)

    def _times(self, age):
        if age is None:
            return None, None, None
        moment = self.case.now - age
        return f"{datetime.fromtimestamp(moment, UTC):%F %T}", moment, moment * 1000

    def _fill(self, path, table, rows):
        with contextlib.closing(sqlite3.connect(self.real(path))) as database, database:
            database.execute("PRAGMA journal_mode = OFF")
            database.execute(f"CREATE TABLE {table}")
            for row in rows:
                database.execute(f"INSERT INTO {table.partition('(')[0]} VALUES ({','.join('?' * len(row))})", row)


def share_host_facts(patch):
    """Reads once what no case changes: the mounts, the system's directories and where sweeper is installed."""
    real, remembered = snapshot.link_and_target, cache(lambda path: list(real(path)))
    patch.setattr(snapshot, "link_and_target", lambda path: (real if _PREFIX in path else remembered)(path))
    patch.setattr(snapshot.Host, "root_limits", _root_limits())
    patch.setattr(walk, "_ALONE_SECONDS", 60)  # on a busy machine, even a tiny scan would fork workers
    for name in ("mount_points", "remote_mount_points"):
        patch.setattr(snapshot, name, cache(getattr(snapshot, name)))


def _root_limits():
    return snapshot.Host(SimpleNamespace(settings=SimpleNamespace(boundary=()))).root_limits


@contextlib.contextmanager
def on_disk(case):
    top = os.path.realpath(tempfile.mkdtemp(prefix=_PREFIX, dir=_MEMORY))
    real = snapshot.read_holdings
    try:
        site = Site(case, top)
        snapshot.read_holdings = site.holdings
        with (
            mock.patch.object(store, "read_holds", site.stored_holds),
            mock.patch.object(hold_watch, "read_holds", site.stored_holds),
            mock.patch.object(evidence, "writes_to", lambda pid, file: not case.only_reads),
            mock.patch.object(free_space, "space", lambda path: Space(DISK_SIZE, case.free, 0, 0)),
            mock.patch.object(free_space, "_device", site.disk_of),
        ):
            yield site
    finally:
        snapshot.read_holdings = real
        shutil.rmtree(top)
