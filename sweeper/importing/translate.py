"""Translates a line, a crontab, a script or a tmpfiles.d file into the keys of policies."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from sweeper.errors import UsageError
from sweeper.importing import cleaners, crontab, find, listing, shell, tmpfiles
from sweeper.importing.expression import ONLY_LISTS
from sweeper.importing.job import ImportJob, read_jobs
from sweeper.importing.notes import refuse
from sweeper.importing.policy_keys import PolicyDraft, texts_of
from sweeper.importing.roots import spellings
from sweeper.importing.script import Script, logical_lines
from sweeper.importing.shell import DELETES
from sweeper.importing.statements import TOOL, Statement

_TOOLS = {
    "find": find.policies,
    "ls": listing.policies,
    "tmpwatch": cleaners.reaper_policies,
    "tmpreaper": cleaners.reaper_policies,
}
_MOST_LINES = 10_000
_LOGROTATE_DIRECTIVE = r"(?:rotate[ \t]+[0-9]+|hourly|daily|weekly|monthly|missingok|notifempty|compress|postrotate)"
_FORMATS = (
    (
        rf"^[ \t]*(?:[\"']?[/~][^\n{{}}]*\s*)?\{{(?:[^{{}}]*\s)?{_LOGROTATE_DIRECTIVE}\s"
        r"|^rotate [0-9]+$|^include /.*logrotate",
        'this is a logrotate file, which import does not read; keep it, or write a policy with kind = "logfile"',
    ),
    (
        r"^[ \t]*(?:- +(?:name|hosts|cron|find|file|shell|command):|(?:- +)?ansible\.builtin\.\w+:|tasks:[ \t]*$)",
        "this is an Ansible file, which import does not read; pass the cron line or the command that it runs",
    ),
)


class Refused(NamedTuple):
    line: str
    reason: str


class Translation(NamedTuple):
    imported: list[PolicyDraft]
    refused: list[Refused]
    passed_over: list[Refused]
    """The lines that clean nothing."""


def translate(text: str, given: Mapping[str, str] | None = None, user: str | None = None) -> Translation:
    """`given` and `user` are the values of --var and --user. Raises `UsageError` if there is no cleanup line at all."""
    spellings.cache_clear()
    text, result = re.sub("\r\n?", "\n", text.removeprefix("\ufeff")), Translation([], [], [])
    lines = _significant(re.sub(r"(?m)^(?![ \t]*#)(.*)\\\n", r"\1", text).split("\n"))
    if len(lines) > _MOST_LINES:
        raise UsageError(f"the input is over the limit of {_MOST_LINES} lines; pass only the cleanup lines")
    _refuse_other_formats(text)
    if lines and tmpfiles.is_line(lines[0]):
        _read_tmpfiles(lines, result)
    else:
        is_crontab = not text.startswith("#!") and any(map(crontab.is_entry, lines))
        script = Script(ImportJob(given=given or {}, user=user, stops_on_error=bool(re.match(r"#!.* -\w*e", text))))
        _read_commands(lines if is_crontab else _significant(logical_lines(text)), script, is_crontab, result)
    if not (result.imported or result.refused):
        example = "find /srv/logs -type f -mtime +7 -delete"
        raise UsageError(f"there is no find command or other cleanup line; pass one like '{example}'")
    return result


def _significant(lines: Iterable[str]) -> list[str]:
    return [line for each in lines if (line := each.strip(" \t\r")) and not line.startswith("#")]


def _read_tmpfiles(lines: list[str], result: Translation) -> None:
    config = tmpfiles.TmpfilesConfig(lines)
    for number, line in enumerate(lines):
        shown = tmpfiles.without_argument(line)
        if not _add(shown, partial(config.policies, number), result):
            result.passed_over.append(Refused(shown, "it has no age"))


def _read_commands(lines: list[str], script: Script, is_crontab: bool, result: Translation) -> None:
    if is_crontab:
        script.context.neighbours = tuple(_statements(lines, script.context.copy()))
    for line in lines:
        if is_crontab and (setting := crontab.read_setting(line)):
            script.context.variables[setting[0]] = setting[1]
            script.context.exported |= {setting[0]}
            continue
        is_entry = is_crontab and crontab.is_entry(line)
        tools = set(TOOL.findall(line))
        # Among a script's other commands, a find that deletes nothing serves some other end.
        cleans = _cleans(line, tools, find_is_enough=is_entry or not result.passed_over)
        read, before = partial(_drafts, line, script, is_entry, is_alone=len(lines) == 1), len(result.imported)
        handled = (cleans or len(lines) == 1) and _add(crontab.cleanup_commands(line), read, result)
        if not ((not is_entry and script.follow(line, len(result.imported) > before)) or handled):
            reason = "it deletes nothing" if tools else "it has no find"
            result.passed_over.append(Refused(crontab.cleanup_commands(line), reason))


def _statements(entries: list[str], context: ImportJob) -> Iterator[Statement]:
    """Yields the commands of a crontab that write somewhere."""
    for line in entries:
        if setting := crontab.read_setting(line):
            context.variables[setting[0]] = setting[1]
        for pipeline in shell.pipelines(shell.split_roughly(crontab.split_schedule(line)[1])):
            if (statement := context.statement(pipeline, False)).outputs:
                yield statement


def _cleans(line: str, tools: set[str], find_is_enough: bool) -> bool:
    if re.fullmatch(r"""(?:echo|printf|log\w*) (?:"[^"]*"|'[^']*'|[^"';&|])*""", line) and "$(" not in line:
        return False
    if tools and DELETES.search(line):
        return True
    only_mentions = re.fullmatch(r"(?:if |\w+=(?:\S*$|\"?\$\())[^;&]*(?:; *then)?", line)
    return not only_mentions and bool(tools - {"find", "ls"} or ("find" in tools and find_is_enough))


def _drafts(line: str, script: Script, is_entry: bool, is_alone: bool) -> Iterator[PolicyDraft]:
    if is_entry:
        schedule, command = crontab.read_entry(line)
        jobs = read_jobs(command, replace(script.context.copy(), schedule=schedule, directory=None, tested=()))
    else:
        jobs = script.jobs(line)
    for job in jobs:
        # A review policy keeps its items from the other policies, which a report did not.
        yield from (each for each in _TOOLS[job.tool](job) if is_alone or ONLY_LISTS not in each.notes.reviews)


def _add(line: str, read: Callable[[], Iterable[PolicyDraft]], result: Translation) -> bool:
    """Adds all of a line's policies, or its refusal. Returns whether there was either."""
    try:
        drafts = list(read())
        written = (text for each in drafts for value in each.keys.values() for text in texts_of(value))
        if drafts and re.search("[\0\ud800-\udfff]", line + "".join(written)):
            refuse("the line", "a config is UTF-8 text; write ? for each stray byte in a pattern")
    except UsageError as error:
        result.refused.append(Refused(line, str(error)))
        return True
    result.imported.extend(each._replace(line=line) for each in drafts)
    return bool(drafts)


def _refuse_other_formats(text: str) -> None:
    """Recognises the files that people try to import, and that hold no commands."""
    if text.startswith("#!") or re.search(r"<<-?[ \t]*['\"\\]?\w", text):  # a script can write such a file
        return
    for pattern, message in _FORMATS:
        if re.search(pattern, text, re.M):
            raise UsageError(message)
