"""Puts a case on disk, and has sweeper plan or execute it in this process."""

import contextlib
import os
import shutil
import sqlite3
import stat
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import sweeper
from tests.reference import adapter
from tests.reference.case import DISK_SIZE, ME, parent
from tests.support import seams
from tests.support.world import beneath

MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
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
        for path in self.case.active.keys() & new:  # a plan reads it before it scans, which moves its atime
            Path(self.real(path)).read_bytes()
        for path in renewed:
            os.utime(self.real(path), (case.now, case.now))
        self._written.update(new)

    def write_config(self):
        case, toml = self.case, self.case.toml()
        self._write_file(case.config_file, toml.encode())
        self._set_times(case.config_file)
        self.config, self._toml = sweeper.load_config(self.real(case.config_file)), toml
        for name in filter(case.needs_approval, case.policies):
            adapter.record_last_run(self.config, name, case.last_run)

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
        born = adapter.birth_time(_AT_FDCWD, self.real(path))
        return Status(kind, s.st_size, s.st_blocks * 512, s.st_mtime, s.st_atime, s.st_ctime, born, s.st_uid)

    def plan(self, name, measure=False):
        with contextlib.nullcontext() if measure else adapter.unmeasured():
            plan = sweeper.plan(self.config, name, now=datetime.fromtimestamp(self.case.now, UTC))
        self._require_verified(plan.aborts)
        return plan

    def verdicts(self, plan):
        return {self.short(verdict.path): verdict for verdict in plan.verdicts()}

    def outcome(self, plan):
        """Returns what the plan's steps would do, which for a `review` policy is what a person is asked."""
        return Outcome(*(set(map(self.short, targets)) for targets in adapter.steps_of(plan)))

    def outcomes(self):
        return {name: self.outcome(self.plan(name)) for name in self.case.policies}

    def execute(self, name):
        """Really runs one policy, sharing nothing with earlier runs. Returns what it logged as done."""
        with adapter.at_time(self.case.now):
            result = sweeper.run(self.config, name, execute=True).policies[name]
        self._require_verified(result.aborts)
        assert not result.errors and not result.failed, f"{result}\n{self.case}"
        elsewhere = ("compressed", "moved")
        actions = (("deleted", "trashed", *elsewhere), ("pruned",), ("rotated",), ("trashed",), elsewhere)
        return Outcome(*({self.short(e.path) for e in result.events if e.action in each} for each in actions))

    def disk_of(self, path):
        """Puts sweeper's log and state on a disk of their own, so that `min_free` need not make up for them."""
        return int(path in adapter.own_places(self.config))

    def holds(self):
        """Returns each held target and its end. They are in no file, which would renew a state_dir among the items."""
        now = self.case.now
        return [(self.real(path), None if left is None else now + left) for path, left in self.case.holds.items()]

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


@contextlib.contextmanager
def on_disk(case):
    top = os.path.realpath(tempfile.mkdtemp(prefix=adapter.PREFIX, dir=MEMORY))
    try:
        site = Site(case, top)
        with (
            adapter.with_open_files(lambda: map(site.real, case.open_files), lambda: case.has_hidden_processes),
            adapter.with_holds(site.holds),
            adapter.with_space(DISK_SIZE, lambda: case.free, site.disk_of),
            seams.writes_to.replaced(lambda pid, file: not case.only_reads),
        ):
            yield site
    finally:
        shutil.rmtree(top)
