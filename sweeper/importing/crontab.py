"""Takes the schedule and the user off a cron line."""

import os
import re
import shutil
from typing import NamedTuple

from sweeper.config.schedule import parse_schedule
from sweeper.importing import statements
from sweeper.importing.job import WRAPPERS
from sweeper.importing.notes import refuse
from sweeper.importing.shell import ASSIGNMENT
from sweeper.importing.users import look_up

_SCHEDULE = re.compile(r"(@\w+|[0-9*]\S*(?:[ \t]+\S+){4})(?:[ \t]+(.*))?")
_FIELDS = re.compile(r"@\w+|(?:(?:[0-9*/,-]|\b[A-Za-z]{3}\b)+(?: |$)){5}")
_COMMANDS = ("if", "sh", "bash", "dash", *WRAPPERS)
_SETTING = re.compile(r"""([A-Za-z_]\w*)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|([^\s;&|]*))""", re.A)


class Entry(NamedTuple):
    schedule: str | None
    """None for a plain command."""
    command: str


def is_entry(line: str) -> bool:
    return bool(_SCHEDULE.fullmatch(line)) and bool(re.match(r"[^\s)]+(?:\s|$)", line))  # not a label of `case`


def read_entry(line: str) -> Entry:
    found = _SCHEDULE.fullmatch(line)
    if found is None:
        return Entry(None, line)
    schedule, command = " ".join(found[1].split()), found[2] or ""
    try:
        parse_schedule(schedule)
    except ValueError as error:
        refuse("the schedule", str(error) if _FIELDS.fullmatch(schedule) else "it needs five fields, like 15 3 * * *")
    if "%" in re.sub(r"\\.", "", command):
        refuse("the bare %", "cron ends the command there, so the line does not do what it seems to; write \\%")
    return Entry(schedule, re.sub(r"\\.", lambda escaped: "%" if escaped[0] == "\\%" else escaped[0], command))


def split_user(command: str) -> tuple[str | None, str]:
    """Takes off the user that /etc/crontab and /etc/cron.d have after the schedule."""
    word, rest = [*command.split(None, 1), "", ""][:2]
    if not rest or _is_command(word) or not re.fullmatch(r"\w[\w.-]*", word):
        return None, command
    following = rest.split()[0].lstrip("(")
    runs_a_path = following.startswith("/") and not shutil.which(word)
    is_user = look_up(word) or _is_command(following) or ASSIGNMENT.match(following) or runs_a_path
    return (word, rest) if is_user else (None, command)


def split_roughly(line: str) -> tuple[str, str]:
    """Returns the schedule of any line, if it looks like one, and its command."""
    found = _SCHEDULE.fullmatch(line) if is_entry(line) else None
    if found is None:
        return "", line
    schedule = " ".join(found[1].split())
    return (schedule, split_user(found[2] or "")[1]) if _FIELDS.fullmatch(schedule) else ("", line)


def _is_command(word: str) -> bool:
    return os.path.basename(word) in _COMMANDS or (statements.is_known(word) and not look_up(word))


def assigned_names(line: str) -> list[str]:
    """Returns the variables that a script's line may change for later lines."""
    return re.findall(r"(?<![\w-])([A-Za-z_]\w*)[ \t]*\+?=", line, re.A)


def read_setting(line: str) -> tuple[str, str] | None:
    """Parses a line like `DIR=/srv`. The value is empty, meaning unknown, if cron and a shell would disagree on it."""
    found = _SETTING.fullmatch(line)
    if found is None:
        return None
    value = found[2] or found[3] or found[4] or ""
    return found[1], "" if re.search(r"""[$`~\\'"]""", value) else value
