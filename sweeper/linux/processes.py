"""What running processes hold, read from /proc and keyed by device and inode."""

import contextlib
import os
import threading
from collections.abc import Callable, Container, Sequence
from dataclasses import field
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper.linux import procfs
from sweeper.linux.lookup import Found, Lookup, look_up_cached, look_up_with_deadline
from sweeper.linux.mounts import mount_table
from sweeper.linux.syscalls import Identity, peek

_KERNEL_THREAD = 0x200000
_SHARED_MEMORY = "  /dev/zero (deleted)"
"""How an anonymous shared mapping is listed. It is no file, and a process can have tens of thousands."""


class Holder(NamedTuple):
    pid: int
    name: str
    opened_as: tuple[Identity, str] | None = None
    """For a hard-linked file: the directory and the name by which it was opened, if known."""


@dataclass
class Holdings:
    holders: dict[Identity, list[Holder]] = field(default_factory=dict)
    hidden: tuple[str, ...] = ()
    """What could not be inspected, as sorted phrases such as "pid 812 (nginx)". Process names are not escaped."""
    mount_views: tuple[str, ...] = ()
    """The /proc directory of one process for each mount namespace and root."""


def read_holdings(ignore: Container[int] = ()) -> Holdings:
    """Returns the holders of open files, mappings, locks, bound sockets, programs and working directories."""
    reader, lock_table = _Reader(), _begin_reading_locks()
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    hidden = reader.hidden
    if 1 not in pids:
        hidden.add("other users' processes (/proc has hidepid)")
    if not procfs.is_first_pid_namespace():
        hidden.add("processes outside this PID namespace")
    for pid in pids:
        try:
            if pid not in ignore:
                reader.read_process(pid)
        except procfs.GONE:
            continue
        except OSError:
            with contextlib.suppress(*procfs.GONE):
                if procfs.is_alive(pid):
                    hidden.add(_describe_hidden(pid))
    reader.read_sockets()
    reader.finish_lookups()
    reader.add_locks(lock_table())
    return Holdings(reader.holders, tuple(sorted(hidden)), tuple(reader.mount_views.values()))


def _begin_reading_locks() -> Callable[[], str]:
    """Returns a function that gives /proc/locks. Its reader sleeps for about 10 ms, so a thread does that meanwhile."""
    table: list[str] = []

    def read() -> None:
        with contextlib.suppress(OSError):
            table.append(procfs.read("/proc/locks"))

    def result() -> str:
        thread.join()
        return "".join(table)

    try:
        (thread := threading.Thread(target=read)).start()
    except RuntimeError:  # at the limit of tasks
        read()
        return lambda: "".join(table)
    return result


def is_waiting_for_disk(pid: int) -> bool:
    return procfs.state(pid) == "D"


def _describe_hidden(pid: int) -> str:
    """Names the process. An ordinary user can inspect nobody else's, and a list of those would change at every run."""
    user = os.geteuid()
    if user != 0 and os.stat(f"/proc/{pid}").st_uid != user:
        return "other users' processes"
    return f"pid {pid} ({procfs.name(pid)})"


class _Process(NamedTuple):
    holder: Holder
    directory: str
    chroot: str
    """The path of its root, as /proc shows it. Empty for /."""
    mount_namespace: str

    def place(self, shown: str) -> Lookup:
        """Returns where to look up a path that /proc shows for it. Such a path includes its chroot."""
        if f"{shown}/".startswith(f"{self.chroot}/"):
            return Lookup(f"{self.directory}/root", shown[len(self.chroot) :] or "/")
        return Lookup("/", shown)


_OnFound = Callable[[Sequence[Found | None]], None]


