"""Where armed files live, and how sweeper recognises the ones that it wrote."""

import glob
import json
import os
import re
import stat
from collections.abc import Container
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, NamedTuple

from sweeper.arming.sandbox import Sandbox
from sweeper.linux.procfs import own_unit

ArmMethod = Literal["daemon", "timer", "cron"]

FORMAT_VERSION = 1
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

    way: ArmMethod
    execute: bool
    config_file: str
    program: tuple[str, ...]
    environment: dict[str, str]


class OwnFile(NamedTuple):
    text: str
    mode: int
    written: float


def header(record: Arming | Sandbox | None = None) -> str:
    """Returns the comment that marks a file as sweeper's, and records what it was made from."""
    recorded = _RECORD + json.dumps({"version": FORMAT_VERSION, **asdict(record)}) + "\n" if record else ""
    return f"{_MARK}{recorded}\n"


def without_record(text: str) -> list[str]:
    """Returns a file's lines but for what varies between releases: the record in its header, and a flag for speed."""
    return [line for line in text.replace(" --incremental", "").split("\n") if not line.startswith(_RECORD)]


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


def policy_of(path: str, pattern: str) -> str | None:
    before, _, after = pattern.partition("{}")
    return path[len(before) : -len(after)] if path.startswith(before) and path.endswith(after) else None


def recorded_arming(file: OwnFile) -> Arming | None:
    match _record(file):
        case {
            "way": "daemon" | "timer" | "cron" as way,
            "execute": bool(execute),
            "config_file": str(config_file),
            "program": [_, *_] as program,
            "environment": dict(environment),
        }:
            return Arming(way, execute, config_file, tuple(map(str, program)), environment)
    return None


def recorded_sandbox(file: OwnFile) -> Sandbox | None:
    match record := _record(file):
        case {"writable": list(writable)}:
            flags = {each.name: record.get(each.name) is True for each in fields(Sandbox) if each.type is bool}
            return Sandbox(tuple(map(str, writable)), **flags)
    return None


def _record(file: OwnFile) -> Any:
    try:
        record = json.loads(file.text.split("\n")[1].removeprefix(_RECORD))
        return record if record["version"] == FORMAT_VERSION else None
    except (ValueError, KeyError, TypeError):
        return None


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
