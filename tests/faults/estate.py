"""A seeded tree of doomed and protected items with sentinels around it, and the checks that every trial makes."""

import gzip
import os
import re
import shutil
import stat
from collections import Counter

from sweeper._text import unescape
from tests.support.world import DAY

POLICY = """
    match = "*/*"
    exclude = "*/excluded"
    max_age = "7d"
    min_keep = 0
    current = "@/current"
    prune_empty_dirs = true
"""
ODD = ("", "", "", " x", "\n[p] DELETED: y", "\udcd6", "\\n", "é", "): ", "\x1b[2J")
_LINE = re.compile(
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ \[\w+\] (?:(?P<head>[A-Z]+)(?: \(.*?\))?: (?P<target>.*)"
    r"|\S+ mode=--execute|total=\d+ .* min_keep=\d+|freed_bytes=\d+ \S+ \S+s|Done\. \S+ \S+ mode=--execute)"
)


def state_of(path):
    """Of a path and all beneath it, by relative name; empty if it is gone."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    state = {"": (status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns)}
    for name in os.listdir(path) if stat.S_ISDIR(status.st_mode) else ():
        state.update((f"/{name}{rest}", its) for rest, its in state_of(f"{path}/{name}").items())
    return state


def logged(world, head="DELETED", torn_ok=False):
    """Counts the targets of one kind of line, in the log and its rotated copies. Every line must be well formed."""
    found = Counter()
    for path in world.audit_log.parent.glob(world.audit_log.name + "*"):
        data = path.read_bytes()
        *lines, torn = (gzip.decompress(data) if path.suffix == ".gz" else data).decode().split("\n")
        assert torn_ok or not torn, f"torn line in {path}: {torn!r}"
        for line in lines:
            match = _LINE.fullmatch(line)
            assert match and line.isprintable(), f"malformed line in {path}: {line!r}"
            if match["head"] == head:
                found[unescape(match["target"])] += 1
    return found


def rotate(world, how):
    """As logrotate does with `create`, `nocreate`, `copytruncate` or `compress`."""
    log = world.audit_log
    if not log.exists():
        return
    older = log.with_name(f"{log.name}.{len(os.listdir(log.parent))}")
    while older.exists() or older.with_name(older.name + ".gz").exists():
        older = older.with_name(older.name + "0")
    if how == "copytruncate":
        shutil.copy2(log, older)
        os.truncate(log, 0)
        return
    log.rename(older)
    if how != "nocreate":
        log.touch(0o640)
    if how == "compress":
        older.with_name(older.name + ".gz").write_bytes(gzip.compress(older.read_bytes()))
        older.unlink()


class Estate:
    def __init__(self, world, dice, groups=3, files=8, trees=3, root="data", settings=""):
        self.world, self.root, self.outside, self._dice = world, f"{world.path}/{root}", f"{world.path}/outside", dice
        self._old = (world.now - 30 * DAY,) * 2
        self.groups = [f"{self.root}/g{number}" for number in range(groups)]
        # The sentinels have the names of what is inside, so that a followed link would find them.
        self._tree(self.outside, links=False)
        self.trees, self.files = [], []
        for group in self.groups:
            os.makedirs(group)
            self.trees += [self._tree(f"{group}/t{n}{dice.choice(ODD)}") for n in range(trees)]
            self.files += [self._file(f"{group}/f{n}{dice.choice(ODD)}") for n in range(files)]
        self.files.append(self._link(f"{self.groups[0]}/link", self.outside))
        self.doomed = {path: state_of(path) for path in self.trees + self.files}
        self.protected = {path: state_of(path) for path in (*self._protect(self.groups[0]), self.outside)}
        world.config(f'[policy.p]\nroot = "{self.root}"\n{POLICY}', settings)

    def _protect(self, group):
        self.live = self._tree(f"{group}/live")
        os.symlink(self.live, self.world / "current")
        marked = self._tree(f"{group}/marked", extra=[".sweeper-keep"])
        written = self._tree(f"{group}/written")
        os.utime(f"{written}/sub/b")
        young = self._file(f"{group}/young")
        os.utime(young)
        return self.live, marked, written, young, self._file(f"{group}/excluded")

    def _file(self, path):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
        os.write(descriptor, b"x")
        os.utime(descriptor, self._old)
        os.close(descriptor)
        return path

    def _link(self, path, target):
        os.symlink(target, path)
        os.utime(path, self._old, follow_symlinks=False)
        return path

    def _tree(self, path, links=True, extra=()):
        os.makedirs(f"{path}/sub")
        for name in ("a", "sub/b", *extra, *(f"sub/c{n}" for n in range(self._dice.randrange(3)))):
            self._file(f"{path}/{name}")
        if links:
            self._link(f"{path}/out", self.outside)
            if os.stat(path).st_dev == os.stat(self.outside).st_dev:
                os.link(f"{self.outside}/a", f"{path}/hard")
        os.utime(f"{path}/sub", self._old)
        os.utime(path, self._old)
        return path

    def gone(self):
        return [path for path in self.doomed if not os.path.lexists(path)]

    def remnants(self):
        listed = (f"{group}/{name}" for group in self.groups if os.path.isdir(group) for name in os.listdir(group))
        return [path for path in listed if "/.sweeper-" in path]

    def journals(self):
        return list(self.world.state_dir.glob("journal-*"))

    def check_protected(self):
        for path, state in self.protected.items():
            assert state_of(path) == state, f"wrong deletion or change in {path}"

    def check_at_any_moment(self):
        """What holds even right after a kill."""
        self.check_protected()
        for path, state in self.doomed.items():
            assert state_of(path) in ({}, state), f"half removed under its real name: {path!r}"
        surplus = logged(self.world, torn_ok=True) - Counter(self.gone())
        assert not surplus, f"false or doubled line: {surplus}"

    def check_log(self):
        """After a run that was not killed, and left no remnant."""
        self.check_at_any_moment()
        assert not self.remnants(), "a remnant is left"
        missing = Counter(self.gone()) - logged(self.world)
        assert not missing, f"lost line: {missing}"
        assert logged(self.world, "PRUNED") == Counter(group for group in self.groups if not os.path.lexists(group))

    def check_swept(self):
        self.check_log()
        assert self.gone() == list(self.doomed)

    def clear(self):
        for name in (self.root, self.outside, "away", "log", "state"):
            if (self.world / name).exists():
                shutil.rmtree(self.world / name)
        os.unlink(self.world / "current")