class _Reader:
    """Following a link in /proc asks no filesystem. Looking up a path does, so that goes through `_look_up`."""

    def __init__(self) -> None:
        self.holders: dict[Identity, list[Holder]] = {}
        self.hidden: set[str] = set()
        self.mount_views: dict[tuple[str, str], str] = {}
        self._socket_owners: dict[str, int] = {}
        self._networks: dict[str, list[int]] = {}
        self._mapped: set[tuple[str, str]] = set()
        self._threads: dict[int, str] = {}
        self._remote: dict[str, set[int]] = {}
        self._postponed: list[tuple[list[Lookup], _OnFound, Holder | None]] = []

    def _directory(self, pid: int) -> str:
        return self._threads.get(pid) or f"/proc/{pid}"

    def read_process(self, pid: int) -> None:
        name, _, columns = procfs.read(f"/proc/{pid}/stat").partition("(")[2].rpartition(") ")
        if int(columns.split(" ", 7)[6]) & _KERNEL_THREAD:
            return
        if columns.startswith("Z") and (thread := procfs.other_thread(pid)):
            self._threads[pid] = thread
        base = self._directory(pid)
        chroot = os.readlink(f"{base}/root").rstrip("/")
        process = _Process(Holder(pid, name), base, chroot, os.readlink(f"{base}/ns/mnt"))
        self.mount_views.setdefault((process.mount_namespace, chroot), base)
        for link in ("cwd", "root", "exe", *(f"fd/{number}" for number in os.listdir(f"{base}/fd"))):
            self._read_link(process, f"{base}/{link}")
        self._read_maps(process)
        self._networks.setdefault(os.readlink(f"{base}/ns/net"), []).append(pid)

    def _read_link(self, process: _Process, link: str) -> None:
        try:
            path: str | None = os.readlink(link)
        except procfs.GONE:
            return
        except PermissionError:
            raise
        except OSError:  # longer than PATH_MAX
            path = None
        if path is None or path.startswith("/"):
            with contextlib.suppress(OSError):
                self._add_file(process, Found(*peek(link)), path)
        elif path.startswith("socket:["):
            self._socket_owners.setdefault(path[8:-1], process.holder.pid)

    def _read_maps(self, process: _Process) -> None:
        lines = procfs.read(f"{process.directory}/maps").split("\n")
        for mapping in dict.fromkeys([line.split(" ", 3)[-1] for line in lines if "/" in line]):
            # Files in two btrfs snapshots can have the same device, inode and path here.
            key = mapping, process.mount_namespace if mapping.startswith("00:") else ""
            if key not in self._mapped and not mapping.endswith(_SHARED_MEMORY):
                self._mapped.add(key)
                device, inode, path = mapping.split(None, 2)
                self._add_mapping(process, _identity(f"{device}:{inode}"), path)

    def _add_mapping(self, process: _Process, listed: Identity, path: str) -> None:
        """Adds it by its path too: btrfs and overlayfs list a device that stat never reports."""

        def add(files: Sequence[Found | None]) -> None:
            if file := files[0]:
                self._add_file(process, file, path)
            if not file or file.identity != listed:
                self._add(listed, process.holder)

        if path.endswith(" (deleted)"):
            self._look_up([process.place(path)], add, may_wait=lambda: False)
        else:
            # A remote filesystem lists its true device, so its server need not be asked.
            self._look_up([process.place(path)], add, lambda: self._is_local(process, listed), process.holder)

    def _add_file(self, process: _Process, file: Found, path: str | None) -> None:
        """Adds a hard-linked file under the name that it was opened by, or under all if that is unknown."""
        if not (file.is_hard_linked and path):
            self._add(file.identity, process.holder)
            return
        directory, name = os.path.split(path)

        def add(files: Sequence[Found | None]) -> None:
            parent, same = files
            opened_as = (parent.identity, name) if parent and same and same.identity == file.identity else None
            self._add(file.identity, process.holder._replace(opened_as=opened_as))

        places = [process.place(directory), process.place(path)]
        self._look_up(places, add, may_wait=lambda: self._is_local(process, file.identity))

    def read_sockets(self) -> None:
        """Reads each network namespace's table: a sandbox's own lacks the host's sockets."""
        for members in self._networks.values():
            # Any member may have ended since it was read.
            tables = ((member, self._socket_table(member)) for member in members)
            member, table = next(((member, table) for member, table in tables if table), (0, ""))
            for line in table.split("\n")[1:]:
                columns = line.split(None, 7)
                if len(columns) == 8 and not columns[7].startswith("@"):
                    self._add_socket(columns[7], self._socket_owners.get(columns[6]), member)

    def _socket_table(self, pid: int) -> str:
        try:
            return procfs.read(f"{self._directory(pid)}/net/unix")
        except OSError:
            return ""

    def _add_socket(self, path: str, owner: int | None, namespace_member: int) -> None:
        holder = Holder(owner, procfs.name(owner)) if owner else Holder(0, "")

        def add(files: Sequence[Found | None]) -> None:
            if file := files[0]:
                self._add(file.identity, holder)

        start = f"{self._directory(owner or namespace_member)}/{'root' if path.startswith('/') else 'cwd'}"
        self._look_up([Lookup(start, path)], add, may_wait=lambda: True, needed_for=holder)

    def add_locks(self, table: str) -> None:
        """Adds locked files, which show even for processes that cannot be inspected."""
        for line in table.splitlines():
            pid, place = line.split()[-4:-2]
            if place.count(":") == 2 and (held := _identity(place)) not in self.holders:
                self._add(held, Holder(max(int(pid), 0), procfs.name(int(pid))))

    def _look_up(
        self, places: list[Lookup], then: _OnFound, may_wait: Callable[[], bool], needed_for: Holder | None = None
    ) -> None:
        """Calls `then` with the files, now or in `finish_lookups`. Without an answer, `needed_for` is hidden."""
        try:
            then([look_up_cached(place) for place in places])
        except BlockingIOError:
            if may_wait():
                self._postponed.append((places, then, needed_for))
            else:
                then([None] * len(places))

    def finish_lookups(self) -> None:
        while batch := self._postponed:
            self._postponed = []
            answers = look_up_with_deadline({place for places, _, _ in batch for place in places})
            for places, then, holder in batch:
                then([answers.get(place) for place in places])
                if holder is not None and not all(place in answers for place in places):
                    who = f"pid {holder.pid} ({holder.name})" if holder.pid else "a process"
                    self.hidden.add(f"{who} on a filesystem that does not answer")

    def _is_local(self, process: _Process, file: Identity) -> bool:
        if process.mount_namespace not in self._remote:
            with contextlib.suppress(OSError):
                self._remote[process.mount_namespace] = {
                    each.device for each in mount_table(process.directory) if each.is_remote
                }
        return file[0] not in self._remote.get(process.mount_namespace, ())

    def _add(self, held: Identity, holder: Holder) -> None:
        holders = self.holders.setdefault(held, [])
        if all(each.opened_as != holder.opened_as for each in holders):
            holders.append(holder)


def _identity(text: str) -> Identity:
    major, minor, inode = text.split(":")
    return os.makedev(int(major, 16), int(minor, 16)), int(inode)
