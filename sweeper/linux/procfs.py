"""Single facts about a process, read from /proc."""

import contextlib
import os

GONE = (FileNotFoundError, ProcessLookupError)
"""What reading about a process raises once it has ended."""

_FIRST_PID_NAMESPACE = 0xEFFFFFFC  # the inode number that the kernel fixes for it


def is_first_pid_namespace() -> bool:
    try:
        return os.stat("/proc/self/ns/pid").st_ino == _FIRST_PID_NAMESPACE
    except FileNotFoundError:  # a kernel without PID namespaces
        return True


def own_unit() -> str | None:
    """Returns the name of the systemd service that this process runs in."""
    with contextlib.suppress(OSError):
        for line in read("/proc/self/cgroup").split("\n"):
            if line.endswith(".service"):
                return os.path.basename(line)
    return None


def state(pid: int) -> str:
    try:
        return read(f"/proc/{pid}/stat").rpartition(") ")[2][:1]
    except GONE:
        return "X"
    except OSError:
        return "?"


def own_memory() -> int:
    """Returns this process's resident bytes, or 0 without /proc."""
    try:
        return int(read("/proc/self/statm").split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return 0


def is_alive(pid: int) -> bool:
    return state(pid) not in ("Z", "X") or other_thread(pid) is not None


def other_thread(pid: int) -> str | None:
    """Returns a live thread's directory. Once the main thread has exited, the process's own shows nothing."""
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            if int(thread) != pid:
                return f"/proc/{thread}"
    return None


def read(path: str) -> str:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.fsdecode(b"".join(iter(lambda: os.read(descriptor, 65536), b"")))
    finally:
        os.close(descriptor)


def name(pid: int) -> str:
    try:
        return read(f"/proc/{pid}/comm").rstrip("\n")
    except OSError:
        return "?"


def writes_to(pid: int, file: tuple[int, int]) -> bool:
    """Whether a process has a file, given by its device and inode, open for writing."""
    with contextlib.suppress(OSError):
        for link in (f"/proc/{pid}/fd/{number}" for number in os.listdir(f"/proc/{pid}/fd")):
            with contextlib.suppress(OSError):
                # The link's own mode tells how the file was opened. fdinfo cannot hang on a dead mount, as stat can.
                if os.lstat(link).st_mode & 0o200 and _may_be(link, file[1]) and os.stat(link).st_dev == file[0]:
                    return True
    return False


def _may_be(link: str, inode: int) -> bool:
    number = read(link.replace("/fd/", "/fdinfo/")).partition("\nino:\t")[2].partition("\n")[0]
    return int(number or os.stat(link).st_ino) == inode  # Linux before 5.14 does not give it there
