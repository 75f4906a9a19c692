"""A story's files and clock, and the real commands, run in this process."""

import contextlib
import functools
import gzip
import mmap
import os
import shutil
import signal
import sys
import tempfile
import time
from typing import NamedTuple
from unittest import mock

from tests.faults.forked import Child
from tests.reference import adapter
from tests.reference.case import Case
from tests.reference.harness import MEMORY
from tests.reference.sequences.story import START
from tests.support.users import NOBODY
from tests.support.world import Ran

_BLOCK = 4096
_CHANGES = {os.write, os.unlink, os.rmdir, os.rename, os.replace, os.mkdir, os.ftruncate, os.link}


class Spot(NamedTuple):
    """Where an entry is."""

    state: str
    """One of live, trash and gone. What a killed run has renamed aside is gone."""
    path: str
    """From the top. For an entry that is not live, the last that it had."""
    place: str = ""
    """Its path in the trash."""


class Stage:
    def __init__(self, story, top):
        self.story, self.top, self.now = story, top, START
        self.policies, self.entries, self.spots = dict(story.policies), {}, {}
        self.transcript = []
        self.came, self.left = {}, {}
        """When each entry was written, and when it last went to a trash."""
        self.renamed = {}
        """When an entry was compressed."""
        self._streams = os.memfd_create("out"), os.memfd_create("err")
        roots = {keys.get("root", "@/data")[2:] for keys in story.policies.values()}
        for directory in (".", "home", "data", "archive", *roots):
            os.makedirs(self.real(directory), exist_ok=True)
            os.chmod(self.real(directory), 0o755 if directory == "." else 0o777)  # for the stranger
        self.write_config()
        self.add(story.entries)

    def close(self):
        for descriptor in self._streams:
            os.close(descriptor)

    def real(self, path):
        return f"{self.top}/{path}"

    def short(self, text):
        return text.replace(f"{self.top}/", "")

    def write_config(self):
        settings = {"state_dir": "@/state", "audit_log": "@/audit.log", "workers": 1}
        text = Case("", 0, self.policies, settings).toml()
        self.transcript.append(text)
        _write(self.real("sweeper.toml"), text.replace("@/", f"{self.top}/"), self.now)

    def add(self, entries):
        for entry in entries:
            path = self.real(short := f"{entry.directory}/{entry.name}")
            if not os.path.isdir(os.path.dirname(path)):  # a smaller story may have lost its policy
                continue
            if entry.is_tree:
                os.mkdir(path)
                os.chmod(path, 0o777)
            _write(f"{path}/content" if entry.is_tree else path, entry.name, entry.time)
            if entry.is_marked:
                _write(f"{path}/.sweeper-keep" if entry.is_tree else f"{path}.keep", "", entry.time)
            for each in (path, os.path.dirname(path)):
                os.utime(each, (entry.time, entry.time))
            self.entries[entry.name], self.spots[entry.name] = entry, Spot("live", short)
            self.came[entry.name] = self.now
            self.transcript.append(f"+ {short}{'/' if entry.is_tree else ''}{' (marked)' if entry.is_marked else ''}")

    def look(self):
        """Finds each entry by its content, and returns where each was before."""
        before, found = self.spots, {}
        for name, path in (*self._find("archive"), *self._find("data")):
            if "/.sweeper-trash/" in path:
                found.setdefault(name, Spot("trash", before[name].path, path))
            elif name not in found or found[name].state == "trash" or path == before[name].path:
                found[name] = Spot("live", path)  # a copy counts only once its source has gone
        self.spots = {name: found.get(name) or was._replace(state="gone") for name, was in before.items()}
        self.left |= {name: self.now for name, was in before.items() if self.spots[name].place and not was.place}
        self.renamed |= {name: self.now for name, was in before.items() if self.spots[name].path != was.path}
        return before

    def _find(self, directory):
        with os.scandir(self.real(directory)) as listing:
            for each in listing:
                path = f"{directory}/{each.name}"
                if each.name.startswith(".sweeper-") and each.name != ".sweeper-trash":
                    continue
                if each.is_dir():
                    yield from self._find(path)
                elif (name := each.name.removesuffix(".gz")) in self.entries and name == each.name:
                    yield name, path
                elif (name := _read(each.path)) in self.entries:
                    yield name, directory if self.entries[name].is_tree else path

    def audit(self):
        paths = (self.real("audit.log"), self.real("home/audit.log"))
        return self.short("".join(_read(path) for path in paths if os.path.exists(path)))

    def space(self, path, real=os.statvfs):
        """Stands in for statvfs: the entries lie on a disk of a few blocks."""
        found = list(real(path))
        if isinstance(path, str) and path.startswith((self.real("data"), self.real("archive"))):
            used = sum(1 for directory in ("data", "archive") for _ in self._find(directory))
            free = max(self.story.disk_blocks - used, 0)
            found[:5] = _BLOCK, _BLOCK, self.story.disk_blocks, free, free
        return os.statvfs_result(found, {"f_fsid": 1})

    def run(self, *arguments, kill_at=0, as_stranger=False):
        """Runs the command, a second after the last. Only a kill or another user needs a process of its own."""
        self.now += 1

        def command():
            if as_stranger:
                os.setgroups([])
                os.setresgid(*[NOBODY] * 3)
                os.setresuid(*[NOBODY] * 3)
            if kill_at:
                _kill_before_change(kill_at)
            return adapter.run_command(arguments)

        ran = Child(command).finish(workers_may_fail=True) if kill_at or as_stranger else self._capture(command)
        with contextlib.suppress(FileNotFoundError):  # recovery compares this time with its own clock
            os.utime(self.real("audit.log"), (self.now, self.now))
        ran = Ran(ran.code, self.short(ran.out), self.short(ran.err))
        self.transcript.append((self.short(" ".join(arguments)), as_stranger, kill_at, ran))
        return ran

    def _capture(self, command):
        with contextlib.ExitStack() as stack:
            for number, redirect in ((1, contextlib.redirect_stdout), (2, contextlib.redirect_stderr)):
                os.ftruncate(stream := self._streams[number - 1], 0)
                os.lseek(stream, 0, os.SEEK_SET)
                stack.callback(os.close, saved := os.dup(number))
                stack.callback(os.dup2, saved, number)
                os.dup2(stream, number)
                stack.enter_context(redirect(_standard_stream(number)))
                stack.callback(_standard_stream(number).flush)
            code = command()
        return Ran(code, *(os.pread(stream, 1 << 20, 0).decode() for stream in self._streams))

    def __str__(self):
        lines = []
        for each in self.transcript:
            if isinstance(each, tuple):
                command, as_stranger, kill_at, ran = each
                notes = [f"exit {ran.code}", *(["as nobody"] if as_stranger else []), f"kill_at={kill_at}"]
                each = f"$ sweeper {command}  # {', '.join(notes)}\n{ran.out}{ran.err}".rstrip()
            lines.append(each)
        return "\n".join(lines)


