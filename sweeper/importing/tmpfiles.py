"""Translates the lines of tmpfiles.d that have an age."""

import glob
import grp
import math
import os
import pwd
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from sweeper.config import globs
from sweeper.importing import cleaners
from sweeper.importing.cleaners import Cleaning, Spares
from sweeper.importing.job import ImportJob
from sweeper.importing.notes import ImportNotes, refuse
from sweeper.importing.policy_keys import PolicyDraft
from sweeper.importing.roots import directories, read_roots
from sweeper.importing.shell import Word

HOST_DIRECTORIES = ("/etc/tmpfiles.d", "/run/tmpfiles.d", "/usr/local/lib/tmpfiles.d", "/usr/lib/tmpfiles.d")
_MOST_LINES = 2000  # each line is compared with every other
_FIELD = re.compile(r"""(?:"[^"]*"|'[^']*'|\\.|\S)+""")
_CLEANED = "dDevqQC"
_WITH_GLOBS = "wexXrRzZtThHaA"
_CLOCKS = {"a": "atime", "b": "btime", "c": "ctime", "m": "mtime"}
_DIRECTORIES = {"t": "/run", "S": "/var/lib", "C": "/var/cache", "L": "/var/log", "T": "/tmp", "V": "/var/tmp"}
_DIRECTORIES["h"] = "/root"
_SECONDS = {
    name: seconds
    for names, seconds in (
        ("us usec", Fraction(1, 10**6)),
        ("ms msec", Fraction(1, 1000)),
        ("s sec second seconds", 1),
        ("m min minute minutes", 60),
        ("h hr hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 604800),
        ("M month months", 2629800),
        ("y year years", 31557600),
    )
    for name in names.split()
}


class _ConfigLine(NamedTuple):
    type: str
    path: str
    mode: str
    user: str
    group: str
    age: str
    argument: str

    @property
    def glob(self) -> str:
        """Covers at least the path. A specifier or escape that is not worked out becomes a wildcard."""
        path = self.path if self.type[0] in _WITH_GLOBS else globs.escape(self.path)
        return re.sub(r"%(.)", lambda code: "%" if code[1] == "%" else _DIRECTORIES.get(code[1], "*"), path)


def is_line(line: str) -> bool:
    return bool(re.match(r"""[a-zA-Z][-+!=~^$?]*[ \t]+["']?[/%]""", line))


def _parse(line: str) -> _ConfigLine:
    fields = [re.sub(r"""(["'])(.*?)\1""", r"\2", each) for each in _FIELD.findall(line)]
    type_, path, mode, user, group, age, *rest = [*fields, *"-" * (7 - len(fields))]
    path = re.sub(r"(?:\\(?:x[0-9a-fA-F]{2}|[0-7]{3}|.))+", "%_", path)
    return _ConfigLine(type_, os.path.normpath(path), mode, user, group, age, " ".join(rest))


class TmpfilesConfig:
    """The lines of one input. Any line, here or in the host's tmpfiles.d, keeps its path out of another's cleaning."""

    def __init__(self, lines: list[str]) -> None:
        if len(lines) > _MOST_LINES:
            refuse("the input", f"it is over the limit of {_MOST_LINES} lines of tmpfiles.d; pass one file at a time")
        self._lines = [_parse(line) if is_line(line) else None for line in lines]

    @cached_property
    def _on_host(self) -> list[_ConfigLine]:
        found = []
        for path in (path for directory in HOST_DIRECTORIES for path in sorted(glob.glob(f"{directory}/*.conf"))):
            with suppress(OSError), open(path, errors="replace") as file:
                found += [_parse(line.strip()) for line in file if is_line(line.strip())]
        return found

    def policies(self, number: int) -> Iterator[PolicyDraft]:
        line = self._lines[number] or refuse("the line", "it is not in the format of tmpfiles.d; import it alone")
        if line.type[0] in "rR":
            refuse(f"type {line.type}", "it removes at boot, whatever the age; keep it in tmpfiles.d")
        if line.age in ("-", "") or line.type[0] not in _CLEANED + "xX":
            return
        if "!" in line.type or line.type[0] in "xX":
            refuse(f"type {line.type}", "only d, D, e, v, q, Q and C without ! clean daily; keep it in tmpfiles.d")
        if "%" in line.path.replace("%%", ""):
            refuse("a specifier or an escape in the path", "write the path out")
        if any(_rivals(line, other) for other in self._lines[:number] if other):
            refuse(f"a second line for {line.path}", "systemd may heed only the first; remove one")
        _check_it_is_heeded(line)
        notes = ImportNotes()
        if any(_rivals(line, other) and other.age != line.age for other in self._on_host):
            notes.reviews.append(f"This host's tmpfiles.d has another age for {line.path}; check which applies.")
        if unknown := _unknown_account(line):
            notes.reviews.append(f"systemd-tmpfiles ignores the line, since this host does not know {unknown}.")
        notes.differences.append("Other lines' paths, here and in this host's tmpfiles.d, stay with all inside them.")
        notes.differences.append("The policy does not create the directory: keep the line, with - for its age.")
        cleaning = _cleaning(line.age)
        cleaning.protected = [other.glob for other in (*self._lines, *self._on_host) if other and other.glob[0] == "/"]
        job = ImportJob(schedule="@daily")
        if "{" in line.path and line.type[0] == "e":
            refuse(f"the braces in {line.path}", "write a line for each alternative")
        root = read_roots(Word(line.path, line.glob), job, notes)
        if any(_identity(os.stat(path)) in _locked() for path in directories(root)):
            notes.reviews.append(f"{line.path} is locked with flock, which can hold off systemd-tmpfiles.")
        yield from cleaners.policies(job, root, cleaning, notes)


def without_argument(line: str) -> str:
    """Returns a line up to its age. The argument can be a file's content."""
    return " ".join(_FIELD.findall(line)[: 6 if is_line(line) else 1])


def _check_it_is_heeded(line: _ConfigLine) -> None:
    if line.type[1:].strip("-+=") or not re.fullmatch(r"-|[~:]*0*[0-7]{1,4}", line.mode):
        refuse("the type or the mode", "systemd-tmpfiles may ignore such a line; correct it")
    source = f"/usr/share/factory{line.path}" if line.argument == "-" else line.argument
    if line.type[0] == "C" and not (source.startswith("/") and os.path.exists(source)):
        refuse("type C", "its source is missing, so systemd-tmpfiles ignores the line; to clean anyway, write type e")


def _unknown_account(line: _ConfigLine) -> str | None:
    for name, find in ((line.user.lstrip(":"), pwd.getpwnam), (line.group.lstrip(":"), grp.getgrnam)):
        try:
            if name not in ("-", "") and not name.isdigit():
                find(name)
        except (KeyError, ValueError):
            return name
    return None


def _rivals(line: _ConfigLine, other: _ConfigLine) -> bool:
    return other.path == line.path and other.type[0] in _CLEANED + "fFLpcb" and "!" not in other.type


def _locked() -> set[str]:
    """Returns the device and inode of all that is locked with flock."""
    with suppress(OSError), open("/proc/locks") as file:
        return set(re.findall(r"FLOCK .* (\w+:\w+:\d+) ", file.read()))
    return set()


def _identity(status: os.stat_result) -> str:
    return f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino}"


