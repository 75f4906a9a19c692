"""Recognises the files that people try to import, and that hold no commands."""

import re

from sweeper.errors import UsageError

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


def refuse_other_formats(text: str) -> None:
    if text.startswith("#!") or re.search(r"<<-?[ \t]*['\"\\]?\w", text):  # a script can write such a file
        return
    for pattern, message in _FORMATS:
        if re.search(pattern, text, re.M):
            raise UsageError(message)
