"""Where armed files live, and how sweeper recognises the ones that it wrote."""

import glob
import os
import re
import stat
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, TypeVar

from pydantic_core import core_schema

from sweeper.arming.sandbox import Sandbox
from sweeper.linux.procfs import own_unit
from sweeper.records.state_file import Checked, Flag, StateError, StateFile, stored_as

ArmMethod = Literal["daemon", "timer", "cron"]

MODE = 0o644
UNITS = "/etc/systemd/system"
DAEMON_UNIT = f"{UNITS}/sweeper.service"
DAEMON_SANDBOX = f"{UNITS}/sweeper.service.d/sandbox.conf"
RUN_UNIT = f"{UNITS}/sweeper@.service"
RUN_SANDBOX = f"{UNITS}/sweeper@{{}}.service.d/sandbox.conf"
TIMER_UNIT = f"{UNITS}/sweeper@.timer"
TIMER_SCHEDULE = f"{UNITS}/sweeper@{{}}.timer.d/schedule.conf"
SENDER_UNIT = f"{UNITS}/sweeper-notify.service"
SENDER_PATH = f"{UNITS}/sweeper-notify.path"
SENDER_TIMER = f"{UNITS}/sweeper-notify.timer"
CRON_FILE = "/etc/cron.d/sweeper"
LOGROTATE_FILE = "/etc/logrotate.d/sweeper"
SHELF = "/var/lib/sweeper/shelved-arming.json"
"""Has the armed files while the Debian package is removed."""
MAIN_FILES: dict[ArmMethod, str] = {"daemon": DAEMON_UNIT, "timer": RUN_UNIT, "cron": CRON_FILE}

_SENDER = (SENDER_UNIT, SENDER_PATH, SENDER_TIMER)
_ALL = (*MAIN_FILES.values(), DAEMON_SANDBOX, RUN_SANDBOX, TIMER_UNIT, TIMER_SCHEDULE, *_SENDER, LOGROTATE_FILE)
_MARK = "# Written by `sweeper arm`, which replaces any edit. `sweeper disarm` removes it.\n"
_RECORD = "# sweeper: "


@dataclass(frozen=True)
class Arming:
    """What `arm` was asked for. Each method's main file records it."""

    way: Annotated[ArmMethod, Checked(core_schema.literal_schema(list(MAIN_FILES)))]
    execute: Flag
    config_file: str
    program: Annotated[tuple[str, ...], stored_as(list[str], tuple)]
    environment: dict[str, str]


_Record = TypeVar("_Record", Arming, Sandbox)


class OwnFile(NamedTuple):
    text: str
    mode: int
    written: float


def header(record: Arming | Sandbox | None = None) -> str:
    """Returns the comment that marks a file as sweeper's, and records what it was made from."""
    recorded = f"{_RECORD}{StateFile('', type(record)).dump(record).decode()}\n" if record else ""
    return f"{_MARK}{recorded}\n"


def recorded(own: Mapping[str, OwnFile], path: str, shape: type[_Record]) -> _Record | None:
    """Returns the record in a file's header, if there is such a file and this version can read that."""
    if path not in own:
        return None
    try:
        return StateFile(path, shape).parse(own[path].text.split("\n")[1].removeprefix(_RECORD).encode())
    except StateError:
        return None


def armings(own: Mapping[str, OwnFile]) -> list[Arming]:
    found = (recorded(own, path, Arming) for path in MAIN_FILES.values())
    return [arming for arming in found if arming and arming.program]


def without_record(text: str) -> list[str]:
    """Returns the lines that systemd or cron acts on. A record may have gained keys since it was written."""
    return [line for line in text.split("\n") if not line.startswith(_RECORD)]


def located(path: str, destdir: str | None) -> str:
    """Returns where a path of the armed host lies on this one."""
    return os.path.join(destdir or "/", path.lstrip("/"))


def own_files(destdir: str | None) -> dict[str, OwnFile]:
    """Returns the files that `arm` wrote, by their path on the armed host."""
    found = {}
    for pattern in _ALL:
        for relative in sorted(glob.glob(pattern.format("?*").lstrip("/"), root_dir=destdir or "/")):
            if file := _read_own(located(relative, destdir)):
                found["/" + relative] = file
    return found


def is_foreign(path: str, own: Container[str], destdir: str | None) -> bool:
    return path not in own and os.path.lexists(located(path, destdir))


def _read_own(path: str) -> OwnFile | None:
    try:
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode):  # such as the link that masks a unit
            return None
        with open(path, "rb") as file:
            text = file.read().decode("utf-8", "replace")
    except (FileNotFoundError, PermissionError):
        return None
    return OwnFile(text, stat.S_IMODE(status.st_mode), status.st_mtime) if text.startswith(_MARK) else None


def is_left_to_unit() -> bool:
    """Whether this process is in a sweep's unit, and sweeper-notify.service is there to send for it."""
    return bool(re.fullmatch(r"sweeper(@.+)?\.service", own_unit() or "")) and os.path.exists(SENDER_UNIT)