def _spares() -> Spares:
    locked = _locked()
    return Spares(
        "systemd-tmpfiles spares files with the sticky bit, and what is locked with flock",
        lambda status: (
            (status.st_mode & stat.S_ISVTX and not stat.S_ISDIR(status.st_mode)) or _identity(status) in locked
        ),
    )


def _cleaning(age: str) -> Cleaning:
    found = re.fullmatch(r"(~?)(?:([abcmABCM]+):)?((?:[0-9]{1,15}(?:\.[0-9]{1,9})?(?:[a-zM]+ ?|$))+)", age)
    spans = re.findall(r"([0-9.]+)([a-zM]*)", found[3]) if found else []
    if found is None or any((unit or "s") not in _SECONDS for _, unit in spans):
        refuse(f"the age {age}", "write it like 10d, 1h30min or mM:2w")
    letters = found[2] or ""
    return Cleaning(
        math.ceil(sum(Fraction(number) * _SECONDS[unit or "s"] for number, unit in spans)),
        _clocks("".join(filter(str.islower, letters)) or "abcm"),
        _clocks("".join(filter(str.isupper, letters)).lower() or "abm"),
        takes_links=True,
        least_depth=2 if found[1] else 1,
        spares=_spares(),
        keys={"missing_ok": True},
    )


def _clocks(letters: str) -> list[str]:
    """A ctime is never before the birth time, which not every filesystem has. So with c, b is left out."""
    return [clock for letter, clock in _CLOCKS.items() if letter in letters and not (letter == "b" and "c" in letters)]
