"""Takes the schedule and the user off a line, and says what of it may be repeated in a config or a message."""

import os
import pwd
import re
import shutil
from collections.abc import Iterator

from sweeper.config.schedule import parse_schedule
from sweeper.importing import shell, statements
from sweeper.importing.notes import refuse
from sweeper.importing.shell import ASSIGNMENT
from sweeper.importing.statements import TOOL, TOOLS, WRAPPERS

_SCHEDULE = re.compile(r"(@\w+|[0-9*]\S*(?:[ \t]+\S+){4})(?:[ \t]+(.*))?")
_FIELDS = re.compile(r"@\w+|(?:(?:[0-9*/,-]|\b[A-Za-z]{3}\b)+(?: |$)){5}")
_COMMANDS = ("if", "sh", "bash", "dash", *WRAPPERS)
_SETTING = re.compile(r"""([A-Za-z_]\w*)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|([^\s;&|]*))""", re.A)
_FILTERS = ("sort", "head", "tail", "cut", "tr", "grep", "sed", "awk", "wc")
_REMOVERS = ("rm", "rmdir", "unlink", "gzip")


def is_entry(line: str) -> bool:
    return bool(_SCHEDULE.fullmatch(line)) and bool(re.match(r"[^\s)]+(?:\s|$)", line))  # not a label of `case`


def read_entry(line: str) -> tuple[str, str]:
    """Returns the schedule and the command of a line for which `is_entry` holds."""
    found = _SCHEDULE.fullmatch(line)
    assert found
    schedule, command = " ".join(found[1].split()), found[2] or ""
    try:
        parse_schedule(schedule)
    except ValueError as error:
        refuse("the schedule", str(error) if _FIELDS.fullmatch(schedule) else "it needs five fields, like 15 3 * * *")
    if "%" in re.sub(r"\\.", "", command):
        refuse("the bare %", "cron ends the command there, so the line does not do what it seems to; write \\%")
    return schedule, re.sub(r"\\.", lambda escaped: "%" if escaped[0] == "\\%" else escaped[0], command)


def split_user(command: str) -> tuple[str | None, str]:
    """Takes off the user that /etc/crontab and /etc/cron.d have after the schedule."""
    word, rest = [*command.split(None, 1), "", ""][:2]
    if not rest or _is_command(word) or not re.fullmatch(r"\w[\w.-]*", word):
        return None, command
    following = rest.split()[0].lstrip("(")
    runs_a_path = following.startswith("/") and not shutil.which(word)
    is_user = look_up(word) or _is_command(following) or ASSIGNMENT.match(following) or runs_a_path
    return (word, rest) if is_user else (None, command)


def split_schedule(line: str) -> tuple[str, str]:
    """Returns the schedule of any line, if it looks like one, and its command."""
    found = _SCHEDULE.fullmatch(line) if is_entry(line) else None
    if found is None:
        return "", line
    schedule = " ".join(found[1].split())
    return (schedule, split_user(found[2] or "")[1]) if _FIELDS.fullmatch(schedule) else ("", line)


def look_up(user: str | None) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(user or "")
    except (KeyError, ValueError):
        return None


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


def cleanup_commands(line: str) -> str:
    """Returns a line's schedule and cleanup commands or, if it has none, its outline. The rest can hold a secret."""
    schedule, command = split_schedule(line)
    found = "; ".join(_cleanups(command))
    return f"{schedule} {shell.without_secrets(found)}".strip() if found else outline(line)


def outline(line: str) -> str:
    """Returns a line's schedule and its first program."""
    schedule, command = split_schedule(line)
    first, *rest = shell.split_roughly(command)
    keywords = [word for word in first.words[:1] if word in statements.KEYWORDS]
    program = statements.without_prefixes(first.words)[:1] or [word.partition("=")[0] for word in first.words[-1:]]
    shown = list(dict.fromkeys([*keywords, *program]))
    more = ["..."] if rest or shown != first.words else []
    return shell.without_secrets(" ".join([schedule, *shown, *more])).strip()


def shown_stage(words: list[str]) -> str:
    """Returns a command that names are handed to, with its arguments only if it is a known one."""
    program = statements.without_prefixes(words)
    if not program or os.path.basename(program[0]) in (*_FILTERS, *_REMOVERS):
        return " ".join(word for word in words if not shell.ASSIGNMENT.match(word))
    return " ".join([*(word for word in words[:1] if word in ("xargs", "while")), program[0], "..."])


def _cleanups(line: str) -> Iterator[str]:
    for first, *rest in shell.pipelines(shell.split_roughly(line)):
        words = statements.without_prefixes(first.words)
        if words and os.path.basename(words[0]) in TOOLS:
            yield " | ".join([_without_other_commands(words), *(shown_stage(each.words) for each in rest)])
            continue
        for before, word in zip(["", *first.words], first.words, strict=False):
            inner = re.search(r"\$\((.*)\)|`(.*)`", word, re.S)
            if TOOL.search(word) and (inner or before == "-c"):
                for found in _cleanups((inner[1] or inner[2] or "") if inner else word[1:-1]):
                    yield f"{found} | xargs {' '.join(words[:-1])}" if words[:1] == ["rm"] else found


def _without_other_commands(words: list[str]) -> str:
    shown, rest = [], list(words)
    while rest:
        shown.append(rest.pop(0))
        if re.fullmatch(r"-(?:exec|ok)(?:dir)?", shown[-1]):
            end = next((at for at, word in enumerate(rest) if word.strip("\\'\"") in (";", "+")), len(rest))
            shown.append(shown_stage(rest[:end]))
            del rest[:end]
    return " ".join(shown)