@functools.cache
def _standard_stream(number):
    """It stays open, since a logger keeps the first one that it is given."""
    return open(number, "w", closefd=False)


def _write(path, text, moment):
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    os.write(descriptor, text.encode())
    os.utime(descriptor, (moment, moment))
    os.close(descriptor)


def _read(path):
    with open(path, "rb", buffering=0) as file:
        content = file.readall()
    return (gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content).decode(errors="replace")


def _kill_before_change(number):
    """Counts the calls that change the disk, in this process and its workers, and kills them all at that one."""
    count = memoryview(mmap.mmap(-1, 8)).cast("q")

    def watch(frame, event, function):
        if function in _CHANGES if event == "c_call" else event == "call" and frame.f_code.co_name == "rename_new":
            count[0] += 1
            if count[0] >= number:
                os.killpg(0, signal.SIGKILL)  # `Child` has made a group of its own

    sys.setprofile(watch)


@contextlib.contextmanager
def staged(story):
    top = os.path.realpath(tempfile.mkdtemp(prefix=adapter.PREFIX, dir=MEMORY))
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, top)
        stage = stack.enter_context(contextlib.closing(Stage(story, top)))
        for stand_in in (
            mock.patch.dict(os.environ, SWEEPER_CONFIG=stage.real("sweeper.toml")),
            mock.patch.multiple(time, time=lambda: float(stage.now), clock_gettime=lambda _: stage.now - START + 1.0),
            mock.patch.object(os, "statvfs", stage.space),
            adapter.with_open_files(tuple),
            adapter.with_state_on_another_disk(stage.real("data"), stage.real("archive")),
            adapter.with_roots_state_in(stage.real("state")),
        ):
            stack.enter_context(stand_in)
        yield stage
